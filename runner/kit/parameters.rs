//! Catching MCA and CVAR names that the library would ignore without a word.

use miette::Result;

use super::Mpi;
use crate::suite::{Extras, Span};
use crate::text::closest;

impl Mpi {
    /// The library's parameters that a table sets, with where each was typed.
    fn parameters<'e>(&self, extras: &'e Extras) -> Vec<(&'e str, &'e Span)> {
        let args = extras.args(self.names());
        let after = |flags: &'static [&str]| {
            let pairs = args
                .windows(2)
                .filter(|pair| pair[0].starts_with('-') && flags.contains(&pair[0].trim_start_matches('-')));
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

    /// Builds the kit if there is a name to check, since only the library knows its own.
    pub fn check_parameters(&self, extras: &Extras) -> Result<()> {
        let crate::mpi::Parameters { noun, listed_by, launcher_frameworks, .. } =
            self.flavour.about().parameters;
        for (name, span) in self.parameters(extras) {
            let known = &self.prepare()?.variables;
            let framework = name.split('_').next().unwrap_or(name);
            let is_unlisted =
                launcher_frameworks.contains(&framework) && !known.iter().any(|known| known == framework);
            if known.is_empty() || is_unlisted || known.iter().any(|known| known == name) {
                continue;
            }
            let hint = match closest(name, known) {
                Some(near) => format!("did you mean {near:?}?"),
                None => {
                    format!(
                        "`{listed_by}` lists them; `check_options = false` under [launch] lets any name through"
                    )
                }
            };
            return Err(
                span.error(format!("{} has no {noun} {name:?}, and would ignore it", self.name), hint)
            );
        }
        Ok(())
    }
}
