//! The rows of `compare`, `history`, `self-check` and `runs`.

use std::io;

use itertools::{Itertools, chain};
use serde_json::json;

use super::rows::{RowSink, fields};
use crate::analysis::{
    Dataset, History, LimitOutcome, SelfCheck, Sensitivity, UnpairedReason, Verdict, Verdicts,
};
use crate::present::{ListedRun, pair_record};

/// A row for each point that a comparison or a limit has, or should have had, a verdict on.
pub fn verdict_rows(
    Verdicts {
        dataset,
        comparisons,
        limits,
        ..
    }: &Verdicts,
    sink: RowSink,
) -> io::Result<()> {
    let columns = "size metric baseline new ratio ci_low ci_high worse verdict unit p margin reason comparison \
                   baseline_launches baseline_spread new_launches new_spread new_ci_low new_ci_high \
                   limit_min limit_max rounds_needed failed_launches \
                   speedup speedup_low speedup_high efficiency efficiency_low efficiency_high \
                   adjusted state_ratio worst basis median_ratio mean_ratio";
    let keys = chain(
        &dataset.columns,
        comparisons.iter().flat_map(|comparison| &comparison.keys),
    );
    let mut rows = sink.begin(&keys.unique().cloned().collect_vec(), columns.split(' '))?;
    for comparison in comparisons {
        for pair in &comparison.pairs {
            rows.add(
                |key| pair.key(key),
                rows.named(pair_record(comparison, pair)),
            )?;
        }
        for unpaired in comparison
            .unpaired
            .iter()
            .filter(|each| each.kind != UnpairedReason::NoPartner)
        {
            let (cell, point) = (unpaired.at.cell, unpaired.at.point);
            let asked = cell
                .kernel
                .metrics
                .iter()
                .find(|info| Some(&info.name) == comparison.metric.as_ref());
            let metric = asked
                .or(point.lead().map(|metric| metric.info))
                .or(cell.kernel.metrics.first());
            let record = json!({
                "size": point.size, "metric": metric.map(|m| &m.name), "unit": metric.map(|m| &m.unit),
                "verdict": Verdict::Undecided.name(), "reason": unpaired.reason,
                "comparison": comparison.title, "margin": comparison.margin, "failed_launches": cell.failed_launches(),
            });
            rows.of_cell(cell, rows.named(record))?;
        }
    }
    for (limit, point) in limits
        .iter()
        .flat_map(|check| check.points.iter().map(|p| (check.limit, p)))
    {
        let verdict = match point.outcome {
            LimitOutcome::Broken => Verdict::Regressed,
            LimitOutcome::Undecided => Verdict::Undecided,
            LimitOutcome::Met => Verdict::WithinMargin,
        };
        let (summary, interval) = (point.summary, point.interval);
        let record = json!({
            "size": point.at.point.size, "metric": point.metric.name, "unit": point.metric.unit,
            "verdict": verdict.name(), "reason": point.doubt(),
            "rounds_needed": point.rounds_needed, "failed_launches": point.at.cell.failed_launches(),
            "comparison": "limit", "limit_min": limit.min, "limit_max": limit.max, "worst": point.worst,
            "new": summary.map(|new| new.median), "new_launches": summary.map(|new| new.count),
            "new_spread": summary.and_then(|new| new.spread()),
            "new_ci_low": interval.map(|ends| ends.low), "new_ci_high": interval.map(|ends| ends.high),
        });
        rows.of_cell(point.at.cell, rows.named(record))?;
    }
    rows.finish()
}

/// A row for each point in each run that has it. A change is on the first row after it.
pub fn history_rows(history: &History, sink: RowSink) -> io::Result<()> {
    let columns = "size metric unit run started median ci_low ci_high launches change before after worse p \
                   worse_per_run failed_launches basis creep";
    let keys = history
        .runs
        .iter()
        .rev()
        .flat_map(|(run, _)| &run.header.columns);
    let mut rows = sink.begin(&keys.unique().cloned().collect_vec(), columns.split(' '))?;
    for trend in &history.trends {
        for (index, (summary, (run, name))) in trend.runs.iter().zip(&history.runs).enumerate() {
            let Some(summary) = summary else { continue };
            let (metric, ends) = (trend.metric, summary.interval);
            let point = fields![
                trend.at.point.size,
                metric.name,
                metric.unit,
                name,
                run.header.started
            ];
            let value = fields![
                summary.median,
                ends.map(|e| e.low),
                ends.map(|e| e.high),
                summary.count
            ];
            let change = trend.changes.iter().find(|change| change.run == index);
            let basis = change.map(|change| change.basis.name());
            let change =
                change.map(|to| fields![to.verdict.name(), to.before, to.after, to.worse, to.p]);
            let rest = fields![
                trend.worse_per_run,
                trend.failed_launches[index],
                basis,
                trend.creep
            ];
            rows.of_cell(
                trend.at.cell,
                chain![point, value, change.unwrap_or_default(), rest],
            )?;
        }
    }
    rows.finish()
}

pub fn self_check_rows(check: &SelfCheck, dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let columns = "size metric unit median spread rounds smallest_change smallest_failure margin rounds_needed \
                   verdict consecutive_verdict recommended_margin recommended_margin_between_runs";
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    for point @ Sensitivity {
        at,
        metric,
        rounds,
        smallest_change,
        rounds_needed,
        ..
    } in &check.points
    {
        let (info, summary) = (metric.info, metric.summary);
        let noise = fields![
            at.point.size,
            info.name,
            info.unit,
            summary.median,
            summary.spread(),
            rounds
        ];
        let reach = fields![
            smallest_change,
            point.smallest_failure(check.margin),
            check.margin,
            rounds_needed
        ];
        let verdicts = fields![point.interleaved.name(), point.consecutive.name()];
        let margins = check.recommended;
        let margins = fields![
            margins.map(|it| it.within_a_run),
            margins.map(|it| it.between_runs)
        ];
        rows.of_cell(at.cell, chain![noise, reach, verdicts, margins])?;
    }
    rows.finish()
}

pub fn run_rows(runs: &[ListedRun], sink: RowSink) -> io::Result<()> {
    let columns = "run started suite state outcome exit_code undecided_points reason id cells launches failed_launches";
    let keys = runs
        .iter()
        .flat_map(|run| run.labels.keys())
        .unique()
        .cloned()
        .collect_vec();
    let mut rows = sink.begin(&keys, columns.split(' '))?;
    for run in runs {
        rows.add(|key| run.labels.get(key), rows.named(json!(run)))?;
    }
    rows.finish()
}
