//! The parts `labels` and `healthy`: how often real launches raise an alarm when nothing is wrong.
//!
//! Both need root, and `labels` also the MPIs of `.ci/install-mpis`.

#[path = "../../tests/mpi/evidence/honest.rs"]
mod honest;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/mpi/cluster/rig.rs"]
pub mod rig;

use std::collections::BTreeMap;
use std::path::Path;

use mpitrial::model::{Check, Standing};
use mpitrial::modes::health::diagnosis::{Diagnosis, Survey};
use mpitrial::store::Run;
use rig::Cluster;

use crate::sides::{at_most, print_figure, scaled};
use crate::support::{MPIS, needs};
use crate::workbench::Workbench;

const HEALTHY_HOSTS: usize = 8;
const HEALTH_RUNS: usize = 20;

/// For each indicator of `health`, the factors by which its values scattered.
type Noise = BTreeMap<String, Vec<f64>>;

/// The part `labels`.
pub fn labels(workbench: &Workbench) {
    let program = Workbench::program();
    let run = |rounds| {
        format!(
            "{program} run suite.toml --out out --rounds {}",
            scaled(rounds)
        )
    };

    workbench.write("suite.toml", honest::AFFINITIES);
    honest::with_loopback_flooded(|| workbench.shell(&format!("rm -rf out; {} || true", run(10))));
    print_doubted(workbench, "under every affinity, with loopback flooded");

    let Some(()) = needs::namespaces("-n -m") else {
        return;
    };
    for (mpi, layers) in honest::LAYERS {
        let mut suite = honest::brief_suite(mpi, &honest::kernels_over(layers));
        if !MPIS.contains(&mpi) {
            let Some(prefix) = needs::mpi(mpi) else {
                continue;
            };
            suite += &format!("\n[mpi.{mpi}]\nprefix = {prefix:?}");
        }
        workbench.write("suite.toml", &suite);
        // UCX and libfabric would take any interface, so they get only loopback.
        let script = format!(
            "ip link set lo up && mount -t sysfs none /sys && {}",
            run(5)
        );
        workbench.write("on-loopback", &script);
        workbench.shell("rm -rf out; unshare -n -m sh on-loopback || true");
        print_doubted(workbench, &format!("over four transports, {mpi}"));
    }
}

/// Prints how many launches of the run in `out` failed, or had a label that was not confirmed.
fn print_doubted(workbench: &Workbench, which: &str) {
    // Not every library shows how it waits.
    let is_sound = |check: &Check| {
        check.standing == Standing::Confirmed
            || (check.label == "wait" && check.standing == Standing::Unchecked)
    };
    let launches = Run::open(&workbench.path("out")).unwrap().launches;
    let mut doubted = 0;
    for launch in &launches {
        if launch.no_result.is_some() || !launch.evidence.iter().all(is_sound) {
            doubted += 1;
        }
    }
    let what = format!(
        "not confirmed among {} honest launches {which}",
        launches.len()
    );
    print_figure(&what, at_most(0.0), "", f64::from(doubted));
}

/// The part `healthy`. It also records the runs' noise for the part `health`, as
/// `health-noise.json` in cargo's folder for tests.
pub fn healthy(_: &Workbench) {
    let Some(cluster) = Cluster::of(HEALTHY_HOSTS, 300) else {
        return;
    };
    for host in 1..=HEALTHY_HOSTS {
        cluster.shape(&format!("n{host}"), "400mbit");
    }
    let command = format!(
        "rm -rf out; mpitrial health --out out --format json \
         --set 'launch.hosts=\"n[1-{HEALTHY_HOSTS}]\"' --set launch.agent=$AGENT"
    );
    let runs = scaled(HEALTH_RUNS);
    let mut named = 0;
    let mut noise = Noise::new();
    for _ in 0..runs {
        let outcome = cluster.shell(&command);
        assert_ne!(outcome.code, Some(3), "{}", outcome.stderr);
        let rows = outcome.rows();
        named += rows
            .iter()
            .filter(|row| row["verdict"] != "healthy")
            .count();
        add_noise(
            &mut noise,
            &Run::open(&cluster.sandbox.path("out")).unwrap(),
        );
    }
    let what = format!("called not healthy in {runs} runs of {HEALTHY_HOSTS} healthy hosts");
    print_figure(&what, at_most(1.0), "", named as f64);

    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("health-noise.json");
    std::fs::write(file, serde_json::to_string(&noise).unwrap() + "\n").unwrap();
}

/// Adds the values of a run's sweep, each as a factor on what its peers had.
fn add_noise(noise: &mut Noise, run: &Run) {
    let Diagnosis { surveys, peers, .. } = Diagnosis::of(run).unwrap();
    for survey in &surveys {
        let Survey {
            indicator, sweep, ..
        } = survey;
        let factors = noise.entry(indicator.name.clone()).or_default();
        for reading in sweep {
            let cost = if indicator.is_stall_share() {
                reading.cost
            } else {
                survey.loss(reading, &peers)
            };
            factors.push((indicator.value(cost) * 1e3).round() / 1e3);
        }
    }
}
