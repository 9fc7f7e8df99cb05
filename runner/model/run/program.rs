//! The times that mpitrial itself takes of an existing program, and what its launches tell of its metrics.

use super::StoredCell;
use crate::model::{Better, KernelInfo, Key, MetricInfo};

/// One of the times that mpitrial takes of every existing program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProgramTime {
    Elapsed,
    Wall,
    Startup,
    Shutdown,
}

impl ProgramTime {
    /// All times, in the order of a program's metrics.
    pub const ALL: [ProgramTime; 4] = [
        ProgramTime::Elapsed,
        ProgramTime::Wall,
        ProgramTime::Startup,
        ProgramTime::Shutdown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            ProgramTime::Elapsed => "elapsed",
            ProgramTime::Wall => "wall",
            ProgramTime::Startup => "startup",
            ProgramTime::Shutdown => "shutdown",
        }
    }

    fn definition(self) -> &'static str {
        match self {
            ProgramTime::Elapsed => {
                "From the end of MPI_Init to the call of MPI_Finalize, on the rank where that is longest."
            }
            ProgramTime::Wall => {
                "The whole launch, from the launcher's start to its end, less the gathering of evidence."
            }
            ProgramTime::Startup => {
                "From the launcher's start until every rank has finished MPI_Init."
            }
            ProgramTime::Shutdown => {
                "From the last rank's call of MPI_Finalize to the launcher's end, less the gathering of evidence."
            }
        }
    }

    /// The metric that reports this time.
    pub fn metric(self) -> MetricInfo {
        MetricInfo {
            name: self.name().to_owned(),
            unit: "s".to_owned(),
            better: Better::Lower,
            definition: self.definition().to_owned(),
        }
    }

    /// The time that a metric reports. Returns `None` for any other metric, even for a suite's own
    /// that has the name of one of these times.
    pub fn of(metric: &MetricInfo) -> Option<ProgramTime> {
        Self::ALL
            .into_iter()
            .find(|time| metric.name == time.name() && metric.definition == time.definition())
    }
}

impl StoredCell {
    /// Whether the cell runs an existing program, and the suite does not state `threads`.
    pub fn leaves_threads_to_program(&self, kernel: &KernelInfo) -> bool {
        self.defaulted_keys.contains(&*Key::THREADS.name()) && kernel.is_timed_as_program()
    }
}

impl KernelInfo {
    /// Whether any metric is one of the times that only an existing program has.
    fn is_timed_as_program(&self) -> bool {
        self.metrics
            .iter()
            .any(|metric| ProgramTime::of(metric).is_some())
    }

    /// Whether the first metric is this time.
    fn leads_with(&self, time: ProgramTime) -> bool {
        self.metrics.first().and_then(ProgramTime::of) == Some(time)
    }

    /// Makes `wall` a program's first metric, if its metrics begin with `elapsed` and then `wall`.
    pub fn lead_with_wall(&mut self) {
        let is_followed_by_wall =
            self.metrics.get(1).and_then(ProgramTime::of) == Some(ProgramTime::Wall);
        if self.leads_with(ProgramTime::Elapsed) && is_followed_by_wall {
            self.metrics.swap(0, 1);
        }
    }

    /// Keeps what earlier launches of a program have shown, so that all its cells are judged alike: that
    /// `elapsed` is not always observed, or that a pattern can match several times.
    pub fn merge_earlier_metrics(&mut self, earlier: &KernelInfo) {
        if earlier.leads_with(ProgramTime::Wall) {
            self.lead_with_wall();
        }
        for metric in &mut self.metrics {
            let known = earlier
                .metrics
                .iter()
                .find(|known| known.name == metric.name);
            if let Some(known) = known
                && known.definition.starts_with(&metric.definition)
            {
                metric.definition.clone_from(&known.definition);
            }
        }
    }
}
