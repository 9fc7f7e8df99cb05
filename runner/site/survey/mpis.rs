//! Finds the MPIs for a new site file: one module of each kind, and those that are installed.
//!
//! Each MPI is looked up through the table that will describe it, so that table is known to work.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::modules::Catalogue;
use crate::base::text::source::Span;
use crate::site::kit::Mpi;
use crate::site::mpi;
use crate::site::tables::MpiTable;

/// How many modules of one kind of MPI are tried before that kind is given up.
const MAX_TRIES: usize = 3;
/// After this time, no further module is loaded.
const TIME_FOR_MODULES: Duration = Duration::from_secs(120);

/// The keys of an `[mpi.NAME]` that lead to an MPI.
#[derive(Debug, Clone)]
pub enum Location {
    Modules(Vec<String>),
    Prefix(PathBuf),
    Files { library: PathBuf, mpiexec: PathBuf },
}

/// An MPI that a site file can name.
#[derive(Debug)]
pub struct FoundMpi {
    /// The name of its table. The first MPI of each kind has the built-in name, which suites use.
    pub name: String,
    pub mpi: Mpi,
    pub location: Location,
    /// The other modules of its kind.
    pub other_modules: Vec<String>,
}

/// Finds this machine's MPIs. The first is the one that this shell would run, if there is one. An MPI
/// that is left out adds a line to `faults`.
pub(super) fn find(faults: &mut Vec<String>) -> Vec<FoundMpi> {
    let mut from_modules = find_in_modules(faults);
    let mut found = Vec::new();
    if let Ok(Ok(of_shell)) = Mpi::find("default", None, None) {
        match from_modules
            .iter()
            .position(|it| is_same(&it.mpi, &of_shell))
        {
            Some(index) => add(&mut found, from_modules.remove(index)),
            None => add_installed(&mut found, of_shell, faults),
        }
    }
    for mpi in from_modules {
        add(&mut found, mpi);
    }
    for flavour in mpi::ALL {
        if let Ok(Ok(installed)) = Mpi::find(flavour.about().name, None, None) {
            add_installed(&mut found, installed, faults);
        }
    }
    if found.is_empty() {
        faults.push("no MPI was found; `mpitrial doctor` says how to get one".to_owned());
    }
    found
}

fn is_same(one: &Mpi, other: &Mpi) -> bool {
    one.shared_library.path == other.shared_library.path
}

/// Adds an MPI under a name of its own, unless it is there already.
fn add(found: &mut Vec<FoundMpi>, mut new: FoundMpi) {
    if !found.iter().any(|it| is_same(&it.mpi, &new.mpi)) {
        new.name = free_name(found, &new.mpi);
        found.push(new);
    }
}

/// The first name that is not taken of `openmpi`, `openmpi5`, `openmpi5-2` and so on.
fn free_name(found: &[FoundMpi], mpi: &Mpi) -> String {
    let kind = mpi.flavour.about().name;
    let mut name = kind.to_owned();
    let mut tries = 0;
    while found.iter().any(|it| it.name == name) {
        tries += 1;
        name = match tries {
            1 => format!("{kind}{}", mpi.major_version),
            _ => format!("{kind}{}-{tries}", mpi.major_version),
        };
    }
    name
}

/// Adds an MPI that needs no module, by its prefix if that leads back to it.
fn add_installed(found: &mut Vec<FoundMpi>, mpi: Mpi, faults: &mut Vec<String>) {
    if found.iter().any(|it| is_same(&it.mpi, &mpi)) {
        return;
    }
    let name = free_name(found, &mpi);
    let library = &mpi.shared_library;
    let mut locations = Vec::new();
    if let Some(prefix) = library.prefix() {
        locations.push(Location::Prefix(prefix.to_owned()));
    }
    locations.push(Location::Files {
        library: library.path.clone(),
        mpiexec: mpi.mpiexec.clone(),
    });
    for location in locations {
        if let Ok(again) = look_up(&name, &location)
            && is_same(&again, &mpi)
            && again.mpiexec.canonicalize().ok() == mpi.mpiexec.canonicalize().ok()
        {
            found.push(FoundMpi {
                name,
                mpi,
                location,
                other_modules: Vec::new(),
            });
            return;
        }
    }
    let path = library.path.display();
    faults.push(format!("{path} is left out, since no table leads to it"));
}

/// Loads the best module of each kind of MPI, or the next best if that fails.
fn find_in_modules(faults: &mut Vec<String>) -> Vec<FoundMpi> {
    let catalogue = Catalogue::read(faults);
    let start = Instant::now();
    let mut found = Vec::new();
    for kind in catalogue.mpis_by_kind() {
        for (index, module) in kind.iter().enumerate().take(MAX_TRIES) {
            if start.elapsed() > TIME_FOR_MODULES {
                faults.push(format!("modules are too slow, so {module} was not tried"));
                break;
            }
            match load(&catalogue, module, &kind[index + 1..]) {
                Ok(mpi) => {
                    found.push(mpi);
                    break;
                }
                Err(fault) => faults.push(format!("the module {module} is left out: {fault}")),
            }
        }
    }
    found
}

fn load(catalogue: &Catalogue, module: &str, others: &[&str]) -> miette::Result<FoundMpi> {
    let modules = catalogue.with_prerequisites(module);
    let location = Location::Modules(modules.map_err(miette::Report::msg)?);
    Ok(FoundMpi {
        name: module.to_owned(),
        mpi: look_up(module, &location)?,
        location,
        other_modules: others.iter().map(|name| name.to_string()).collect(),
    })
}

/// Finds the MPI that a table of this name would lead to.
fn look_up(name: &str, location: &Location) -> miette::Result<Mpi> {
    let span = Span::all_of(&Arc::default());
    let mut table = MpiTable::default();
    match location.clone() {
        Location::Modules(modules) => table.modules = Some(span.with(modules)),
        Location::Prefix(prefix) => table.prefix = Some(span.with(prefix)),
        Location::Files { library, mpiexec } => {
            table.library = Some(span.with(library));
            table.mpiexec = Some(span.with(mpiexec));
        }
    }
    Mpi::find(name, Some(&table), None)?.map_err(miette::Report::msg)
}
