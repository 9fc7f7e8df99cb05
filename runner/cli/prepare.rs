//! `mpitrial prepare`: builds the kit of an MPI ahead of a run, and may copy it for other machines.

use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::mpis::{SiteFlag, find_named};
use crate::model::Exit;
use crate::present::terminal::{print, warn};
use crate::site::kit::Mpi;
use crate::suite::Suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An MPI such as default, openmpi or mpich, or a name from the site or --suite [default: each that is found; with --out, the site's or default]
    #[arg(long, value_name = "NAME")]
    mpi: Option<String>,
    /// A suite whose [mpi.NAME] tables --mpi may name
    #[arg(long, value_name = "FILE")]
    suite: Option<String>,
    #[command(flatten)]
    site: SiteFlag,
    /// Also copy the kit here, for machines with no Rust or no network: `kit = "DIR"` under [mpi.NAME] uses it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Builds the kits that the arguments ask for, and prints where each is.
pub fn execute(args: Args) -> Result<Exit> {
    let suite = args.site.load(args.suite.as_deref())?;
    let mut mpis = Vec::new();
    if args.mpi.is_none() && args.out.is_none() {
        mpis = installed_mpis(&suite)?;
    }
    if mpis.is_empty() {
        mpis.push(find_named(args.mpi.as_deref(), &suite)?);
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

/// Each MPI that has a name and is found on this machine.
fn installed_mpis(suite: &Suite) -> Result<Vec<Mpi>> {
    let mut mpis = Vec::new();
    for name in suite.mpi_names() {
        match suite.find_mpi(&name) {
            Ok(found) => mpis.extend(found),
            Err(error) if suite.is_site_mpi(&name) => {
                warn(format_args!("the site's MPI {name} is left out: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(mpis)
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
