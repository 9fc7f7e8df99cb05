//! What a run does not spend on a cell that is known to fail.

use mpitrial::engine::drive::Rounds;
use mpitrial::engine::execute::{Attempt, Purpose};
use mpitrial::model::{Fault, Header, KnownFailure, Limit, NoResult, StoredCell, Value};

use super::fake::{Folder, taking};

fn know_first_cell(header: &mut Header) {
    header.known_failures.push(KnownFailure {
        filter: [("load".to_owned(), vec![Value::Int(0)])].into(),
        ..KnownFailure::default()
    });
}

fn crash() -> Attempt {
    Attempt::unlaunched(NoResult::Failed("crashed".into()))
}

#[test]
fn a_known_failure_needs_no_witness_and_is_none() {
    let folder = Folder::new(2, 4, know_first_cell);
    let mut counts = [0; 2];
    // Each cell works once, and then crashes in every launch that measures.
    let script = |cell: &StoredCell, purpose| {
        let index = cell.planned_cell.unwrap();
        if purpose != Purpose::Measure {
            assert_eq!(index, 1, "the known failure was given a witness");
            return Ok(taking(cell, |_| 1.0));
        }
        counts[index] += 1;
        Ok(if counts[index] == 1 {
            taking(cell, |_| 1.0)
        } else {
            crash()
        })
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!(counts, [4, 4]);
    let launches = folder.run().launches;
    assert!(
        launches
            .iter()
            .all(|launch| launch.fault != Some(Fault::Machine))
    );
}

#[test]
fn a_known_failure_gets_no_further_rounds_for_an_undecided_limit() {
    let folder = Folder::new(2, 10, |header| {
        know_first_cell(header);
        for cell in &mut header.cells {
            cell.max_rounds = Some(20);
        }
        header.limits.push(Limit {
            metric: "time".into(),
            max: Some(2.0),
            ..Limit::default()
        });
    });
    let mut counts = [0; 2];
    let script = |cell: &StoredCell, _| {
        let count = &mut counts[cell.planned_cell.unwrap()];
        *count += 1;
        let seconds = if *count % 2 == 0 { 1.0 } else { 3.0 };
        Ok(taking(cell, |_| seconds))
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!(counts, [10, 20]);
}
