//! Whatever the run, its report renders and loses no point.

use mpitrial::analysis::Dataset;
use mpitrial::model::{NoResult, Status};
use mpitrial::modes::stored::summary;
use mpitrial::present::{Format, ReportOptions};
use mpitrial::store::Run;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use super::made_up::{MadeUp, assert_has, assert_lacks};

const AXES: [&str; 4] = [
    "transport=shm,tcp",
    "threads=1,2,4",
    "load=0,2",
    "affinity=core,none",
];
const SIZES: [u64; 5] = [0, 1, 1448, 1 << 20, u64::MAX >> 1];

prop_compose! {
    fn runs()(
        axes in subsequence(&AXES, 0..=3),
        sizes in subsequence(&SIZES, 1..=4),
        rounds in select(&[1, 2, 6]),
        times in prop::collection::vec(select(&[0.0, -1.0, 1e-200, 1e-7, 1.01e-7, 3e-3, 1e200]), 1..5),
        compared in any::<prop::sample::Index>(),
        margin in select(&[None, Some(0.05), Some(3.0)]),
        fates in prop::collection::vec(0..8, 1..7),
    ) -> Run {
        let mut run = MadeUp::plan(&axes.join(" "), &sizes);
        if !axes.is_empty() {
            let (axis, values) = compared.get(&axes).split_once('=').unwrap();
            run = run.compared(axis, values.split(',').next().unwrap());
            run.header.compare[0].margin = margin;
        }
        let turn = std::cell::Cell::new(0);
        let MadeUp { mut header, mut launches, .. } =
            run.measured(rounds, |_, _| times[turn.replace(turn.get() + 1) / 3 % times.len()]);
        for launch in &mut launches {
            let cell = &mut header.cells[launch.cell];
            match fates[launch.cell % fates.len()] {
                0 => launch.no_result = Some(NoResult::Failed("it crashed".into())),
                1 => launch.sizes.truncate(1),
                2 => launch.sizes[0].no_result = Some(NoResult::Failed("wrong data".into())),
                3 => drop(cell.defaulted_keys.insert("threads".into())),
                4 => drop(cell.keys.remove("load")),
                _ => {}
            }
        }
        Run { header, launches, ..Run::default() }
    }
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_sound_point_is_drawn_and_nothing_is_not_a_number(run in runs()) {
        let dataset = Dataset::of(&run);
        let report = mpitrial::modes::stored::report(&dataset, &ReportOptions { full: true, ..ReportOptions::default() }).unwrap();
        let html = report.render(Format::Html).unwrap();
        let plots = html.split("aria-label=\"time\"").skip(1).map(|rest| rest.split("</svg>").next().unwrap());
        let drawn: usize = plots.map(|plot| plot.matches("<title>").count()).sum();
        prop_assert!(drawn >= dataset.points().filter(|at| at.point.status == Status::Ok).count());
        if dataset.cells.iter().any(|cell| cell.status == Status::Failed) {
            assert_has(&summary(&run), "failed: ");
        }
        for text in [html, summary(&run)] {
            for wrong in ["NaN", "inf ", "inf\"", "18,446,744"] {
                assert_lacks(&text, wrong);
            }
        }
    }
}
