//! Writes CPU timelines in the JSON Trace Event Format, which Perfetto and Chromium's trace viewer open.
//!
//! A launch is a process, a measuring thread is one of its threads, and a stay on a CPU is a slice.
//! All launches start at time 0, so that they can be read against each other.

use std::io::{self, Write};

use serde_json::{Value as Json, json};

use super::Attached;
use crate::model::{Launch, Stay, Timeline};

/// Writes the timelines of these launches. The values of `keys` name each launch's cell.
pub fn write_trace(keys: &[String], attached: &[Attached], out: &mut dyn Write) -> io::Result<()> {
    let mut trace = TraceWriter::begin(out)?;
    for (cell, launch, attachments) in attached {
        if attachments.timelines.is_empty() {
            continue;
        }
        let name = format!("{} round {}", cell.describe(keys), launch.round);
        let pid = trace.add_process(&name)?;
        for timeline in &attachments.timelines {
            let tid = trace.add_thread(pid, &thread_name(launch, timeline))?;
            for stay in &timeline.stays {
                trace.add_stay(pid, tid, stay)?;
            }
        }
    }
    trace.finish()
}

fn thread_name(launch: &Launch, timeline: &Timeline) -> String {
    let name = format!("rank {} thread {}", timeline.rank, timeline.thread);
    if let Some(observed) = &launch.observed
        && let Some(rank) = observed.ranks.get(timeline.rank as usize)
    {
        return format!("{name} on {}", rank.host);
    }
    name
}

/// Streams the events of a trace.
struct TraceWriter<'w> {
    out: &'w mut dyn Write,
    is_empty: bool,
    /// The number of the latest process or thread. No number is used twice, since Perfetto takes threads with the
    /// same number for one thread.
    last_id: u64,
}

impl<'w> TraceWriter<'w> {
    fn begin(out: &'w mut dyn Write) -> io::Result<TraceWriter<'w>> {
        write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
        Ok(TraceWriter {
            out,
            is_empty: true,
            last_id: 0,
        })
    }

    /// Names a new process, and returns its number.
    fn add_process(&mut self, name: &str) -> io::Result<u64> {
        let pid = self.next_id();
        self.add_event(json!({
            "ph": "M",
            "name": "process_name",
            "pid": pid,
            "args": { "name": name },
        }))?;
        Ok(pid)
    }

    /// Names a new thread of a process, and returns its number.
    fn add_thread(&mut self, pid: u64, name: &str) -> io::Result<u64> {
        let tid = self.next_id();
        self.add_event(json!({
            "ph": "M",
            "name": "thread_name",
            "pid": pid,
            "tid": tid,
            "args": { "name": name },
        }))?;
        Ok(tid)
    }

    fn add_stay(&mut self, pid: u64, tid: u64, stay: &Stay) -> io::Result<()> {
        // Both ends are rounded before the duration is taken, so that no stay overlaps the next.
        let start = whole_microseconds(stay.start);
        let end = whole_microseconds(stay.end);
        self.add_event(json!({
            "ph": "X",
            "cat": "cpu",
            "name": format!("cpu{}", stay.cpu),
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": end.saturating_sub(start),
            "args": { "cpu": stay.cpu },
        }))
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn add_event(&mut self, event: Json) -> io::Result<()> {
        let separator = if self.is_empty { "" } else { "," };
        self.is_empty = false;
        write!(self.out, "{separator}\n{event}")
    }

    fn finish(self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")
    }
}

fn whole_microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}
