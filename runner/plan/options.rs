//! Catching MCA and CVAR names that the library would ignore without a word.

use miette::Result;

use crate::kit::{Flavour, Mpi};
use crate::suite::{Extras, Span};
use crate::text::closest;

/// Open MPI's run-time frameworks. Their parameters are checked only if its tools listed any of them.
const LAUNCHER_FRAMEWORKS: [&str; 17] = [
    "orte", "prte", "pmix", "plm", "odls", "oob", "rmaps", "ras", "ess", "iof", "errmgr", "routed",
    "grpcomm", "state", "rtc", "ptl", "gds",
];

/// The library's options that a table sets, with where each was typed.
fn named<'e>(extras: &'e Extras, mpi: &Mpi) -> Vec<(&'e str, &'e Span)> {
    let args = extras.args(mpi.names());
    let after = |flags: &'static [&str]| {
        let pairs = args
            .windows(2)
            .filter(|pair| pair[0].starts_with('-') && flags.contains(&pair[0].trim_start_matches('-')));
        pairs.map(|pair| (pair[1].split('=').next().unwrap_or_default(), &pair[1].span))
    };
    let variables = extras
        .env(mpi.names())
        .map(|variable| (variable.name.as_str(), &variable.name.span))
        .chain(after(&["x", "env", "genv"]));
    match mpi.flavour {
        Flavour::OpenMpi => {
            let set = variables.filter_map(|(name, span)| Some((name.strip_prefix("OMPI_MCA_")?, span)));
            set.chain(after(&["mca", "gmca", "omca"])).collect()
        }
        Flavour::Mpich | Flavour::Intel => {
            variables.filter(|(name, _)| name.starts_with("MPIR_CVAR_")).collect()
        }
    }
}

/// Builds the kit if there is a name to check, since only the library knows its own.
pub fn check(extras: &Extras, mpi: &Mpi) -> Result<()> {
    for (name, span) in named(extras, mpi) {
        let known = &mpi.prepare()?.variables;
        let framework = name.split('_').next().unwrap_or(name);
        let is_unlisted =
            LAUNCHER_FRAMEWORKS.contains(&framework) && !known.iter().any(|known| known == framework);
        if known.is_empty() || is_unlisted || known.iter().any(|known| known == name) {
            continue;
        }
        let (kind, tool) = if mpi.flavour == Flavour::OpenMpi {
            ("MCA parameter", "ompi_info --all")
        } else {
            ("control variable", "mpivars")
        };
        let hint = match closest(name, known) {
            Some(near) => format!("did you mean {near:?}?"),
            None => {
                format!("`{tool}` lists them; `check_options = false` under [launch] lets any name through")
            }
        };
        return Err(span.error(format!("{} has no {kind} {name:?}, and would ignore it", mpi.name), hint));
    }
    Ok(())
}
