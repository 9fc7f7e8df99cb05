//! The drivers, without MPI.

mod budget;
mod failures;
pub mod fake;
mod known_failures;
mod schedulers;

use mpitrial::engine::drive::{Calibration, Driver, Refinement, Rounds, RunLoop};
use mpitrial::engine::execute::{Attempt, Purpose, Stop};
use mpitrial::model::{CompareSpec, Header, Key, NoResult, StoredCell, SuiteSource, Value};

use fake::{Folder, taking};

fn steady(cell: &StoredCell, _: Purpose) -> Result<Attempt, Stop> {
    Ok(taking(cell, |_| 1e-6))
}

#[test]
fn a_run_that_is_stopped_again_and_again_keeps_the_order_of_one_that_is_not() {
    let [whole, stopped] = [(); 2].map(|()| Folder::new(4, 3, |header| header.seed = 7));
    whole.drive(Rounds::default(), steady).unwrap();
    let mut count = 0;
    let mut every_third_stops = |cell: &StoredCell, purpose| {
        count += 1;
        if count % 3 == 0 {
            Err(Stop::Interrupted(2))
        } else {
            steady(cell, purpose)
        }
    };
    let stops = (0..99).take_while(|_| {
        stopped
            .drive(Rounds::default(), &mut every_third_stops)
            .is_err()
    });
    assert_eq!(stops.count(), 5);
    assert_eq!(
        (stopped.turns().len(), stopped.turns()),
        (12, whole.turns())
    );
}

#[test]
fn a_cell_that_is_skipped_is_launched_once_at_most() {
    let folder = Folder::new(3, 4, |header| {
        header.cells[0].skip = Some("not here".into())
    });
    let script = |cell: &StoredCell, purpose| match cell.planned_cell {
        Some(1) => Ok(Attempt::unlaunched(NoResult::Skipped("nor here".into()))),
        _ => steady(cell, purpose),
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!([0, 1, 2].map(|cell| folder.launches_of(cell)), [0, 1, 4]);
}

#[test]
fn further_rounds_go_only_to_comparisons_that_are_open() {
    let folder = Folder::new(3, 10, |header| {
        header
            .cells
            .iter_mut()
            .for_each(|cell| cell.max_rounds = Some(20));
        let gate = serde_json::json!({ "axis": "load", "baseline": 0, "margin": 0.05 });
        header
            .compare
            .push(serde_json::from_value::<CompareSpec>(gate).unwrap());
    });
    let mut count = 0;
    let script = |cell: &StoredCell, _| {
        count += 1;
        // Cell 1 is plainly slower, and cell 2 is all over the place.
        let seconds = match cell.planned_cell {
            Some(0) => 1.0,
            Some(1) => 2.0,
            _ => [0.5, 2.0][count / 3 % 2],
        };
        Ok(taking(cell, |_| seconds + 1e-4 * count as f64))
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!([0, 1, 2].map(|cell| folder.launches_of(cell)), [20, 10, 20]);
}

#[test]
fn a_group_shares_the_work_of_its_first_cell_that_can_calibrate() {
    let folder = Folder::new(3, 1, |_| {});
    let calibration = || Calibration {
        groups: [("k".into(), vec![2, 1, 0])].into(),
    };
    let mut asked = Vec::new();
    let script = |cell: &StoredCell, purpose| {
        asked.push((cell.planned_cell.unwrap(), purpose));
        Ok(match cell.planned_cell {
            Some(2) => Attempt::unlaunched(NoResult::Failed("no memory".into())),
            _ => Attempt {
                work: Some(77),
                ..Attempt::default()
            },
        })
    };
    folder.drive(calibration(), script).unwrap();
    assert_eq!(asked, [2, 2, 1].map(|cell| (cell, Purpose::Calibrate)));
    let run = folder.run();
    assert_eq!(
        Vec::from_iter(run.header.cells.iter().map(|cell| cell.work)),
        [Some(77), Some(77), None]
    );
    assert_eq!(
        run.header.cells[1].command.as_deref(),
        Some("sizes [8], work Some(77)")
    );
    assert_eq!(
        run.launches[0].no_result,
        Some(NoResult::Failed("calibration failed: no memory".into()))
    );
    folder
        .drive(calibration(), |_, _| panic!("a resume calibrates again"))
        .unwrap();
}

#[test]
fn a_labelled_run_takes_the_work_of_a_run_beside_it_only_if_that_is_its_like() {
    let work_beside = |change: fn(&mut Header)| {
        let folder = Folder::new(1, 1, |header| {
            header.suite = Some(SuiteSource::default());
            header.labels.insert("boot".into(), "new".into());
            header.provenance.insert("host.cpu".into(), "fast".into());
        });
        folder.add_neighbour("earlier", |header| {
            header.labels.insert("boot".into(), "old".into());
            header.cells[0].work = Some(55);
            change(header);
        });
        let groups = [("k".into(), vec![0])].into();
        let calibrated = |_: &StoredCell, _| {
            Ok(Attempt {
                work: Some(77),
                ..Attempt::default()
            })
        };
        folder.drive(Calibration { groups }, calibrated).unwrap();
        let cell = &folder.run().header.cells[0];
        assert_eq!(
            cell.calibration,
            Some(77),
            "the speed is always the run's own"
        );
        cell.work
    };
    assert_eq!(work_beside(|_| {}), Some(55));
    let differences: [fn(&mut Header); 4] = [
        |header| header.labels.clear(),
        |header| header.provenance.clear(),
        |header| header.suite.as_mut().unwrap().set = vec!["measure.work=55".into()],
        |header| header.cells[0].keys.set(Key::of("load"), 3_u32),
    ];
    for difference in differences {
        assert_eq!(work_beside(difference), Some(77));
    }
}

#[test]
fn cells_that_work_on_other_memory_share_their_work_but_not_their_speed() {
    let memory = Key::Param("memory");
    let folder = Folder::new(3, 1, |header| {
        for (cell, bytes) in header.cells.iter_mut().zip([8_u32, 80, 8]) {
            cell.keys.set(memory, bytes);
        }
    });
    let mut launches = 0;
    let calibrated = |cell: &StoredCell, _| {
        launches += 1;
        Ok(Attempt {
            work: cell.keys.number(memory).map(|bytes| 800 / bytes as u64),
            ..Attempt::default()
        })
    };
    let groups = [("k".into(), vec![0, 1, 2])].into();
    folder.drive(Calibration { groups }, calibrated).unwrap();

    let cells = folder.run().header.cells;
    let found = Vec::from_iter(cells.iter().map(|cell| (cell.work, cell.calibration)));
    assert_eq!(found, [100, 10, 100].map(|speed| (Some(100), Some(speed))));
    assert_eq!(launches, 2);
}

#[test]
fn a_jump_is_narrowed_to_one_byte_for_every_cell_of_that_sweep() {
    let sweep = Vec::from_iter((0..17).map(|power| 1u64 << power));
    let folder = Folder::new(3, 1, |header| {
        header.cells[..2]
            .iter_mut()
            .for_each(|cell| cell.sizes = sweep.clone())
    });
    let seconds = |size: u64| if size <= 3000 { 1e-6 } else { 5e-6 } + size as f64 * 1e-11;
    folder
        .drive(
            Refinement {
                cells: vec![(0, "k".into())],
            },
            |cell, _| Ok(taking(cell, seconds)),
        )
        .unwrap();
    let run = folder.run();
    let added = |cell: &StoredCell| {
        Vec::from_iter(
            cell.sizes
                .iter()
                .copied()
                .filter(|size| !sweep.contains(size)),
        )
    };
    assert_eq!(
        Vec::from_iter(run.header.cells.iter().map(added)),
        [vec![3000, 3001], vec![3000, 3001], vec![]]
    );
    assert!(run.launches.is_empty());
}

#[test]
fn a_driver_can_add_a_cell_which_a_resume_then_completes() {
    struct AddsOne;

    impl Driver for AddsOne {
        fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
            let mut added = StoredCell {
                sizes: vec![64],
                ..run_loop.cell_like(1)
            };
            added.keys.insert("load".into(), Value::Int(9));
            run_loop.change_cells(|cells| cells.push(added))
        }
    }

    let folder = Folder::new(2, 2, |_| {});
    folder.drive(Rounds::default(), steady).unwrap();
    folder.drive(AddsOne, steady).unwrap();
    let script = |cell: &StoredCell, purpose| {
        assert_eq!(
            (cell.planned_cell, &cell.keys["load"], &cell.sizes[..]),
            (Some(1), &Value::Int(9), &[64][..])
        );
        steady(cell, purpose)
    };
    folder.drive(Rounds::default(), script).unwrap();
    assert_eq!(folder.turns()[4..], [(2, 1), (2, 2)]);
}
