//! `mpitrial doctor --launch`: a ping-pong under each MPI and transport, of which nothing is stored.

use std::collections::BTreeSet;
use std::io::{self, Write};

use miette::{IntoDiagnostic, Result};

use crate::cli::print;
use crate::cli::run::ready_plan;
use crate::execute::{self, Attempt, Executor, Inputs, MpiExecutor, Purpose, Stop};
use crate::kit::Mpi;
use crate::model::{Exit, NoResult, Standing, StoredCell, SuiteSource};
use crate::plan::Plan;
use crate::process::catch_interrupts;
use crate::settings::Transport;
use crate::suite::Suite;
use crate::text::units::one_line;

const SUITE: &str = "[matrix]\nkernel = 'pingpong'\nranks = 2\nsizes = [8, 65536]\n\
                     transport = ['default', 'shm', 'tcp', 'ucx', 'ofi', 'verbs', 'ipoib']\n\
                     [measure]\nrounds = 1\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\ntimeout = '30s'\n";

pub fn try_all(set: Vec<String>) -> Result<Exit> {
    let folder = std::env::current_dir().into_diagnostic()?;
    let mut source = SuiteSource {
        name: "doctor".into(),
        working_folder: folder.clone(),
        folder,
        text: SUITE.into(),
        set,
        ..SuiteSource::default()
    };
    if !source
        .set
        .iter()
        .any(|set| set.starts_with("mpi=") || set.starts_with("matrix.mpi="))
    {
        source.set.push(format!(
            "mpi={}",
            serde_json::json!(distinct_mpis(&Suite::parse(&source)?)?)
        ));
    }
    let guard = execute::guard()?;
    let plan = ready_plan(Suite::parse(&source)?, false, None, &guard)?;
    let inputs = Inputs::of(&plan)?;
    let facts = execute::provenance(&plan, &source, &inputs)?;
    catch_interrupts().into_diagnostic()?;
    let hosts = Vec::from_iter(
        plan.hosts
            .seen
            .iter()
            .take(2)
            .map(|host| host.name.as_str()),
    )
    .join(" and ");
    print(|out| writeln!(out, "Two ranks on {hosts}"))?;

    let (mut executor, mut worked, mut all_worked) = (
        MpiExecutor::new(&plan, inputs, &guard, guard.scratch()),
        0,
        true,
    );
    for (index, (cell, stored)) in plan.cells.iter().zip(plan.header().cells).enumerate() {
        let attempt = match executor.launch(
            &StoredCell {
                like: Some(index),
                ..stored
            },
            Purpose::Measure,
        ) {
            Ok(attempt) => attempt,
            Err(Stop::Interrupted(signal)) => return Ok(Exit::Interrupted(signal)),
            Err(Stop::OutOfTime) => return Ok(Exit::Interrupted(libc::SIGTERM)),
            Err(Stop::Broken(error)) => return Err(error),
        };
        match &attempt.launch.no_result {
            None if !attempt.launch.is_contradicted() => worked += 1,
            Some(NoResult::Skipped(_)) => {}
            _ => all_worked = false,
        }
        print(|out| describe(out, &plan, cell, &attempt))?;
    }
    print(|out| {
        writeln!(out, "For a bug report")?;
        let telling = facts.iter().filter(|(key, _)| {
            ["mpi", "env.", "modules"]
                .iter()
                .any(|start| key.starts_with(start))
        });
        telling
            .into_iter()
            .try_for_each(|(key, value)| writeln!(out, "  {key}: {}", one_line(value)))
    })?;
    Ok(if all_worked && worked > 0 {
        Exit::Ok
    } else {
        Exit::CellFailed
    })
}

/// A name for each library that is found. `default` is mostly one of the others.
fn distinct_mpis(suite: &Suite) -> Result<Vec<String>> {
    let (mut names, mut libraries) = (suite.mpi_names(), BTreeSet::new());
    names.sort_by_key(|name| name == "default");
    let mut distinct = Vec::new();
    for name in names {
        if Mpi::find_for(&name, suite.mpis.get(&name), suite.launch.launcher)?
            .is_ok_and(|mpi| libraries.insert(mpi.found.path))
        {
            distinct.push(name);
        }
    }
    Ok(if distinct.is_empty() {
        vec!["default".to_owned()]
    } else {
        distinct
    })
}

fn describe(
    out: &mut dyn Write,
    plan: &Plan,
    cell: &crate::plan::Cell,
    attempt: &Attempt,
) -> io::Result<()> {
    let (launch, transport) = (&attempt.launch, &cell.settings.transport);
    let doubted = launch
        .evidence
        .iter()
        .find(|check| check.standing == Standing::Contradicted);
    let check = doubted.or(launch
        .evidence
        .iter()
        .find(|check| check.label == "transport"));
    let (verdict, mut text) = match (&launch.no_result, check) {
        (Some(NoResult::Skipped(reason)), _) => ("lacks", reason.clone()),
        (Some(NoResult::Failed(reason)), _) => ("FAILS", reason.clone()),
        (None, Some(check)) if doubted.is_some() => {
            ("WRONG", format!("{}: {}", check.label, check.detail))
        }
        (None, Some(check)) if check.standing == Standing::Confirmed => {
            ("ok", check.detail.clone())
        }
        (None, check) => (
            "unsure",
            check.map_or(String::new(), |check| check.detail.clone()),
        ),
    };
    for (layer, version) in launch
        .observed
        .iter()
        .flat_map(|observed| &observed.layer_versions)
    {
        text += &format!("; {layer} {version} is loaded");
    }
    writeln!(
        out,
        "  {verdict:<7} {:<12} {:<8} {}",
        cell.settings.mpi.0,
        transport.to_string(),
        one_line(&text)
    )?;
    if !["FAILS", "WRONG"].contains(&verdict) {
        return Ok(());
    }
    let advice = match transport {
        _ if verdict == "WRONG" => {
            "look for a wrapper script, a variable or a file below that overrides the command's options"
        }
        Transport::Tcp(_) | Transport::Ipoib(_) => {
            "name an interface that joins the hosts, like transport = \"tcp:eth0\""
        }
        Transport::Ucx(_) | Transport::Verbs(_) => {
            "name transports or a device that `ucx_info -d` lists, like transport = \"ucx:tcp,self\""
        }
        Transport::Ofi(_) => {
            "name a provider that `fi_info -l` lists, like transport = \"ofi:tcp\""
        }
        Transport::Default | Transport::Shm => {
            "run the command with `hostname` for the worker; if that fails too, name this MPI's `mpiexec` under [mpi.NAME]"
        }
    };
    writeln!(
        out,
        "          try: {advice}\n          command: {}",
        plan.command(cell).unwrap_or_default()
    )?;
    launch
        .log
        .iter()
        .flat_map(|log| log.lines())
        .try_for_each(|line| writeln!(out, "          | {}", one_line(line)))
}
