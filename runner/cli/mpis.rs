//! The MPIs and the `[launch]` that `doctor`, `prepare` and `kernels` work with: those of the site
//! file and of `--suite`, and the built-in ones.

use miette::{IntoDiagnostic, Result, miette};

use crate::model::SuiteSource;
use crate::model::axes::BuiltIn;
use crate::present::terminal::say;
use crate::site::kit::Mpi;
use crate::suite::{self, MatrixKey, Suite};

/// The flag `--site` of a command that runs no suite.
#[derive(Debug, clap::Args)]
pub struct SiteFlag {
    /// The site file: a path or a name, either with :PARTITION, or none [default: $MPITRIAL_SITE, or else the one whose `match` fits]
    #[arg(long, value_name = "SITE")]
    pub site: Option<String>,
}

impl SiteFlag {
    /// Reads the site's tables, below those of the suite with this name, and says which site it is.
    pub fn load(&self, suite: Option<&str>) -> Result<Suite> {
        let mut source = match suite {
            Some(name) => suite::load(name)?,
            None => stand_in_suite()?,
        };
        if let Some(line) = suite::attach_site(&mut source, self.site.as_deref(), None)? {
            say(line);
        }
        Suite::parse(&source)
    }
}

/// A suite in the working folder that overrides nothing of a site.
pub fn stand_in_suite() -> Result<SuiteSource> {
    let folder = std::env::current_dir().into_diagnostic()?;
    Ok(SuiteSource {
        name: "mpitrial".into(),
        working_folder: folder.clone(),
        folder,
        text: "matrix.kernel = 'pingpong'".into(),
        ..SuiteSource::default()
    })
}

/// The values that the site's `[defaults]` give an axis, unless the suite replaces them.
pub fn site_defaults(suite: &Suite, axis: BuiltIn) -> Result<Vec<String>> {
    let key = MatrixKey::BuiltIn(axis);
    let mut axes = suite.matrices.iter().filter_map(|matrix| matrix.axis(&key));
    match axes.find(|axis| axis.key.span.is_in_site_file()) {
        Some(axis) => axis.values.iter().map(|value| value.word()).collect(),
        None => Ok(Vec::new()),
    }
}

/// Finds the MPI that a name on the command line means. Without a name it is the site's first, or
/// else `default`.
pub fn find_named(name: Option<&str>, suite: &Suite) -> Result<Mpi> {
    let of_site = site_defaults(suite, BuiltIn::MpiName)?;
    let name = name.or(of_site.first().map(String::as_str));
    let name = suite::mpi_name(name.unwrap_or("default"), &suite.mpi_names())
        .map_err(|problem| miette!(help = problem.hint, "{}", problem.message))?;
    suite.find_mpi(&name)?.map_err(|lack| miette!("{lack}"))
}
