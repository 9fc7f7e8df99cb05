//! `mpitrial doctor --launch`: tries a ping-pong under each MPI and transport, and says what to
//! change where it fails. Nothing is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;
use miette::{IntoDiagnostic, Result};

use super::{rdma, write_section};
use crate::base::machine::HostInfo;
use crate::base::process::catch_interrupts;
use crate::base::text::escape::toml_list;
use crate::base::text::units::one_line;
use crate::cli::mpis::site_defaults;
use crate::engine::execute::{self, Executor, Inputs, MpiExecutor, Purpose, Stop};
use crate::model::axes::{BuiltIn, Transport, likely_rdma_fault};
use crate::model::{Exit, Key, Launch, NoResult, Standing, SuiteSource};
use crate::modes::session::ready_plan;
use crate::present::terminal::print;
use crate::suite::plan::{Plan, PlannedCell};
use crate::suite::{MatrixKey, Suite};

const SUITE: &str = "[matrix]\nkernel = 'pingpong'\nranks = 2\nsizes = [8, 65536]\n\
                     [measure]\nrounds = 1\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\ntimeout = '30s'\n";

/// The transports that are tried at every site.
const TRANSPORTS: [&str; 7] = ["default", "shm", "tcp", "ucx", "ofi", "verbs", "ipoib"];

/// What came of trying one MPI with one transport.
#[derive(Clone, Copy)]
enum Verdict {
    /// The launch worked, and its evidence confirms the transport.
    Ok,
    /// The launch worked, but nothing confirms the transport.
    Unsure,
    /// The launch worked, but the library fell back on TCP.
    Slow,
    /// The transport is not available.
    Lacks,
    Fails,
    /// The launch worked, but its evidence contradicts a setting.
    Wrong,
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Verdict::Ok => "ok",
            Verdict::Unsure => "unsure",
            Verdict::Slow => "SLOW",
            Verdict::Lacks => "lacks",
            Verdict::Fails => "FAILS",
            Verdict::Wrong => "WRONG",
        }
    }
}

/// Launches each MPI with each transport once. `source` has the site and the assignments of `--set`,
/// and `tables` was read from it. The outcome is good if at least one launch works, and none fails or
/// is contradicted.
pub fn try_all(source: SuiteSource, tables: &Suite) -> Result<Exit> {
    let source = suite_source(source, tables)?;
    let mut suite = Suite::parse(&source)?;
    drop_site_cells(&mut suite);
    let guard = execute::guard()?;
    let plan = ready_plan(suite, false, None, &guard)?;
    let inputs = Inputs::of(&plan)?;
    let provenance = execute::provenance(&plan, &source, &inputs)?;
    catch_interrupts().into_diagnostic()?;
    let rdma_lines = rdma::of_hosts(&plan.hosts.seen);
    if !rdma_lines.is_empty() {
        print(|out| write_section(out, "RDMA, as the ranks find it", &rdma_lines))?;
    }
    let first_hosts = plan.hosts.seen.iter().take(2);
    let hosts = first_hosts.map(|host| &host.name).join(" and ");
    print(|out| writeln!(out, "Two ranks on {hosts}"))?;

    let mut executor = MpiExecutor::new(&plan, inputs, &guard, guard.scratch());
    let mut has_worked = false;
    let mut has_failed = false;
    for (index, mut stored) in plan.header().cells.into_iter().enumerate() {
        stored.planned_cell = Some(index);
        let launch = match executor.launch(&stored, Purpose::Measure) {
            Ok(attempt) => attempt.launch,
            Err(Stop::Interrupted(signal)) => return Ok(Exit::Interrupted(signal)),
            Err(Stop::OutOfTime | Stop::OutOfSteps) => return Ok(Exit::Interrupted(libc::SIGTERM)),
            Err(Stop::Broken(error)) => return Err(error),
        };
        match &launch.no_result {
            None if !launch.is_contradicted() => has_worked = true,
            Some(NoResult::Skipped(_)) => {}
            _ => has_failed = true,
        }
        print(|out| write_outcome(out, &plan, &plan.cells[index], &launch))?;
    }
    print(|out| write_bug_report_facts(out, &provenance))?;
    if has_worked && !has_failed {
        Ok(Exit::Ok)
    } else {
        Ok(Exit::CellFailed)
    }
}

/// [`SUITE`] with the site and the user's assignments. Unless those say otherwise, it has each MPI
/// that is found, and the site's transports besides [`TRANSPORTS`].
fn suite_source(source: SuiteSource, tables: &Suite) -> Result<SuiteSource> {
    let mut transports = Vec::from(TRANSPORTS.map(String::from));
    transports.extend(site_defaults(tables, BuiltIn::Transport)?);
    let mut set = vec![format!("transport={}", toml_list(&transports))];
    let names_an_mpi = source
        .set
        .iter()
        .any(|set| set.starts_with("mpi=") || set.starts_with("matrix.mpi="));
    if !names_an_mpi {
        set.push(format!("mpi={}", toml_list(&distinct_mpis(tables)?)));
    }
    set.extend_from_slice(&source.set);
    Ok(SuiteSource {
        name: "doctor".into(),
        text: SUITE.into(),
        set,
        ..source
    })
}

/// Removes what a site says of its cells, such as 64 ranks on each host, since this trial has its
/// own. The site's variables and parameters for the library stay.
fn drop_site_cells(suite: &mut Suite) {
    suite.limits.clear();
    for matrix in &mut suite.matrices {
        matrix.zip.clear();
        matrix.exclude.retain(|cells| !cells.span.is_in_site_file());
        matrix.axes.retain(|axis| {
            let is_for_library = matches!(*axis.key, MatrixKey::Env(_) | MatrixKey::Mca(_));
            is_for_library || !axis.key.span.is_in_site_file()
        });
    }
}

/// The site's MPIs that are found, and one name for each other library that is found.
fn distinct_mpis(suite: &Suite) -> Result<Vec<String>> {
    let mut names = suite.mpi_names();
    // `default` comes last, since it is mostly another name for one of the others.
    names.sort_by_key(|name| name == "default");
    let mut libraries = BTreeSet::new();
    let mut distinct = Vec::new();
    for name in names {
        let is_of_site = suite.is_site_mpi(&name);
        let mpi = match suite.find_mpi(&name) {
            Ok(Ok(mpi)) => mpi,
            Err(error) if !is_of_site => return Err(error),
            // The listing has said what is lacking.
            _ => continue,
        };
        let is_new = libraries.insert(mpi.shared_library.path);
        if is_new || is_of_site {
            distinct.push(name);
        }
    }
    if distinct.is_empty() {
        distinct.push("default".to_owned());
    }
    Ok(distinct)
}

/// Writes the entries of the provenance that describe the MPIs and their environment.
fn write_bug_report_facts(
    out: &mut dyn Write,
    provenance: &BTreeMap<String, String>,
) -> io::Result<()> {
    writeln!(out, "For a bug report")?;
    for (key, value) in provenance {
        if key.starts_with("mpi") || key.starts_with("env.") || key.starts_with("modules") {
            writeln!(out, "  {key}: {}", one_line(value))?;
        }
    }
    Ok(())
}

/// Writes a line for one launch. If the launch went wrong, advice, its command and its log follow.
fn write_outcome(
    out: &mut dyn Write,
    plan: &Plan,
    cell: &PlannedCell,
    launch: &Launch,
) -> io::Result<()> {
    let transport = &cell.settings.transport;
    let (mut verdict, mut text) = judge(launch);
    if let Some(observed) = &launch.observed {
        if matches!(verdict, Verdict::Ok | Verdict::Unsure)
            && let Some(fallback) = transport.fallback_on_tcp(observed, &plan.hosts.seen)
        {
            verdict = Verdict::Slow;
            text = fallback;
        }
        for (layer, version) in &observed.layer_versions {
            text += &format!("; {layer} {version} is loaded");
        }
    }
    writeln!(
        out,
        "  {:<7} {:<12} {:<8} {}",
        verdict.label(),
        cell.settings.mpi.0,
        transport.to_string(),
        one_line(&text)
    )?;
    let advice = match verdict {
        Verdict::Ok | Verdict::Unsure | Verdict::Slow | Verdict::Lacks => return Ok(()),
        Verdict::Fails => advice_on_failure(transport, &plan.hosts.seen),
        Verdict::Wrong => {
            "look for a wrapper script, a variable or a file below that overrides the command's options"
        }
    };
    let command = plan.command(cell).unwrap_or_default();
    writeln!(out, "          try: {advice}\n          command: {command}")?;
    if let Some(log) = &launch.log {
        for line in log.lines() {
            writeln!(out, "          | {}", one_line(line))?;
        }
    }
    Ok(())
}

/// The verdict on a launch, with the reason or the evidence for it.
fn judge(launch: &Launch) -> (Verdict, String) {
    match &launch.no_result {
        Some(NoResult::Skipped(reason)) => return (Verdict::Lacks, reason.clone()),
        Some(NoResult::Failed(reason)) => return (Verdict::Fails, reason.clone()),
        None => {}
    }
    let evidence = &launch.evidence;
    if let Some(check) = evidence
        .iter()
        .find(|check| check.standing == Standing::Contradicted)
    {
        return (Verdict::Wrong, format!("{}: {}", check.label, check.detail));
    }
    match evidence
        .iter()
        .find(|check| Key::of(&check.label) == Key::TRANSPORT)
    {
        Some(check) if check.standing == Standing::Confirmed => (Verdict::Ok, check.detail.clone()),
        Some(check) => (Verdict::Unsure, check.detail.clone()),
        None => (Verdict::Unsure, String::new()),
    }
}

fn advice_on_failure(transport: &Transport, hosts: &[HostInfo]) -> &'static str {
    let has_rdma_fault = likely_rdma_fault(&Vec::from_iter(hosts)).is_some();
    match transport {
        Transport::Default | Transport::Ucx(_) | Transport::Ofi(_) | Transport::Verbs(_)
            if has_rdma_fault =>
        {
            "first mend what RDMA lacks, as listed above"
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
    }
}
