//! The short table of the terminal summary: where each cell differs most from its baseline, and if there is
//! room, its smallest and largest size.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::claims::Claim;
use super::{Subject, ends, grouped, names, tables};
use crate::analysis::{At, Pair};
use crate::model::ProgramTime;
use crate::present::document::{Document, Entry, Row, Section, Table};
use crate::present::profile::median_time;
use crate::text::units::plural;

const MOST_ROWS: usize = 20;
const MOST_COMPARISONS: usize = 2;
/// With longer names, each kernel gets a table with a column for each key.
const LONGEST_NAME: usize = 48;

/// The chosen points, by cell and size.
#[derive(Default)]
struct Chosen<'a>(BTreeMap<(usize, u64), At<'a>>);

impl<'a> Chosen<'a> {
    /// All of them, or if they do not fit, none.
    fn add(&mut self, points: impl IntoIterator<Item = At<'a>>) {
        let mut all = self.0.clone();
        all.extend(
            points
                .into_iter()
                .take(4 * MOST_ROWS)
                .map(|at| ((at.cell.index, at.point.size), at)),
        );
        if all.len() <= MOST_ROWS {
            self.0 = all;
        }
    }
}

/// A compared point comes with its baseline.
fn choose<'a>(subject: &Subject<'a>) -> Vec<At<'a>> {
    let pairs = subject
        .comparisons
        .iter()
        .take(MOST_COMPARISONS)
        .flat_map(|comparison| &comparison.pairs);
    let sweeps = grouped(pairs, |pair| {
        (pair.new.cell.index, pair.baseline.cell.index)
    });
    let leads = sweeps
        .iter()
        .filter_map(|pairs| Some((subject.leading(pairs.iter().copied())?, pairs)));
    let leads = leads
        .sorted_by(|one, other| subject.by_weight(other.0, one.0))
        .collect_vec();
    let sides = |pair: &Pair<'a>| [pair.baseline, pair.new];

    let mut chosen = Chosen::default();
    for &(lead, pairs) in leads.iter().take(MOST_ROWS) {
        // A gap that may be chance is not picked for its size.
        chosen.add(sides(if subject.claim(lead) == Claim::Nothing {
            pairs[0]
        } else {
            lead
        }));
    }
    let compared: HashSet<usize> = leads
        .iter()
        .flat_map(|(lead, _)| sides(lead))
        .map(|at| at.cell.index)
        .collect();
    let others = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| !compared.contains(&cell.index));
    for points in others
        .map(|cell| ends(&cell.usable().collect_vec()))
        .filter(|ends| !ends.is_empty())
        .take(MOST_ROWS)
    {
        chosen.add(points);
    }
    chosen.add(
        leads
            .iter()
            .filter_map(|(lead, pairs)| subject.opposite(lead, pairs))
            .flat_map(sides),
    );
    chosen.add(sweeps.iter().flat_map(|pairs| ends(pairs)).flat_map(sides));
    chosen.0.into_values().collect()
}

pub fn add<'a>(subject: &Subject<'a>, document: &mut Document) {
    let by_kernel = grouped(choose(subject), |at| &at.cell.keys["kernel"]).into_iter();
    let place = |at: &At| {
        let pair = (0..MOST_COMPARISONS).find_map(|index| subject.pair(index, *at));
        (
            at.point.size,
            pair.map_or(at.cell.index, |pair| pair.baseline.cell.index),
            pair.is_some(),
        )
    };
    let points = by_kernel
        .flat_map(|points| points.into_iter().sorted_by_key(place))
        .collect_vec();
    let measured = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| cell.usable().next().is_some())
        .count();
    let shown = points.iter().unique_by(|at| at.cell.index).count();

    let are_long = points
        .iter()
        .any(|at| subject.names.cell(at.cell).len() > LONGEST_NAME);
    let groups = grouped(points, |at| are_long.then(|| &at.cell.keys["kernel"]));
    let tables = groups
        .iter()
        .map(|points| table(subject, points, are_long))
        .collect();
    document.sections.push(Section::new("", "", "", tables));
    if shown < measured {
        document.omitted.push(format!(
            "and {} in the report",
            plural(measured - shown, "more cell")
        ));
    }
}

fn table<'a>(subject: &Subject<'a>, points: &[At<'a>], by_key: bool) -> Table {
    let (names, first) = (&subject.names, points[0].cell);
    let comparisons = || {
        subject
            .comparisons
            .iter()
            .enumerate()
            .take(MOST_COMPARISONS)
    };
    let varies = |key: &&String| {
        points
            .iter()
            .any(|at| at.cell.keys.get(*key) != first.keys.get(*key))
    };
    let keys: Vec<&str> = names
        .telling(first)
        .iter()
        .filter(varies)
        .map(String::as_str)
        .collect();

    let naming = if by_key {
        keys.iter().map(|key| names.key(key)).collect()
    } else {
        vec!["cell"]
    };
    let mut heads: Vec<String> = naming
        .into_iter()
        .chain(["size", "metric"])
        .map(str::to_owned)
        .collect();
    heads.push(tables::estimate_title(points.iter().filter_map(|at| at.point.lead())).to_owned());
    heads.extend(comparisons().map(|(_, comparison)| {
        let baseline = comparison
            .pairs
            .first()
            .map(|pair| tables::baseline_name(subject, comparison, pair));
        let metric = comparison
            .metric
            .iter()
            .map(|metric| format!("{metric}: "))
            .collect::<String>();
        format!("{metric}against {}", baseline.unwrap_or_default())
    }));
    heads.extend(["start-up", "shutdown"].map(str::to_owned));
    let row = |&at: &At<'a>| {
        let against = |index| {
            points
                .iter()
                .filter_map(|&new| subject.pair(index, new))
                .find(|pair| std::ptr::eq(pair.baseline.point, at.point))
        };
        let tested =
            comparisons().find_map(|(index, _)| subject.pair(index, at).or_else(|| against(index)));
        let metric = tested.map_or(at.point.lead(), |pair| at.point.metric(&pair.metric.name))?;
        let value = |key: &&str| {
            at.cell
                .keys
                .get(*key)
                .map(|value| names.value(at.cell, key, value))
                .into()
        };
        let mut entries: Vec<Entry> = if by_key {
            keys.iter().map(value).collect()
        } else {
            vec![names.cell(at.cell).into()]
        };
        entries.extend([names::size(at).into(), metric.info.name.clone().into()]);
        entries.push(tables::estimate(at.cell, metric));
        entries.extend(comparisons().map(|(index, _)| {
            match subject.pair(index, at) {
                Some(pair) => tables::change(pair).unwrap_or_default(),
                None => against(index)
                    .map(|_| "baseline".to_owned().into())
                    .unwrap_or_default(),
            }
        }));
        let is_elapsed = ProgramTime::of(metric.info) == Some(ProgramTime::Elapsed);
        for time in [ProgramTime::Startup, ProgramTime::Shutdown] {
            entries.push(if is_elapsed {
                median_time(at.cell, time).into()
            } else {
                Entry::default()
            });
        }
        Some(Row::new(entries))
    };
    let title = if by_key {
        names.cell_without(first, &keys) + ":"
    } else {
        String::new()
    };
    Table::new(&title, heads, points.iter().filter_map(row).collect())
}
