//! What stands around the answer: the run's facts, the gate's outcome, the axes that matter.

use std::collections::BTreeSet;

use super::{Subject, distinct, phrases, sound};
use crate::analysis::{self, Judgement, run_names};
use crate::model::{Exit, Standing, Status};
use crate::present::view::{Effect, Fact, Outcome, Row, Table, Tone};
use crate::store::Run;
use crate::text::units;

const MOST_EFFECTS: usize = 5;

pub fn facts(subject: &Subject) -> Vec<Fact> {
    let (runs, cells) = (subject.dataset.runs, &subject.dataset.cells);
    let mut facts = Vec::new();
    let starts: BTreeSet<String> = runs.iter().map(started).filter(|text| !text.is_empty()).collect();
    facts.push(Fact::new(
        "Started",
        super::ends(&starts.iter().map(String::as_str).collect::<Vec<_>>()).join(" to "),
    ));

    let hosts = || runs.iter().flat_map(|run| &run.header.hosts);
    let (names, models) = (
        distinct(hosts().map(|host| &host.name)),
        distinct(hosts().filter_map(|host| host.topology.model.as_deref())),
    );
    let cores = distinct(hosts().map(|host| host.topology.cores()).filter(|&cores| cores > 0));
    let mut machine = Vec::from_iter((!names.is_empty()).then(|| units::plural(names.len(), "host")));
    if let [cores] = cores[..] {
        machine[0] += &format!(" with {}", units::plural(cores, "core"));
    }
    machine.extend(models.into_iter().take(2).map(str::to_owned));
    facts.push(Fact::new("Machine", machine.join(", ")));

    let is_version = |key: &str| key.starts_with("mpi.") && key.ends_with(".version");
    let versions = runs.iter().flat_map(|run| &run.header.provenance).filter(|(key, _)| is_version(key));
    let first_words = |(_, version): (_, &String)| {
        let words = version.split([',', '\n']).next().unwrap_or_default().split_whitespace();
        words.filter(|&word| word != "Version:").take(6).collect::<Vec<_>>().join(" ")
    };
    facts.push(Fact::new("MPI", distinct(versions.map(first_words)).join(", ")));

    let launches = units::plural(runs.iter().map(|run| run.launches.len()).sum(), "launch");
    let of_runs = if runs.len() > 1 { format!(" in {} runs", runs.len()) } else { String::new() };
    facts.push(Fact::new("Measured", format!("{}, {launches}{of_runs}", units::plural(cells.len(), "cell"))));

    let checks = || cells.iter().flat_map(|cell| &cell.standings);
    let standings = [
        (Standing::Confirmed, "confirmed"),
        (Standing::Unchecked, "unchecked"),
        (Standing::Contradicted, "contradicted"),
    ];
    let counts =
        standings.map(|(standing, name)| (checks().filter(|check| check.standing == standing).count(), name));
    let counts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, name)| format!("{} {name}", units::count(*count as u64)));
    facts.push(Fact::new("Settings", counts.collect::<Vec<_>>().join(", ")));

    let shared = |(name, value): &(&String, &String)| {
        runs.iter().all(|run| run.header.labels.get(*name) == Some(value))
    };
    let labels = runs.iter().take(1).flat_map(|run| &run.header.labels).filter(shared);
    facts.push(Fact::new(
        "Labels",
        labels.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", "),
    ));
    facts.retain(|fact| !fact.text.is_empty());
    facts
}

/// `2026-03-01 14:05 UTC`.
pub fn started(run: &Run) -> String {
    match run.header.started.parse::<jiff::Timestamp>() {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        Err(_) => run.header.started.clone(),
    }
}

/// None if there is no gate and every cell that could run did.
pub fn outcome(subject: &Subject) -> Option<Outcome> {
    let Judgement { exit, reasons } =
        Judgement::of(subject.dataset, subject.comparisons, &subject.limits, false);
    let cells = &subject.dataset.cells;
    let is_gated = !subject.limits.is_empty() || subject.comparisons.iter().any(|each| each.margin.is_some());
    let troubled = cells.iter().filter(|cell| cell.status > Status::Skipped).count();
    let (tone, text) = match exit {
        Exit::Ok if is_gated => (Tone::Good, "The gate passed.".to_owned()),
        Exit::Ok => return None,
        Exit::Undecided => (Tone::Caution, "The gate could not decide.".to_owned()),
        Exit::GateFailed => (Tone::Bad, "The gate failed.".to_owned()),
        _ if cells.iter().all(|cell| sound(cell).next().is_none()) => {
            (Tone::Bad, "No cell gave a result to go by.".to_owned())
        }
        _ => (
            Tone::Bad,
            format!(
                "{troubled} of {} failed or did not run as labelled.",
                units::plural(cells.len(), "cell")
            ),
        ),
    };
    Some(Outcome { tone, text, reasons })
}

/// Empty where the answers already say it all.
pub fn effects(subject: &Subject) -> Vec<Effect> {
    let effects = subject.dataset.effects();
    if effects.len() < 2 && !subject.comparisons.is_empty() {
        return Vec::new();
    }
    let greatest = effects.iter().map(|effect| effect.typical).fold(2.0, f64::max);
    let describe = |effect: &analysis::Effect| {
        let analysis::Effect { axis, best, worst, typical, largest, largest_at, pairs, clear } = effect;
        let [best, worst] = [best, worst].map(|value| subject.names.value(largest_at.cell, axis, value));
        let apart = format!("intervals apart in {clear} of {}", units::plural(*pairs, "pair"));
        let has_intervals = largest_at.point.lead().is_some_and(|metric| metric.summary.interval.is_some());
        // A few intervals lie apart by chance.
        let is_clear = clear * 20 > *pairs;
        let text = match (is_clear, has_intervals) {
            (true, _) if clear * 2 < *pairs => {
                format!("matters in places, up to {}×; {apart}", phrases::factor(*largest))
            }
            (true, _) => format!("{best} does best and {worst} worst; {apart}"),
            (false, true) => format!("no clear effect; {apart}"),
            (false, false) => "too few launches to tell it from noise".to_owned(),
        };
        let weight = (100.0 * typical.ln() / greatest.ln()).round() as u32;
        let axis = subject.names.key(axis).to_owned();
        Effect { axis, factor: phrases::factor(*typical) + "×", text, clear: is_clear, weight }
    };
    effects.iter().take(MOST_EFFECTS).map(describe).collect()
}

/// What differs between the sides of a comparison, and then what is known of each run.
pub fn provenance(subject: &Subject) -> Vec<Table> {
    let mut tables = Vec::new();
    for comparison in subject.comparisons.iter().filter(|comparison| !comparison.provenance.is_empty()) {
        let rows = comparison.provenance.iter().map(|difference| {
            Row::new([difference.key.clone(), difference.baseline.join("; "), difference.new.join("; ")])
        });
        let title = format!("What else differs: {}", comparison.title);
        tables.push(Table::new(title, ["fact", "baseline", "new"], rows.collect()));
    }
    let runs = subject.dataset.runs;
    for (run, name) in runs.iter().zip(run_names(runs)) {
        let header = &run.header;
        let own = [("started", header.started.clone()), ("seed", header.seed.to_string())];
        let labels = header.labels.iter().map(|(name, value)| [format!("label.{name}"), value.clone()]);
        let facts = header.provenance.iter().map(|(key, value)| [key.clone(), value.clone()]);
        let rows = own.into_iter().map(|(key, value)| [key.to_owned(), value]).chain(labels).chain(facts);
        let title = if runs.len() > 1 {
            format!("Machine and software of {name}")
        } else {
            "Machine and software".to_owned()
        };
        let mut table = Table::new(title, ["fact", "value"], rows.map(Row::new).collect()).folded();
        table.columns.iter_mut().for_each(|column| column.numeric = false);
        tables.push(table);
    }
    tables
}

pub fn suites(runs: &[Run]) -> Vec<Fact> {
    let suites = runs.iter().filter_map(|run| run.header.suite.as_ref()).map(|suite| {
        let set = suite.set.iter().map(|set| format!(" --set {set}"));
        let options: String =
            set.chain(suite.filter.iter().map(|filter| format!(" --where {filter}"))).collect();
        let rounds = suite.rounds.map(|rounds| format!(" --rounds {rounds}")).unwrap_or_default();
        (suite.name.clone() + &options + &rounds, suite.text.as_str())
    });
    distinct(suites).into_iter().map(|(name, text)| Fact::new(name, text)).collect()
}
