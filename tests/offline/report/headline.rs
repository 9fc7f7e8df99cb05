//! The headline names the largest effect that was planted, and none where there is only noise.

use mpitrial::model::StoredCell;
use mpitrial::modes::stored::summary;
use mpitrial::store::Run;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::made_up::{MadeUp, assert_has, assert_lacks, is};

const KERNELS: [&str; 4] = ["pingpong", "bcast", "allreduce", "alltoall"];
const SIZES: [u64; 7] = [8, 64, 512, 4096, 32768, 1 << 18, 1 << 20];

/// Launches differ by about 8%, a point by 4% more, and one launch in ten is up to three times as slow.
fn noisy(seed: u64, rounds: u32, slowdown: impl Fn(&StoredCell, u64) -> f64) -> String {
    let state = |random: &mut ChaCha8Rng| {
        if random.random_bool(0.1) {
            random.random_range(1.0..3.0)
        } else {
            1.0
        }
    };
    in_states(state, seed, rounds, slowdown)
}

/// The summary of a run in which `state` says how slow the machine is during each launch.
fn in_states(
    state: fn(&mut ChaCha8Rng) -> f64,
    seed: u64,
    rounds: u32,
    slowdown: impl Fn(&StoredCell, u64) -> f64,
) -> String {
    let time = |cell: &_, size| {
        (1e-6 + size as f64 * 1e-10)
            * if is(cell, "mpi", "new") {
                slowdown(cell, size)
            } else {
                1.0
            }
    };
    let axes = format!("kernel={} mpi=old,new", KERNELS.join(","));
    let MadeUp {
        header,
        mut launches,
        ..
    } = MadeUp::plan(&axes, &SIZES)
        .compared("mpi", "old")
        .measured(rounds, time);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for launch in &mut launches {
        let factor = state(&mut random) * random.random_range(0.87..1.15);
        for measurement in &mut launch.sizes {
            let factor = factor * random.random_range(0.93..1.07);
            measurement.series[0]
                .samples
                .iter_mut()
                .for_each(|sample| *sample *= factor);
        }
    }
    summary(&Run {
        header,
        launches,
        ..Run::default()
    })
}

fn headline(summary: &str) -> &str {
    summary.lines().next().unwrap()
}

#[test]
fn the_largest_planted_effect_leads_wherever_it_lies() {
    let places = KERNELS
        .into_iter()
        .flat_map(|kernel| SIZES.map(|size| (kernel, size)));
    for ((kernel, size), seed) in places.zip(0..) {
        for (planted, word) in [(4.0, "slower"), (0.25, "faster")] {
            // Smaller effects, of both signs, lie at both ends of every sweep.
            let summary = noisy(seed, 10, |cell, at| match at {
                _ if at == size && is(cell, "kernel", kernel) => planted,
                8 => 1.6,
                1_048_576 => 0.6,
                _ => 1.0,
            });
            let (headline, size) = (headline(&summary), mpitrial::base::text::units::size(size));
            assert!(
                headline.starts_with(&format!("{kernel}: new is ")),
                "{summary}"
            );
            assert_has(headline, &format!("x {word} than old at {size} ("));
            let row = summary.lines().find(|line| {
                line.starts_with(&format!("{kernel}, new")) && line.contains(&format!(" {size} "))
            });
            assert_has(row.expect(&summary), &format!("x {word}"));
        }
    }
}

#[test]
#[ignore = "simulates many runs"]
fn pure_noise_is_never_called_an_effect() {
    let mut hedged = 0;
    for seed in 0..150 {
        let summary = noisy(seed, [6, 10, 20][seed as usize % 3], |_, _| 1.0);
        assert_lacks(headline(&summary), "new is ");
        if headline(&summary).contains("noise alone") {
            hedged += 1;
        } else {
            assert_has(
                headline(&summary),
                "new shows no clear difference from old at 28 points",
            );
        }
    }
    println!("{hedged} of 150 headlines say \"may be\"");
    assert!(hedged <= 15, "{hedged}");
}

/// Launches can fall into the two states so that no test could tell it from an effect.
#[test]
#[ignore = "makes a thousand summaries"]
fn a_machine_with_two_states_seldom_fakes_an_effect() {
    let state = |random: &mut ChaCha8Rng| if random.random_bool(0.5) { 4.0 } else { 1.0 };
    let claims =
        |seed: &u64| headline(&in_states(state, *seed, 10, |_, _| 1.0)).contains("new is ");
    let claimed = (0..1000).filter(claims).count();
    println!("{claimed} of 1000 headlines say \"is\"");
    assert!(claimed <= 10, "{claimed}");
}

#[test]
fn an_effect_comes_with_its_range_of_sizes_and_with_what_goes_the_other_way() {
    let summary = noisy(1, 20, |cell, size| match size {
        _ if !is(cell, "kernel", "bcast") => 1.0,
        4096 => 1.0 / 3.5,
        512 | 32768 => 0.5,
        1_048_576 => 2.2,
        _ => 1.0,
    });
    assert_has(
        headline(&summary),
        "faster than old at 4 KiB (95% interval ",
    );
    assert_has(
        headline(&summary),
        "and faster from 512 B to 32 KiB; it is 2.",
    );
    assert_has(headline(&summary), "x slower at 1 MiB (");
    assert_has(
        &summary,
        "Of all 28 points: 1 slower, 3 faster, 24 undecided.",
    );
}
