//! Which failures are a cell's, and when it is given up.

use mpitrial::engine::drive::Rounds;
use mpitrial::engine::execute::{Attempt, Purpose, Stop};
use mpitrial::model::{Fault, NoResult, StoredCell};

use super::fake::{Folder, taking};

fn attempt(cell: &StoredCell, fails: bool) -> Result<Attempt, Stop> {
    Ok(if fails {
        Attempt::unlaunched(NoResult::Failed("crashed".into()))
    } else {
        taking(cell, |_| 1.0)
    })
}

/// How many of a cell's launches are good, its own failures, and the machine's.
fn outcomes(folder: &Folder, cell: usize) -> [usize; 3] {
    let launches = folder.run().launches;
    let count = |fault| {
        launches
            .iter()
            .filter(|launch| launch.cell == cell && launch.fault == fault)
            .count()
    };
    [None, Some(Fault::Crash), Some(Fault::Machine)].map(count)
}

/// Of cell 0, whose launches go as these letters say and then well, beside a sound cell.
fn after(letters: &str, tolerate: u32) -> [usize; 3] {
    let folder = Folder::new(2, 10, |header| header.cells[0].tolerate = tolerate);
    let mut letters = letters.chars();
    folder
        .drive(Rounds::default(), |cell, _| {
            attempt(
                cell,
                cell.planned_cell == Some(0) && letters.next() == Some('c'),
            )
        })
        .unwrap();
    assert_eq!(outcomes(&folder, 1), [10, 0, 0]);
    outcomes(&folder, 0)
}

#[test]
fn a_cell_is_given_up_when_its_first_two_launches_fail_or_failures_become_frequent() {
    assert_eq!(after("cc", 9), [0, 2, 0]);
    assert_eq!(after("c.......c", 0), [10, 2, 0]);
    assert_eq!(after(".c.c.c", 0), [3, 3, 0]);
    assert_eq!(after(".c.c.c", 3), [10, 3, 0]);
    assert_eq!(after(".........cccccccccc", 0), [9, 5, 0]);
}

#[test]
fn an_outage_counts_against_no_cell_wherever_in_a_run_it_falls() {
    for cells in [1, 2, 6] {
        for first in cells..3 * cells {
            let (folder, mut count) = (Folder::new(cells, 3, |_| {}), 0);
            let script = |cell: &StoredCell, _| {
                count += 1;
                attempt(cell, (first + 1..first + 5).contains(&count))
            };
            folder.drive(Rounds::default(), script).unwrap();
            let all = Vec::from_iter((0..cells as usize).map(|cell| outcomes(&folder, cell)));
            assert!(
                all.iter().all(|counts| counts[..2] == [3, 0]),
                "{cells} cells, from {first}: {all:?}"
            );
            assert_eq!(all.iter().map(|counts| counts[2]).sum::<usize>(), 4);
        }
    }
}

#[test]
fn a_cell_that_is_alone_is_to_blame_if_an_empty_launch_works() {
    let (folder, mut count) = (Folder::new(1, 10, |_| {}), 0);
    let script = |cell: &StoredCell, purpose| {
        count += 1;
        attempt(cell, count > 2 && purpose == Purpose::Measure)
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!(outcomes(&folder, 0), [2, 3, 0]);
}

#[test]
fn a_cell_that_brings_the_machine_down_each_time_is_given_up_in_the_end() {
    let (folder, mut is_down, mut count) = (Folder::new(2, 4, |_| {}), false, 0);
    let script = |cell: &StoredCell, _| {
        count += 1;
        let was_down = std::mem::replace(&mut is_down, count > 2 && cell.planned_cell == Some(0));
        attempt(cell, is_down || was_down)
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!(
        (&outcomes(&folder, 0)[..2], outcomes(&folder, 1)[0]),
        (&[1, 3][..], 4)
    );
}

#[test]
fn an_outage_without_end_stops_the_run_and_a_resume_completes_it() {
    let (folder, mut count) = (Folder::new(3, 3, |_| {}), 0);
    let script = |cell: &StoredCell, _| {
        count += 1;
        attempt(cell, count > 4)
    };
    let Err(Stop::Broken(error)) = folder.drive(Rounds::default(), script) else {
        panic!("it went on")
    };
    assert!(
        error
            .to_string()
            .contains("has not recovered in 30 s: crashed"),
        "{error}"
    );
    folder
        .drive(Rounds::default(), |cell, _| attempt(cell, false))
        .unwrap();
    assert!((0..3).all(|cell| outcomes(&folder, cell)[..2] == [3, 0]));
}
