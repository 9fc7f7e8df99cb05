//! Giving a run more launches than were planned.

use miette::{Result, bail};

use super::tally::Tally;
use crate::model::Extension;
use crate::store::Run;

/// Gives the `picked` cells this many rounds in all, and with `retry` a new start to those that were
/// given up. The run records that. Returns warnings.
pub fn extend(
    run: &mut Run,
    picked: &[bool],
    rounds: Option<u32>,
    retry: bool,
) -> Result<Vec<String>> {
    let mut extension = Extension {
        after: run.launches.len(),
        rounds,
        retry,
        cells: Vec::new(),
    };
    let (tallies, mut warnings) = (Tally::of(run), Vec::new());
    for (index, (cell, tally)) in run.header.cells.iter_mut().zip(&tallies).enumerate() {
        if !picked[index] || cell.skip.is_some() {
            continue;
        }
        let has = cell.rounds.max(tally.good);
        let mut gets_more = retry && tally.fails_too_often() && !tally.has_wrong_data();
        match rounds {
            Some(rounds) if rounds < has => bail!(
                help = "`--rounds` is the number in all; `--where` picks the cells that it is for",
                "a cell has {has} rounds already, which is more than {rounds}"
            ),
            Some(rounds) if rounds > has => {
                (cell.rounds, gets_more) = (rounds, true);
                cell.max_rounds = cell
                    .max_rounds
                    .filter(|most| *most > rounds && !cell.max_rounds_is_default);
            }
            _ => {}
        }
        if gets_more {
            extension.cells.push(index);
        }
    }
    if retry && tallies.iter().any(Tally::has_wrong_data) {
        warnings.push(
            "a cell that got wrong data is not launched again: no later launch could clear it"
                .to_owned(),
        );
    } else if retry
        && !tallies
            .iter()
            .zip(picked)
            .any(|(tally, picked)| *picked && tally.fails_too_often())
    {
        warnings.push("no cell was given up, so --retry has nothing to do".to_owned());
    }
    if !extension.cells.is_empty() {
        run.header.extended.push(extension);
    }
    Ok(warnings)
}
