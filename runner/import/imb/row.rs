//! One row of an IMB table, and the metrics that its columns give.

use super::MEBI;
use crate::import::kernel::{Draft, FASTEST_RANK, MEAN_RANK, Metric};
use crate::import::table::{Printed, is_whole, whole};
use crate::import::text::slug;

/// A row's fields, under the names of their columns.
pub struct Row {
    pub group: Option<u64>,
    pub size: u64,
    repetitions: Option<u64>,
    numbers: Vec<(String, Printed)>,
    pub failure: Option<String>,
}

/// `65536 time-out.; Time limit ...`, perhaps after a group's number.
pub fn failure(words: &[&str]) -> Option<Row> {
    const REASONS: [(&str, &str); 3] = [
        ("time-out", "IMB's time limit ran out (-time)"),
        ("out-of-mem", "IMB's memory limit was too low (-mem)"),
        ("int-overflow", "ranks times size overflowed an int in IMB"),
    ];
    let numbers = words.iter().take_while(|word| is_whole(word)).count();
    let (_, reason) = REASONS
        .iter()
        .find(|(start, _)| words.get(numbers).is_some_and(|w| w.starts_with(start)))?;
    let (group, size) = match words[..numbers] {
        [size] => (None, size),
        [group, size] => (whole(group).ok(), size),
        _ => return None,
    };
    Some(Row {
        failure: Some((*reason).to_owned()),
        ..Row::empty(group, whole(size).ok()?)
    })
}

impl Row {
    pub fn empty(group: Option<u64>, size: u64) -> Row {
        Row {
            group,
            size,
            repetitions: None,
            numbers: Vec::new(),
            failure: None,
        }
    }

    pub fn parse(columns: &[String], words: &[&str]) -> Result<Row, String> {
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

    pub fn number(&self, column: &str) -> Option<&Printed> {
        self.numbers
            .iter()
            .find(|(name, _)| *name == column)
            .map(|(_, number)| number)
    }

    pub fn slowest(&self) -> Option<&Printed> {
        self.number("t_max[usec]").or(self.number("t[usec]"))
    }

    pub fn record(&self, benchmark: &str, megabyte: f64, draft: &mut Draft) {
        let size = self.size;
        if let Some(reason) = &self.failure {
            return draft.fail(size, reason);
        }
        draft.at(size).iterations = self.repetitions;
        let name = slug(benchmark.trim_start_matches("Multi-"));
        let printed =
            |metric: &str, column: &str| Metric::own(metric, format!("IMB's column \"{column}\""));
        if let Some(time) = self.slowest().map(|time| time.scaled(-6)) {
            match name.starts_with("pingpong") {
                true if draft.kernel() == "pingpong" => {
                    draft.record_pingpong(size, &Metric::ours("time"), time)
                }
                true => draft.record_pingpong(
                    size,
                    &Metric::own("time", "half a round trip of the slowest pair"),
                    time,
                ),
                false => draft.record(size, &Metric::slowest_rank(draft.kernel()), time),
            }
        } else if let Some(time) = self.number("t_ovrl[usec]") {
            draft.record(size, &printed("time", "t_ovrl"), time.scaled(-6));
        }
        // The bandwidth has two decimals, which at small sizes is nothing; the time or the rate has more.
        let messages = [("pingping", 1.0), ("sendrecv", 2.0), ("exchange", 4.0)]
            .into_iter()
            .find(|known| known.0 == name);
        let bandwidth = match draft.kernel() {
            "bandwidth" | "bibandwidth" => Metric::ours("bandwidth"),
            _ => printed("bandwidth", "Mbytes/sec"),
        };
        for (column, number) in &self.numbers {
            match column.as_str() {
                "t[usec]" | "t_max[usec]" | "t_ovrl[usec]" => {}
                "t_min[usec]" => draft.record(
                    size,
                    &Metric::own("time_min", FASTEST_RANK),
                    number.scaled(-6),
                ),
                "t_avg[usec]" => {
                    draft.record(size, &Metric::own("time_avg", MEAN_RANK), number.scaled(-6))
                }
                "overlap[%]" => {
                    draft.record(size, &printed("overlap", "overlap"), number.scaled(-2))
                }
                "Msg/sec" => draft.record(size, &printed("rate", column), number.value()),
                "Mbytes/sec" if name.starts_with("pingpong") => {}
                "Mbytes/sec" => match (messages, self.number("Msg/sec")) {
                    _ if size == 0 => {}
                    (_, Some(rate)) if rate.uncertainty() < number.uncertainty() => {
                        draft.record(size, &bandwidth, rate.value() * size as f64);
                    }
                    (Some((_, messages)), None) => {
                        draft.derive(size, &bandwidth, messages * size as f64)
                    }
                    _ => draft.record(
                        size,
                        &bandwidth,
                        if megabyte == MEBI {
                            number.value() * MEBI
                        } else {
                            number.scaled(6)
                        },
                    ),
                },
                _ => {
                    let column = column.trim_end_matches("[usec]");
                    let metric = format!(
                        "time_{}",
                        slug(column.trim_start_matches("t_")).replace('-', "_")
                    );
                    draft.record(size, &printed(&metric, column), number.scaled(-6));
                }
            }
        }
    }
}
