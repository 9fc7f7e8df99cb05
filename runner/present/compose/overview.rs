//! What stands around a report's answers: the run's facts, the axes that matter, and provenance.

use itertools::Itertools;

use super::Subject;
use crate::analysis::{self, Dataset, NO_SITE, facts_of, grouped, run_names};
use crate::base::text::{change, units};
use crate::model::{Standing, SuiteSource, Value};
use crate::present::document::{EffectBar, Fact, Row, Table, Tone};
use crate::present::{phrases, verdicts};
use crate::store::Run;

const MAX_EFFECTS_PER_KERNEL: usize = 5;
/// The most kernels whose effects are shown.
const MAX_KERNELS: usize = 4;
const MAX_CPU_MODELS: usize = 2;
/// An MPI's version is cut to this many words.
const MAX_VERSION_WORDS: usize = 6;
/// It takes at least this factor to fill the bar of an effect.
const MIN_FULL_BAR: f64 = 2.0;
/// The intervals of up to one pair in this many lie apart by chance.
const CHANCE_ONE_IN: usize = 20;

/// When, where and how much was measured. Facts that are not known are left out.
pub fn facts(subject: &Subject) -> Vec<Fact> {
    let dataset = subject.dataset;
    let mut facts = vec![Fact::new("Started", start_times(dataset.runs))];
    facts.extend(machines(dataset.runs));
    facts.extend([
        Fact::new("Measured", amount_measured(dataset)),
        Fact::new("Settings", standing_counts(dataset)),
        Fact::new("Labels", shared_labels(dataset.runs)),
    ]);
    facts.retain(|fact| !fact.text.is_empty());
    facts
}

/// The hosts and the MPIs. Where there are several sites, each has a fact of its own.
fn machines(runs: &[Run]) -> Vec<Fact> {
    let by_site = grouped(runs, |run| run.header.site());
    if let [runs] = &by_site[..] {
        return vec![
            Fact::new("Machine", machine(runs)),
            Fact::new("MPI", mpi_versions(runs)),
        ];
    }
    let mut facts = Vec::new();
    for runs in by_site {
        let site = runs[0].header.site().unwrap_or(NO_SITE);
        let text = phrases::join_parts(&[&machine(&runs), &mpi_versions(&runs)]);
        facts.push(Fact::new(format!("Site {site}"), text));
    }
    facts
}

/// When the first and the last run started.
fn start_times(runs: &[Run]) -> String {
    let dates = runs
        .iter()
        .map(|run| phrases::date(&run.header.started))
        .filter(|date| !date.is_empty())
        .sorted()
        .dedup()
        .collect_vec();
    match &dates[..] {
        [] => String::new(),
        [only] => only.clone(),
        [first, .., last] => format!("{first} to {last}"),
    }
}

/// Such as "2 hosts with 64 cores", followed by the models of their CPUs.
fn machine(runs: &[&Run]) -> String {
    let hosts = runs.iter().flat_map(|run| &run.header.hosts).collect_vec();
    if hosts.is_empty() {
        return String::new();
    }
    let count = hosts.iter().unique_by(|host| &host.name).count();
    let mut text = units::plural(count, "host");
    let mut cores = hosts
        .iter()
        .map(|host| host.topology.cores())
        .filter(|&cores| cores > 0);
    if let Ok(cores) = cores.all_equal_value() {
        text += &format!(" with {}", units::plural(cores, "core"));
    }
    let models = hosts.iter().filter_map(|host| host.topology.model.as_ref());
    for model in models.unique().take(MAX_CPU_MODELS) {
        text += &format!(", {model}");
    }
    text
}

fn mpi_versions(runs: &[&Run]) -> String {
    runs.iter()
        .flat_map(|run| &run.header.provenance)
        .filter(|(key, _)| key.starts_with("mpi.") && key.ends_with(".version"))
        .map(|(_, version)| short_version(version))
        .unique()
        .join(", ")
}

/// The first words of what an MPI says of its version.
fn short_version(version: &str) -> String {
    let first_clause = version.split([',', '\n']).next().unwrap_or_default();
    first_clause
        .split_whitespace()
        .filter(|&word| word != "Version:")
        .take(MAX_VERSION_WORDS)
        .join(" ")
}

/// Such as "4 cells, 80 launches in 2 runs".
fn amount_measured(dataset: &Dataset) -> String {
    let cells = units::plural(dataset.cells.len(), "cell");
    let launches = dataset.runs.iter().map(|run| run.launches.len()).sum();
    let mut text = format!("{cells}, {}", units::plural(launches, "launch"));
    if dataset.runs.len() > 1 {
        text += &format!(" in {} runs", dataset.runs.len());
    }
    text
}

/// Such as "12 confirmed, 2 unchecked".
fn standing_counts(dataset: &Dataset) -> String {
    let standings = dataset
        .cells
        .iter()
        .flat_map(|cell| &cell.standings)
        .map(|check| check.standing);
    let mut counts = Vec::new();
    for (count, each) in standings.sorted().dedup_with_count() {
        let (word, _) = standing(each);
        counts.push(format!("{} {word}", units::count(count as u64)));
    }
    counts.join(", ")
}

/// The labels that have the same value in all runs.
fn shared_labels(runs: &[Run]) -> String {
    let Some(first) = runs.first() else {
        return String::new();
    };
    let mut shared = Vec::new();
    for (name, value) in &first.header.labels {
        if runs
            .iter()
            .all(|run| run.header.labels.get(name) == Some(value))
        {
            shared.push(format!("{name}={value}"));
        }
    }
    shared.join(", ")
}

/// The word and the tone for how far a setting is known to be in effect.
pub fn standing(standing: Standing) -> (&'static str, Tone) {
    match standing {
        Standing::Confirmed => ("confirmed", Tone::Good),
        Standing::Unchecked => ("unchecked", Tone::Caution),
        Standing::Contradicted => ("contradicted", Tone::Bad),
    }
}

/// The axes that matter most, kernel by kernel. A kernel whose only axis is compared gets none,
/// since its answers already say it all.
pub fn effects(subject: &Subject) -> Vec<EffectBar> {
    let mut kernels = grouped(subject.dataset.effects(), |effect| {
        effect.largest_at.cell.keys.kernel()
    });
    kernels.retain(|effects| effects.len() > 1 || !is_compared(subject, &effects[0].axis));

    let mut shown = Vec::new();
    for effects in kernels.iter().take(subject.budget(MAX_KERNELS)) {
        let full_bar = effects[0].typical.max(MIN_FULL_BAR);
        for each in effects.iter().take(MAX_EFFECTS_PER_KERNEL) {
            shown.push(effect(subject, each, full_bar));
        }
    }
    shown
}

fn is_compared(subject: &Subject, axis: &str) -> bool {
    subject
        .comparisons
        .iter()
        .any(|comparison| comparison.axis() == axis)
}

/// Presents the effect of one axis. `full_bar` is the factor that would fill its bar.
fn effect(subject: &Subject, effect: &analysis::Effect, full_bar: f64) -> EffectBar {
    let names = &subject.names;
    let kernel = effect.largest_at.cell.keys.kernel();
    let cells = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| cell.keys.kernel() == kernel);
    EffectBar {
        scope: format!("{kernel}, {}", effect.metric.name),
        filter: names.filter(cells),
        axis: names.key(&effect.axis).to_owned(),
        factor: change::amount(effect.typical),
        text: effect_text(subject, effect),
        clear: is_beyond_chance(effect.clear, effect.pairs),
        weight: (100.0 * effect.typical.ln() / full_bar.ln()).round() as u32,
    }
}

/// Whether more pairs have intervals that lie apart than chance explains.
fn is_beyond_chance(apart: usize, pairs: usize) -> bool {
    apart * CHANCE_ONE_IN > pairs
}

/// Says which values of the axis are best and worst, and how clear that is.
fn effect_text(subject: &Subject, effect: &analysis::Effect) -> String {
    let pairs = units::plural(effect.pairs, "pair");
    let apart = format!("intervals apart in {} of {pairs}", effect.clear);
    if !is_beyond_chance(effect.clear, effect.pairs) {
        let main_metric = effect.largest_at.point.main_metric();
        return if main_metric.is_some_and(|metric| metric.summary.interval.is_some()) {
            format!("no clear effect; {apart}")
        } else {
            "too few launches to tell it from noise".to_owned()
        };
    }

    let best = value_name(subject, effect, effect.best);
    let worst = value_name(subject, effect, effect.worst);
    let is_patchy =
        effect.clear * 2 < effect.pairs || is_beyond_chance(effect.reversed, effect.pairs);
    if is_patchy {
        let largest = change::amount(effect.largest);
        format!("{best} and {worst} differ in places, by up to {largest}; {apart}")
    } else {
        let kernel = effect.largest_at.cell.keys.kernel();
        let better = phrases::better_word(&effect.metric.unit);
        format!("{kernel} is {better} with {best} than with {worst}; {apart}")
    }
}

/// Names a value of the effect's axis. A word stands alone, but a number or a boolean needs its
/// key.
fn value_name(subject: &Subject, effect: &analysis::Effect, value: &Value) -> String {
    let text = subject
        .names
        .value(effect.largest_at.cell, &effect.axis, value);
    if text.starts_with(char::is_alphabetic) && !matches!(value, Value::Bool(_)) {
        text
    } else {
        format!("{}={text}", subject.names.key(&effect.axis))
    }
}

/// Tables of what differs between the sides of each comparison, and then of what is known of each
/// run.
pub fn provenance(subject: &Subject) -> Vec<Table> {
    let mut tables = Vec::new();
    for comparison in subject.comparisons {
        if !comparison.provenance.is_empty() {
            let title = format!("What else differs: {}", comparison.title);
            tables.push(verdicts::differences(&title, comparison));
        }
    }
    let runs = subject.dataset.runs;
    for (run, name) in runs.iter().zip(run_names(runs)) {
        let mut title = "Machine and software".to_owned();
        if runs.len() > 1 {
            title += &format!(" of {name}");
        }
        tables.push(run_facts(&title, run));
    }
    tables
}

fn run_facts(title: &str, run: &Run) -> Table {
    let mut rows = vec![
        Row::new(["started".to_owned(), run.header.started.clone()]),
        Row::new(["seed".to_owned(), run.header.seed.to_string()]),
    ];
    for (key, value) in facts_of(run) {
        rows.push(Row::new([key, value]));
    }
    let mut table = Table::new(title, ["fact", "value"], rows).folded();
    for column in &mut table.columns {
        column.numeric = false;
    }
    table
}

/// The runs' suites. Those with the same name, texts and options are listed once.
pub fn suites(runs: &[Run]) -> Vec<&SuiteSource> {
    runs.iter()
        .filter_map(|run| run.header.suite.as_ref())
        .unique_by(|suite| {
            (
                &suite.name,
                &suite.text,
                &suite.included,
                &suite.set,
                &suite.filter,
                suite.rounds,
            )
        })
        .collect()
}

/// The text of each of the [`suites`], under its name and the options that it was run with.
pub fn suite_facts(runs: &[Run]) -> Vec<Fact> {
    let mut facts = Vec::new();
    for suite in suites(runs) {
        let mut name = suite.name.clone();
        for set in &suite.set {
            name += &format!(" --set {set}");
        }
        for filter in &suite.filter {
            name += &format!(" --where {filter}");
        }
        if let Some(rounds) = suite.rounds {
            name += &format!(" --rounds {rounds}");
        }
        facts.push(Fact::new(name, &suite.text));
    }
    facts
}

/// The text of each site file, and of each file that a suite or a site file includes, under its role and path.
pub fn other_file_facts(runs: &[Run]) -> Vec<Fact> {
    let mut files = Vec::new();
    for suite in runs.iter().filter_map(|run| run.header.suite.as_ref()) {
        for (path, text) in &suite.included {
            files.push((format!("Included by {}: {path}", suite.name), text));
        }
        if let Some(site) = &suite.site {
            files.push((format!("Site {}: {}", site.name, site.file), &site.text));
            for (path, text) in &site.included {
                files.push((format!("Included by the site {}: {path}", site.name), text));
            }
        }
    }
    let distinct = files.into_iter().unique();
    distinct.map(|(name, text)| Fact::new(name, text)).collect()
}
