//! The library's MCA parameters and CVARs: which a table sets, and which it would ignore without a word.

use miette::Result;

use super::Mpi;
use crate::model::Collective;
use crate::mpi::tuning::{Algorithm, Variables};
use crate::suite::{Extras, Span, looks_secret};
use crate::text::closest;

impl Mpi {
    /// The library's parameters that a table sets, with where each was typed.
    fn parameters<'e>(&self, extras: &'e Extras) -> Vec<(&'e str, &'e Span)> {
        let args = extras.args(self.names());
        let after = |flags: &'static [&str]| {
            let pairs = args.windows(2).filter(|pair| {
                pair[0].starts_with('-') && flags.contains(&pair[0].trim_start_matches('-'))
            });
            pairs.map(|pair| (pair[1].split('=').next().unwrap_or_default(), &pair[1].span))
        };
        let variables = extras
            .env(self.names())
            .map(|variable| (variable.name.as_str(), &variable.name.span))
            .chain(after(&["x", "env", "genv"]));
        let syntax = &self.flavour.about().parameters;
        let set = variables.filter_map(|(name, span)| Some(((syntax.of_variable)(name)?, span)));
        set.chain(after(syntax.flags)).collect()
    }

    /// The variables that a table gives the ranks, secrets aside. `--mca x` counts as `OMPI_MCA_x`.
    pub fn assignments(&self, extras: &Extras) -> Variables {
        let plain = extras.env(self.names()).filter(|set| !set.secret);
        let mut all = Vec::from_iter(plain.map(|set| (set.name.to_string(), set.value.clone())));
        let args = extras.args(self.names());
        for (index, flag) in args
            .iter()
            .enumerate()
            .filter(|(_, arg)| arg.starts_with('-'))
        {
            let (flag, word) = (flag.trim_start_matches('-'), |later: usize| {
                args.get(index + later)
            });
            let assignment = match (flag, word(1), word(2)) {
                ("x" | "env" | "genv", Some(both), _) if both.contains('=') => both
                    .split_once('=')
                    .map(|(name, value)| (name.to_owned(), value.to_owned())),
                ("env" | "genv", Some(name), Some(value)) => {
                    Some((name.to_string(), value.to_string()))
                }
                (_, Some(name), Some(value))
                    if self.flavour.about().parameters.flags.contains(&flag) =>
                {
                    Some((format!("OMPI_MCA_{}", **name), value.to_string()))
                }
                _ => None,
            };
            all.extend(assignment.filter(|(name, _)| !looks_secret(name)));
        }
        all
    }

    /// What its table, the shell or a configuration file gives a variable's parameter, unless that is empty.
    pub fn site_value(&self, variable: &str) -> Option<String> {
        let in_table = self
            .assignments(&self.extras)
            .into_iter()
            .rfind(|(name, _)| name == variable);
        let in_shell = || Some(self.env.get(variable)?.to_string_lossy().into_owned());
        let in_files = || {
            let lines = self.configuration.iter().flat_map(|(_, text)| text.lines());
            let mut pairs = lines.filter_map(|line| line.split_once('='));
            let (_, value) =
                pairs.rfind(|(name, _)| name.trim() == variable.trim_start_matches("OMPI_MCA_"))?;
            Some(value.trim().trim_matches('"').to_owned())
        };
        in_table
            .map(|(_, value)| value)
            .or_else(in_shell)
            .or_else(in_files)
            .filter(|value| !value.is_empty())
    }

    /// It builds the kit, since only the library knows them.
    pub fn algorithms(&self, collective: Collective) -> Result<Vec<Algorithm>> {
        Ok(self
            .flavour
            .about()
            .tuning
            .algorithms(collective, self.prepare()?, self.found.prefix()))
    }

    /// Builds the kit if there is a name to check, since only the library knows its own.
    pub fn check_parameters(&self, extras: &Extras) -> Result<()> {
        self.parameters(extras)
            .into_iter()
            .try_for_each(|(name, span)| self.check_parameter(name, span))
    }

    pub fn check_parameter(&self, name: &str, span: &Span) -> Result<()> {
        let crate::mpi::Parameters {
            noun,
            listed_by,
            launcher_frameworks,
            ..
        } = self.flavour.about().parameters;
        let known = &self.prepare()?.variables;
        let framework = name.split('_').next().unwrap_or(name);
        let is_unlisted = launcher_frameworks.contains(&framework)
            && !known.iter().any(|known| known == framework);
        if known.is_empty() || is_unlisted || known.iter().any(|known| known == name) {
            return Ok(());
        }
        let hint = match closest(name, known) {
            Some(near) => format!("did you mean {near:?}?"),
            None => {
                format!(
                    "`{listed_by}` lists them; `check_options = false` under [launch] lets any name through"
                )
            }
        };
        Err(span.error(
            format!("{} has no {noun} {name:?}, and would ignore it", self.name),
            hint,
        ))
    }
}
