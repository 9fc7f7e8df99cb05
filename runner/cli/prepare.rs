//! `mpitrial prepare`: builds the kit of an MPI ahead of a run, and may copy it for other machines.

use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};

use crate::model::Exit;
use crate::present::terminal::print;
use crate::site::kit::Mpi;
use crate::suite::{self, Suite};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An MPI such as default, openmpi or mpich, or a name from --suite [default: each that is found; with --out, default]
    #[arg(long, value_name = "NAME")]
    mpi: Option<String>,
    /// A suite whose [mpi.NAME] tables --mpi may name
    #[arg(long, value_name = "FILE")]
    suite: Option<String>,
    /// Also copy the kit here, for machines with no Rust or no network: `kit = "DIR"` under [mpi.NAME] uses it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Builds the kits that the arguments ask for, and prints where each is.
pub fn execute(args: Args) -> Result<Exit> {
    let suite = args.suite.as_deref().map(load_suite).transpose()?;
    let mut mpis = Vec::new();
    if args.mpi.is_none() && args.out.is_none() {
        mpis = installed_mpis(suite.as_ref())?;
    }
    if mpis.is_empty() {
        let name = args.mpi.as_deref().unwrap_or("default");
        mpis.push(find_mpi(name, suite.as_ref())?);
    }
    if let Some(folder) = &args.out {
        refuse_foreign_folder(folder)?;
    }
    for mpi in &mpis {
        mpi.prepare()?;
        if let Some(folder) = &args.out {
            mpi.copy_kit_to(folder)?;
        }
        let folder = args.out.as_ref().unwrap_or(&mpi.kit.folder);
        print(|out| writeln!(out, "{}: {}", mpi.name, folder.display()))?;
    }
    Ok(Exit::Ok)
}

/// Reads and parses the suite that `--suite` names.
pub(super) fn load_suite(name: &str) -> Result<Suite> {
    let mut source = suite::load(name)?;
    suite::attach_site(&mut source, None)?;
    Suite::parse(&source)
}

/// Finds the MPI that a name on the command line means. The name may be one that `suite` defines.
pub(super) fn find_mpi(name: &str, suite: Option<&Suite>) -> Result<Mpi> {
    let known = mpi_names(suite);
    let name = suite::mpi_name(name, &known)
        .map_err(|problem| miette!(help = problem.hint, "{}", problem.message))?;
    let table = suite.and_then(|suite| suite.mpis.get(&name));
    Mpi::find(&name, table)?.map_err(|lack| miette!("{lack}"))
}

/// Each MPI that has a name and is found on this machine.
fn installed_mpis(suite: Option<&Suite>) -> Result<Vec<Mpi>> {
    let mut mpis = Vec::new();
    for name in mpi_names(suite) {
        let table = suite.and_then(|suite| suite.mpis.get(&name));
        if let Ok(mpi) = Mpi::find(&name, table)? {
            mpis.push(mpi);
        }
    }
    Ok(mpis)
}

fn mpi_names(suite: Option<&Suite>) -> Vec<String> {
    match suite {
        Some(suite) => suite.mpi_names(),
        None => crate::site::mpi::built_in_names()
            .map(String::from)
            .collect(),
    }
}

/// Fails if a folder holds anything other than a kit.
fn refuse_foreign_folder(folder: &Path) -> Result<()> {
    let is_used = folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if is_used && !crate::site::kit::is_kit(folder) {
        bail!(
            help = "name a new or empty folder",
            "{} holds something else than a kit",
            folder.display()
        );
    }
    Ok(())
}
