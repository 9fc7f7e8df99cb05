//! Noise to test on, and how intervals, histories and self-checks do on it.

use mpitrial::analysis::stats::{self, Summary};
use mpitrial::analysis::{Dataset, History, SelfCheck, Verdict};
use mpitrial::store::Run;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::made_up::{MadeUp, Random};
use crate::support::shared;

pub const POINTS: usize = 20;
const MARGIN: Option<f64> = Some(0.05);

/// A time for each point.
pub type Launch = Vec<f64>;

/// 400 consecutive launches of an unchanged ping-pong.
pub fn recorded() -> Option<Vec<Launch>> {
    let text = std::fs::read_to_string(shared("noise/pingpong.csv")?).unwrap();
    let times = text
        .lines()
        .skip(1)
        .map(|line| line.rsplit(',').next().unwrap().parse().unwrap());
    Some(
        times
            .collect::<Vec<f64>>()
            .chunks(POINTS)
            .map(<[f64]>::to_vec)
            .collect(),
    )
}

/// The sizes of a launch move together, one launch in ten is far slower, and the machine drifts.
pub fn synthetic() -> Vec<Launch> {
    let mut random = Random::new(1);
    let mut drift = 1.0;
    let launches = (0..400).map(|launch| {
        if launch % 20 == 0 {
            drift = random.factor(0.03);
        }
        let whole = drift * random.factor(0.05) * if random.0.random_bool(0.1) { 2.8 } else { 1.0 };
        (0..POINTS)
            .map(|_| 1e-6 * whole * random.factor(0.03))
            .collect()
    });
    launches.collect()
}

fn with_cell(run: MadeUp, words: &str, launches: &[Launch], slowed: Option<usize>) -> MadeUp {
    let times = |point| {
        launches
            .iter()
            .map(move |times| times[point] * if slowed == Some(point) { 1.5 } else { 1.0 })
    };
    run.sweep(
        words,
        &(0..POINTS)
            .map(|point| (2 << point, times(point).collect()))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn intervals_cover_the_true_median() {
    for noise in [Some(synthetic()), recorded()].into_iter().flatten() {
        let mut random = Random::new(3);
        let truth: Vec<f64> = (0..POINTS)
            .map(|at| stats::median(noise.iter().map(|times| times[at])).unwrap())
            .collect();
        for launches in [6, 10, 20, 40] {
            let covered = (0..2000).filter(|trial| {
                let point = trial % POINTS;
                let times = (0..launches).map(|_| noise.choose(&mut random.0).unwrap()[point]);
                let interval = Summary::of(times).unwrap().interval.unwrap();
                (interval.low..=interval.high).contains(&truth[point])
            });
            let coverage = covered.count() as f64 / 2000.0;
            println!("{launches} launches: coverage {coverage}");
            assert!(coverage >= 0.94);
        }
    }
}

#[test]
fn a_history_has_the_planted_change_point_and_none_from_noise() {
    // The recorded machine had a slow spell of its own: runs 11 to 13 took up to 18% longer at 1 KiB.
    let spell = vec![(9, 11), (9, 14)];
    for (noise, own) in [(Some(synthetic()), vec![]), (recorded(), spell)] {
        let Some(noise) = noise else { continue };
        let run = |(run, block)| with_cell(MadeUp::new(), "", block, (run >= 12).then_some(15)).0;
        let runs: Vec<Run> = noise.chunks(20).enumerate().map(run).collect();
        let datasets: Vec<Dataset> = runs.iter().map(Dataset::of).collect();
        let history = History::of(&datasets, History::MARGIN);
        let changes = history.trends.iter().enumerate();
        let changes = changes
            .flat_map(|(point, trend)| trend.changes.iter().map(move |change| (point, change.run)));
        assert_eq!(changes.collect::<Vec<_>>(), [own, vec![(15, 12)]].concat());
    }
}

#[test]
fn a_self_check_foretells_what_the_gate_catches() {
    let mut random = Random::new(4);
    let mut times = |count, factor: f64| {
        (0..count)
            .map(|_| 1e-6 * factor * random.factor(0.06))
            .collect::<Vec<_>>()
    };
    let run = MadeUp::new().cell("", &times(40, 1.0)).0;
    let dataset = Dataset::of(&run);
    let point = SelfCheck::of(&dataset, 0.05, 10).points.remove(0);
    assert_eq!(point.rounds, 20);

    let mut share = |rounds, factor, verdicts: &[Verdict]| {
        let hits = (0..200).filter(|_| {
            let run = MadeUp::new()
                .cell("mpi=old", &times(rounds, 1.0))
                .cell("mpi=new", &times(rounds, factor));
            verdicts.contains(
                &Dataset::of(&run.against("mpi=old", MARGIN).0).comparisons()[0].pairs[0].verdict,
            )
        });
        hits.count() as f64 / 200.0
    };
    let caught = share(
        20,
        1.0 + point.smallest_failure(0.05).unwrap(),
        &[Verdict::Regressed],
    );
    let settled = share(
        point.rounds_needed.unwrap(),
        1.0,
        &[Verdict::WithinMargin, Verdict::NotWorse],
    );
    assert!(
        (0.6..0.95).contains(&caught) && (0.6..0.99).contains(&settled),
        "{caught} {settled}"
    );
}
