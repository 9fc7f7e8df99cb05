//! Telling the user how far the run is: a bar on a terminal, and plain lines elsewhere.
//!
//! Nothing here ticks by itself, since a thread that wakes up during a launch would be measured.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::say;
use crate::drive::Event;
use crate::model::{Fault, Launch, NoResult, Standing};
use crate::plan::Plan;
use crate::text::secrets::{Scope, mask};
use crate::text::units::{duration, one_line};

/// The least time between two plain lines.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: Option<ProgressBar>,
    cells: Vec<CellProgress>,
    done: u64,
    last_line: Option<Instant>,
    /// What has been said of a cell, so that it is not said again in each round.
    said: HashSet<(usize, String)>,
    /// Of the launches that are left, and their estimated seconds.
    left: (u64, f64),
}

struct CellProgress {
    name: String,
    left: u32,
    /// A guess until the first launch; then the mean of those seen.
    seconds: f64,
    seen: u32,
}

impl Progress {
    pub fn new(plan: &Plan) -> Progress {
        let keys = plan.varying();
        let cell = |cell: &crate::plan::Cell| CellProgress {
            name: one_line(&cell.describe(&keys)),
            left: 0,
            seconds: plan.launch_seconds(cell),
            seen: 0,
        };
        let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} {prefix} {wide_msg}")
            .map(|style| style.progress_chars("=> "));
        let bar = style
            .ok()
            .filter(|_| std::io::stderr().is_terminal())
            .map(|style| ProgressBar::new(0).with_style(style))
            .filter(|bar| !bar.is_hidden());
        Progress {
            bar,
            cells: plan.cells.iter().map(cell).collect(),
            done: 0,
            last_line: None,
            said: HashSet::new(),
            left: (0, 0.0),
        }
    }

    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Note(text) => self.line(text),
            Event::Added(run) => {
                for added in &run.header.cells[self.cells.len()..] {
                    let like = &self.cells[added.like.unwrap_or(0)];
                    self.cells.push(CellProgress {
                        name: format!("like {}", like.name),
                        left: 0,
                        ..*like
                    });
                }
            }
            Event::Scheduled(run, launches) => {
                self.done = run
                    .launches
                    .iter()
                    .filter(|launch| launch.fault.is_none())
                    .count() as u64;
                for (index, &launches) in launches.iter().enumerate() {
                    self.change(index, |cell| cell.left = launches);
                }
            }
            Event::Starting(turn) => {
                let (total, time) = (
                    self.done + self.left.0,
                    format!("{} left", duration(self.left.1.max(0.0))),
                );
                let what = format!("round {}: {}", turn.round, self.cells[turn.cell].name);
                if let Some(bar) = &self.bar {
                    bar.set_length(total);
                    bar.set_position(self.done);
                    bar.set_prefix(time);
                    bar.set_message(mask(&what, Scope::Output).into_owned());
                    bar.force_draw();
                } else if self.last_line.is_none_or(|last| last.elapsed() >= PAUSE) {
                    say(format_args!("[{}/{total}] {time}; {what}", self.done + 1));
                    self.last_line = Some(Instant::now());
                }
            }
            Event::GivenUp(index) => {
                self.change(index, |cell| cell.left = 0);
                self.line(&format!(
                    "given up, since it fails too often: {}",
                    self.cells[index].name
                ));
            }
            Event::Finished(launch)
                if launch.fault.is_some_and(|fault| fault != Fault::WrongData) =>
            {
                self.remark_on(launch)
            }
            Event::Finished(launch) => {
                self.done += 1;
                self.change(launch.cell, |cell| {
                    cell.left = if launch.no_result.is_some() {
                        0
                    } else {
                        cell.left.saturating_sub(1)
                    };
                    cell.seen += 1;
                    cell.seconds += (launch.seconds - cell.seconds) / f64::from(cell.seen);
                });
                self.remark_on(launch);
            }
        }
    }

    fn change(&mut self, cell: usize, change: impl FnOnce(&mut CellProgress)) {
        let share =
            |cell: &CellProgress| (u64::from(cell.left), f64::from(cell.left) * cell.seconds);
        let before = share(&self.cells[cell]);
        change(&mut self.cells[cell]);
        let after = share(&self.cells[cell]);
        self.left = (
            self.left.0 + after.0 - before.0,
            self.left.1 + after.1 - before.1,
        );
    }

    fn remark_on(&mut self, launch: &Launch) {
        let no_result = launch.no_result.iter().map(|no_result| match no_result {
            NoResult::Failed(reason) => ("failed", reason.clone(), reason),
            NoResult::Skipped(reason) => ("skipped", reason.clone(), reason),
        });
        let wrong = launch
            .evidence
            .iter()
            .filter(|check| check.standing == Standing::Contradicted);
        let wrong = wrong.map(|check| {
            (
                "contradicted",
                format!("{}: {}", check.label, check.detail),
                &check.label,
            )
        });
        for (kind, text, subject) in no_result.chain(wrong).chain(
            launch
                .warnings
                .iter()
                .map(|warning| ("warning", warning.clone(), warning)),
        ) {
            if self.said.insert((launch.cell, subject.clone())) {
                self.line(&format!(
                    "{kind}: {}: {}",
                    self.cells[launch.cell].name,
                    one_line(&text)
                ));
            }
        }
    }

    fn line(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| say(text)),
            None => say(text),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
