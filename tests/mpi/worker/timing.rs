//! Samples, roles and faults. The kernel burns a known CPU time, so a sample can be longer than
//! that on a busy machine, but never shorter.

use mpitrial::model::{Launch, NoResult};

use super::{failure, launched, observed, series, witness};
use crate::support::needs;

fn quickest(launch: &Launch) -> f64 {
    series(launch, "time")
        .samples
        .iter()
        .copied()
        .fold(f64::INFINITY, f64::min)
}

#[test]
fn a_batch_is_divided_by_its_iterations_and_the_rate_is_for_all_threads() {
    let suite = "ranks = 1\nthreads = [1, 2]\nparams.cost = '5us'\nmeasure.min_samples = 50";
    for (launch, threads) in launched(&witness("burn", suite), 0)
        .launches
        .iter()
        .zip([1, 2])
    {
        assert!(
            launch.sizes[0].iterations.unwrap() > 1 && series(launch, "time").samples.len() >= 50
        );
        assert!((5e-6..50e-6).contains(&quickest(launch)), "{launch:#?}");
        assert_eq!(series(launch, "rate").per_time, Some(threads as f64));
        assert_eq!(
            series(launch, "rate").by_thread.iter().flatten().count(),
            threads
        );
    }
}

#[test]
fn ranks_or_threads_on_one_core_are_not_credited_with_running_at_once() {
    let suite =
        "affinity = 'packed'\nranks = [1, 2]\nthreads = [2, 1]\nzip = [['ranks', 'threads']]";
    for kernel in ["burn", "burn-once"] {
        for launch in launched(&witness(kernel, suite), 0).launches {
            assert!(quickest(&launch) >= 2.0 * 10e-6, "{launch:#?}");
        }
    }
}

#[test]
fn one_operation_at_a_time_starts_at_a_barrier_or_at_an_agreed_moment() {
    let suite = "params.twist = ['barrier', 'timed-start']\nparams.cost = '200us'\nmeasure.min_samples = 30";
    for launch in launched(&witness("burn-once", suite), 0).launches {
        assert_eq!(launch.sizes[0].iterations, Some(1));
        assert!(
            quickest(&launch) >= 200e-6 && series(&launch, "time").samples.len() >= 30,
            "{launch:#?}"
        );
    }
}

#[test]
fn warm_up_and_sample_counts_are_kept_to() {
    let suite = "measure.warmup = [0, 3]\nmeasure.min_samples = 2\nmeasure.max_samples = 2";
    let run = launched(&witness("look", suite), 0);
    let runs: Vec<_> = run
        .launches
        .iter()
        .map(|launch| series(launch, "runs").samples.clone())
        .collect();
    assert_eq!(runs, [[1.0, 2.0], [4.0, 5.0]]);
}

#[test]
fn idle_ranks_and_threads_sleep_and_have_no_result() {
    let suite = "ranks = [2, 1]\nthreads = [1, 2]\nparams.twist = ['first-idle', 'first-thread-idle']\n\
                 zip = [['ranks', 'threads', 'params.twist']]\nparams.cost = '20ms'";
    for launch in launched(&witness("burn-once", suite), 0).launches {
        assert!(
            matches!(series(&launch, "time").by_thread[..], [None, Some(_)]),
            "{launch:#?}"
        );
        let cpu_times: Vec<f64> = observed(&launch)
            .threads()
            .map(|thread| thread.cpu_time.unwrap())
            .collect();
        assert!(cpu_times[0] < cpu_times[1] / 3.0, "{cpu_times:?}");
    }
}

#[test]
fn each_rank_fills_its_own_row_of_a_matrix() {
    let sandbox = witness("look", "ranks = 3\nparams.twist = 'pairs'");
    let run = launched(&sandbox, 0);
    let rows: Vec<_> = run
        .attachments(&run.launches[0])
        .unwrap()
        .pairs
        .into_iter()
        .map(|row| row.to)
        .collect();
    assert_eq!(
        rows,
        [0.0, 100.0, 200.0].map(|from| [from, from + 1.0, from + 2.0].map(Some))
    );
}

#[test]
fn a_skip_on_one_rank_skips_that_size_for_all() {
    let run = launched(
        &witness("burn", "sizes = [1, 2, 3]\nparams.twist = 'skip-on-one'"),
        0,
    );
    let gaps: Vec<_> = run.launches[0]
        .sizes
        .iter()
        .map(|size| size.no_result.clone())
        .collect();
    assert_eq!(
        gaps,
        [
            None,
            Some(NoResult::Skipped("rank 1 has no room".into())),
            None
        ]
    );
}

#[test]
fn an_empty_message_of_the_worker_is_not_taken_for_mpi_in_place() {
    let run = launched(
        &witness(
            "burn",
            "mpi = 'openmpi'\nparams.twist = 'skip-without-reason'",
        ),
        3,
    );
    assert_eq!(
        run.launches[0].sizes[0].no_result,
        Some(NoResult::Skipped(String::new()))
    );
}

#[test]
fn wrong_data_on_one_rank_gives_no_number_for_that_size() {
    let run = launched(
        &witness("burn", "sizes = [1, 2, 3]\nparams.twist = 'wrong-data'"),
        3,
    );
    assert!(
        failure(&run.launches[0])
            .contains("rank 1, size 2: `verify` of burn failed: byte 1 is wrong")
    );
    assert!(
        run.launches[0]
            .sizes
            .iter()
            .all(|size| size.size == 1 || size.series.is_empty())
    );
}

#[test]
#[ignore = "waits for time-outs"]
fn a_fault_on_one_rank_ends_the_launch_with_its_cause() {
    let cases = [
        (
            "burn",
            "error-on-one",
            "rank 1, size 1: `run` of burn failed: the cable fell out",
        ),
        (
            "burn",
            "ignore-iterations",
            "does not grow with the iteration count",
        ),
        ("look", "nan", "the metric first_cpu is NaN"),
    ];
    for (kernel, twist, cause) in cases {
        let run = launched(
            &witness(
                kernel,
                &format!("mpi = ['mpich', 'openmpi']\nparams.twist = '{twist}'"),
            ),
            3,
        );
        run.launches
            .iter()
            .for_each(|launch| assert!(failure(launch).contains(cause), "{launch:#?}"));
    }
}

#[test]
fn a_timed_start_holds_between_hosts_whose_clocks_differ() {
    const APART: &str = "unshare --uts --time --monotonic";
    let Some(()) = needs::namespaces("--uts --time") else {
        return;
    };
    let suite = "mpi = 'apart'\nparams.twist = 'timed-start'\nparams.cost = '200us'\nmeasure.min_samples = 30\n\
                 [mpi.apart]\nmpicc = 'mpicc.mpich'\nmpiexec = './mpiexec'";
    let sandbox = witness("burn-once", suite);
    // Each rank gets a host name of its own, and rank 1 a clock that is 1000 s ahead.
    let host = sandbox.script(
        "host",
        &format!(
            r#"exec {APART} "${{PMI_RANK}}000" sh -c 'hostname host$PMI_RANK; exec "$@"' sh "$@""#
        ),
    );
    let insert = format!(
        r#"for word; do shift; case $word in */mpitrial-worker) set -- "$@" {host:?};; esac; set -- "$@" "$word"; done"#
    );
    sandbox.script("mpiexec", &format!("{insert}\nexec mpiexec.mpich \"$@\""));
    // The hosts are not the planned one, which contradicts the cell but keeps its samples.
    let launch = &launched(&sandbox, 3).launches[0];
    assert_eq!(observed(launch).hosts.len(), 2);
    assert!((200e-6..20e-3).contains(&quickest(launch)), "{launch:#?}");
}
