//! The piecewise model of a sweep, and the axes that matter.

use mpitrial::analysis::{Dataset, fit, jumps};

use super::made_up::{MadeUp, Random, about, assert_near};

/// Three protocols, which switch above 4 KiB and above 256 KiB.
fn planted(size: u64) -> f64 {
    match size {
        ..=4096 => 0.3e-6 + size as f64 / 4e9,
        4097..=262_144 => 2.5e-6 + size as f64 / 10e9,
        _ => 30e-6 + size as f64 / 6e9,
    }
}

fn straight(size: u64) -> f64 {
    1e-6 + size as f64 / 5e9
}

fn sweep(sizes: &[u64], time: fn(u64) -> f64, noise: f64, random: &mut Random) -> Vec<(u64, f64)> {
    sizes
        .iter()
        .map(|&size| (size, time(size) * random.factor(noise)))
        .collect()
}

/// From 1 byte to 4 MiB, with so many sizes for each doubling.
fn sizes(steps: u32) -> Vec<u64> {
    let mut sizes: Vec<u64> = (0..=22 * steps)
        .map(|n| (f64::from(n) / f64::from(steps)).exp2().round() as u64)
        .collect();
    sizes.dedup();
    sizes
}

fn last_sizes(sweep: &[(u64, f64)]) -> Vec<u64> {
    fit(sweep).iter().map(|segment| segment.to_size).collect()
}

#[test]
fn the_fit_recovers_planted_breakpoints_and_finds_none_in_a_line() {
    let mut random = Random::new(5);
    for (steps, noise) in [(1, 0.02), (1, 0.05), (2, 0.02), (2, 0.05)] {
        let mut hits = |time, ends: &[u64]| {
            (0..100)
                .filter(|_| last_sizes(&sweep(&sizes(steps), time, noise, &mut random)) == ends)
                .count()
        };
        let (recovered, unbroken) = (
            hits(planted, &[4096, 262_144, 4 << 20]),
            hits(straight, &[4 << 20]),
        );
        println!(
            "{steps} sizes a doubling, noise {noise}: recovered {recovered}, unbroken {unbroken} of 100"
        );
        assert!(recovered >= 90 && unbroken >= 97);
    }
}

#[test]
fn an_exact_line_is_one_piece_and_a_flat_one_has_no_bandwidth() {
    let line = fit(&sweep(&sizes(1), straight, 0.0, &mut Random::new(0)));
    assert_eq!(line.len(), 1);
    assert_near(&line[0].latency.into(), 1e-6, 1e-9);
    assert_near(&line[0].bandwidth.into(), 5e9, 1e-9);
    let flat = fit(&sweep(&sizes(1), |_| 1e-6, 0.0, &mut Random::new(0)));
    assert_eq!((flat.len(), flat[0].bandwidth), (1, None));
    assert_eq!(fit(&[(1, 1.0), (2, 2.0)]), []);
}

#[test]
fn a_very_long_sweep_is_cut_at_the_very_size() {
    let sizes: Vec<u64> = (1..=10_000).map(|step| 64 * step).collect();
    assert_eq!(
        last_sizes(&sweep(&sizes, planted, 0.02, &mut Random::new(6))),
        [4096, 262_144, 640_000]
    );
}

#[test]
fn the_export_has_each_piece_with_its_latency_and_bandwidth() {
    let points: Vec<_> = sizes(1)
        .into_iter()
        .map(|size| (size, about(planted(size) * 1e6, 6)))
        .collect();
    let rows = MadeUp::new().sweep("", &points).stored().export("model");
    assert_eq!(
        (rows.len(), &rows[1]["from_size"], &rows[1]["to_size"]),
        (3, &8192.into(), &262_144.into())
    );
    assert_near(&rows[1]["latency"], 2.5e-6, 0.01);
    assert_near(&rows[1]["bandwidth"], 10e9, 0.01);
}

#[test]
fn jumps_are_steps_and_not_steady_growth() {
    let of = |time| jumps(&sweep(&sizes(1), time, 0.01, &mut Random::new(7)));
    assert_eq!(of(planted), [(4096, 8192), (262_144, 524_288)]);
    assert_eq!(of(straight), []);
}

#[test]
fn axes_are_ranked_by_how_far_they_move_the_results() {
    let mut run = MadeUp::new();
    for (transport, cost) in [("tcp", 8.0), ("shm", 1.0)] {
        for (affinity, more) in [("core", 1.0), ("none", 1.25)] {
            run = run.cell(
                &format!("affinity={affinity} transport={transport}"),
                &about(cost * more, 6),
            );
        }
    }
    let dataset = Dataset::of(&run.0);
    let effects = dataset.effects();
    let effects = effects.iter().map(|e| {
        format!(
            "{} {} {} {:.2} {}",
            e.axis, e.best, e.worst, e.typical, e.clear
        )
    });
    assert_eq!(
        effects.collect::<Vec<_>>(),
        ["transport shm tcp 8.00 2", "affinity core none 1.25 2"]
    );
}
