//! Which CPU scheduler a cell ran under, as far as it is chosen outside the job.
//!
//! The run loop keeps the launches of one cell under one scheduler. The cells of different runs may
//! have had different ones. Such cells can be compared, but are never pooled.

use std::fmt;

use itertools::Itertools;

use super::dataset::{Dataset, grouped};
use crate::base::machine::SchedExt;
use crate::model::{Header, Key, StoredCell};

/// The kernel and the `sched_ext` scheduler of a cell's hosts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SystemScheduler<'a> {
    /// The series of the kernels, such as `Linux 6.12`. It is empty if the run does not say.
    kernel: String,
    pub(super) sched_ext: &'a str,
}

impl<'a> SystemScheduler<'a> {
    pub(super) fn of(header: &'a Header, cell: &'a StoredCell) -> SystemScheduler<'a> {
        // An earlier release let a run be resumed under another kernel.
        let kernels = ["host.kernel", "resumed.host.kernel"]
            .into_iter()
            .filter_map(|key| header.provenance.get(key))
            .flat_map(|list| list.split("; "));
        SystemScheduler {
            kernel: kernels.filter_map(series).sorted().dedup().join(" and "),
            sched_ext: cell.sched_ext.as_deref().unwrap_or(header.sched_ext()),
        }
    }

    /// Says that runs under this scheduler may have had different options, if that is so.
    pub(super) fn note_on_unknown_options(&self) -> Option<String> {
        if !SchedExt::has_unknown_options(self.sched_ext) {
            return None;
        }
        Some(format!(
            "not all options of the CPU scheduler ({}) were seen, so they may differ between runs; \
             if they do, give the runs different labels",
            self.sched_ext
        ))
    }
}

impl fmt::Display for SystemScheduler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.sched_ext, self.kernel.as_str()) {
            (SchedExt::BUILT_IN, "") => write!(f, "the built-in one"),
            (SchedExt::BUILT_IN, kernel) => write!(f, "that of {kernel}"),
            (name, "") => write!(f, "{name}"),
            (name, kernel) => write!(f, "{name} on {kernel}"),
        }
    }
}

/// Cuts `Linux 6.12.48+deb13-amd64` down to `Linux 6.12`. A kernel's scheduler changes with its
/// series, whereas the updates within a series come too often to keep runs apart.
fn series(kernel: &str) -> Option<String> {
    let (name, release) = kernel.split_once(' ')?;
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit());
    let major = numbers.next()?;
    let minor = numbers.next()?;
    Some(format!("{name} {major}.{minor}"))
}

impl Dataset<'_> {
    /// Says that runs were kept apart although no label tells their schedulers apart, if that is so.
    pub(super) fn note_on_mixed_schedulers(&self) -> Option<String> {
        let kept_apart = self
            .cells
            .iter()
            .filter(|cell| cell.keys.contains_key(Key::Run));
        let repeats = grouped(kept_apart, |cell| {
            let (run, _) = cell.sources[0];
            (&cell.plan.keys, &self.runs[run].header.labels)
        });
        let mixed = repeats
            .into_iter()
            .find(|cells| !cells.iter().map(|cell| &cell.scheduler).all_equal())?;
        let examples = mixed
            .iter()
            .unique_by(|cell| &cell.scheduler)
            .filter_map(|cell| {
                let run = cell.keys.get(Key::Run)?;
                Some(format!("{run} had {}", cell.scheduler))
            })
            .join(", ");
        Some(format!(
            "runs with the same labels are not pooled, since their CPU schedulers differ: {examples}"
        ))
    }
}
