//! Sizes at the limits of counts and of memory.

use serde_json::json;

use super::*;

/// The control group's files are made up, so the test checks by the ranks' peaks that it would have held.
#[test]
fn a_size_is_skipped_unless_it_and_the_librarys_scratch_fit_in_what_a_control_group_has_left() {
    const MIB: u64 = 1 << 20;
    let Some(()) = needs::namespaces("-m") else {
        return;
    };
    let sandbox = Sandbox::with_suite(&format!(
        "[matrix]\nmpi = 'mpich'\nkernel = 'allreduce'\nranks = 2\nsizes = ['32MiB', '64MiB', '100MiB']{BRIEFLY}"
    ));
    // Of 1024 MiB, 900 are in use, but 388 of those are cached files.
    let group = format!(
        "mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && echo {} >memory.max && echo {} >memory.current \
         && printf 'anon 1\\nactive_file {}\\ninactive_file {}\\n' >memory.stat) && exec \"$@\"",
        1024 * MIB,
        900 * MIB,
        88 * MIB,
        300 * MIB
    );
    let mut run = Command::new("unshare");
    run.args([
        "-m",
        "sh",
        "-c",
        &group,
        "sh",
        env!("CARGO_BIN_EXE_mpitrial"),
    ]);
    run.args([
        "run",
        "suite.toml",
        "--out",
        "out",
        "--set",
        "measure.evidence=true",
    ]);
    Outcome::of(
        run.current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", cache()),
    )
    .exits(0);
    let points = sandbox.export("point");
    assert!(median(&points, json!({"size": 32 * MIB, "metric": "time"})) > 0.0);
    for size in [64 * MIB, 100 * MIB] {
        assert_reason(
            select(&points, json!({"size": size}))[0],
            "skipped",
            "of memory",
        );
    }
    let peaks: f64 = sandbox
        .export("rank")
        .iter()
        .map(|rank| number(rank, "peak_memory"))
        .sum();
    assert!(peaks < (512 * MIB) as f64, "{peaks}");
}

#[test]
#[ignore = "fills 12 GiB of memory"]
fn messages_of_2_gib_and_more_arrive_whole() {
    let enough = mpitrial::base::system::available_memory().filter(|bytes| *bytes >= 12 << 30);
    let Some(_) = needs::required("12 GiB of free memory", enough) else {
        return;
    };
    let points = points(&format!(
        "[defaults]
        mpi = {MPIS:?}
        ranks = 2
        transport = 'shm'
        sizes = 2147483657
        [[matrix]]
        kernel = 'bandwidth'
        params.window = 1
        [[matrix]]
        kernel = 'bcast'
        params.datatype = ['long', 'byte']
        zip = [['mpi', 'params.datatype']]
        [[matrix]]
        kernel = 'put'
        mpi = 'openmpi'
        params.datatype = 'long'
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    assert_eq!(select(&points, json!({"metric": "time"})).len(), 5);
}
