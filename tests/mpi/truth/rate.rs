//! Large messages on links with a known rate: a time is the bytes that one link must carry, over that rate.

use super::*;

const MEGABITS: u32 = 200;
const SIZE: u32 = 256 << 10;
/// A frame of 1,514 bytes carries 1,448 of a TCP stream.
const PAYLOAD_SHARE: f64 = 1448.0 / 1514.0;

/// Kernels on 2 ranks, with their metric, and the fewest and the most messages of the size that cross a link one
/// after the other in that time.
type Truth = (&'static [&'static str], &'static str, f64, f64);

const TRUTHS: [Truth; 6] = [
    (
        &[
            "pingpong",
            "bandwidth",
            "bcast",
            "scatter",
            "scatterv",
            "gather",
            "gatherv",
        ],
        "time",
        1.0,
        1.0,
    ),
    (&["isend", "ibcast"], "pure", 1.0, 1.0),
    // The two directions of an exchange may take turns, and a sum may be split and then collected.
    (
        &[
            "bibandwidth",
            "message-rate",
            "all-pairs",
            "sendrecv",
            "bisection",
        ],
        "time",
        1.0,
        2.0,
    ),
    (
        &[
            "allgather",
            "allgatherv",
            "alltoall",
            "alltoallv",
            "allreduce",
            "reduce",
            "scan",
        ],
        "time",
        1.0,
        2.0,
    ),
    (
        &["iallgather", "ialltoall", "iallreduce", "ireduce"],
        "pure",
        1.0,
        2.0,
    ),
    // Both neighbours in a ring of two are the same rank.
    (&["halo"], "time", 2.0, 4.0),
];

fn every_kernel_takes_what_its_bytes_must(mpi: &str, further: &[Truth]) {
    let Some(network) = Network::new(2) else {
        return;
    };
    // The bucket is small, so that no message passes in one burst.
    let bucket = format!("root tbf rate {MEGABITS}mbit burst 8kb latency 400ms");
    for host in ["n1", "n2"] {
        network
            .cluster
            .shell(&format!("$AGENT {host} tc qdisc replace dev eth0 {bucket}"))
            .exits(0);
    }
    let truths = [&TRUTHS[..], further].concat();
    let kernels: Vec<&str> = truths.iter().flat_map(|truth| truth.0).copied().collect();
    assert_each_meets_its_truth(&kernels, |kernels| {
        held_against_the_rate(&network, mpi, kernels, &truths)
    });
}

fn held_against_the_rate(
    network: &Network,
    mpi: &str,
    kernels: &[&str],
    truths: &[Truth],
) -> Misses {
    // A suite may set the window only if one of its kernels has one.
    let mut all = kernels.to_vec();
    if !all.contains(&"bandwidth") {
        all.push("bandwidth");
    }
    let matrix = format!(
        "[matrix]\nkernel = {all:?}\nsizes = {SIZE}\nparams.window = 2\nmeasure = {{ max_samples = 4, warmup = 1 }}"
    );
    let run = network.run(mpi, &matrix);
    assert_eq!(run.launches.len(), all.len());

    let one_message = f64::from(SIZE) * 8.0 / (f64::from(MEGABITS) * 1e6 * PAYLOAD_SHARE);
    let mut misses = Misses::default();
    for launch in &run.launches {
        let kernel = key(&run, launch, "kernel");
        let &(_, metric, fewest, most) = truths
            .iter()
            .find(|truth| truth.0.contains(&kernel.as_str()))
            .unwrap();
        let samples = sorted_samples(launch, metric);
        misses.check_slow(
            &kernel,
            &samples,
            0.9 * fewest * one_message,
            1.25 * most * one_message,
        );
    }
    misses
}

#[test]
#[ignore = "makes many launches"]
fn every_kernel_takes_what_its_bytes_must_under_open_mpi() {
    every_kernel_takes_what_its_bytes_must("openmpi", &[]);
}

/// Debian's Open MPI has no windows over TCP.
#[test]
#[ignore = "makes many launches"]
fn every_kernel_takes_what_its_bytes_must_under_mpich() {
    let one_sided = [
        (&["put", "get", "accumulate"][..], "time", 1.0, 1.0),
        (&["get-accumulate"], "time", 1.0, 2.0),
    ];
    every_kernel_takes_what_its_bytes_must("mpich", &one_sided);
}
