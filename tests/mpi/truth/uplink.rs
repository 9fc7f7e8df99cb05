//! Launches side by side whose messages share one slow uplink, so that they disturb each other.

use mpitrial::analysis::Dataset;

use super::*;
use crate::support::noise::{in_some_attempt, require};

/// Moves the even hosts to a switch of their own, behind an uplink. Its rate is so low that a sample takes a
/// quarter of a second, against which a busy CPU is no factor.
const WIRING: &str = "set -e
    ip link add far up type bridge
    ip link add near-end up master eth0 type veth peer name far-end
    ip link set far-end up master far
    for host in n2 n4 n6; do ip link set to-$host master far; done
    tc qdisc add dev near-end root tbf rate 8mbit burst 8kb limit 4mb";

/// Measures the bandwidth between two of the hosts.
fn run(network: &Network, is_parallel: bool, rounds: u32) -> Run {
    let suite = format!(
        "[launch]\nagent = 'rig/agent'\nhosts = 'n1,n2,n3,n4,n5,n6'\nparallel = {is_parallel}\n\
         [measure]\nrounds = {rounds}\nevidence = false\nmin_samples = 6\nmax_samples = 6\nwarmup = 1\n\
         [matrix]\nkernel = 'bandwidth'\nmpi = 'mpich'\nranks = 2\nranks_per_host = 1\naffinity = 'none'\n\
         transport = 'tcp:eth0'\nsizes = '128KiB'\nparams.window = 2"
    );
    network.cluster.sandbox.write("suite.toml", suite);
    let command = "rm -rf out && mpitrial run suite.toml --out out";
    let outcome = network.cluster.shell(command).exits(0);
    println!("{}{}", outcome.stderr, outcome.stdout);
    Run::open(&network.cluster.sandbox.path("out")).unwrap()
}

fn reported_bandwidth(run: &Run) -> f64 {
    let dataset = Dataset::of(run);
    let metric = dataset.cells[0].points[0].metric("bandwidth").unwrap();
    metric.summary.median
}

#[test]
#[ignore = "makes many launches"]
fn behind_a_shared_uplink_the_disturbance_is_caught_and_the_bandwidth_is_a_serial_runs() {
    let Some(network) = Network::new(6) else {
        return;
    };
    network.cluster.shell(WIRING).exits(0);
    in_some_attempt(|| {
        let serial = reported_bandwidth(&run(&network, false, 1));
        let parallel = run(&network, true, 3);
        assert_eq!(parallel.most_at_once(), 3);
        let disturbances = &parallel.header.parallel.disturbances;
        let ratio = reported_bandwidth(&parallel) / serial;
        println!("serial {serial:.0} B/s, side by side {ratio:.4} of that, {disturbances:?}");
        require(!disturbances.is_empty(), &parallel.header.parallel)?;
        require((0.9..=1.1).contains(&ratio), ratio)
    });
}
