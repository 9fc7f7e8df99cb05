//! Looking at other hosts before measuring on them.

use std::path::PathBuf;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};

use super::transcript::Start;
use crate::kit::Mpi;
use crate::plan::{Invocation, Options, Payload, Placement, Plan, Site};
use crate::process::Guard;
use crate::protocol::{Gap, HostInfo, Record, Request};
use crate::results::cannot;
use crate::suite::LaunchTable;

const UNSEEN: &str = "mpitrial-cannot-see";

/// Its arguments are the request, the worker, and the other files that a host must see.
/// A shell goes first because no launcher says clearly which host lacks which file.
const SCRIPT: &str = r#"r=$1; shift; for f; do [ -r "$f" ] || echo "mpitrial-cannot-see $(uname -n) $f"; done; [ ! -r "$1" ] || exec "$1" "$r""#;

/// What each of the site's hosts has, in their order. It is an error if one cannot see the worker or `files`.
pub fn probe(
    site: &Site,
    launch: &LaunchTable,
    mpi: &Mpi,
    files: &[PathBuf],
    guard: &Guard,
) -> Result<Vec<HostInfo>> {
    mpi.prepare()?;
    let placement = Placement { layout: &vec![1; site.hosts.len()], threads: 1, unbound: true };
    let mut invocation =
        Invocation::launcher(mpi, launch, site, &placement, &Options::default(), [].into_iter());
    invocation.args(["/bin/sh", "-c", SCRIPT, "probe"]).args(Request::Probe.to_args().into_diagnostic()?);
    invocation.args([mpi.kit.worker()].iter().chain(files).map(|file| file.display().to_string()));
    let start = Start {
        guard,
        timeout: 60.0 + site.hosts.len() as f64 / 10.0,
        grace: Duration::from_secs(5),
        program_folder: None,
    };
    let transcript = start.run(&invocation).map_err(cannot("start", &invocation.program))?;

    let log = transcript.log.text();
    let unseen = log.lines().filter_map(|line| line.split_once(UNSEEN)?.1.trim().split_once(' '));
    let unseen: Vec<String> = unseen.map(|(host, file)| format!("{host} cannot see {file}")).collect();
    if !unseen.is_empty() {
        bail!(
            help = "put it on a file system that all hosts share; for a kit, set MPITRIAL_CACHE or use `mpitrial prepare --out DIR`",
            "{}",
            unseen.join("\n")
        );
    }
    if let Some(Gap::Failed(reason)) = transcript.objection() {
        bail!("cannot look at the hosts: {reason}");
    }
    let answers = transcript
        .records
        .iter()
        .filter_map(|record| if let Record::Host(host) = record { Some(host.clone()) } else { None });
    let mut answers: Vec<HostInfo> = answers.collect();
    let short =
        |name: &str| name.rsplit('@').next().unwrap_or(name).split('.').next().unwrap_or(name).to_lowercase();
    let named: Vec<Option<HostInfo>> = site
        .hosts
        .iter()
        .map(|host| {
            answers
                .iter()
                .position(|answer| short(&answer.name) == short(&host.name))
                .map(|at| answers.remove(at))
        })
        .collect();
    let silent: Vec<&str> = site
        .hosts
        .iter()
        .zip(&named)
        .filter(|(_, answer)| answer.is_none())
        .map(|(host, _)| host.name.as_str())
        .collect();
    if answers.len() < silent.len() {
        bail!(
            "no answer from {}: {}\n{}",
            silent.join(", "),
            transcript.death("while looking at the hosts"),
            transcript.log.tail(12)
        );
    }
    // A host may call itself something else than we do.
    Ok(named.into_iter().filter_map(|answer| answer.or_else(|| answers.pop())).collect())
}

/// An error unless every host is up and sees every kit and plugin of the plan.
pub fn check_hosts(plan: &Plan<'_>, guard: &Guard) -> Result<()> {
    for mpi in plan.mpis().filter(|_| !plan.site.is_local()) {
        let files = plan.kernels().filter_map(|kernel| match plan.toolbox.payload(kernel, mpi).ok()? {
            Payload::Library(path) => Some(path),
            Payload::Program(line) => which::which(&*line.program).ok(),
        });
        let files: std::collections::BTreeSet<PathBuf> = files.collect();
        probe(&plan.site, &plan.suite.launch, mpi, &Vec::from_iter(files), guard)?;
    }
    Ok(())
}
