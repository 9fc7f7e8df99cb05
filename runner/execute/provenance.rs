//! What a run was made with. Two runs made alike have the same facts, so `compare` can list what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use miette::Result;

use super::Inputs;
use crate::model::{HostInfo, SuiteSource};
use crate::mpi::RELEVANT_ENV;
use crate::plan::Plan;
use crate::process::ask;
use crate::suite::looks_secret;

pub fn provenance(
    plan: &Plan,
    source: &SuiteSource,
    inputs: &Inputs,
) -> Result<BTreeMap<String, String>> {
    let mut facts = host_facts(&plan.hosts.seen);
    facts.insert(
        "mpitrial.version".to_owned(),
        env!("CARGO_PKG_VERSION").to_owned(),
    );
    facts.extend(commit(source).map(|commit| ("suite.commit".to_owned(), commit)));
    let env = RELEVANT_ENV.iter().filter(|(name, _)| !looks_secret(name));
    facts.extend(env.map(|(name, value)| (format!("env.{name}"), value.clone())));
    facts.extend(inputs.hashes());
    facts.extend(
        std::env::var("LOADEDMODULES")
            .ok()
            .filter(|list| !list.is_empty())
            .map(|list| ("modules".to_owned(), list)),
    );
    for mpi in plan.mpis() {
        let (name, library) = (&mpi.name, mpi.prepare()?);
        facts.insert(format!("mpi.{name}.version"), library.version.clone());
        facts.insert(format!("mpi.{name}.library"), library.path.clone());
        facts.insert(
            format!("mpi.{name}.launcher"),
            mpi.mpiexec.display().to_string(),
        );
        if let Some((_, list)) = mpi
            .env
            .changes()
            .find(|(variable, _)| *variable == "LOADEDMODULES")
        {
            facts.insert(format!("mpi.{name}.modules"), list.to_owned());
        }
        for (file, text) in &mpi.configuration {
            facts.insert(
                format!("mpi.{name}.config.{}", file.display()),
                settings_in(text),
            );
        }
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

/// The lines of a configuration file that set something, secrets aside. A long or binary file is only hashed.
fn settings_in(text: &str) -> String {
    const LONGEST: usize = 4096;
    let is_setting = |line: &&str| {
        !line.is_empty()
            && !line.starts_with('#')
            && !line.split(['=', ' ', '\t']).any(looks_secret)
    };
    let settings = Vec::from_iter(text.lines().map(str::trim).filter(is_setting)).join("; ");
    if settings.len() > LONGEST || settings.contains('\0') {
        return format!("sha256 {}", crate::files::hash([text]));
    }
    settings
}

/// Where hosts differ in a fact, it lists each value.
fn host_facts(hosts: &[HostInfo]) -> BTreeMap<String, String> {
    let mut values: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for host in hosts {
        let topology = &host.topology;
        let own = [
            ("name", Some(host.name.clone())),
            ("cpu", topology.model.clone()),
            (
                "topology",
                Some(format!(
                    "{} cores, {} CPUs",
                    topology.cores(),
                    topology.cpus.len()
                )),
            ),
        ];
        let own = own
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)));
        for (key, value) in own.chain(
            host.facts
                .iter()
                .map(|(key, value)| (key.as_str(), value.clone())),
        ) {
            values.entry(key).or_default().insert(value);
        }
    }
    let joined = |values| Vec::from_iter(values).join("; ");
    values
        .into_iter()
        .map(|(key, values)| (format!("host.{key}"), joined(values)))
        .collect()
}

/// The commit of the repository that holds the suite, and whether the file is as it was committed.
fn commit(source: &SuiteSource) -> Option<String> {
    let file = source.working_folder.join(&source.name);
    let in_repository = file.is_file()
        && source
            .folder
            .ancestors()
            .any(|folder| folder.join(".git").exists());
    let git = |args: &[&str]| {
        ask(Command::new("git")
            .arg("--no-optional-locks")
            .args(args)
            .current_dir(&source.folder))
    };
    let commit = in_repository.then(|| git(&["rev-parse", "HEAD"]))??;
    let changes = git(&[
        "status",
        "--porcelain",
        "--ignored",
        "--",
        Path::new(&source.name).file_name()?.to_str()?,
    ])?;
    Some(format!(
        "{}{}",
        commit.trim(),
        if changes.is_empty() {
            ""
        } else {
            " with changes"
        }
    ))
}
