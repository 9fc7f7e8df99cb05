//! The part `parallel`: how much launches side by side gain, and what hundreds at once cost the runner.
//!
//! The gain is measured on namespace hosts, which need root, and Slurm if it is installed.

#[path = "../../tests/mpi/cluster/made_up.rs"]
mod made_up;

use std::time::Instant;

use mpitrial::store::Run;

use crate::alarms::rig::Cluster;
use crate::sides::{at_most, print_figure};
use crate::support::Sandbox;
use crate::workbench::Workbench;

const NAMESPACE_HOSTS: usize = 8;
const CELLS: usize = 16;
/// How long the program sleeps on namespace hosts. Their launchers share this machine's cores, so a
/// shorter sleep would measure those.
const SLEEP_SECONDS: u32 = 3;
/// The seconds that a run on namespace hosts may take.
const PATIENCE: u32 = 300;

const MADE_UP_HOSTS: usize = 1024;
/// Each launch takes two of the made-up hosts.
const AT_ONCE: usize = MADE_UP_HOSTS / 2;
/// How many launches each pair of made-up hosts gets.
const WAVES: usize = 6;
/// How long each launch on made-up hosts takes.
const LAUNCH_SECONDS: f64 = 5.0;

/// The part `parallel`.
pub fn measure(workbench: &Workbench) {
    if let Some(cluster) = Cluster::of(NAMESPACE_HOSTS, PATIENCE) {
        let hosts: Vec<String> = (1..=NAMESPACE_HOSTS)
            .map(|host| format!("n{host}"))
            .collect();
        let agent = cluster.sandbox.path("rig/agent");
        let launch = format!("hosts = {hosts:?}\nagent = {agent:?}");
        measure_gain(&cluster, "`mpiexec`", &launch, "");
    }
    if let Some(cluster) = Cluster::with_slurm_on(NAMESPACE_HOSTS, PATIENCE) {
        let salloc = format!("salloc --nodes={NAMESPACE_HOSTS} --exclusive");
        measure_gain(&cluster, "`srun`", "launcher = 'srun'", &salloc);
    }
    measure_hundreds(workbench);
}

/// Prints how many times as fast a whole run is side by side. `launch` has keys of the table `[launch]`,
/// and `prefix` stands before the command.
fn measure_gain(cluster: &Cluster, launcher: &str, launch: &str, prefix: &str) {
    let copies: Vec<usize> = (1..=CELLS).collect();
    let suite = format!(
        "measure.rounds = 1\n\
         plugin.app = {{ command = ['sleep', '{SLEEP_SECONDS}'], preload = false }}\n\
         matrix = {{ kernel = 'app', mpi = 'mpich', ranks = 1, affinity = 'none', env.COPY = {copies:?} }}\n\
         [launch]\n\
         {launch}"
    );
    cluster.sandbox.write("suite/suite.toml", suite);
    let [in_a_row, side_by_side] = [false, true].map(|parallel| {
        let run =
            format!("mpitrial run suite/suite.toml --out out --set launch.parallel={parallel}");
        let began = Instant::now();
        cluster
            .shell(&format!("rm -rf out && {prefix} {run}"))
            .exits(0);
        began.elapsed().as_secs_f64()
    });
    let what = format!(
        "{CELLS} cells on {NAMESPACE_HOSTS} hosts under {launcher}, time in a row over time side by side"
    );
    print_figure(
        &what,
        Some(5.0..=f64::INFINITY),
        "",
        in_a_row / side_by_side,
    );
}

/// Prints the memory and the time of a whole run whose launcher only sleeps.
fn measure_hundreds(workbench: &Workbench) {
    let sandbox = Sandbox::new();
    let job = format!("exec sleep {LAUNCH_SECONDS}");
    let launch = made_up::launch_table(&sandbox, MADE_UP_HOSTS, &job);
    let rounds = AT_ONCE * WAVES;
    let suite = format!(
        "measure.rounds = {rounds}\n\
         plugin.app = {{ command = ['true'], preload = false }}\n\
         matrix = {{ kernel = 'app', mpi = 'mpich', ranks = 2, ranks_per_host = 1, affinity = 'none' }}\n\
         {launch}"
    );
    let suite = sandbox.write("suite/suite.toml", suite);
    let out = sandbox.path("out");
    let cost = workbench.mpitrial(&format!(
        "run '{}' --out '{}'",
        suite.display(),
        out.display()
    ));
    let run = Run::open(&out).unwrap();
    assert_eq!(run.launches.len(), rounds);
    let neighbours = run.launches.iter().map(|launch| launch.neighbours);
    assert_eq!(neighbours.max(), Some(AT_ONCE as u32 - 1));

    let what = format!("{AT_ONCE} launches at once on {MADE_UP_HOSTS} made-up hosts");
    print_figure(
        &format!("{what}, peak memory"),
        at_most(500.0),
        " MB",
        cost.megabytes,
    );
    // A control has the machine to itself by design, so its time says nothing of how the runner keeps up.
    let controls = &run.header.parallel.controls;
    let control_seconds: f64 = controls.iter().map(|control| control.seconds).sum();
    let over_ideal = (cost.seconds - control_seconds) / (WAVES as f64 * LAUNCH_SECONDS);
    print_figure(
        &format!("{what}, time without controls over the ideal"),
        at_most(1.25),
        "",
        over_ideal,
    );
    print_figure(
        &format!("{what}, controls"),
        None,
        "",
        controls.len() as f64,
    );
}
