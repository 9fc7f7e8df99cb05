//! Gives a stored run more launches than were planned, for `--rounds` and `--retry` on a resume.
//! Only the header changes here; the drivers then make the launches.

use miette::{Result, bail};

use super::tally::Tally;
use crate::model::Extension;
use crate::store::Run;

/// Gives the `picked` cells `rounds` rounds in all. With `retry`, those of them that were given up
/// get a new start. The extension is recorded in the run's header. Returns warnings for the user.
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
    let tallies = Tally::of(run);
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
                gets_more = true;
                cell.rounds = rounds;
                if cell.max_rounds_is_default || cell.max_rounds.is_some_and(|max| max <= rounds) {
                    cell.max_rounds = None;
                }
            }
            _ => {}
        }
        if gets_more {
            extension.cells.push(index);
        }
    }
    if !extension.cells.is_empty() {
        run.header.extended.push(extension);
    }
    let mut warnings = Vec::new();
    if retry && let Some(warning) = retry_warning(&tallies, picked) {
        warnings.push(warning.to_owned());
    }
    Ok(warnings)
}

/// Why `--retry` does less than the user may expect, if it does.
fn retry_warning(tallies: &[Tally], picked: &[bool]) -> Option<&'static str> {
    if tallies.iter().any(Tally::has_wrong_data) {
        return Some(
            "a cell that got wrong data is not launched again: no later launch could clear it",
        );
    }
    for (tally, &is_picked) in tallies.iter().zip(picked) {
        if is_picked && tally.fails_too_often() {
            return None;
        }
    }
    Some("no cell was given up, so --retry has nothing to do")
}
