//! The search and the closing check, on noise and without MPI.

use std::collections::BTreeSet;

use mpitrial::analysis::Dataset;
use mpitrial::engine::drive::Rounds;
use mpitrial::engine::execute::{Attempt, Purpose, Stop};
use mpitrial::model::{Check, Collective, MessagePattern, Standing, StoredCell, Trace};
use mpitrial::modes::tune::Deploy;
use mpitrial::modes::tune::Tuner;
use mpitrial::modes::tune::{Rule, Stage, Tuning};
use mpitrial::site::mpi::tuning::{Algorithm, AlgorithmRule};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::drive::fake::{Folder, taking};
use crate::support::shared;

const SIZES: [u64; 10] = [8, 32, 128, 512, 2048, 8192, 32768, 131072, 524288, 2097152];

/// A library whose rules are one variable, which lists them.
#[derive(Default)]
pub struct Library {
    pub takes_one_algorithm: bool,
}

impl Deploy for Library {
    fn why_no_rule(&self, _cell: usize) -> Option<&'static str> {
        None
    }

    fn one_algorithm_cells(&self, _: &Tuning) -> BTreeSet<usize> {
        if self.takes_one_algorithm {
            BTreeSet::from([0])
        } else {
            BTreeSet::new()
        }
    }

    fn algorithm_rules(&self, tuning: &Tuning) -> Vec<AlgorithmRule> {
        let selection = |rule: &Rule| AlgorithmRule {
            collective: Collective::Bcast,
            ranks: 4,
            from: rule.from,
            to: rule.to,
            all_sizes: self.takes_one_algorithm,
            algorithm: Algorithm {
                name: format!("a{}", rule.candidate),
                number: rule.candidate as i32,
            },
        };
        tuning.rules.iter().map(selection).collect()
    }

    fn can_outrank(&self) -> bool {
        false
    }

    fn write_rules(&self, tuning: &mut Tuning) -> miette::Result<Vec<(String, String)>> {
        Ok(vec![(
            "RULES".into(),
            serde_json::to_string(&tuning.rules).unwrap(),
        )])
    }

    fn write_env(&self, _: &Tuning) -> miette::Result<()> {
        Ok(())
    }
}

/// Algorithm 0 is the default.
pub fn folder(kernel: &str, algorithms: u32, budget: Option<f64>) -> Folder {
    Folder::new(algorithms, 10, |header| {
        header.columns = vec!["kernel".into(), "algorithm".into()];
        header.kernels.get_mut("k").unwrap().name = kernel.into();
        header.sections.set(&Tuning {
            axes: vec!["algorithm".into()],
            budget,
            ..Tuning::default()
        });
        for (index, cell) in header.cells.iter_mut().enumerate() {
            let name = if index == 0 {
                "default".to_owned()
            } else {
                format!("a{index}")
            };
            cell.keys = [
                ("kernel".into(), "k".into()),
                ("algorithm".into(), name.into()),
            ]
            .into();
            cell.keys.insert("ranks".into(), 4u32.into());
            cell.sizes = SIZES.into();
        }
    })
}

fn chosen(rules: &[Rule], size: u64) -> usize {
    rules
        .iter()
        .find(|rule| rule.covers(size))
        .map_or(0, |rule| rule.candidate)
}

/// The algorithm that a cell runs at a size.
pub fn running(cell: &StoredCell, size: u64) -> usize {
    match cell.tuned_by.first() {
        Some((_, rules)) => chosen(&serde_json::from_str::<Vec<Rule>>(rules).unwrap(), size),
        None => cell.planned_cell.unwrap(),
    }
}

fn tune(folder: &Folder, mut launch: impl FnMut(&StoredCell) -> Attempt) -> Tuning {
    folder
        .drive(Tuner(Box::new(Library::default())), |cell, _| {
            Ok(launch(cell))
        })
        .unwrap();
    Tuning::of(&folder.run()).unwrap()
}

/// Algorithm 1 takes half the time below 5,000 bytes, algorithm 2 above, and 3 always loses.
pub fn crossing(cell: &StoredCell) -> Attempt {
    let factor = |size| {
        [
            1.0,
            if size < 5000 { 0.5 } else { 2.0 },
            if size < 5000 { 2.0 } else { 0.5 },
            4.0,
        ]
    };
    taking(cell, |size| 1e-6 * factor(size)[running(cell, size)])
}

#[test]
fn losers_are_launched_once_and_the_size_where_the_winner_changes_is_narrowed_down() {
    let folder = folder("bcast", 4, None);
    let tuning = tune(&folder, crossing);
    let rules = Vec::from_iter(
        tuning
            .rules
            .iter()
            .map(|rule| (rule.candidate, rule.from, rule.to, rule.until)),
    );
    assert_eq!(rules, [(1, 8, 4096, Some(5792)), (2, 5792, 2097152, None)]);
    assert_eq!(
        (tuning.stage, tuning.checks, folder.launches_of(3)),
        (Stage::Done, 1, 1)
    );
    let report = mpitrial::modes::stored::summary(&folder.run());
    assert!(
        report.contains("2 rules") && report.contains("2.0x faster"),
        "{report}"
    );
    mpitrial::modes::stored::write_reports(&folder.run()).unwrap();
    let page = std::fs::read_to_string(folder.run().folder.join("report.html")).unwrap();
    assert!(
        page.contains("tuning.env against the default</text>") && page.contains("▲"),
        "{page}"
    );
}

#[test]
fn a_tuning_names_its_unchecked_settings() {
    let folder = folder("bcast", 2, None);
    tune(&folder, |cell| {
        let mut attempt = crossing(cell);
        attempt.launch.evidence.push(Check {
            label: "transport".into(),
            standing: Standing::Unchecked,
            detail: "no counter rose".into(),
        });
        attempt
    });
    let run = folder.run();
    mpitrial::modes::stored::write_reports(&run).unwrap();
    let read = |name| std::fs::read_to_string(run.folder.join(name)).unwrap();
    let summary = mpitrial::modes::stored::summary(&run);
    for text in [summary, read("report.html"), read("report.md")] {
        assert!(text.contains("cells: no counter rose."), "{text}");
    }
}

#[test]
fn a_tuning_that_is_stopped_again_and_again_ends_with_the_same_rules() {
    let [whole, stopped] = [(); 2].map(|()| folder("bcast", 4, None));
    let mut count = 0;
    let mut every_third_stops = |cell: &StoredCell, _: Purpose| {
        count += 1;
        if count % 3 == 0 {
            Err(Stop::Interrupted(2))
        } else {
            Ok(crossing(cell))
        }
    };
    let stops = (0..99).take_while(|_| {
        stopped
            .drive(Tuner(Box::new(Library::default())), &mut every_third_stops)
            .is_err()
    });
    assert!(stops.count() > 5);
    assert_eq!(Tuning::of(&stopped.run()).unwrap(), tune(&whole, crossing));
}

#[test]
fn a_rule_that_fresh_launches_do_not_bear_out_is_taken_out_and_the_rest_is_checked_again() {
    let tuning = tune(&folder("bcast", 4, None), |cell| {
        match cell.tuned_by.is_empty() {
            true => crossing(cell),
            false => taking(cell, |size| {
                if running(cell, size) == 2 {
                    0.5e-6
                } else {
                    1e-6
                }
            }),
        }
    });
    assert_eq!(
        (tuning.rules.len(), tuning.rules[0].candidate, tuning.checks),
        (1, 2, 2)
    );
    assert!(tuning.taken_out[0].1.contains("did not show a gain"));
}

#[test]
fn a_rule_is_not_written_for_an_algorithm_that_the_library_ignores() {
    let tuning = tune(&folder("allreduce", 4, None), |cell| {
        let algorithm = if cell.tuned_by.is_empty() {
            cell.planned_cell.unwrap()
        } else {
            0
        };
        let pattern = MessagePattern {
            pairs: algorithm as u32,
            ..MessagePattern::default()
        };
        let patterns = cell.sizes.iter().map(|&size| (size, pattern)).collect();
        let mut attempt = crossing(cell);
        attempt.launch.trace = Some(Trace {
            patterns,
            ..Trace::default()
        });
        attempt
    });
    assert!(tuning.rules.is_empty(), "{tuning:#?}");
    assert_eq!(
        (tuning.taken_out[0].0.candidate, &*tuning.taken_out[0].1),
        (1, "the library did not follow it")
    );
}

#[test]
fn close_calls_get_what_the_budget_leaves() {
    let launches = |budget: f64| {
        let (folder, mut count) = (folder("bcast", 6, Some(budget)), 0);
        tune(&folder, |cell| {
            count += 1;
            let mut attempt = taking(cell, |_| 1.0 + 0.1 * f64::from(count % 5));
            attempt.launch.seconds = 1.0;
            attempt
        });
        (0..6).map(|cell| folder.launches_of(cell)).sum::<usize>()
    };
    assert_eq!([launches(1.0), launches(50.0)], [6, 18]);
}

#[test]
fn best_names_the_winner_those_that_tie_with_it_and_its_gain() {
    let (folder, mut count) = (folder("bcast", 4, None), 0);
    let script = |cell: &StoredCell, _| {
        count += 1;
        let noise = 1.0 + 0.01 * f64::from(count * 7 % 11);
        Ok(taking(cell, |_| {
            noise * [2.0, 1.0, 1.0, 3.0][cell.planned_cell.unwrap()]
        }))
    };
    folder.drive(Rounds::default(), script).unwrap();
    let run = folder.run();
    let dataset = Dataset::of(&run);
    let best = dataset.candidate_sets(&dataset.with_baselines(&dataset.axes_to_choose()))[0]
        .best(8)
        .unwrap();
    assert_eq!(
        Vec::from_iter(
            best.ties
                .iter()
                .map(|tie| tie.index + best.winner.cell.index)
        ),
        [1 + 2]
    );
    assert!((1.9..2.1).contains(&best.gain.unwrap().estimate) && !best.baseline_ties);
}

/// For each launch, a factor at each of ten sizes.
type Noise = Vec<Vec<f64>>;

/// 8% at each size, 5% for the whole launch, and one launch in ten at up to three times the time.
fn made_up_noise(seed: u64) -> Noise {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut normal = move || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
    let launch = |index: usize| {
        let (shared, far_out) = (
            0.05 * normal(),
            if index.is_multiple_of(10) { 1.1 } else { 0.0 },
        );
        Vec::from_iter(
            (0..10).map(|size| (shared + 0.08 * normal() + far_out / f64::from(1 + size)).exp()),
        )
    };
    (0..1000).map(launch).collect()
}

fn recorded_noise() -> Option<Noise> {
    let text = std::fs::read_to_string(shared("noise/pingpong.csv")?).unwrap();
    let mut lines = text.lines().map(|line| Vec::from_iter(line.split(',')));
    let time = lines
        .next()
        .unwrap()
        .iter()
        .position(|name| *name == "time")
        .unwrap();
    let times = Vec::from_iter(lines.map(|fields| fields[time].parse::<f64>().unwrap()));
    // Each size is off by the same factor for all algorithms, which changes no choice.
    Some(
        times
            .chunks(20)
            .map(|launch| launch.iter().step_by(2).copied().collect())
            .collect(),
    )
}

#[derive(Debug, Default)]
struct Score {
    /// The shares of the points at which the search's choice, and the final file, are within 5% of the best.
    search: f64,
    file: f64,
    /// Launches, as shares of ten rounds of everything.
    searching: f64,
    checking: f64,
    /// The share of the tunings that ended with a rule.
    with_rules: f64,
}

/// Eight algorithms, each with a latency and a bandwidth of its own that are up to `spread` times the least.
fn trials(noise: &Noise, spread: f64, seeds: std::ops::Range<u64>) -> Score {
    let (mut score, share) = (Score::default(), 1.0 / seeds.clone().count() as f64);
    for seed in seeds {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let models = [(); 8].map(|()| [(); 2].map(|()| spread.powf(random.random())));
        let time = |algorithm: usize, size: u64| {
            models[algorithm][0] + models[algorithm][1] * size as f64 / 4096.0
        };
        let folder = folder("bcast", 8, None);
        let tuning = tune(&folder, |cell| {
            let factors = &noise[random.random_range(0..noise.len())];
            taking(cell, |size| {
                time(running(cell, size), size) * factors[SIZES.partition_point(|&s| s < size)]
            })
        });
        let near = |rules: &[Rule]| {
            let is_near = |&&size: &&u64| {
                (0..8).all(|other| time(chosen(rules, size), size) <= 1.05 * time(other, size))
            };
            share * SIZES.iter().filter(is_near).count() as f64 / 10.0
        };
        let tried = Vec::from_iter(
            tuning
                .rules
                .iter()
                .chain(tuning.taken_out.iter().map(|(rule, _)| rule))
                .cloned(),
        );
        let run = folder.run();
        let is_check = |cell: usize| {
            run.header.cells[cell]
                .keys
                .get("stage")
                .is_some_and(|it| *it != "refine".into())
        };
        let checks = run
            .launches
            .iter()
            .filter(|launch| is_check(launch.cell))
            .count();
        score.search += near(&tried);
        score.file += near(&tuning.rules);
        score.searching += share * (run.launches.len() - checks) as f64 / 80.0;
        score.checking += share * checks as f64 / 80.0;
        score.with_rules += if tuning.rules.is_empty() { 0.0 } else { share };
    }
    score
}

/// The search's constants were chosen on made-up noise with seeds below 1,000.
#[test]
#[ignore = "makes 400 tunings"]
fn the_search_comes_near_the_best_and_equal_candidates_get_no_rule() {
    for (name, noise) in [
        ("made-up", Some(made_up_noise(1000))),
        ("recorded", recorded_noise()),
    ] {
        let Some(noise) = noise else { continue };
        let (different, equal) = (
            trials(&noise, 4.0, 1000..1100),
            trials(&noise, 1.0, 2000..2100),
        );
        println!("{name}: {different:.3?}\n  all equal: {equal:.3?}");
        // The recording has more noise than a third of the launches can see through.
        assert!(different.search >= if name == "recorded" { 0.8 } else { 0.95 });
        assert!(different.searching <= 1.0 / 3.0 && equal.with_rules <= 0.05);
    }
}
