//! `run --budget`.

use mpitrial::analysis::{Dataset, Verdict, unfinished_cells};
use mpitrial::engine::drive::Rounds;
use mpitrial::model::{CompareSpec, StoredCell};

use super::fake::{Folder, taking};

/// Each launch takes a second. Cell 1 is plainly slower than cell 0, and cell 2 is all over the place.
fn spending(budget: f64, cells: u32) -> Folder {
    let folder = Folder::new(cells, 10, |header| {
        header.budget = Some(budget);
        header
            .cells
            .iter_mut()
            .for_each(|cell| cell.max_rounds = Some(160));
        header.compare.push(CompareSpec {
            margin: Some(0.05),
            ..CompareSpec::new("load".into(), 0.into())
        });
    });
    let mut counts = [0; 3];
    let script = |cell: &StoredCell, _| {
        let index = cell.planned_cell.unwrap();
        counts[index] += 1;
        let mut attempt = taking(cell, |_| {
            [1.0, 2.0, [0.5, 2.0][counts[index] % 2]][index] + 1e-4 * counts[index] as f64
        });
        attempt.launch.seconds = 1.0;
        Ok(attempt)
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert!(unfinished_cells(&Dataset::of(&folder.run())).is_empty());
    folder
        .drive(Rounds::default(), |_, _| {
            panic!("a resume has nothing to do")
        })
        .unwrap();
    folder
}

#[test]
fn a_budget_goes_to_the_undecided_points_until_it_is_spent() {
    let folder = spending(64.0, 3);
    assert_eq!([0, 1, 2].map(|cell| folder.launches_of(cell)), [27, 10, 27]);
    let run = folder.run();
    let dataset = Dataset::of(&run);
    let gate = &dataset.comparisons()[0];
    assert_eq!(
        (
            gate.looks,
            gate.count(Verdict::Regressed),
            gate.count(Verdict::Undecided)
        ),
        (3, 1, 1)
    );
}

#[test]
fn a_run_ends_when_all_is_decided_and_a_small_budget_cuts_it_short_after_a_whole_round() {
    assert_eq!(spending(1000.0, 2).turns().len(), 20);
    let folder = spending(13.0, 3);
    assert_eq!([0, 1, 2].map(|cell| folder.launches_of(cell)), [5; 3]);
}
