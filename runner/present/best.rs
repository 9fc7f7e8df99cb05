//! The best values of some axes: as a list, and as a map over sizes and ranks.

use itertools::Itertools;

use super::document::{Document, Entry, Row, Section, Table, Tone};
use super::names;
use super::phrases::Slowdown;
use crate::analysis::stats::Ratio;
use crate::analysis::{Best, Cell, Contest, Dataset, grouped};
use crate::model::{ALGORITHM_KEY, STAGE_KEY, Value};
use crate::text::units;

const CAVEAT: &str = "The winner has the best median, unless stalls make it slower than another in total. Those that tie with it are not shown to be worse. The best of many \
                      looks a little better than it is; mpitrial tune measures gains afresh.";

/// `ring`, or with several axes `algorithm=ring mca.btl=tcp`.
pub fn candidate_name(cell: Cell, axes: &[String]) -> String {
    match axes {
        [only] => units::or_missing(cell.keys.get(only).map(Value::to_string)),
        _ => cell.describe(axes),
    }
}

/// The keys that tell contests apart.
pub fn contest_keys(dataset: &Dataset, axes: &[String]) -> Vec<String> {
    let mut keys = dataset.naming_keys();
    if !keys.iter().any(|key| key == "ranks") && !dataset.values_of("ranks").is_empty() {
        keys.insert(1, "ranks".to_owned());
    }
    keys.retain(|key| key != STAGE_KEY && !axes.contains(key));
    keys
}

/// `2.4x faster`, with its interval as a note.
pub(super) fn gain_entry(gain: Option<Ratio>, tone: Tone) -> Entry {
    gain.and_then(Slowdown::of_gain)
        .map_or(None.into(), |slowdown| slowdown.entry(tone))
}

fn tone(best: &Best) -> Tone {
    if best.baseline.is_none() || best.baseline_ties {
        Tone::Plain
    } else {
        Tone::Good
    }
}

fn title(axes: &[(String, Value)]) -> String {
    let against = axes.iter().map(|(_, baseline)| baseline).join(", ");
    format!(
        "The best {}, against {against}",
        axes.iter().map(|(axis, _)| axis).join(" and ")
    )
}

pub fn best(dataset: &Dataset, baselines: &[(String, Value)], contests: &[Contest]) -> Document {
    let axes = baselines.iter().map(|(axis, _)| axis.clone()).collect_vec();
    let keys = contest_keys(dataset, &axes);
    let row = |best: Best| {
        let median = best
            .winner
            .point
            .lead()
            .map(|metric| units::quantity(metric.summary.median, &metric.info.unit));
        Row::new([
            names::size(best.winner).into(),
            candidate_name(best.winner.cell, &axes).into(),
            median.into(),
            gain_entry(best.gain.filter(|gain| gain.estimate != 1.0), tone(&best)),
            Entry::from(units::some_of(
                best.ties.iter().map(|cell| candidate_name(cell, &axes)),
            )),
        ])
    };
    let table = |contest: &Contest| {
        let rows = contest
            .sizes()
            .into_iter()
            .filter_map(|size| contest.best(size))
            .map(row)
            .collect();
        let title = contest.candidates[0].planned().describe(&keys);
        Table::new(
            &title,
            ["size", "winner", "median", "gain", "ties with"],
            rows,
        )
        .unfolded()
    };
    let mut section = Section::new(
        "best",
        title(baselines),
        "",
        contests.iter().map(table).collect(),
    );
    section.notes.push(CAVEAT.to_owned());
    Document::new("Best", vec![section])
}

/// For runs that sweep the library's own settings. A table for each kernel, with a column for each rank count.
pub(super) fn map(dataset: &Dataset) -> Option<Section> {
    let axes = dataset.axes_to_choose();
    axes.iter().find(|axis| {
        *axis == ALGORITHM_KEY || axis.starts_with("env.") || axis.starts_with("mca.")
    })?;
    let baselines = dataset.with_baselines(&axes);
    let (contests, mut keys) = (dataset.contests(&baselines), contest_keys(dataset, &axes));
    keys.retain(|key| key != "ranks");
    let entry = |best: Option<Best>| {
        let Some(best) = best else { return None.into() };
        let gain = best
            .gain
            .filter(|gain| gain.estimate != 1.0)
            .and_then(Slowdown::of_gain)
            .map(|slowdown| slowdown.text());
        let ties = (!best.ties.is_empty()).then(|| format!("ties with {}", best.ties.len()));
        let note = gain.into_iter().chain(ties).join(", ");
        Entry {
            text: candidate_name(best.winner.cell, &axes),
            note,
            tone: tone(&best),
        }
    };
    let table = |alike: Vec<&Contest>| {
        let ranks = |contest: &&Contest| {
            contest.candidates[0]
                .planned()
                .describe(&["ranks".to_owned()])
        };
        let row = |size: u64| {
            let name = alike
                .iter()
                .find_map(|one| names::size(one.best(size)?.winner));
            Row::new(
                [name.into()]
                    .into_iter()
                    .chain(alike.iter().map(|one| entry(one.best(size)))),
            )
        };
        let rows = alike
            .iter()
            .flat_map(|contest| contest.sizes())
            .sorted()
            .dedup()
            .map(row)
            .collect();
        let heads = ["size".to_owned()]
            .into_iter()
            .chain(alike.iter().map(ranks));
        Table::new(
            &alike[0].candidates[0].planned().describe(&keys),
            heads,
            rows,
        )
        .unfolded()
    };
    let tables = grouped(&contests, |contest| {
        contest.candidates[0].planned().describe(&keys)
    })
    .into_iter()
    .map(table);
    Some(Section::new(
        "best",
        title(&baselines),
        CAVEAT,
        tables.collect(),
    ))
}
