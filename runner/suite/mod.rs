//! What the user typed: a suite, with the place where each key and value stands.
//!
//! Values whose meaning depends on the machine or on a kernel stay as they were typed, and `plan`
//! resolves them.

mod compose;
mod declaration;
mod gates;
mod key;
mod known_failure;
mod load;
mod matrix;
mod measure;
mod node;
mod origins;
mod overrides;
pub mod placeholder;
pub mod plan;
mod plugin;
mod program;
mod read;
mod resolver;
mod schema;
mod site_file;
pub mod sizes;
mod stack;
mod typed_secrets;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use miette::Result;

pub use gates::{CompareTable, LimitTable};
pub use key::MatrixKey;
pub use known_failure::KnownFailureTable;
pub use load::{bundled, load, of_program, restore_stored};
pub use matrix::{Axis, Matrix, SuiteSelector};
pub use measure::Measure;
pub use node::Node;
pub use origins::ValueOrigin;
pub use overrides::parse_label;
pub use plugin::PluginTable;
pub use program::{CommandLine, Pattern, Program, ProgramTable, names_in};
pub use resolver::{Kernel, Origin, Payload, Resolver};
pub use schema::{schema, site_schema};
pub use site_file::{attach_site, check_job_partition};
pub use stack::axis_value::AxisValue;
pub use stack::mpi_name;

use crate::model::Unavailable;
use crate::site::kit::Mpi;
use crate::site::mpi;
use crate::site::tables::LaunchTable;
use declaration::Names;
use stack::mpi_table;

/// A suite file, with the flags of the command line applied to it.
#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    /// The folder that the suite's paths are relative to.
    pub folder: PathBuf,
    pub matrices: Vec<Matrix>,
    /// The keys of `[measure]`.
    pub measure: BTreeMap<String, Node>,
    pub launch: LaunchTable,
    pub compare: Vec<CompareTable>,
    pub limits: Vec<LimitTable>,
    pub known_failures: Vec<KnownFailureTable>,
    /// Each `[mpi.NAME]`. It is read when its MPI is looked for.
    mpis: BTreeMap<String, Node>,
    pub plugins: BTreeMap<String, PluginTable>,
    /// The user's own axes by name, each with its values.
    pub axes: BTreeMap<String, Vec<Arc<AxisValue>>>,
    /// One selector for each `--where`. A cell must match them all.
    pub filters: Vec<SuiteSelector>,
    /// Whether `--set` changed anything.
    pub overridden: bool,
    /// Whether `--rounds` was given, so that no cell gets more rounds than that.
    pub has_exact_rounds: bool,
    /// See [`crate::model::SuiteSource::variables`].
    pub variables: BTreeMap<String, Option<String>>,
    /// The merged files and flags that all of this was read from.
    tree: Node,
}

impl Suite {
    /// Every name that the key `mpi` may take.
    pub fn mpi_names(&self) -> Vec<String> {
        self.mpis
            .keys()
            .cloned()
            .chain(mpi::built_in_names().map(String::from))
            .unique()
            .collect()
    }

    /// Whether the MPI of this name has a table in the site file.
    pub fn is_site_mpi(&self, name: &str) -> bool {
        self.mpis.get(name).is_some_and(mpi_table::is_of_site)
    }

    /// Finds the MPI of this name. The outer error is a mistake in its table. The inner error says
    /// why this machine has no such MPI.
    pub fn find_mpi(&self, name: &str) -> Result<Result<Mpi, Unavailable>> {
        let names = Names {
            mpis: self.mpi_names(),
            own_axes: self.axes.keys().cloned().collect(),
        };
        let table = match self.mpis.get(name) {
            Some(node) => Some(mpi_table::read(name, node, &names)?),
            None => None,
        };
        Mpi::find(name, table.as_ref(), self.launch.launcher)
    }
}
