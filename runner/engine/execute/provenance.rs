//! Collects the facts about what a run was made with. Two runs made alike have the same facts, so
//! `compare` can list what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use miette::Result;

use super::Inputs;
use crate::base::machine::HostInfo;
use crate::base::process::ask;
use crate::base::text::secrets::looks_secret;
use crate::model::SuiteSource;
use crate::site::kit::Mpi;
use crate::site::mpi::{RELEVANT_ENV, is_relevant};
use crate::suite::plan::Plan;

/// The variable that lists the environment modules that are loaded.
const LOADED_MODULES: &str = "LOADEDMODULES";

/// Values by their dotted keys, such as `mpi.NAME.version`.
type Facts = BTreeMap<String, String>;

/// The facts about a run's hosts, environment, suite, MPIs and plugins.
pub fn provenance(
    plan: &Plan,
    source: &SuiteSource,
    inputs: &Inputs,
) -> Result<BTreeMap<String, String>> {
    let mut facts = host_facts(&plan.hosts.seen);
    let version = env!("CARGO_PKG_VERSION");
    facts.insert("mpitrial.version".to_owned(), version.to_owned());
    if let Some(commit) = commit(source) {
        facts.insert("suite.commit".to_owned(), commit);
    }
    for (name, value) in RELEVANT_ENV.iter() {
        if !looks_secret(name) {
            facts.insert(format!("env.{name}"), value.clone());
        }
    }
    // A variable may reach a program's arguments or its build, where no key of a cell shows it.
    if let Some(matrix) = plan.suite.matrices.first() {
        for (name, value) in matrix.span.source.variables.for_shell() {
            if !looks_secret(&name) {
                facts.insert(format!("var.{name}"), value);
            }
        }
    }
    facts.extend(inputs.hashes());
    if let Ok(modules) = std::env::var(LOADED_MODULES)
        && !modules.is_empty()
    {
        facts.insert("modules".to_owned(), modules);
    }
    for mpi in plan.mpis() {
        add_mpi_facts(&mut facts, mpi)?;
    }
    for ((plugin, mpi), library) in &plan.resolver.plugins {
        let key = format!("plugin.{plugin}.{mpi}");
        if let Ok(library) = library
            && facts.contains_key(&format!("{key}.sha256"))
        {
            facts.insert(format!("{key}.name"), library.info.name.clone());
            facts.insert(format!("{key}.version"), library.info.version.clone());
        }
    }
    Ok(facts)
}

fn add_mpi_facts(facts: &mut Facts, mpi: &Mpi) -> Result<()> {
    let name = &mpi.name;
    let library = mpi.prepare()?;
    facts.insert(format!("mpi.{name}.version"), library.version.clone());
    facts.insert(format!("mpi.{name}.library"), library.path.clone());
    let launcher = mpi.mpiexec.display().to_string();
    facts.insert(format!("mpi.{name}.launcher"), launcher);
    let modules = mpi
        .env
        .changes()
        .find(|(variable, _)| *variable == LOADED_MODULES);
    if let Some((_, modules)) = modules {
        facts.insert(format!("mpi.{name}.modules"), modules.to_owned());
    }
    if !mpi.setup.is_empty() {
        facts.insert(format!("mpi.{name}.setup"), mpi.setup.join("\n"));
    }
    if !mpi.setup.is_empty() || modules.is_some() {
        facts.insert(format!("mpi.{name}.variables"), relevant_variables(mpi));
    }
    for (file, text) in &mpi.configuration {
        let key = format!("mpi.{name}.config.{}", file.display());
        facts.insert(key, settings_in(text));
    }
    Ok(())
}

/// The variables of an MPI's own environment that may change how it performs, secrets aside. They
/// show the edit of a script or a module file.
fn relevant_variables(mpi: &Mpi) -> String {
    let mut assignments = Vec::new();
    for (name, value) in mpi.env.changes() {
        if is_relevant(name) && !looks_secret(name) {
            assignments.push(format!("{name}={value}"));
        }
    }
    if assignments.is_empty() {
        return "none".to_owned();
    }
    assignments.join("; ")
}

/// The lines of a configuration file that set something, secrets aside. A long or binary file is only hashed.
fn settings_in(text: &str) -> String {
    const MAX_BYTES: usize = 4096;
    let settings = text
        .lines()
        .map(str::trim)
        .filter(|line| is_public_setting(line))
        .join("; ");
    if settings.len() > MAX_BYTES || settings.contains('\0') {
        return format!("sha256 {}", crate::base::files::hash([text]));
    }
    settings
}

/// Whether a line is neither blank, nor a comment, nor about a secret.
fn is_public_setting(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#') && !line.split(['=', ' ', '\t']).any(looks_secret)
}

/// The facts about the hosts. Where hosts differ in a fact, each value is listed.
fn host_facts(hosts: &[HostInfo]) -> Facts {
    let mut values: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for host in hosts {
        values.entry("name").or_default().insert(host.name.clone());
        let topology = &host.topology;
        if let Some(model) = &topology.model {
            values.entry("cpu").or_default().insert(model.clone());
        }
        let counts = format!("{} cores, {} CPUs", topology.cores(), topology.cpus.len());
        values.entry("topology").or_default().insert(counts);
        for (key, value) in host.facts.iter() {
            values
                .entry(key.as_str())
                .or_default()
                .insert(value.clone());
        }
    }
    values
        .into_iter()
        .map(|(key, values)| (format!("host.{key}"), values.iter().join("; ")))
        .collect()
}

/// The commit of the repository that holds the suite, and whether the file is as it was committed.
fn commit(source: &SuiteSource) -> Option<String> {
    if !source.working_folder.join(&source.name).is_file() {
        return None;
    }
    let folder = &source.folder;
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    if !is_in_repository {
        return None;
    }
    let head = git(folder, &["rev-parse", "HEAD"])?;
    let file_name = Path::new(&source.name).file_name()?.to_str()?;
    let changes = git(
        folder,
        &["status", "--porcelain", "--ignored", "--", file_name],
    )?;
    let mut commit = head.trim().to_owned();
    if !changes.is_empty() {
        commit += " with changes";
    }
    Some(commit)
}

/// What a git command prints in a folder, if it succeeds.
fn git(folder: &Path, args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command
        .arg("--no-optional-locks")
        .args(args)
        .current_dir(folder);
    ask(&mut command)
}
