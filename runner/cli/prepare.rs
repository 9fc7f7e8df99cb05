//! `mpitrial prepare`.

use std::path::PathBuf;

use miette::{Result, bail, miette};

use super::print;
use crate::kit::Mpi;
use crate::model::Exit;
use crate::suite::{self, Suite};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// default, openmpi, mpich, mvapich, intel, or a name from --suite [default: each that is found; with --out, default]
    #[arg(long, value_name = "NAME")]
    mpi: Option<String>,
    /// A suite whose [mpi.NAME] tables --mpi may name
    #[arg(long, value_name = "FILE")]
    suite: Option<String>,
    /// Also copy the kit here, for machines with no Rust or no network: `kit = "DIR"` under [mpi.NAME] uses it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The MPI of a name on the command line.
pub(super) fn find_mpi(name: &str, suite: Option<&Suite>) -> Result<Mpi> {
    let known = suite.map_or(
        crate::mpi::built_in_names().map(String::from).collect(),
        Suite::mpi_names,
    );
    let name = suite::mpi_name(name, &known)
        .map_err(|problem| miette!(help = problem.hint, "{}", problem.message))?;
    Mpi::find(&name, suite.and_then(|suite| suite.mpis.get(&name)))?
        .map_err(|lack| miette!("{lack}"))
}

pub fn execute(args: Args) -> Result<Exit> {
    let suite = args
        .suite
        .map(|name| Suite::parse(&suite::load(&name)?))
        .transpose()?;
    let mut mpis = Vec::new();
    if args.mpi.is_none() && args.out.is_none() {
        for name in suite.as_ref().map_or(
            crate::mpi::built_in_names().map(String::from).collect(),
            Suite::mpi_names,
        ) {
            mpis.extend(
                Mpi::find(
                    &name,
                    suite.as_ref().and_then(|suite| suite.mpis.get(&name)),
                )?
                .ok(),
            );
        }
    }
    if mpis.is_empty() {
        mpis.push(find_mpi(
            args.mpi.as_deref().unwrap_or("default"),
            suite.as_ref(),
        )?);
    }
    if let Some(out) = &args.out {
        let is_used = out
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some());
        if is_used && !crate::kit::is_kit(out) {
            bail!(
                help = "name a new or empty folder",
                "{} holds something else than a kit",
                out.display()
            );
        }
    }
    for mpi in &mpis {
        mpi.prepare()?;
        args.out.iter().try_for_each(|out| mpi.copy_kit_to(out))?;
        print(|out| {
            writeln!(
                out,
                "{}: {}",
                mpi.name,
                args.out.as_ref().unwrap_or(&mpi.kit.folder).display()
            )
        })?;
    }
    Ok(Exit::Ok)
}
