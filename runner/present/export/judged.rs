//! Writes the rows of the commands that judge runs: `compare`, `history`, `self-check` and `runs`.

use std::io;

use itertools::{Itertools, chain};
use serde_json::{Value as Json, json};

use super::rows::{RowSink, fields};
use crate::analysis::{
    CellPoint, Comparison, Dataset, GateResults, History, LimitCheck, LimitOutcome, LimitPoint,
    SelfCheck, Unpaired, UnpairedReason, Verdict,
};
use crate::model::Key;
use crate::present::{ListedRun, pair_record};

const VERDICT_COLUMNS: &str = "size metric baseline new ratio ci_low ci_high worse verdict unit p margin reason comparison \
    baseline_launches baseline_spread new_launches new_spread new_ci_low new_ci_high \
    limit_min limit_max rounds_needed failed_launches \
    speedup speedup_low speedup_high efficiency efficiency_low efficiency_high \
    adjusted state_ratio worst basis median_ratio mean_ratio \
    limit_name reference tolerance stale_reference known_failure";
const HISTORY_COLUMNS: &str = "size metric unit run started median ci_low ci_high launches \
    change before after worse p worse_per_run failed_launches basis creep";
const SELF_CHECK_COLUMNS: &str = "size metric unit median spread rounds \
    smallest_change smallest_failure margin rounds_needed \
    verdict consecutive_verdict recommended_margin recommended_margin_between_runs";
const RUN_COLUMNS: &str = "run started suite state outcome exit_code undecided_points reason id \
    cells launches failed_launches";

/// Writes a row for each point that a comparison or a limit has, or should have had, a verdict on.
pub fn verdict_rows(verdicts: &GateResults, sink: RowSink) -> io::Result<()> {
    let compared_keys = verdicts
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.keys);
    let keys = distinct(chain(&verdicts.dataset.columns, compared_keys));
    let mut rows = sink.begin(&keys, VERDICT_COLUMNS.split(' '))?;
    for comparison in &verdicts.comparisons {
        for pair in &comparison.pairs {
            let fields = rows.fields_in_column_order(pair_record(comparison, pair));
            rows.add(|key| pair.key(key), fields)?;
        }
        for unpaired in &comparison.unpaired {
            if unpaired.kind != UnpairedReason::NoPartner {
                let fields = rows.fields_in_column_order(unpaired_record(comparison, unpaired));
                rows.add_for_cell(unpaired.at.cell, fields)?;
            }
        }
    }
    for check in &verdicts.limits {
        for point in &check.points {
            let fields = rows.fields_in_column_order(limit_record(check, point));
            rows.add_for_cell(point.at.cell, fields)?;
        }
    }
    rows.finish()
}

/// The fields for a point that could not be compared.
fn unpaired_record(comparison: &Comparison, unpaired: &Unpaired) -> Json {
    let CellPoint { cell, point } = unpaired.at;
    let metrics = &cell.kernel.metrics;
    let requested = metrics
        .iter()
        .find(|info| Some(&info.name) == comparison.metric.as_ref());
    let main_info = point.main_metric().map(|metric| metric.info);
    let metric = requested.or(main_info).or(metrics.first());
    json!({
        "size": point.size,
        "metric": metric.map(|metric| &metric.name),
        "unit": metric.map(|metric| &metric.unit),
        "verdict": Verdict::Undecided.name(),
        "reason": unpaired.reason,
        "comparison": comparison.title,
        "margin": comparison.margin,
        "failed_launches": cell.failed_launches(),
        "known_failure": unpaired.excuse.map(|entry| &entry.reason),
    })
}

/// The fields for a point that was held against a limit. Its outcome is given in the words of a comparison.
fn limit_record(check: &LimitCheck, point: &LimitPoint) -> Json {
    let verdict = match point.outcome {
        LimitOutcome::Broken => Verdict::Regressed,
        LimitOutcome::Undecided => Verdict::Undecided,
        LimitOutcome::Met => Verdict::WithinMargin,
    };
    let reference = check.limit.reference;
    json!({
        "size": point.at.point.size,
        "metric": point.metric.name,
        "unit": point.metric.unit,
        "verdict": verdict.name(),
        "reason": point.doubt(),
        "rounds_needed": point.rounds_needed,
        "failed_launches": point.at.cell.failed_launches(),
        "comparison": "limit",
        "limit_min": check.limit.lower_bound(point.metric.better),
        "limit_max": check.limit.upper_bound(point.metric.better),
        "limit_name": check.limit.name,
        "reference": reference.map(|reference| reference.value),
        "tolerance": reference.map(|reference| reference.tolerance),
        "worse": point.slowdown.map(|factor| factor - 1.0),
        "stale_reference": reference.and(point.interval).map(|_| point.is_reference_stale),
        "worst": point.worst,
        "known_failure": point.excuse.map(|entry| &entry.reason),
        "new": point.summary.map(|summary| summary.median),
        "new_launches": point.summary.map(|summary| summary.count),
        "new_spread": point.summary.and_then(|summary| summary.spread()),
        "new_ci_low": point.interval.map(|interval| interval.low),
        "new_ci_high": point.interval.map(|interval| interval.high),
    })
}

/// Writes a row for each point in each run that has it. A change is reported on the first row after it.
pub fn history_rows(history: &History, sink: RowSink) -> io::Result<()> {
    let newest_first = history.runs().rev();
    let mut keys = distinct(newest_first.flat_map(|run| &run.header.columns));
    let site = Key::SITE.to_string();
    if !keys.contains(&site) && history.runs().any(|run| run.header.site().is_some()) {
        keys.push(site);
    }
    let mut rows = sink.begin(&keys, HISTORY_COLUMNS.split(' '))?;
    for trend in &history.trends {
        let runs = history.runs_of(trend);
        for (index, (summary, (run, name))) in trend.runs.iter().zip(runs).enumerate() {
            let Some(summary) = summary else {
                continue;
            };
            let change = trend.changes.iter().find(|change| change.run == index);
            let fields = fields![
                trend.at.point.size,
                trend.metric.name,
                trend.metric.unit,
                name,
                run.header.started,
                summary.median,
                summary.interval.map(|interval| interval.low),
                summary.interval.map(|interval| interval.high),
                summary.count,
                change.map(|change| change.verdict.name()),
                change.map(|change| change.before),
                change.map(|change| change.after),
                change.map(|change| change.worse),
                change.map(|change| change.p),
                trend.worse_per_run,
                trend.failed_launches[index],
                change.map(|change| change.basis.name()),
                trend.creep,
            ];
            rows.add_for_cell(trend.at.cell, fields)?;
        }
    }
    rows.finish()
}

/// Writes a row for each point, with its noise and the smallest change that a gate could show there.
pub fn self_check_rows(check: &SelfCheck, dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, SELF_CHECK_COLUMNS.split(' '))?;
    for point in &check.points {
        let metric = point.metric;
        let fields = fields![
            point.at.point.size,
            metric.info.name,
            metric.info.unit,
            metric.summary.median,
            metric.summary.spread(),
            point.rounds,
            point.smallest_change,
            point.smallest_failure(check.margin),
            check.margin,
            point.rounds_needed,
            point.interleaved.name(),
            point.consecutive.name(),
            check.recommended.map(|margins| margins.within_a_run),
            check.recommended.map(|margins| margins.between_runs),
        ];
        rows.add_for_cell(point.at.cell, fields)?;
    }
    rows.finish()
}

/// Writes a row for each run. The row's keys are the run's labels.
pub fn run_rows(runs: &[ListedRun], sink: RowSink) -> io::Result<()> {
    let keys = distinct(runs.iter().flat_map(|run| run.labels.keys()));
    let mut rows = sink.begin(&keys, RUN_COLUMNS.split(' '))?;
    for run in runs {
        let fields = rows.fields_in_column_order(json!(run));
        rows.add(|key| run.labels.get(key), fields)?;
    }
    rows.finish()
}

/// Each key once, in the order of first appearance.
fn distinct<'k>(keys: impl Iterator<Item = &'k String>) -> Vec<String> {
    keys.unique().cloned().collect_vec()
}
