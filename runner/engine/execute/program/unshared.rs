//! Runs a program on hosts that do not see the folder of its launch.
//!
//! Each such host makes a folder of its own, in a job before the launch that is timed. The inputs are
//! sent before the run, as plugins are, and a filled-in template before the first launch that has it.
//! What ranks write there is not fetched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use miette::Result;

use super::folder::{self, FreshFolder};
use super::needs_fresh_folder;
use crate::base::files::hash_file;
use crate::base::process::Guard;
use crate::engine::execute::attempt::failure::SetupFailure;
use crate::engine::execute::send::{copy_to_hosts, unique_name};
use crate::engine::execute::transcript::Start;
use crate::model::NoResult;
use crate::model::protocol::{OwnFolder, Request};
use crate::site::kit::{LaunchOptions, TEMPORARY};
use crate::suite::plan::{CellProgram, LaunchSpec, Plan};
use crate::suite::{PluginTable, Suite};

/// The seconds that hosts may take to make their folders, unless the cell's timeout is longer.
const COPYING_TIMEOUT: f64 = 300.0;
/// How long the launcher may take to end after a host has failed.
const GRACE: Duration = Duration::from_secs(5);

/// Each file takes a login to each host. A program with more inputs, such as a tree of sources, is sent none.
pub const MAX_SENT_INPUTS: usize = 100;

/// Tells the folders of this process's launches from those of other runs on a host.
static RUN_NAME: LazyLock<String> = LazyLock::new(unique_name);

/// The hash of a filled-in template, and the names of the hosts that it was sent to.
type Delivery = (String, Vec<String>);

/// The path on the hosts of each template that this process has sent.
fn sent_templates() -> MutexGuard<'static, BTreeMap<Delivery, PathBuf>> {
    static SENT: Mutex<BTreeMap<Delivery, PathBuf>> = Mutex::new(BTreeMap::new());
    SENT.lock().expect("nothing panics with the lock")
}

/// A folder like that of a launch, for a probe to look for. It is `None` if the suite has no program.
/// If no folder can be made, the launch that needs one says why.
pub fn trial_folder(suite: &Suite) -> Option<FreshFolder> {
    let mut tables = suite.plugins.values();
    if !tables.any(|table| matches!(table, PluginTable::Program(_))) {
        return None;
    }
    FreshFolder::empty_in(&suite.folder).ok()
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

/// Describes the folder of the launches that need no fresh one.
pub fn common_folder(spec: &LaunchSpec) -> OwnFolder {
    let mut run = RUN_NAME.clone();
    // A launch removes the run's earlier folders. Hosts may share a temporary folder, so launches side
    // by side keep apart by their first host, which no two have at once.
    if let Some(first_host) = spec.cell.placed_on.iter().flatten().next() {
        run += &format!("-{first_host}");
    }
    OwnFolder {
        // A batch system may remove a step's `TMPDIR` with the step, so the folder cannot be made there.
        roots: TEMPORARY.map(PathBuf::from).into(),
        run,
        ..OwnFolder::default()
    }
}

/// Has each host that does not see the launch's `fresh` folder make one with the same files.
pub fn make_copies(
    fresh: &Path,
    program: CellProgram,
    plan: &Plan,
    spec: &LaunchSpec,
    guard: &Guard,
) -> Result<OwnFolder, SetupFailure> {
    let mut own = OwnFolder {
        launch: Some(unique_name()),
        ..common_folder(spec)
    };
    let relies_on_earlier_copies = !sent_templates().is_empty();
    own.files = send_files(fresh, program, plan, spec)?;
    if let Err(failure) = run_copying_job(fresh, &own, plan, spec, guard) {
        // A host that has restarted has lost its templates.
        sent_templates().clear();
        let host_failed = matches!(failure, SetupFailure::MakeOwnFolder(_));
        if !(host_failed && relies_on_earlier_copies) {
            return Err(failure);
        }
        own.files = send_files(fresh, program, plan, spec)?;
        run_copying_job(fresh, &own, plan, spec, guard)?;
    }
    own.files.clear();
    Ok(own)
}

/// Sends the templates that the hosts lack. Returns the path on the hosts of each file of `fresh`.
fn send_files(
    fresh: &Path,
    program: CellProgram,
    plan: &Plan,
    spec: &LaunchSpec,
) -> Result<BTreeMap<PathBuf, PathBuf>, SetupFailure> {
    let mut files = BTreeMap::new();
    for template in &program.program.table.templates {
        let filled = fresh.join(&template.name);
        let copy = send_once(&filled, plan, spec).map_err(SetupFailure::SendTemplate)?;
        files.insert(template.name.clone(), copy);
    }
    for file in inputs_to_send(program) {
        let name = folder::name_in_folder(file, program.folder);
        // The fresh folder leaves out the results of an earlier run. A template wins over an input.
        if fresh.join(&name).exists() {
            let on_hosts = program.mpi.kit.path_on_hosts(file);
            files.entry(name).or_insert(on_hosts);
        }
    }
    Ok(files)
}

/// The path of a filled-in template on the hosts. It is sent unless they have a file with its text.
fn send_once(filled: &PathBuf, plan: &Plan, spec: &LaunchSpec) -> Result<PathBuf> {
    let hosts = spec.hosts.list.iter().map(|host| host.name.clone());
    let delivery = (hash_file(filled)?, hosts.collect());
    if let Some(copy) = sent_templates().get(&delivery) {
        return Ok(copy.clone());
    }
    let mut copies = copy_to_hosts(&[filled], &spec.hosts, &plan.suite.launch, spec.mpi)?;
    let copy = copies.remove(0);
    sent_templates().insert(delivery, copy.clone());
    Ok(copy)
}

/// Starts one worker on each host of the launch, as a probe does, to make the host's folder.
fn run_copying_job(
    fresh: &Path,
    own: &OwnFolder,
    plan: &Plan,
    spec: &LaunchSpec,
    guard: &Guard,
) -> Result<(), SetupFailure> {
    let options = LaunchOptions {
        ranks_by_host: vec![1; spec.ranks.ranks_by_host.len()],
        anywhere: true,
        probe: true,
        ..LaunchOptions::default()
    };
    let request = Request::MakeFolder {
        shared: fresh.to_owned(),
        own: own.clone(),
    };
    let kit = &spec.mpi.kit;
    let mut job = spec.mpi.launcher(&plan.suite.launch, &spec.hosts, &options);
    job.args([kit.path_on_hosts(&kit.worker()).display().to_string()]);
    job.args(request.to_args());
    let start = Start {
        guard,
        timeout: spec.cell.measure.timeout.max(COPYING_TIMEOUT),
        grace: GRACE,
        program_folder: None,
    };
    let transcript = start.run(&job).map_err(|error| SetupFailure::Start {
        launcher: job.program.clone(),
        error,
    })?;
    if let Some(NoResult::Failed(reason)) = transcript.objection() {
        return Err(SetupFailure::MakeOwnFolder(reason));
    }
    if !transcript.ending.success() {
        let reason = transcript.death("while the hosts made the program's folder");
        return Err(SetupFailure::CopyingJob(reason));
    }
    Ok(())
}
