//! What a report says of a long sweep: only what was measured.

use mpitrial::analysis::{Dataset, Sweep};
use mpitrial::store::Run;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::made_up::{MadeUp, is};

/// The sizes of `transport-pingpong`.
fn sizes() -> Vec<u64> {
    let mut sizes: Vec<u64> = (0..=44)
        .map(|step| (f64::from(step) / 2.0).exp2().round() as u64)
        .collect();
    sizes.extend(
        (1024..=8192)
            .step_by(512)
            .chain((32768..=262_144).step_by(1024)),
    );
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// shm changes its protocol above 4 KiB, and tcp never does.
pub fn transports() -> MadeUp {
    let time = |cell: &_, size: u64| match size {
        _ if is(cell, "transport", "tcp") => 8e-6 + size as f64 / 2e9,
        ..=4096 => 0.2e-6 + size as f64 / 8e9,
        _ => 2e-6 + size as f64 / 1e10,
    };
    MadeUp::plan("transport=shm,tcp", &sizes())
        .compared("transport", "shm")
        .measured(8, time)
}

#[test]
fn the_planted_jump_is_found_in_noise_and_no_other() {
    for seed in 0..40 {
        let (
            MadeUp {
                header,
                mut launches,
                ..
            },
            mut random,
        ) = (transports(), ChaCha8Rng::seed_from_u64(seed));
        for launch in &mut launches {
            // The machine's state changes once within each launch, and single sizes meet stalls.
            let (states, change) = (
                [(); 2].map(|()| random.random_range(1.0..2.0)),
                random.random_range(0..launch.sizes.len()),
            );
            for (place, measurement) in launch.sizes.iter_mut().enumerate() {
                let stall = if random.random_bool(0.03) { 2.0 } else { 1.0 };
                let factor =
                    states[usize::from(place >= change)] * stall * random.random_range(0.92..1.08);
                measurement.series[0]
                    .samples
                    .iter_mut()
                    .for_each(|sample| *sample *= factor);
            }
        }
        let run = Run {
            header,
            launches,
            ..Run::default()
        };
        let dataset = Dataset::of(&run);
        let jumps = |cell| {
            Vec::from_iter(
                Sweep::of(&dataset.cells[cell])
                    .unwrap()
                    .jumps
                    .iter()
                    .map(|jump| (jump.from, jump.to)),
            )
        };
        assert_eq!(
            [jumps(0), jumps(1)],
            [vec![(4096, 4608)], vec![]],
            "seed {seed}"
        );
    }
}
