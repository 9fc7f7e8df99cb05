//! Small messages on links with a known delay: a time is the delay, times the messages that must follow each other.

use mpitrial::analysis::findings::{self, FindingKind};
use mpitrial::model::{CATALOG, TrafficKind};

use super::*;
use crate::support::noise::{in_some_attempt, require};

/// In seconds.
const DELAY: f64 = 1e-3;
const TOLERANCE: f64 = 0.15;

const ROOTED: [&str; 8] = [
    "bcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "ibcast", "ireduce",
];
const ONE_SIDED: [&str; 6] = [
    "put",
    "get",
    "accumulate",
    "get-accumulate",
    "fetch-and-op",
    "compare-and-swap",
];

fn delayed(hosts: usize) -> Option<Network> {
    let network = Network::new(hosts)?;
    network.cluster.delay(hosts, (DELAY * 1e6) as u32)?;
    Some(network)
}

/// The metric of a kernel on 2 ranks, and the fewest and the most one-way delays in it.
fn truth(kernel: &str) -> (&'static str, f64, f64) {
    match kernel {
        "links" => ("latency", 1.0, 1.0),
        "isend" | "ibarrier" | "ibcast" | "iallgather" | "ialltoall" | "ireduce" => {
            ("pure", 1.0, 1.0)
        }
        // A library may reduce and then broadcast.
        "iallreduce" => ("pure", 1.0, 2.0),
        "reduce-scatter" => ("time", 1.0, 2.0),
        // A window goes there, and its acknowledgement comes back.
        "bandwidth" => ("time", 2.0 / 64.0, 2.0 / 64.0),
        "bibandwidth" => ("time", 1.0 / 64.0, 1.0 / 64.0),
        "all-pairs" => ("time", 1.0 / 16.0, 1.0 / 16.0),
        "message-rate" => ("time", 1.0 / 16.0, 1.0 / 16.0),
        "bisection" => ("time", 1.0 / 4.0, 1.0 / 4.0),
        // The origin hears of the completion. A library may ask for that only once the operation is answered.
        _ if ONE_SIDED.contains(&kernel) => ("time", 2.0, 4.0),
        _ => ("time", 1.0, 1.0),
    }
}

/// Every bundled kernel that sends messages, so that a new one cannot be forgotten.
fn kernels_with_traffic(mpi: &str) -> Vec<&'static str> {
    let mut names = Vec::new();
    for kernel in CATALOG.iter().flat_map(|plugin| &plugin.kernels) {
        // Debian's Open MPI has no windows over TCP. The farm has a test of its own.
        let is_left_out = (mpi == "openmpi" && kernel.traffic == TrafficKind::OneSided)
            || kernel.name == "task-farm";
        if kernel.traffic != TrafficKind::None && !is_left_out {
            names.push(kernel.name.as_str());
        }
    }
    names
}

/// The median of the quicker of its launches.
fn pingpong_time(run: &Run) -> f64 {
    let mut time = f64::INFINITY;
    for launch in &run.launches {
        if key(run, launch, "kernel") == "pingpong" {
            time = time.min(median(&sorted_samples(launch, "time")));
        }
    }
    assert!(time >= DELAY, "pingpong took {time} s");
    time
}

/// Launches these kernels, with either root where they have one, and holds them against `pingpong`.
fn held_against_pingpong(network: &Network, mpi: &str, kernels: &[&str]) -> Misses {
    let mut all = vec!["pingpong"];
    let mut with_root = vec!["pingpong"];
    for &kernel in kernels.iter().filter(|kernel| **kernel != "pingpong") {
        all.push(kernel);
        if ROOTED.contains(&kernel) || kernel == "isend" {
            with_root.push(kernel);
        }
    }
    let matrices = format!(
        "sizes = 8\nmeasure.max_samples = 16\n[[matrix]]\nkernel = {all:?}\n\
         [[matrix]]\nkernel = {with_root:?}\nparams.root = 1\n"
    );
    let run = network.run(mpi, &matrices);
    assert_eq!(run.launches.len(), all.len() + with_root.len());

    let one_message = pingpong_time(&run);
    let mut misses = Misses::default();
    for launch in &run.launches {
        let kernel = key(&run, launch, "kernel");
        let (metric, fewest, most) = truth(&kernel);
        let samples = sorted_samples(launch, metric);
        // Noise cannot take a time below the planted delay.
        assert!(
            median(&samples) >= fewest * 0.9 * DELAY,
            "{kernel}: {samples:?}"
        );
        if one_message >= 1.5 * DELAY {
            let line = format!("pingpong took {one_message} s, and so is no yardstick");
            misses.0.insert(kernel, line);
            continue;
        }
        // Noise in `pingpong` moves both of these bounds.
        let least = fewest * one_message * (1.0 - TOLERANCE);
        // The messages of a window share the delay, but each costs the hosts their own part of a message's time.
        let handling = if most < 1.0 { one_message - DELAY } else { 0.0 };
        let most = most * one_message * (1.0 + TOLERANCE) + handling;
        misses.check(&kernel, &samples, least, most);
    }
    misses
}

fn every_kernel_takes_what_its_messages_must(mpi: &str) {
    let Some(network) = delayed(2) else { return };
    assert_each_meets_its_truth(&kernels_with_traffic(mpi), |kernels| {
        held_against_pingpong(&network, mpi, kernels)
    });
}

#[test]
#[ignore = "makes many launches"]
fn every_kernel_takes_what_its_messages_must_under_open_mpi() {
    every_kernel_takes_what_its_messages_must("openmpi");
}

#[test]
#[ignore = "makes many launches"]
fn every_kernel_takes_what_its_messages_must_under_mpich() {
    every_kernel_takes_what_its_messages_must("mpich");
}

#[test]
#[ignore = "makes many launches"]
fn a_reduce_takes_one_message_by_default_and_a_barrier_start_is_a_finding() {
    let Some(network) = delayed(2) else { return };
    let matrices = "sizes = 8\nkernel = 'reduce'\nparams.root = 0\n\
                    [[matrix]]\nparams.root = [0, 1]\n[[matrix]]\nparams.start = 'barrier'";
    in_some_attempt(|| {
        let run = network.run("openmpi", matrices);
        let mut with_barrier = Vec::new();
        for launch in &run.launches {
            if key(&run, launch, "params.start") == "barrier" {
                with_barrier.push(launch.cell);
            } else {
                let samples = sorted_samples(launch, "time");
                assert!(median(&samples) > 0.85 * DELAY, "{samples:?}");
                require(samples[0] < 1.5 * DELAY, samples)?;
            }
        }
        let finding = findings::of(&run)
            .into_iter()
            .find(|finding| finding.kind == FindingKind::BarrierSkew);
        let skewed = finding.map(|finding| finding.cells);
        require(skewed == Some(with_barrier), skewed)
    });
}

/// Four ranks on fewer cores must yield, which MPICH 4 cannot.
#[test]
#[ignore = "makes many launches"]
fn on_four_hosts_a_reduce_takes_as_many_delays_as_its_algorithm_has_steps() {
    let Some(network) = delayed(4) else { return };
    assert_each_meets_its_truth(&["linear", "binomial", "pipeline"], |algorithms| {
        let matrix = format!(
            "[matrix]\nkernel = 'reduce'\nsizes = 64\nwait = 'yield'\nalgorithm = {algorithms:?}"
        );
        let run = network.run("openmpi", &matrix);
        let with_the_default = algorithms.len() + 1;
        assert_eq!(run.launches.len(), with_the_default);
        let mut misses = Misses::default();
        for launch in &run.launches {
            let algorithm = key(&run, launch, "algorithm");
            let steps = match algorithm.as_str() {
                "linear" => 1.0,
                "binomial" => 2.0,
                "pipeline" => 3.0,
                _ => continue,
            };
            let samples = sorted_samples(launch, "time");
            misses.check_slow(
                &algorithm,
                &samples,
                (steps - 0.1) * DELAY,
                (steps + 0.8) * DELAY,
            );
        }
        misses
    });
}

#[test]
#[ignore = "makes many launches"]
fn a_farm_pays_a_round_trip_for_each_chunk() {
    const CHUNKS: f64 = 16.0;
    let Some(network) = delayed(2) else { return };
    let matrix = "[matrix]\nkernel = 'task-farm'\nparams = { work = '50us', master = 'spin' }\nmeasure.max_samples = 8";
    assert_each_meets_its_truth(&MPIS, |mpis| {
        let mut misses = Misses::default();
        for mpi in mpis {
            let samples = sorted_samples(&network.run(mpi, matrix).launches[0], "time");
            misses.check_slow(mpi, &samples, CHUNKS * 2.0 * DELAY, CHUNKS * 2.6 * DELAY);
        }
        misses
    });
}
