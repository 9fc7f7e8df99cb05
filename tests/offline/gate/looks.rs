//! `max_rounds`.

use mpitrial::analysis::{Dataset, Verdict, looks, rounds_due};

use super::made_up::{MadeUp, Random, about};

/// Each cell has 10 rounds, and may get 40.
fn open_ended(cells: &[(&str, Vec<f64>)]) -> MadeUp {
    cells.iter().fold(
        MadeUp::new().against("mpi=old", Some(0.05)),
        |run, (words, times)| {
            run.cell(words, times)
                .planned(|cell| (cell.rounds, cell.max_rounds) = (10, Some(40)))
        },
    )
}

#[test]
fn looks_double_up_to_the_most_rounds() {
    assert_eq!(
        [looks(10, Some(40)), looks(6, Some(30)), looks(10, None)],
        [&[10, 20, 40][..], &[6, 12, 24, 30], &[10]]
    );
    assert_eq!(looks(10, Some(5)), [10]);
}

#[test]
fn further_rounds_go_only_to_open_comparisons() {
    let due = |old, open| {
        let settled = [("mpi=slow", about(2.0, 10)), ("mpi=same", about(1.0, 10))];
        let run = open_ended(
            &[
                [
                    ("mpi=old", about(1.0, old)),
                    ("mpi=open", about(1.05, open)),
                ],
                settled,
            ]
            .concat(),
        );
        rounds_due(&run.0)
    };
    assert_eq!(due(10, 10), [20, 20, 10, 10]);
    assert_eq!(due(20, 20), [40, 40, 10, 10]);
    assert_eq!(due(40, 40), [40, 40, 10, 10]);
    // An interrupted run finishes its stage before anything is looked at.
    assert_eq!(due(3, 4), [10; 4]);
    assert_eq!(due(13, 12), [20, 20, 10, 10]);
}

#[test]
fn a_failed_cell_gets_no_more_rounds() {
    let run = open_ended(&[("mpi=old", about(1.0, 10)), ("mpi=new", about(1.05, 10))]).crashed();
    assert_eq!(rounds_due(&run.0), [10, 10]);
}

#[test]
fn looking_again_does_not_raise_the_false_alarms() {
    let mut random = Random::new(8);
    // The change is exactly the margin: the worst case that is no regression.
    let alarms = (0..400).filter(|_| {
        let [old, new] = [1.0, 1.05].map(|time| {
            (0..40)
                .map(|_| time * random.factor(0.1))
                .collect::<Vec<_>>()
        });
        let mut rounds = 10;
        loop {
            let run = open_ended(&[
                ("mpi=old", old[..rounds].to_vec()),
                ("mpi=new", new[..rounds].to_vec()),
            ])
            .0;
            match rounds_due(&run)[1] as usize {
                due if due > rounds => rounds = due,
                _ => {
                    return Dataset::of(&run).comparisons()[0].pairs[0].verdict
                        == Verdict::Regressed;
                }
            }
        }
    });
    let alarms = alarms.count();
    assert!((1..=24).contains(&alarms), "{alarms} of 400");
}
