//! What a tuning makes of legal calls that go wrong, without MPI.

use mpitrial::engine::execute::Attempt;
use mpitrial::model::{Collective, Datatypes, Harm, LegalCall, StoredCell};
use mpitrial::modes::tune::Tuner;
use mpitrial::modes::tune::{Rule, Safety, Stage, Tuning};
use mpitrial::store::Store;

use super::search::{Library, crossing, folder, running};
use crate::drive::fake::{Folder, taking};

/// Algorithm 1 is the fastest at all sizes, and 2 is the next.
fn ranked(cell: &StoredCell) -> Attempt {
    taking(cell, |size| {
        1e-6 * [1.0, 0.25, 0.5, 4.0][running(cell, size)]
    })
}

/// `harm` is given the algorithm that runs at a call's size.
fn tune(
    folder: &Folder,
    library: Library,
    launch: fn(&StoredCell) -> Attempt,
    harm: impl Fn(usize, &LegalCall) -> Option<Harm>,
) -> Tuning {
    let harm = |cell: &StoredCell, call: &LegalCall| harm(running(cell, call.bytes), call);
    folder
        .drive_with_calls(Tuner(Box::new(library)), |cell, _| Ok(launch(cell)), harm)
        .unwrap();
    Tuning::of(&folder.run()).unwrap()
}

fn candidates(rules: &[Rule]) -> Vec<usize> {
    rules.iter().map(|rule| rule.candidate).collect()
}

fn mixed_datatypes_hang(algorithm: usize, call: &LegalCall) -> Option<Harm> {
    (algorithm == 1 && call.style.datatypes == Datatypes::Mixed).then_some(Harm::Hang)
}

#[test]
fn the_next_safe_algorithm_gets_the_rule_and_the_report_recommends_no_other() {
    let folder = folder("bcast", 4, None);
    let tuning = tune(&folder, Library::default(), ranked, mixed_datatypes_hang);
    assert_eq!((candidates(&tuning.rules), tuning.checks), (vec![2], 1));
    assert!(mpitrial::modes::stored::summary(&folder.run()).contains("datatypes that differ"));
    mpitrial::modes::stored::write_reports(&folder.run()).unwrap();
    let report = std::fs::read_to_string(folder.run().folder.join("report.md")).unwrap();
    let map = report
        .split_once("The best algorithm")
        .unwrap()
        .1
        .split("\n## ")
        .next()
        .unwrap();
    assert!(map.contains("a2") && !map.contains("a1"), "{map}");
}

#[test]
fn a_fault_of_the_default_is_not_blamed_on_a_rule_and_hides_no_other() {
    let everywhere =
        |call: &LegalCall| (call.style.datatypes == Datatypes::Mixed).then_some(Harm::Abort);
    let tuning = tune(
        &folder("bcast", 4, None),
        Library::default(),
        ranked,
        |_, call| everywhere(call),
    );
    assert_eq!(candidates(&tuning.rules), [1]);
    assert!(!tuning.safety.default_faults.is_empty());

    // This harm comes after the default's fault.
    let tuning = tune(
        &folder("bcast", 4, None),
        Library::default(),
        ranked,
        |algorithm, call| {
            let is_hit =
                algorithm == 1 && call.style.datatypes == Datatypes::Gaps && call.roots == (3, 3);
            if is_hit {
                Some(Harm::WrongData)
            } else {
                everywhere(call)
            }
        },
    );
    assert_eq!(candidates(&tuning.rules), [2]);
}

#[test]
fn a_rule_that_harms_another_collective_is_replaced_and_the_others_stay() {
    let tuning = tune(
        &folder("bcast", 4, None),
        Library::default(),
        ranked,
        |algorithm, call| {
            (algorithm == 1 && call.collective == Collective::Allgather).then_some(Harm::WrongData)
        },
    );
    assert_eq!(candidates(&tuning.rules), [2]);
    assert!(tuning.safety.rejected[&1].starts_with("allgather of"));

    // The rule for 2 ends at 2 MiB.
    let tuning = tune(
        &folder("bcast", 4, None),
        Library::default(),
        crossing,
        |algorithm, call| {
            let is_hit =
                algorithm == 2 && call.collective == Collective::Allreduce && call.bytes == 2 << 20;
            is_hit.then_some(Harm::Hang)
        },
    );
    assert_eq!(
        (candidates(&tuning.rules), tuning.safety.has_passed),
        (vec![1], true)
    );
}

#[test]
fn one_algorithm_for_all_sizes_must_lose_nowhere() {
    let library = || Library {
        takes_one_algorithm: true,
    };
    let tuning = tune(&folder("bcast", 4, None), library(), crossing, |_, _| None);
    assert!(
        tuning.rules.is_empty() && tuning.left_out[&1].contains("slower at"),
        "{tuning:#?}"
    );

    let tuning = tune(
        &folder("bcast", 4, None),
        library(),
        steady_third,
        |_, _| None,
    );
    assert_eq!(candidates(&tuning.rules), [3]);
}

/// As `crossing`, but algorithm 3 gains a little at all sizes.
fn steady_third(cell: &StoredCell) -> Attempt {
    if running(cell, 8) == 3 {
        taking(cell, |_| 0.8e-6)
    } else {
        crossing(cell)
    }
}

#[test]
fn the_report_of_a_tuning_from_before_these_tests_warns_of_its_file() {
    let folder = folder("bcast", 4, None);
    let old = tune(&folder, Library::default(), ranked, |_, _| None);
    assert_eq!((candidates(&old.rules), old.stage), (vec![1], Stage::Done));
    let (store, mut run) = Store::reopen(&folder.run().folder).unwrap();
    run.header.sections.set(&Tuning {
        safety: Safety::default(),
        ..old
    });
    store.write_header(&run.header).unwrap();
    drop(store);
    assert!(mpitrial::modes::stored::summary(&folder.run()).contains("has not been tested"));
}
