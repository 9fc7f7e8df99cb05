//! Shows the best values of some axes: as the lists of the `best` command, and in a report as a map
//! over sizes and ranks.

use itertools::Itertools;

use super::document::{Document, Entry, Row, Section, Table, Tone};
use super::names;
use super::phrases::{self, Slowdown};
use crate::analysis::stats::Ratio;
use crate::analysis::{Best, Candidates, Cell, Dataset, grouped};
use crate::base::text::units;
use crate::model::{Key, Value};

const CAVEAT: &str = "The winner has the best median, unless stalls make it slower than another in total. \
                      Those that tie with it are not shown to be worse. The best of many \
                      looks a little better than it is; mpitrial tune measures gains afresh.";

/// Names a candidate by its values of the axes: `ring`, or with several axes `algorithm=ring
/// mca.btl=tcp`.
pub fn candidate_name(cell: Cell, axes: &[String]) -> String {
    match axes {
        [only] => units::or_missing(cell.keys.get(only).map(Value::to_string)),
        _ => cell.describe(axes),
    }
}

/// The keys that tell sets of candidates apart. The number of ranks is among them even if it does not vary.
pub fn case_keys(dataset: &Dataset, axes: &[String]) -> Vec<String> {
    let mut keys = dataset.naming_keys();
    if !keys.iter().any(|key| Key::of(key) == Key::RANKS)
        && !dataset.values_of(&Key::RANKS.name()).is_empty()
    {
        keys.insert(1, Key::RANKS.to_string());
    }
    keys.retain(|key| Key::of(key) != Key::Stage && !axes.contains(key));
    keys
}

/// A gain such as `2.4x faster`, with its interval as a note.
pub fn gain_entry(gain: Option<Ratio>, tone: Tone) -> Entry {
    match gain.and_then(Slowdown::of_gain) {
        Some(slowdown) => slowdown.entry(tone),
        None => Entry::missing(),
    }
}

/// The winner's gain over the baseline, unless it is exactly 1, as when the baseline wins.
fn gain(best: &Best) -> Option<Ratio> {
    best.gain.filter(|gain| gain.estimate != 1.0)
}

/// A winner is good news only if it is shown to beat the baseline.
fn tone(best: &Best) -> Tone {
    if best.baseline.is_none() || best.baseline_ties {
        Tone::Plain
    } else {
        Tone::Good
    }
}

fn title(baselines: &[(String, Value)]) -> String {
    let axes = baselines.iter().map(|(axis, _)| axis).join(" and ");
    let values = baselines.iter().map(|(_, value)| value).join(", ");
    format!("The best {axes}, against {values}")
}

fn case_name(candidates: &Candidates, keys: &[String]) -> String {
    candidates.all[0].planned_cell().describe(keys)
}

/// What `best` shows: a table for each set of candidates, with the winner at each size. `baselines` has each
/// axis to choose, with the value that gains are measured against.
pub fn best(
    dataset: &Dataset,
    baselines: &[(String, Value)],
    candidate_sets: &[Candidates],
) -> Document {
    let axes = baselines.iter().map(|(axis, _)| axis.clone()).collect_vec();
    let keys = case_keys(dataset, &axes);
    let mut tables = Vec::new();
    for candidates in candidate_sets {
        let winners = candidates
            .sizes()
            .into_iter()
            .filter_map(|size| candidates.best(size));
        let rows = winners.map(|best| winner_row(&best, &axes)).collect();
        let heads = ["size", "winner", "median", "gain", "ties with"];
        tables.push(Table::new(&case_name(candidates, &keys), heads, rows).unfolded());
    }
    let mut section = Section::new("best", title(baselines), "", tables);
    section.notes.push(CAVEAT.to_owned());
    Document::new("Best", vec![section])
}

fn winner_row(best: &Best, axes: &[String]) -> Row {
    let ties = best.ties.iter().map(|cell| candidate_name(cell, axes));
    Row::new([
        names::size(best.winner).into(),
        candidate_name(best.winner.cell, axes).into(),
        best.winner.point.main_metric().map(phrases::median).into(),
        gain_entry(gain(best), tone(best)),
        units::abbreviated_list(ties).into(),
    ])
}

/// The report's section for a run that sweeps the library's own settings. It has a table for each
/// kernel, with a column for each number of ranks.
pub(super) fn map(dataset: &Dataset) -> Option<Section> {
    let axes = dataset.axes_to_choose();
    if !axes.iter().any(|axis| is_library_setting(axis)) {
        return None;
    }
    let baselines = dataset.with_baselines(&axes);
    let candidate_sets = dataset.candidate_sets(&baselines);
    let mut keys = case_keys(dataset, &axes);
    keys.retain(|key| Key::of(key) != Key::RANKS);
    let tables = grouped(&candidate_sets, |candidates| case_name(candidates, &keys))
        .iter()
        .map(|by_ranks| map_table(&case_name(by_ranks[0], &keys), by_ranks, &axes))
        .collect();
    Some(Section::new("best", title(&baselines), CAVEAT, tables))
}

fn is_library_setting(axis: &str) -> bool {
    matches!(Key::of(axis), Key::Algorithm | Key::Env(_) | Key::Mca(_))
}

/// A table with a row for each size, and a column for each of the sets of candidates, which differ only in
/// their ranks.
fn map_table(title: &str, candidate_sets: &[&Candidates], axes: &[String]) -> Table {
    let mut heads = vec!["size".to_owned()];
    for candidates in candidate_sets {
        heads.push(case_name(candidates, &[Key::RANKS.to_string()]));
    }
    let mut rows = Vec::new();
    for size in candidate_sets
        .iter()
        .flat_map(|candidates| candidates.sizes())
        .sorted()
        .dedup()
    {
        let winners = candidate_sets
            .iter()
            .map(|candidates| candidates.best(size))
            .collect_vec();
        let name = winners
            .iter()
            .flatten()
            .find_map(|best| names::size(best.winner));
        let mut entries = vec![Entry::from(name)];
        for winner in &winners {
            entries.push(match winner {
                Some(best) => winner_entry(best, axes),
                None => Entry::missing(),
            });
        }
        rows.push(Row::new(entries));
    }
    Table::new(title, heads, rows).unfolded()
}

/// The winner's name, with its gain and its number of ties as the note.
fn winner_entry(best: &Best, axes: &[String]) -> Entry {
    let mut notes = Vec::new();
    if let Some(slowdown) = gain(best).and_then(Slowdown::of_gain) {
        notes.push(slowdown.text());
    }
    if !best.ties.is_empty() {
        notes.push(format!("ties with {}", best.ties.len()));
    }
    Entry {
        text: candidate_name(best.winner.cell, axes),
        note: notes.join(", "),
        tone: tone(best),
    }
}
