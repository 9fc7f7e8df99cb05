//! CPU timelines in the JSON Trace Event Format, which Perfetto and Chromium's trace viewer open.
//!
//! A launch is a process, a measuring thread is one of its threads, and a stay on a CPU is a slice.
//! All launches start at time 0, so that they can be read against each other.

use std::io::{self, Write};

use serde_json::{Value as Json, json};

use super::Attached;

/// The keys name a cell.
pub fn write_trace(keys: &[String], attached: &[Attached], out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
    let mut joint = "";
    let mut event = |event: Json| write!(out, "{}\n{event}", std::mem::replace(&mut joint, ","));
    // Perfetto takes threads of one number for one thread, so no number is used twice.
    let mut ids = 1_u64..;
    for (cell, launch, side) in attached
        .iter()
        .filter(|(.., side)| !side.timelines.is_empty())
    {
        let pid = ids.next();
        let name = format!("{} round {}", cell.describe(keys), launch.round);
        event(json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": name } }))?;
        for timeline in &side.timelines {
            let tid = ids.next();
            let usage = launch
                .observed
                .as_ref()
                .and_then(|observed| observed.ranks.get(timeline.rank as usize));
            let host = usage
                .map(|usage| format!(" on {}", usage.host))
                .unwrap_or_default();
            let args = json!({ "name": format!("rank {} thread {}{host}", timeline.rank, timeline.thread) });
            event(
                json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args }),
            )?;
            for stay in &timeline.stays {
                // Whole microseconds, as rounding must not let one stay overlap the next.
                let [start, end] =
                    [stay.start, stay.end].map(|seconds| (seconds * 1e6).round() as u64);
                event(json!({
                    "ph": "X", "cat": "cpu", "name": format!("cpu{}", stay.cpu), "pid": pid, "tid": tid,
                    "ts": start, "dur": end.saturating_sub(start), "args": { "cpu": stay.cpu },
                }))?;
            }
        }
    }
    writeln!(out, "\n]}}")
}
