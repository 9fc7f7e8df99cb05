//! One row of an IMB table, and the metrics that its columns give.

use super::MEBI;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::{Draft, FASTEST_RANK, ImportedMetric, MEAN_RANK};
use crate::store::import::table::{Printed, is_whole, whole};
use crate::store::import::text::slug;

/// How IMB's word for a failure starts, and the reason that is stored for it.
const FAILURES: [(&str, &str); 3] = [
    ("time-out", "IMB's time limit ran out (-time)"),
    ("out-of-mem", "IMB's memory limit was too low (-mem)"),
    ("int-overflow", "ranks times size overflowed an int in IMB"),
];

/// A row's fields, under the names of their columns.
pub struct Row {
    pub group: Option<u64>,
    pub size: u64,
    repetitions: Option<u64>,
    numbers: Vec<(String, Printed)>,
    pub failure: Option<String>,
}

impl Row {
    /// A row without numbers.
    pub fn empty(group: Option<u64>, size: u64) -> Row {
        Row {
            group,
            size,
            repetitions: None,
            numbers: Vec::new(),
            failure: None,
        }
    }

    /// Reads a row such as `65536 time-out.; Time limit ...`, which may begin with a group's number.
    pub fn parse_failure(words: &[&str]) -> Option<Row> {
        let numbers = words.iter().take_while(|word| is_whole(word)).count();
        let word = words.get(numbers)?;
        let &(_, reason) = FAILURES.iter().find(|(start, _)| word.starts_with(start))?;
        let (group, size) = match words[..numbers] {
            [size] => (None, size),
            [group, size] => (whole(group).ok(), size),
            _ => return None,
        };
        let mut row = Row::empty(group, whole(size).ok()?);
        row.failure = Some(reason.to_owned());
        Some(row)
    }

    /// Reads a row of numbers under these columns.
    pub fn parse(columns: &[String], words: &[&str]) -> Result<Row, Damage> {
        let mut row = Row::empty(None, 0);
        for (column, &word) in columns.iter().zip(words) {
            match column.as_str() {
                "Group" => row.group = Some(whole(word)?),
                "#bytes" => row.size = whole(word)?,
                "#repetitions" => row.repetitions = Some(whole(word)?),
                "defects" if Printed::parse(word)?.value() == 0.0 => {}
                "defects" => row.failure = Some("IMB's check found wrong data".into()),
                _ => row.numbers.push((column.clone(), Printed::parse(word)?)),
            }
        }
        Ok(row)
    }

    /// The row's number in a column, if the table has that column.
    pub fn number(&self, column: &str) -> Option<&Printed> {
        self.numbers
            .iter()
            .find(|(name, _)| *name == column)
            .map(|(_, number)| number)
    }

    /// The slowest rank's time, in microseconds.
    pub fn slowest(&self) -> Option<&Printed> {
        self.number("t_max[usec]").or(self.number("t[usec]"))
    }

    /// Adds the row's metrics to a draft. `megabyte` is the bytes of one in the column `Mbytes/sec`.
    pub fn record(&self, benchmark: &str, megabyte: f64, draft: &mut Draft) {
        if let Some(reason) = &self.failure {
            draft.fail(self.size, reason);
            return;
        }
        draft.measurement_at(self.size).iterations = self.repetitions;
        let name = slug(benchmark.trim_start_matches("Multi-"));
        self.record_time(&name, draft);
        for (column, number) in &self.numbers {
            let (metric, value) = match column.as_str() {
                "t[usec]" | "t_max[usec]" | "t_ovrl[usec]" => continue,
                "Mbytes/sec" => {
                    self.record_bandwidth(&name, number, megabyte, draft);
                    continue;
                }
                "t_min[usec]" => (
                    ImportedMetric::own("time_min", FASTEST_RANK),
                    number.scaled(-6),
                ),
                "t_avg[usec]" => (
                    ImportedMetric::own("time_avg", MEAN_RANK),
                    number.scaled(-6),
                ),
                "overlap[%]" => (as_printed("overlap", "overlap"), number.scaled(-2)),
                "Msg/sec" => (as_printed("rate", column), number.value()),
                _ => (further_time(column), number.scaled(-6)),
            };
            draft.record(self.size, &metric, value);
        }
    }

    /// Records the metric `time`, and for a ping-pong the bandwidth that follows from it.
    fn record_time(&self, benchmark: &str, draft: &mut Draft) {
        let Some(slowest) = self.slowest() else {
            if let Some(overall) = self.number("t_ovrl[usec]") {
                draft.record(self.size, &as_printed("time", "t_ovrl"), overall.scaled(-6));
            }
            return;
        };
        let seconds = slowest.scaled(-6);
        if !benchmark.starts_with("pingpong") {
            draft.record(
                self.size,
                &ImportedMetric::slowest_rank(draft.kernel()),
                seconds,
            );
        } else if draft.kernel() == "pingpong" {
            draft.record_pingpong(self.size, &ImportedMetric::ours("time"), seconds);
        } else {
            let time = ImportedMetric::own("time", "half a round trip of the slowest pair");
            draft.record_pingpong(self.size, &time, seconds);
        }
    }

    /// Records the column `Mbytes/sec`. It has two decimals, which at small sizes say nothing, so the
    /// bandwidth is computed from the rate or the time where that is possible.
    fn record_bandwidth(
        &self,
        benchmark: &str,
        printed: &Printed,
        megabyte: f64,
        draft: &mut Draft,
    ) {
        let size = self.size;
        if benchmark.starts_with("pingpong") || size == 0 {
            return;
        }
        let metric = match draft.kernel() {
            "bandwidth" | "bibandwidth" => ImportedMetric::ours("bandwidth"),
            _ => as_printed("bandwidth", "Mbytes/sec"),
        };
        let rate = self.number("Msg/sec");
        if let Some(rate) = rate
            && rate.uncertainty() < printed.uncertainty()
        {
            draft.record(size, &metric, rate.value() * size as f64);
        } else if rate.is_none()
            && let Some(messages) = messages_per_operation(benchmark)
        {
            draft.derive(size, &metric, messages * size as f64);
        } else if megabyte == MEBI {
            draft.record(size, &metric, printed.value() * MEBI);
        } else {
            draft.record(size, &metric, printed.scaled(6));
        }
    }
}

/// How many messages IMB counts in a benchmark's bandwidth for each operation, if that is known.
fn messages_per_operation(benchmark: &str) -> Option<f64> {
    match benchmark {
        "pingping" => Some(1.0),
        "sendrecv" => Some(2.0),
        "exchange" => Some(4.0),
        _ => None,
    }
}

/// A metric that is defined only by the name of its column.
fn as_printed(metric: &str, column: &str) -> ImportedMetric {
    ImportedMetric::own(metric, format!("IMB's column \"{column}\""))
}

/// A time besides the main one, named after its column: `t_pure[usec]` gives `time_pure`.
fn further_time(column: &str) -> ImportedMetric {
    let column = column.trim_end_matches("[usec]");
    let detail = slug(column.trim_start_matches("t_")).replace('-', "_");
    as_printed(&format!("time_{detail}"), column)
}
