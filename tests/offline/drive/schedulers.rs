//! Launches under another `sched_ext` scheduler than the run's.

use mpitrial::analysis::why_failed;
use mpitrial::engine::drive::Rounds;
use mpitrial::engine::execute::{Attempt, Stop};
use mpitrial::model::{Fault, HostUsage, Key, NoResult, Observation, StoredCell};

use super::fake::{Folder, taking};

/// A launch on one host, with its scheduler before and after, and the number of loads in between.
fn under(cell: &StoredCell, (before, after, loads): (&str, &str, u64)) -> Result<Attempt, Stop> {
    let host = HostUsage {
        name: "n1".to_owned(),
        sched_ext: Some(before.to_owned()),
        sched_ext_after: Some(after.to_owned()),
        sched_ext_loads: Some(loads),
        ..HostUsage::default()
    };
    let mut attempt = taking(cell, |_| 1.0);
    attempt.launch.observed = Some(Observation {
        hosts: vec![host],
        ..Observation::default()
    });
    Ok(attempt)
}

#[test]
fn a_launch_that_lost_its_scheduler_keeps_no_numbers_and_is_made_again() {
    for (spoilt, reason) in [
        (("lavd", "built-in", 0), "changed from lavd to built-in"),
        (("lavd", "lavd", 1), "dropped and loaded in between"),
        (("lavd", "in-transition", 0), "being loaded or dropped"),
        (
            ("rusty", "rusty", 0),
            "is rusty, but the run began with lavd",
        ),
    ] {
        let folder = Folder::new(1, 3, |_| {});
        let steady = ("lavd", "lavd", 0);
        let mut readings = [steady, spoilt, steady, steady].into_iter();
        let script = |cell: &StoredCell, _| under(cell, readings.next().unwrap());
        folder.drive(Rounds::default(), script).unwrap();

        let launches = folder.run().launches;
        let faults = Vec::from_iter(launches.iter().map(|launch| launch.fault));
        assert_eq!(faults, [None, Some(Fault::Machine), None, None]);
        assert!(launches[1].sizes.is_empty());
        assert!(why_failed(&launches[1]).unwrap().contains(reason));
    }
}

#[test]
fn an_axis_may_load_a_scheduler_which_its_cells_must_keep_even_after_a_resume() {
    let folder = Folder::new(2, 3, |header| {
        header.cells[1].disturbing.insert("load".to_owned());
    });
    let mut launches_left = 4;
    let interrupted = folder.drive(Rounds::default(), |cell, _| {
        if launches_left == 0 {
            return Err(Stop::Interrupted(2));
        }
        launches_left -= 1;
        let name = ["built-in", "lavd"][cell.planned_cell.unwrap()];
        under(cell, (name, name, 0))
    });
    assert!(matches!(interrupted, Err(Stop::Interrupted(_))));
    assert_eq!([0, 1].map(|cell| folder.launches_of(cell)), [2, 2]);

    let dropped = folder.drive(Rounds::default(), |cell, _| {
        under(cell, ("built-in", "built-in", 0))
    });
    assert!(matches!(dropped, Err(Stop::Broken(_))));
    let run = folder.run();
    let good = run.launches.iter().filter(|launch| launch.fault.is_none());
    assert_eq!(good.filter(|launch| launch.cell == 1).count(), 2);
    assert_eq!(run.header.cells[0].sched_ext, None);
    assert_eq!(run.header.cells[1].sched_ext.as_deref(), Some("lavd"));
}

#[test]
fn a_failed_launch_keeps_its_fault_and_does_not_rename_its_cells_scheduler() {
    let folder = Folder::new(1, 2, |_| {});
    let mut is_first = true;
    let script = |cell: &StoredCell, _| {
        if std::mem::take(&mut is_first) {
            return under(cell, ("lavd", "lavd", 0));
        }
        let mut attempt = under(cell, ("built-in", "built-in", 0))?;
        attempt.launch.no_result = Some(NoResult::Failed("wrong data".to_owned()));
        attempt.launch.fault = Some(Fault::WrongData);
        Ok(attempt)
    };
    folder.drive(Rounds::default(), script).unwrap();

    let run = folder.run();
    assert_eq!(run.launches[1].fault, Some(Fault::WrongData));
    assert_eq!(run.header.cells[0].sched_ext.as_deref(), Some("lavd"));
}

#[test]
fn an_mpi_with_arguments_for_its_launcher_gets_no_scheduler_of_its_own() {
    let folder = Folder::new(2, 1, |header| {
        header.cells[1].keys.set(Key::MPI, "mine");
        header.cells[1].disturbing.insert(Key::MPI.to_string());
    });
    let outcome = folder.drive(Rounds::default(), |cell, _| {
        let name = ["lavd", "built-in"][cell.planned_cell.unwrap()];
        under(cell, (name, name, 0))
    });
    assert!(matches!(outcome, Err(Stop::Broken(_))));
}

#[test]
fn other_options_are_another_scheduler_but_options_that_were_not_seen_are_not() {
    let folder = Folder::new(1, 3, |_| {});
    let fast = "lavd with --performance";
    let mut names = [fast, "lavd with --powersave", "lavd", fast].into_iter();
    let script = |cell: &StoredCell, _| {
        let name = names.next().unwrap();
        under(cell, (name, name, 0))
    };
    folder.drive(Rounds::default(), script).unwrap();
    let launches = folder.run().launches;
    let faults = Vec::from_iter(launches.iter().map(|launch| launch.fault));
    assert_eq!(faults, [None, Some(Fault::Machine), None, None]);
}
