//! All kinds of trouble at once, at random.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::erratic::{count, scripted, stored, survivors};
use super::signals::eventually;
use crate::support::{Outcome, select};

const CELLS: usize = 3;
const ROUNDS: usize = 5;
/// Under each MPI, these give crashes, a hang, an outage, a process that tries to stay, and kills.
const SEEDS: [(&str, u64); 6] = [
    ("openmpi", 0),
    ("openmpi", 12),
    ("mpich", 2),
    ("mpich", 5),
    ("mpich", 11),
    ("mpich", 14),
];

fn shared_memory() -> BTreeSet<std::ffi::OsString> {
    std::fs::read_dir("/dev/shm")
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name())
        .collect()
}

#[test]
#[ignore = "waits for time-outs"]
fn runs_with_crashes_hangs_outages_and_kills_end_complete_and_leave_nothing() {
    let (before, mut all_failures, mut all_kills) = (shared_memory(), 0, 0);
    for (mpi, seed) in SEEDS {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // Crashes, hangs, outages that strike any cell, and processes that try to stay.
        let events = [(".", 30), ("c", 3), ("h", 1), ("ccc", 1), ("d", 1)];
        let script: String = (0..20)
            .map(|_| {
                events
                    .choose_weighted(&mut random, |event| event.1)
                    .unwrap()
                    .0
            })
            .collect();
        let sandbox = scripted(
            &script,
            &format!(
                "mpi = '{mpi}'\nparams.side = ['a', 'b', 'c']\n[measure]\nrounds = {ROUNDS}\ntimeout = '2s'\ntolerate = 99"
            ),
        );
        sandbox.mpitrial("plan suite.toml").exits(0);
        let next = || {
            if sandbox.path("out/run.json").exists() {
                "run --resume out --retry"
            } else {
                "run suite.toml --out out"
            }
        };
        let kills = random.random_range(0..3);
        for _ in 0..kills {
            let mut runner = sandbox
                .command(next())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(Duration::from_millis(random.random_range(50..700)));
            runner.kill().unwrap();
            runner.wait().unwrap();
            eventually("a killed run's processes are gone", || {
                survivors(&sandbox).is_empty()
            });
        }
        // A cell whose first two launches fail is given up, until it is retried.
        let outcomes = (0..4).map(|_| Outcome::of(&mut sandbox.command(next())));
        assert!(
            outcomes
                .inspect(|outcome| assert!(matches!(outcome.code, Some(0 | 3)), "{outcome:?}"))
                .any(|outcome| outcome.code == Some(0)),
            "seed {seed}"
        );

        let (rows, lines) = (sandbox.export("launch"), stored(&sandbox));
        let kept = Vec::from_iter(
            select(&rows, json!({ "metric": "number" }))
                .iter()
                .filter_map(|row| Some(row["value"].as_f64()? as usize)),
        );
        let goes_well =
            |number: &usize| !matches!(script.as_bytes().get(number - 1), Some(b'c' | b'h'));
        let place = format!("seed {seed}: {script} gave {lines}");
        assert_eq!(
            (kept.len(), BTreeSet::from_iter(&kept).len()),
            (CELLS * ROUNDS, CELLS * ROUNDS),
            "{place}"
        );
        assert!(kept.iter().all(goes_well), "{place}");
        // A kill takes the launch that is under way with it. Witnesses beyond their rounds are not kept.
        let (good, bad): (Vec<usize>, Vec<usize>) = (1..=count(&sandbox)).partition(goes_well);
        let recorded = lines.len() - kept.len();
        assert!(
            recorded + kills >= bad.len() && good.len() <= kept.len() + kills + recorded,
            "{place}"
        );
        assert_eq!(survivors(&sandbox), [""; 0], "{place}");
        (all_failures, all_kills) = (all_failures + recorded, all_kills + kills);
    }
    assert!(all_failures > 0 && all_kills > 0, "there was no trouble");
    eventually("the guards have cleared up", || {
        !shared_memory()
            .difference(&before)
            .any(|name| name.to_string_lossy().starts_with("mpitrial-"))
    });
    assert_eq!(shared_memory().difference(&before).next(), None);
}
