//! Finds the MCA parameters and control variables that a suite sets, and checks their names. A
//! library would silently ignore a name that it does not know.

use miette::Result;

use super::Mpi;
use crate::base::text::closest;
use crate::base::text::secrets::looks_secret;
use crate::base::text::source::{Span, Spanned};
use crate::model::Collective;
use crate::site::mpi::tuning::{Algorithm, Variables};
use crate::site::tables::Extras;

impl Mpi {
    /// Lists the library's parameters that a table sets, with where each was typed.
    fn parameters<'e>(&self, extras: &'e Extras) -> Vec<(&'e str, &'e Span)> {
        let args = extras.args(self.names());
        let syntax = &self.flavour.about().parameters;
        let mut variables = Vec::new();
        for variable in extras.env(self.names()) {
            variables.push((variable.name.as_str(), &variable.name.span));
        }
        variables.extend(names_after(&["x", "env", "genv"], args));

        let mut parameters = Vec::new();
        for (variable, span) in variables {
            if let Some(parameter) = (syntax.of_variable)(variable) {
                parameters.push((parameter, span));
            }
        }
        parameters.extend(names_after(syntax.flags, args));
        parameters
    }

    /// Lists the variables that a table gives the ranks, except secrets. `--mca x` counts as
    /// `OMPI_MCA_x`.
    pub fn assignments(&self, extras: &Extras) -> Variables {
        let mut variables = Variables::new();
        for set in extras.env(self.names()) {
            if !set.secret {
                variables.push((set.name.to_string(), set.value.clone()));
            }
        }
        let args = extras.args(self.names());
        for (index, flag) in args.iter().enumerate() {
            if flag.starts_with('-')
                && let Some((name, value)) = self.assigned_by(flag, &args[index + 1..])
                && !looks_secret(&name)
            {
                variables.push((name, value));
            }
        }
        variables
    }

    /// Returns the variable and value that a launcher's flag sets, given the arguments after it.
    fn assigned_by(&self, flag: &str, rest: &[Spanned<String>]) -> Option<(String, String)> {
        let flag = flag.trim_start_matches('-');
        let syntax = &self.flavour.about().parameters;
        match (flag, rest) {
            ("x" | "env" | "genv", [assignment, ..]) if assignment.contains('=') => {
                let (name, value) = assignment.split_once('=')?;
                Some((name.to_owned(), value.to_owned()))
            }
            ("env" | "genv", [name, value, ..]) => Some((name.to_string(), value.to_string())),
            (_, [name, value, ..]) if syntax.flags.contains(&flag) => Some((
                format!("{}{}", syntax.variable_prefix, **name),
                value.to_string(),
            )),
            _ => None,
        }
    }

    /// Returns the value that a variable's parameter gets from the MPI's table, or else the shell,
    /// or else a configuration file. An empty value counts as none.
    pub fn site_value(&self, variable: &str) -> Option<String> {
        let assignments = self.assignments(&self.extras);
        let in_table = assignments.into_iter().rfind(|(name, _)| name == variable);
        let value = if let Some((_, value)) = in_table {
            value
        } else if let Some(value) = self.env.get(variable) {
            value.to_string_lossy().into_owned()
        } else {
            let prefix = self.flavour.about().parameters.variable_prefix;
            self.configured_value(variable.trim_start_matches(prefix))?
        };
        if value.is_empty() { None } else { Some(value) }
    }

    /// Returns the last value that the configuration files give a parameter.
    fn configured_value(&self, parameter: &str) -> Option<String> {
        let lines = self.configuration.iter().flat_map(|(_, text)| text.lines());
        let mut pairs = lines.filter_map(|line| line.split_once('='));
        let (_, value) = pairs.rfind(|(name, _)| name.trim() == parameter)?;
        Some(value.trim().trim_matches('"').to_owned())
    }

    /// Lists a collective's algorithms. This builds the kit, since only the library knows them.
    pub fn algorithms(&self, collective: Collective) -> Result<Vec<Algorithm>> {
        let library = self.prepare()?;
        let tuning = self.flavour.about().tuning;
        Ok(tuning.algorithms(collective, library, self.shared_library.prefix()))
    }

    /// Checks the name of each parameter that a table sets. If there is any, this builds the kit,
    /// since only the library knows its parameters.
    pub fn check_parameters(&self, extras: &Extras) -> Result<()> {
        for (name, span) in self.parameters(extras) {
            self.check_parameter(name, span)?;
        }
        Ok(())
    }

    /// Fails if the library lists its parameters and this one is not among them.
    pub fn check_parameter(&self, name: &str, span: &Span) -> Result<()> {
        let crate::site::mpi::Parameters {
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

/// Lists the names that follow any of these flags, without their `=VALUE`, and where each was
/// typed.
fn names_after<'a>(flags: &[&str], args: &'a [Spanned<String>]) -> Vec<(&'a str, &'a Span)> {
    let mut names = Vec::new();
    for pair in args.windows(2) {
        let flag = &pair[0];
        let operand = &pair[1];
        if flag.starts_with('-') && flags.contains(&flag.trim_start_matches('-')) {
            let name = operand.split('=').next().unwrap_or_default();
            names.push((name, &operand.span));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use crate::site::kit::fixtures::{MPICH, OPEN_MPI, extras, mpi};

    #[test]
    fn a_tables_variables_and_the_launchers_flags_are_all_assignments() {
        let extras = extras(
            &[("A", "1")],
            "-x B=2 --mca pml ob1 -genv C 3 -x API_TOKEN=4",
        );
        let assignments = mpi(OPEN_MPI).assignments(&extras);
        let texts: Vec<String> = assignments
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        assert_eq!(texts, ["A=1", "B=2", "OMPI_MCA_pml=ob1", "C=3"]);
    }

    #[test]
    fn only_the_mpis_own_parameters_are_listed_for_checking() {
        let extras = extras(
            &[("OMPI_MCA_btl", "self"), ("MPIR_CVAR_NOLOCAL", "1")],
            "--mca pml ob1",
        );
        for (version, expected) in [
            (OPEN_MPI, vec!["btl", "pml"]),
            (MPICH, vec!["MPIR_CVAR_NOLOCAL"]),
        ] {
            let parameters = mpi(version).parameters(&extras);
            let names: Vec<&str> = parameters.iter().map(|(name, _)| *name).collect();
            assert_eq!(names, expected);
        }
    }

    #[test]
    fn the_table_wins_over_the_shell_and_the_shell_over_a_file() {
        const VARIABLE: &str = "OMPI_MCA_made_up";
        let mut mpi = mpi(OPEN_MPI);
        assert_eq!(mpi.site_value(VARIABLE), None);
        mpi.configuration = vec![("site.conf".into(), "made_up = a\nmade_up = \"file\"".into())];
        assert_eq!(mpi.site_value(VARIABLE).as_deref(), Some("file"));
        mpi.env.set(VARIABLE, "shell");
        assert_eq!(mpi.site_value(VARIABLE).as_deref(), Some("shell"));
        mpi.extras = extras(&[], "--mca made_up table");
        assert_eq!(mpi.site_value(VARIABLE).as_deref(), Some("table"));
    }
}
