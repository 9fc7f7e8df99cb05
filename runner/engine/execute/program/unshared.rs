//! Runs a program on hosts that do not see the folder of its launch.
//!
//! Each such host makes a folder of its own. The inputs are sent before the run, as plugins are, and
//! the filled-in templates before each launch. What ranks write there is not fetched.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{folder, needs_fresh_folder};
use crate::engine::execute::attempt::failure::SetupFailure;
use crate::engine::execute::send::{copy_to_hosts, unique_name};
use crate::model::protocol::OwnFolder;
use crate::suite::plan::{CellProgram, LaunchSpec, Plan};
use crate::suite::{PluginTable, Suite};

/// Each file takes a login to each host. A program with more inputs, such as a tree of sources, is sent none.
pub const MAX_SENT_INPUTS: usize = 100;

/// Tells the folders of this process's launches from those of other runs on a host.
static RUN_NAME: LazyLock<String> = LazyLock::new(unique_name);

/// A folder like that of a launch, for a probe to look for. It is `None` if the suite has no program.
/// If no folder can be made, the launch that needs one says why.
pub fn trial_folder(suite: &Suite) -> Option<TempDir> {
    let mut tables = suite.plugins.values();
    if !tables.any(|table| matches!(table, PluginTable::Program(_))) {
        return None;
    }
    folder::make_empty(&suite.folder).ok()
}

/// The hosts of a launch that do not see a fresh folder.
pub fn hosts_without_fresh_folder(spec: &LaunchSpec) -> Vec<String> {
    let mut names = Vec::new();
    for host in spec.hosts_with_ranks() {
        if spec.hosts.without_fresh_folders.contains(&host.name) {
            names.push(host.name.clone());
        }
    }
    names
}

/// Whether the program has more inputs than are sent.
pub fn has_too_many_inputs(program: CellProgram) -> bool {
    program.program.input_files().count() > MAX_SENT_INPUTS
}

/// The inputs that hosts need for folders of their own.
pub fn inputs_to_send(program: CellProgram<'_>) -> Vec<&PathBuf> {
    if !needs_fresh_folder(program) || has_too_many_inputs(program) {
        return Vec::new();
    }
    program.program.input_files().collect()
}

/// Describes a folder with nothing in it.
pub fn empty_folder() -> OwnFolder {
    OwnFolder {
        run: RUN_NAME.clone(),
        launch: unique_name(),
        ..OwnFolder::default()
    }
}

/// Describes a folder that has what the launch's `fresh` folder has, and sends the templates for it.
pub fn copy_of(
    fresh: &Path,
    program: CellProgram,
    plan: &Plan,
    spec: &LaunchSpec,
) -> Result<OwnFolder, SetupFailure> {
    let mut own = empty_folder();
    let templates = &program.program.table.templates;
    let filled = Vec::from_iter(templates.iter().map(|template| fresh.join(&template.name)));
    let filled = Vec::from_iter(&filled);
    let copies = copy_to_hosts(&filled, &spec.hosts, &plan.suite.launch, spec.mpi)
        .map_err(SetupFailure::SendTemplate)?;
    for (template, copy) in templates.iter().zip(copies) {
        own.files.insert(template.name.clone(), copy);
    }
    for file in inputs_to_send(program) {
        let name = folder::name_in_folder(file, &plan.suite.folder);
        // The fresh folder leaves out the results of an earlier run. A template wins over an input.
        if fresh.join(&name).exists() {
            let on_hosts = program.mpi.kit.path_on_hosts(file);
            own.files.entry(name).or_insert(on_hosts);
        }
    }
    Ok(own)
}
