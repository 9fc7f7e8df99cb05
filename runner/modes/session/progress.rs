//! Tells the user how far the run is: with a bar on a terminal, and with plain lines elsewhere.
//!
//! Nothing here ticks by itself, since a thread that wakes up during a launch would be measured.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::seconds_side_by_side;
use crate::base::text::secrets::{Scope, mask};
use crate::base::text::units::{duration, one_line};
use crate::engine::drive::{Event, Turn};
use crate::model::{Disturbance, Fault, Launch, NoResult, Standing};
use crate::present;
use crate::present::terminal::say;
use crate::store::Run;
use crate::suite::plan::{Plan, RoundsToCount};

/// The least time between two plain lines.
const MIN_PAUSE: Duration = Duration::from_secs(2);

/// Shows the events of a run on standard error.
pub struct Progress {
    /// `None` where plain lines are written.
    bar: Option<ProgressBar>,
    cells: Vec<CellProgress>,
    launches_done: u64,
    /// The sums over all cells of the launches that are left, and of their estimated seconds.
    launches_left: u64,
    seconds_left: f64,
    last_line: Option<Instant>,
    /// The subjects of the remarks made on each cell, so that they are not repeated in each round.
    said: HashSet<(usize, String)>,
}

struct CellProgress {
    name: String,
    launches_left: u32,
    /// The time of one launch: a guess at first, and then the mean of the launches seen.
    seconds: f64,
    launches_seen: u32,
    /// The part of a launch's time by which it lengthens the run. It is 1 if launches run in a row.
    share: f64,
    uses_network: bool,
}

impl CellProgress {
    fn seconds_left(&self) -> f64 {
        f64::from(self.launches_left) * self.seconds * self.share
    }

    /// Counts a launch that will not be repeated. One without a result ends the cell.
    fn count(&mut self, launch: &Launch) {
        if launch.no_result.is_some() {
            self.launches_left = 0;
        } else {
            self.launches_left = self.launches_left.saturating_sub(1);
        }
        self.launches_seen += 1;
        self.seconds += (launch.seconds - self.seconds) / f64::from(self.launches_seen);
    }
}

/// A progress bar, if standard error is a terminal that can show one.
fn new_bar() -> Option<ProgressBar> {
    if !std::io::stderr().is_terminal() {
        return None;
    }
    let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} {prefix} {wide_msg}").ok()?;
    let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
    if bar.is_hidden() { None } else { Some(bar) }
}

/// Gives each cell its share of a run side by side, by the number of hosts that it takes.
fn share_out_hosts(plan: &Plan, cells: &mut [CellProgress]) {
    let pool = plan.host_pool();
    let widths: Vec<usize> = plan
        .cells
        .iter()
        .map(|cell| plan.demand(cell, &pool).hosts.width())
        .collect();
    let mut host_seconds = 0.0;
    for (cell, &width) in plan.cells.iter().zip(&widths) {
        if cell.skip.is_none() {
            host_seconds +=
                width as f64 * f64::from(cell.measure.rounds) * plan.launch_seconds(cell);
        }
    }
    let share_of_host = seconds_side_by_side(plan, RoundsToCount::Due) / host_seconds;
    for (cell, width) in cells.iter_mut().zip(widths) {
        cell.share = (width as f64 * share_of_host).min(1.0);
        cell.uses_network = width > 1;
    }
}

impl Progress {
    /// `max_at_once` is the bound that earlier disturbances have put on launches that use the network.
    pub fn new(plan: &Plan, max_at_once: Option<u32>) -> Progress {
        let keys = plan.varying();
        let mut cells = Vec::with_capacity(plan.cells.len());
        for cell in &plan.cells {
            cells.push(CellProgress {
                name: one_line(&cell.describe(&keys)),
                launches_left: 0,
                seconds: plan.launch_seconds(cell),
                launches_seen: 0,
                share: 1.0,
                uses_network: false,
            });
        }
        if plan.runs_side_by_side() {
            share_out_hosts(plan, &mut cells);
        }
        let mut progress = Progress {
            bar: new_bar(),
            cells,
            launches_done: 0,
            launches_left: 0,
            seconds_left: 0.0,
            last_line: None,
            said: HashSet::new(),
        };
        if let Some(max_at_once) = max_at_once {
            progress.limit_network_to(max_at_once);
        }
        progress
    }

    /// Allows for a run in which only so many launches use the network at once.
    fn limit_network_to(&mut self, max_at_once: u32) {
        let least_share = 1.0 / f64::from(max_at_once.max(1));
        for index in 0..self.cells.len() {
            if self.cells[index].uses_network {
                self.change(index, |cell| cell.share = cell.share.max(least_share));
            }
        }
    }

    /// Updates the counts for an event, and shows what the user should know of it.
    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Note(text) => self.line(text),
            Event::Added(run) => self.add_new_cells(run),
            Event::Scheduled(run, due) => {
                let done = run.launches.iter().filter(|launch| launch.fault.is_none());
                self.launches_done = done.count() as u64;
                for (index, &launches) in due.iter().enumerate() {
                    self.change(index, |cell| cell.launches_left = launches);
                }
            }
            Event::Starting(turn) => self.show_work(&format!("round {}", turn.round), turn.cell),
            Event::Controlling(index) => self.show_work("alone, as a control", index),
            Event::Disturbed(disturbance, turns) => self.show_disturbance(disturbance, turns),
            Event::GivenUp(index) => {
                self.change(index, |cell| cell.launches_left = 0);
                let name = &self.cells[index].name;
                self.line(&format!("given up, since it fails too often: {name}"));
            }
            Event::Finished(launch) => {
                if matches!(launch.fault, None | Some(Fault::WrongData)) {
                    self.launches_done += 1;
                    self.change(launch.cell, |cell| cell.count(launch));
                }
                self.remark_on(launch);
            }
        }
    }

    /// Adds the cells that a driver has added to the run. Each starts with its planned cell's time.
    fn add_new_cells(&mut self, run: &Run) {
        for added in &run.header.cells[self.cells.len()..] {
            let like = &self.cells[added.planned_cell.unwrap_or(0)];
            self.cells.push(CellProgress {
                name: format!("like {}", like.name),
                launches_left: 0,
                ..*like
            });
        }
    }

    fn show_disturbance(&mut self, disturbance: &Disturbance, turns: &[Turn]) {
        self.limit_network_to(disturbance.max_at_once);
        for turn in turns {
            self.launches_done = self.launches_done.saturating_sub(1);
            self.change(turn.cell, |cell| cell.launches_left += 1);
        }
        let name = &self.cells[disturbance.cell].name;
        self.line(&format!(
            "disturbed: {name}: {}",
            present::describe_disturbance(disturbance)
        ));
    }

    /// Shows how far the run is, and that it now launches the cell at `index` for `purpose`.
    fn show_work(&mut self, purpose: &str, index: usize) {
        let cell = &self.cells[index];
        let what = format!("{purpose}: {}", cell.name);
        let total = self.launches_done + self.launches_left;
        let time = format!("{} left", duration(self.seconds_left.max(cell.seconds)));
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(self.launches_done);
            bar.set_prefix(time);
            bar.set_message(mask(&what, Scope::Output).into_owned());
            bar.force_draw();
        } else if self
            .last_line
            .is_none_or(|last| last.elapsed() >= MIN_PAUSE)
        {
            // A control is no launch of the total.
            let number = (self.launches_done + 1).min(total);
            say(format_args!("[{number}/{total}] {time}; {what}"));
            self.last_line = Some(Instant::now());
        }
    }

    /// Changes one cell, and keeps the sums over all cells up to date.
    fn change(&mut self, index: usize, change: impl FnOnce(&mut CellProgress)) {
        let cell = &mut self.cells[index];
        let launches_before = u64::from(cell.launches_left);
        let seconds_before = cell.seconds_left();
        change(cell);
        self.launches_left = self.launches_left + u64::from(cell.launches_left) - launches_before;
        self.seconds_left = self.seconds_left + cell.seconds_left() - seconds_before;
    }

    /// Shows why a launch has no result, which settings it contradicts, and its warnings.
    fn remark_on(&mut self, launch: &Launch) {
        let cell = launch.cell;
        match &launch.no_result {
            Some(NoResult::Failed(reason)) => self.remark_once(cell, reason, "failed", reason),
            Some(NoResult::Skipped(reason)) => self.remark_once(cell, reason, "skipped", reason),
            None => {}
        }
        for check in &launch.evidence {
            if check.standing == Standing::Contradicted {
                let text = format!("{}: {}", check.label, check.detail);
                self.remark_once(cell, &check.label, "contradicted", &text);
            }
        }
        for warning in &launch.warnings {
            self.remark_once(cell, warning, "warning", warning);
        }
    }

    /// Shows a remark on a cell, unless one on the same subject has been shown for that cell.
    fn remark_once(&mut self, cell: usize, subject: &str, kind: &str, text: &str) {
        if self.said.insert((cell, subject.to_owned())) {
            let name = &self.cells[cell].name;
            self.line(&format!("{kind}: {name}: {}", one_line(text)));
        }
    }

    /// Writes a line without disturbing the bar.
    fn line(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| say(text)),
            None => say(text),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
