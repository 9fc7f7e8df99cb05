//! What stands around the answer: the run's facts, the axes that matter, and provenance.

use itertools::Itertools;

use super::{Subject, ends, grouped, phrases, verdicts};
use crate::analysis::{self, facts_of, run_names};
use crate::model::{Standing, SuiteSource, Value};
use crate::present::document::{Effect, Fact, Row, Table, Tone};
use crate::store::Run;
use crate::text::{change, units};

/// Of one kernel.
const MOST_EFFECTS: usize = 5;
const MOST_KERNELS: usize = 4;

pub fn facts(subject: &Subject) -> Vec<Fact> {
    let (runs, cells) = (subject.dataset.runs, &subject.dataset.cells);
    let starts = runs
        .iter()
        .map(|run| phrases::date(&run.header.started))
        .filter(|text| !text.is_empty())
        .sorted()
        .dedup()
        .collect_vec();

    let hosts = || runs.iter().flat_map(|run| &run.header.hosts);
    let mut machine = Vec::new();
    if hosts().next().is_some() {
        machine.push(units::plural(
            hosts().unique_by(|host| &host.name).count(),
            "host",
        ));
    }
    if let Ok(cores) = hosts()
        .map(|host| host.topology.cores())
        .filter(|&n| n > 0)
        .all_equal_value()
    {
        machine[0] += &format!(" with {}", units::plural(cores, "core"));
    }
    machine.extend(
        hosts()
            .filter_map(|host| host.topology.model.clone())
            .unique()
            .take(2),
    );

    let is_version = |key: &str| key.starts_with("mpi.") && key.ends_with(".version");
    let versions = runs
        .iter()
        .flat_map(|run| &run.header.provenance)
        .filter(|(key, _)| is_version(key));
    let first_words = |(_, version): (_, &String)| {
        let words = version
            .split([',', '\n'])
            .next()
            .unwrap_or_default()
            .split_whitespace();
        words.filter(|&word| word != "Version:").take(6).join(" ")
    };

    let launches = units::plural(runs.iter().map(|run| run.launches.len()).sum(), "launch");
    let of_runs = if runs.len() > 1 {
        format!(" in {} runs", runs.len())
    } else {
        String::new()
    };
    let checks = cells
        .iter()
        .flat_map(|cell| &cell.standings)
        .map(|check| check.standing);
    let counted =
        |(count, of): (usize, _)| format!("{} {}", units::count(count as u64), standing(of).0);
    let labels = runs.iter().take(1).flat_map(|run| &run.header.labels);
    let shared = labels.filter(|(name, value)| {
        runs.iter()
            .all(|run| run.header.labels.get(*name) == Some(value))
    });
    let facts = [
        Fact::new(
            "Started",
            ends(&starts.iter().collect_vec()).iter().join(" to "),
        ),
        Fact::new("Machine", machine.join(", ")),
        Fact::new("MPI", versions.map(first_words).unique().join(", ")),
        Fact::new(
            "Measured",
            format!(
                "{}, {launches}{of_runs}",
                units::plural(cells.len(), "cell")
            ),
        ),
        Fact::new(
            "Settings",
            checks.sorted().dedup_with_count().map(counted).join(", "),
        ),
        Fact::new(
            "Labels",
            shared
                .map(|(name, value)| format!("{name}={value}"))
                .join(", "),
        ),
    ];
    facts
        .into_iter()
        .filter(|fact| !fact.text.is_empty())
        .collect()
}

pub fn standing(standing: Standing) -> (&'static str, Tone) {
    match standing {
        Standing::Confirmed => ("confirmed", Tone::Good),
        Standing::Unchecked => ("unchecked", Tone::Caution),
        Standing::Contradicted => ("contradicted", Tone::Bad),
    }
}

/// Kernel by kernel; none for one whose answers already say it all.
pub fn effects(subject: &Subject) -> Vec<Effect> {
    let kernels = grouped(subject.dataset.effects(), |effect| {
        &effect.largest_at.cell.keys["kernel"]
    });
    let is_compared = |axis: &str| {
        subject
            .comparisons
            .iter()
            .any(|comparison| comparison.axis() == axis)
    };
    let telling = kernels
        .iter()
        .filter(|effects| effects.len() > 1 || !is_compared(&effects[0].axis));
    let of_kernel = |effects: &Vec<analysis::Effect>| {
        let greatest = effects[0].typical.max(2.0);
        effects
            .iter()
            .take(MOST_EFFECTS)
            .map(|each| effect(subject, each, greatest))
            .collect_vec()
    };
    telling
        .take(subject.budget(MOST_KERNELS))
        .flat_map(of_kernel)
        .collect()
}

/// `greatest` is the factor that fills its bar.
fn effect(subject: &Subject, effect: &analysis::Effect, greatest: f64) -> Effect {
    let analysis::Effect {
        axis,
        metric,
        best,
        worst,
        typical,
        largest,
        largest_at,
        pairs,
        clear,
        reversed,
    } = effect;
    let (names, kernel) = (&subject.names, &largest_at.cell.keys["kernel"]);
    let [best, worst] =
        [best, worst].map(|value| match names.value(largest_at.cell, axis, value) {
            word if word.starts_with(char::is_alphabetic) && !matches!(value, Value::Bool(_)) => {
                word
            }
            other => format!("{}={other}", names.key(axis)),
        });
    let apart = format!(
        "intervals apart in {clear} of {}",
        units::plural(*pairs, "pair")
    );
    let has_intervals = largest_at
        .point
        .lead()
        .is_some_and(|metric| metric.summary.interval.is_some());
    // A few intervals lie apart by chance.
    let is_clear = clear * 20 > *pairs;
    let text = match (is_clear, has_intervals) {
        (true, _) if clear * 2 < *pairs || reversed * 20 > *pairs => {
            format!(
                "{best} and {worst} differ in places, by up to {}; {apart}",
                change::amount(*largest)
            )
        }
        (true, _) => format!(
            "{kernel} is {} with {best} than with {worst}; {apart}",
            change::direction(0.5, &metric.unit)
        ),
        (false, true) => format!("no clear effect; {apart}"),
        (false, false) => "too few launches to tell it from noise".to_owned(),
    };
    Effect {
        scope: format!("{kernel}, {}", metric.name),
        filter: names.filter(
            subject
                .dataset
                .cells
                .iter()
                .filter(|cell| cell.keys["kernel"] == *kernel),
        ),
        axis: names.key(axis).to_owned(),
        factor: change::amount(*typical),
        text,
        clear: is_clear,
        weight: (100.0 * typical.ln() / greatest.ln()).round() as u32,
    }
}

/// What differs between the sides of a comparison, and then what is known of each run.
pub fn provenance(subject: &Subject) -> Vec<Table> {
    let mut tables = Vec::new();
    for comparison in subject
        .comparisons
        .iter()
        .filter(|comparison| !comparison.provenance.is_empty())
    {
        tables.push(verdicts::differences(
            &format!("What else differs: {}", comparison.title),
            comparison,
        ));
    }
    let runs = subject.dataset.runs;
    for (run @ Run { header, .. }, name) in runs.iter().zip(run_names(runs)) {
        let own = [
            ["started".into(), header.started.clone()],
            ["seed".into(), header.seed.to_string()],
        ];
        let rows = own
            .into_iter()
            .chain(facts_of(run).map(|(key, value)| [key, value.clone()]));
        let whose = if runs.len() > 1 {
            format!(" of {name}")
        } else {
            String::new()
        };
        let title = format!("Machine and software{whose}");
        let mut table =
            Table::new(&title, ["fact", "value"], rows.map(Row::new).collect()).folded();
        table
            .columns
            .iter_mut()
            .for_each(|column| column.numeric = false);
        tables.push(table);
    }
    tables
}

/// Each once.
pub fn suites(runs: &[Run]) -> Vec<&SuiteSource> {
    let suites = runs.iter().filter_map(|run| run.header.suite.as_ref());
    suites
        .unique_by(|suite| {
            (
                &suite.name,
                &suite.text,
                &suite.set,
                &suite.filter,
                suite.rounds,
            )
        })
        .collect()
}

pub fn suite(suite: &SuiteSource) -> Fact {
    let set = suite.set.iter().map(|set| format!(" --set {set}"));
    let options: String = set
        .chain(
            suite
                .filter
                .iter()
                .map(|filter| format!(" --where {filter}")),
        )
        .collect();
    let rounds = suite
        .rounds
        .map(|rounds| format!(" --rounds {rounds}"))
        .unwrap_or_default();
    Fact::new(suite.name.clone() + &options + &rounds, &suite.text)
}
