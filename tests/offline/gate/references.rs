//! References: how they are judged and shown, and those that `baseline --references` prints.
//!
//! The runs here are really planned, with a site file, but their launches are made up.

use mpitrial::model::{Check, Fault, Header, Launch, Standing, SuiteSource};
use mpitrial::store::Run;
use mpitrial::suite::plan::Plan;
use mpitrial::suite::{Resolver, Suite, attach_site};

use super::made_up::{MadeUp, Random, about, assert_near, column, measurement};
use crate::support::Sandbox;

const PINGPONG: &str = "matrix = { kernel = 'pingpong', transport = 'shm', sizes = 8 }";

/// The header of a run of a suite at a site. All of its cells can run.
fn planned(suite: &str, site: &str) -> Header {
    let sandbox = Sandbox::new();
    let site_file = sandbox.write("alpha.toml", site);
    let mut source = SuiteSource {
        name: "suite.toml".to_owned(),
        text: suite.to_owned(),
        folder: sandbox.path(""),
        ..SuiteSource::default()
    };
    attach_site(&mut source, site_file.to_str(), None).unwrap();
    let suite = Suite::parse(&source).unwrap();
    let hosts = suite.launch.hosts().unwrap();
    let plan = Plan::new(&Resolver::new(suite).unwrap(), hosts).unwrap();
    let mut header = plan.header();
    header.started = "2026-01-01T00:00:00Z".to_owned();
    header.suite = Some(source);
    let version = ("mpitrial.version".to_owned(), "0.1.0".to_owned());
    header.provenance.extend([version]);
    for cell in &mut header.cells {
        cell.skip = None;
        cell.max_rounds = None;
    }
    header
}

/// A run of a suite at a site, in which each cell's launches take these times at every size.
fn run_with(suite: &str, site: &str, times: &[f64]) -> MadeUp {
    let mut header = planned(suite, site);
    let mut launches = Vec::new();
    for (index, cell) in header.cells.iter_mut().enumerate() {
        cell.rounds = times.len() as u32;
        for (&time, round) in times.iter().zip(1..) {
            let sizes = cell.sizes.iter().map(|&size| measurement(size, vec![time]));
            launches.push(Launch {
                cell: index,
                round,
                sizes: sizes.collect(),
                ..Launch::default()
            });
        }
    }
    MadeUp(Run {
        header,
        launches,
        ..Run::default()
    })
}

/// What `baseline --references` prints for a run.
#[track_caller]
fn references_of(run: &MadeUp) -> String {
    let outcome = run.stored().mpitrial("baseline out --references");
    outcome.exits(0).stdout
}

fn reference(metric: &str, value: &str) -> String {
    format!(
        "[[limit]]\nname = 'ping'\nmetric = '{metric}'\nreference = '{value}'\ntolerance = '100%'"
    )
}

#[test]
fn the_bound_of_a_reference_lies_on_the_worse_side_as_a_margin_does() {
    // Twice the time is half the bandwidth, so both references allow 2 µs.
    for (metric, value, column, bound) in [
        ("time", "1us", "limit_max", 2e-6),
        ("bandwidth", "8MB/s", "limit_min", 4e6),
    ] {
        for (time, exit, is_stale) in [
            (2.1, 1, false),
            (1.9, 0, false),
            (0.6, 0, false),
            (0.4, 0, true),
        ] {
            let run = run_with(PINGPONG, &reference(metric, value), &about(time, 10));
            let outcome = run
                .stored()
                .mpitrial("compare out --format json")
                .exits(exit);
            let row = &outcome.rows()[0];
            assert_near(&row[column], bound, 1e-9);
            assert_near(&row["worse"], time - 1.0, 0.03);
            assert_near(&row["tolerance"], 1.0, 0.0);
            assert_eq!(row["limit_name"], "ping");
            assert_eq!(row["stale_reference"], is_stale);
            assert_eq!(outcome.stderr.contains("stale"), is_stale);
        }
    }
}

#[test]
fn outputs_show_the_name_the_reference_the_tolerance_and_the_distance() {
    let sandbox = run_with(PINGPONG, &reference("time", "1us"), &[3e-6; 10]).stored();
    for (command, exit) in [
        ("compare out", 1),
        ("compare out --format junit", 1),
        ("report out --format md", 0),
    ] {
        sandbox
            .mpitrial(command)
            .exits(exit)
            .says("limit ping: time at most 2.00 µs")
            .says("reference 1.00 µs, tolerance 100%")
            .says("x slower");
    }
}

#[test]
fn printed_references_select_each_point_alone_and_keep_their_names() {
    let suite = r#"[matrix]
        kernel = ["pingpong", "put"]
        sizes = [8, "1KiB"]
        params.work = ["1ms", "2.5ms"]
        env.A = ["unset", "a b", "a:b", "$${HOME}\""]
        measure.statistic = ["median", "mean"]"#;
    let site = references_of(&run_with(suite, "", &about(1.0, 10)));
    let rerun = run_with(suite, &site, &about(1.03, 10));
    let outcome = rerun.stored().mpitrial("compare out --format json");
    let rows = outcome.exits(0).rows();
    assert_eq!(rerun.0.header.limits.len(), 48);
    assert_eq!(column(&rows, "verdict"), ["within-margin"; 48]);
    assert!(column(&rows, "limit_name").contains(&"pingpong-time-1KiB-ranks_2-nodes_1".to_owned()));

    let names = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| line.starts_with("name"));
        lines.map(str::to_owned).collect()
    };
    assert_eq!(names(&references_of(&rerun)), names(&site));
    let slower = run_with(suite, &site, &about(1.2, 10)).stored();
    slower.mpitrial("compare out").exits(1);
    slower
        .mpitrial("baseline out --references")
        .exits(0)
        .says("accept that slowdown");
}

#[test]
fn a_printed_reference_bounds_no_other_setting_in_another_suite() {
    let source = "matrix = { kernel = 'allreduce', ranks = 2, sizes = 8 }";
    let site = references_of(&run_with(source, "", &about(1.0, 10)));
    let limits_with = |keys: &str| {
        let suite = format!("defaults = {{ kernel = 'allreduce', ranks = 2 }}\n[matrix]\n{keys}");
        planned(&suite, &site).limits.len()
    };
    for same in [
        "",
        "affinity = 'default'",
        "memory = 'host'",
        "env.A = 'unset'",
        "measure.rounds = 30",
    ] {
        assert_eq!(limits_with(same), 1, "{same}");
    }
    for other in [
        "ranks = 64",
        "transport = 'tcp'",
        "mpi = 'mpich'",
        "threads = 2",
        "load = 1",
        "memory = 'huge'",
        "sizes = 16",
        "env.UCX_TLS = 'tcp'",
        "params.datatype = 'double'",
        "measure.statistic = 'p99'",
        "axis.way = 'slow'\n[axis.way.slow]",
        "[launch]\nhosts = ['n1', 'n2']",
    ] {
        assert_eq!(limits_with(other), 0, "{other}");
    }
}

#[test]
fn the_reference_of_a_program_holds_only_in_its_own_suite() {
    let suite = "matrix.kernel = 'app'
        plugin.app = { command = ['/bin/echo'], pattern = '(.+)', unit = 's' }";
    let site = references_of(&run_with(suite, "", &about(1.0, 10)).with_one_point());
    assert_eq!(planned(suite, &site).limits.len(), 1);
    assert_eq!(
        planned(&format!("name = 'other'\n{suite}"), &site).limits,
        []
    );
}

impl MadeUp {
    /// Gives each launch of a program without sizes the point that it would have printed.
    fn with_one_point(mut self) -> MadeUp {
        for launch in &mut self.0.launches {
            launch.sizes = vec![measurement(0, vec![1.0])];
        }
        self
    }
}

#[test]
fn the_tolerance_lets_honest_reruns_of_a_noisy_point_pass() {
    let mut random = Random::new(1);
    let mut noisy = || -> Vec<f64> {
        let drift = random.factor(0.6 * 0.1);
        (0..10).map(|_| 1e-6 * drift * random.factor(0.1)).collect()
    };
    let site = references_of(&run_with(PINGPONG, "", &noisy()));
    let tolerance = planned(PINGPONG, &site).limits[0]
        .reference
        .unwrap()
        .tolerance;
    assert!((0.15..0.8).contains(&tolerance), "{tolerance}");
    for _ in 0..5 {
        let rerun = run_with(PINGPONG, &site, &noisy());
        rerun.stored().mpitrial("compare out").exits(0);
    }
}

#[test]
fn what_is_not_good_gets_no_reference() {
    let run = |times: &[f64]| run_with(PINGPONG, "", times);
    let good = about(1.0, 10);
    let contradiction = Check {
        label: "transport".to_owned(),
        standing: Standing::Contradicted,
        detail: "it took TCP".to_owned(),
    };
    let wild: Vec<f64> = (1..=10).map(|step| 1e-6 * 1.5f64.powi(step)).collect();
    let bound = "limit = { metric = 'time', max = '0.5us' }";
    for (run, reason) in [
        (run(&good).crashed(), "it failed (signal 11)"),
        (
            run(&good).launched(|launch| launch.evidence.push(contradiction)),
            "it took TCP",
        ),
        (
            run(&good)
                .planned(|cell| cell.tolerate = 1)
                .after_faults(Fault::Timeout, 1),
            "launches failed",
        ),
        (
            run(&good).planned(|cell| cell.rounds = 20),
            "fewer launches than planned",
        ),
        (run(&good[..5]), "fewer than 6 launches"),
        (run(&wild), "so noisy"),
        (run_with(PINGPONG, bound, &good), "it broke a limit"),
        (
            run_with("matrix.kernel = 'spin'", "", &good),
            "pin it with `measure.work`",
        ),
        (
            run(&good).header(|header| header.provenance.clear()),
            "was imported",
        ),
        (
            run(&good).header(|header| header.timing_rules = 0),
            "earlier release",
        ),
    ] {
        let outcome = run.stored().mpitrial("baseline out --references");
        assert_eq!(outcome.exits(2).says(reason).stdout, "");
    }
}

#[test]
fn a_bad_cell_is_left_out_loudly_and_a_partition_gets_its_own_tables() {
    let suite = "matrix = { kernel = 'pingpong', transport = ['shm', 'tcp'], sizes = [8, 16] }";
    let site = "partition.'gpu.big'.match = '*'";
    let run = run_with(suite, site, &about(1.0, 10)).crashed();
    let sandbox = run.label("site", "renamed").stored();
    let outcome = sandbox
        .mpitrial("baseline out --references --where size=8")
        .exits(0);
    assert!(
        outcome
            .stderr
            .contains("no reference for kernel=pingpong transport=tcp")
    );
    assert_eq!(
        outcome
            .stdout
            .matches("[[partition.\"gpu.big\".limit]]")
            .count(),
        1
    );
    outcome.says("# Left out kernel=pingpong transport=tcp: it failed");
}

#[test]
fn pinned_work_is_part_of_what_a_reference_selects() {
    let suite = |work: u32| format!("matrix.kernel = 'spin'\nmeasure.work = {work}");
    let site = references_of(&run_with(&suite(100), "", &about(1.0, 10)));
    let slower = run_with(&suite(100), &site, &about(2.0, 10));
    slower.stored().mpitrial("compare out").exits(1);
    assert_eq!(planned(&suite(200), &site).limits, []);
}

#[test]
fn each_of_two_sites_in_one_comparison_is_held_to_its_own_limits() {
    let suite = format!("{PINGPONG}\nlimit = {{ metric = 'time', max = '${{MOST}}' }}");
    let sandbox = Sandbox::new();
    for (name, time) in [("alpha", 1.0), ("beta", 10.0)] {
        let limit = reference("time", &format!("{time}us"));
        let site = format!("vars.MOST = '{}us'\n{limit}", 3.0 * time);
        let run = run_with(&suite, &site, &about(time, 10));
        run.label("site", name).store(&sandbox, name);
    }
    let report = sandbox.mpitrial("report alpha beta --format text").exits(0);
    assert!(!report.stdout.contains("stale"), "{}", report.stdout);
    report.says("The gate passed");
}

#[test]
fn a_skipped_cell_leaves_a_limit_of_the_site_undecided_like_one_of_the_suite() {
    let suite = "matrix = { kernel = 'pingpong', transport = ['shm', 'tcp'], sizes = 8 }";
    let limit = "limit = { where.transport = 'tcp', metric = 'time', max = '2us' }";
    for (suite, site) in [(suite, limit), (&format!("{suite}\n{limit}"), "")] {
        let mut run = run_with(suite, site, &about(1.0, 10));
        run.0.launches.retain(|launch| launch.cell == 0);
        let run = run.planned(|cell| cell.skip = Some("no network".to_owned()));
        run.stored()
            .mpitrial("compare out")
            .exits(4)
            .says("no network");
    }
}

#[test]
fn a_run_with_one_partitions_references_is_not_resumed_in_a_job_of_another() {
    let site = "partition = { cpu = {}, gpu.match = '*' }";
    run_with(PINGPONG, site, &about(1.0, 10))
        .stored()
        .shell("SLURM_JOB_ID=1 SLURM_JOB_PARTITION=cpu mpitrial run --resume out")
        .exits(2)
        .says("a run of alpha:gpu, but this job runs in cpu");
}
