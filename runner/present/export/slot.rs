//! Lists every metric of every point, measured or not, so that a cell that was skipped or failed still has rows.

use serde_json::Value as Json;

use super::rows::fields;
use crate::analysis::{Cell, CellPoint, Dataset, Metric, Point};
use crate::model::{KnownFailure, MetricInfo};

/// One metric of a point. A point without numbers has a slot for each metric of its kernel, and so
/// does a cell without sizes.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub cell: Cell<'a>,
    /// It is None for a cell without sizes.
    pub point: Option<&'a Point<'a>>,
    /// It is None if the kernel declares no metrics.
    pub info: Option<&'a MetricInfo>,
    /// It is None if nothing was measured.
    pub metric: Option<&'a Metric<'a>>,
}

impl<'a> Slot<'a> {
    /// All slots of a dataset, cell by cell.
    pub fn all(dataset: &'a Dataset<'a>) -> impl Iterator<Item = Slot<'a>> {
        dataset.cells.iter().flat_map(Slot::of_cell)
    }

    fn of_cell(cell: Cell<'a>) -> Vec<Slot<'a>> {
        if cell.points.is_empty() {
            return Slot::of_point(cell, None);
        }
        cell.points
            .iter()
            .flat_map(|point| Slot::of_point(cell, Some(point)))
            .collect()
    }

    fn of_point(cell: Cell<'a>, point: Option<&'a Point<'a>>) -> Vec<Slot<'a>> {
        let blank = Slot {
            cell,
            point,
            info: None,
            metric: None,
        };
        let mut slots = Vec::new();
        if let Some(point) = point {
            for metric in &point.metrics {
                slots.push(Slot {
                    info: Some(metric.info),
                    metric: Some(metric),
                    ..blank
                });
            }
        }
        if slots.is_empty() {
            for info in &cell.kernel.metrics {
                slots.push(Slot {
                    info: Some(info),
                    ..blank
                });
            }
        }
        if cell.kernel.metrics.is_empty() {
            slots.push(blank);
        }
        slots
    }

    /// The measured metric, unless its numbers come from launches that failed or did not run with their settings.
    pub fn usable_metric(&self) -> Option<&'a Metric<'a>> {
        if self.point?.is_usable() {
            self.metric
        } else {
            None
        }
    }

    /// The known failure that excuses the slot's point, or its cell without sizes, for having failed.
    pub fn excuse(&self) -> Option<&'a KnownFailure> {
        let cell = self.cell;
        match self.point {
            Some(point) => CellPoint { cell, point }.excuse(),
            None => cell.excuse,
        }
    }

    /// The fields `size`, `metric` and `unit`.
    pub fn name_fields(&self) -> [Json; 3] {
        fields![
            self.point.map(|point| point.size),
            self.info.map(|info| &info.name),
            self.info.map(|info| &info.unit)
        ]
    }

    /// The fields `status` and `reason`.
    pub fn status_fields(&self) -> [Json; 2] {
        match self.point {
            Some(point) => fields![point.status, point.reason],
            None => fields![self.cell.status, self.cell.reason],
        }
    }

    /// The fields `better`, `definition` and `statistic`.
    pub fn meaning_fields(&self) -> [Json; 3] {
        fields![
            self.info.map(|info| info.better),
            self.info.map(|info| &info.definition),
            self.cell.plan.statistic
        ]
    }
}
