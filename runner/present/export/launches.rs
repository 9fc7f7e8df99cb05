//! Writes the levels `launch` and `sample`.
//!
//! The columns after `value` are all that `import` needs to arrive at the same verdicts.

use std::io;

use itertools::{Itertools, chain};
use serde_json::{Value as Json, json};

use super::rows::{RowSink, fields, null_if_empty};
use super::slot::Slot;
use crate::analysis::{Dataset, LaunchValue};
use crate::model::{Launch, StoredCell};

const VALUE_COLUMNS: &str = "size metric unit round value";
/// The level `sample` has these columns between the other two groups.
const SAMPLE_COLUMNS: &str = "sample iterations";
const CONTEXT_COLUMNS: &str = "status reason better definition statistic per_time work rounds \
    max_rounds implied zips failed_launches \
    state_line state_work state_copy state_syscall state_cpus disturbing launch_mean from_site \
    launch_hosts neighbours";

/// Writes a row for each launch's value of each metric. A metric that was not measured has one row without a value.
pub fn launches(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let columns = format!("{VALUE_COLUMNS} {CONTEXT_COLUMNS}");
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    let zips = zips_field(dataset);
    for slot in Slot::all(dataset) {
        let context = Context::of(slot, dataset, &zips);
        let Some(metric) = slot.metric else {
            rows.add_for_cell(slot.cell, context.row(None, [Json::Null]))?;
            continue;
        };
        for launch in &metric.launches {
            rows.add_for_cell(slot.cell, context.row(Some(launch), fields![launch.value]))?;
        }
    }
    rows.finish()
}

/// Writes a row for each sample of each launch. A metric that was not measured has one row without a value.
pub fn samples(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let columns = format!("{VALUE_COLUMNS} {SAMPLE_COLUMNS} {CONTEXT_COLUMNS}");
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    let zips = zips_field(dataset);
    for slot in Slot::all(dataset) {
        let context = Context::of(slot, dataset, &zips);
        let Some(metric) = slot.metric else {
            let no_sample = [Json::Null, Json::Null, Json::Null];
            rows.add_for_cell(slot.cell, context.row(None, no_sample))?;
            continue;
        };
        for launch in &metric.launches {
            for (value, number) in launch.samples().zip(1_usize..) {
                let sample = fields![value, number, launch.measurement.iterations];
                rows.add_for_cell(slot.cell, context.row(Some(launch), sample))?;
            }
        }
    }
    rows.finish()
}

/// The groups of axes that vary together, as in `a+b c+d`.
fn zips_field(dataset: &Dataset) -> Json {
    let zips = dataset.runs.iter().flat_map(|run| &run.header.zips);
    null_if_empty(zips.map(|zip| zip.join("+")).unique().join(" "))
}

/// The keys that the site supplied, as the text of a JSON object.
fn from_site_field(plan: &StoredCell) -> Json {
    if plan.from_site.is_empty() {
        return Json::Null;
    }
    json!(plan.from_site).to_string().into()
}

/// The fields `launch_hosts` and `neighbours`, which only a launch of a run side by side has.
fn placement_fields(launch: Option<&Launch>) -> [Json; 2] {
    match launch {
        Some(launch) if !launch.hosts.is_empty() => {
            fields![launch.hosts.join(" "), launch.neighbours]
        }
        _ => [Json::Null, Json::Null],
    }
}

/// What all rows of one slot have in common.
struct Context<'a> {
    slot: Slot<'a>,
    /// The fields from `work` to `failed_launches`.
    plan_fields: [Json; 6],
    disturbing: Json,
    from_site: Json,
}

impl<'a> Context<'a> {
    fn of(slot: Slot<'a>, dataset: &Dataset, zips: &Json) -> Context<'a> {
        let plan = slot.cell.plan;
        let defaulted_keys = plan
            .defaulted_keys
            .iter()
            .filter(|key| dataset.columns.contains(key))
            .join(" ");
        Context {
            slot,
            plan_fields: fields![
                plan.work,
                plan.rounds,
                plan.max_rounds,
                null_if_empty(defaulted_keys),
                zips,
                slot.cell.failed_launches()
            ],
            disturbing: null_if_empty(plan.disturbing.iter().join(" ")),
            from_site: from_site_field(plan),
        }
    }

    /// The fields of one row. `value_fields` are those between `round` and `status`.
    fn row(
        &self,
        launch: Option<&LaunchValue>,
        value_fields: impl IntoIterator<Item = Json>,
    ) -> Vec<Json> {
        let round = launch.map(|launch| launch.launch.round);
        let per_time = launch.and_then(|launch| launch.series.per_time);
        let state = launch
            .map(|launch| launch.measurement.state)
            .unwrap_or_default();
        let mean = launch
            .filter(|launch| launch.has_mean())
            .map(|launch| launch.mean);
        let fields = chain![
            self.slot.name_fields(),
            fields![round],
            value_fields,
            self.slot.status_fields(),
            self.slot.meaning_fields(),
            fields![per_time],
            self.plan_fields.clone(),
            state.readings().map(|seconds| json!(seconds)),
            fields![state.cpus, self.disturbing, mean, self.from_site],
            placement_fields(launch.map(|launch| launch.launch)),
        ];
        fields.collect_vec()
    }
}
