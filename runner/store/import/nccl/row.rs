//! One row of a table of nccl-tests, and the metrics that it gives.

use crate::store::import::damage::Damage;
use crate::store::import::kernel::{Draft, ImportedMetric, MEAN_RANK};
use crate::store::import::table::{Printed, whole};
use crate::store::import::text::quoted;

/// `busbw` has two decimals, so at small sizes its ratios would show rounding alone. It is kept
/// only where rounding is at most this fraction of it.
const MAX_BUSBW_UNCERTAINTY: f64 = 0.005;

/// The fields of one row.
#[derive(Default)]
pub struct Row {
    pub size: u64,
    pub count: u64,
    pub case: Case,
    /// The measurement out of place and then the one in place, or only one of the two.
    pub halves: Vec<Half>,
}

/// What a row was measured with. One launch may sweep the sizes for several cases.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub datatype: String,
    pub operation: Option<String>,
    pub root: Option<u64>,
}

/// One of a row's two measurements.
pub struct Half {
    pub is_in_place: bool,
    time: Printed,
    pub algbw: Printed,
    pub busbw: Printed,
    /// Whether nccl-tests checked the data.
    pub is_checked: bool,
    is_wrong: bool,
}

impl Row {
    /// Reads a row under these columns. It gives `None` if the text ends before the columns do.
    pub fn parse(
        columns: &[String],
        is_only_in_place: bool,
        text: &str,
    ) -> Result<Option<Row>, Damage> {
        let mut row = Row::default();
        let mut words = text.split_whitespace().peekable();
        let mut numbers = Vec::new();
        for column in columns {
            // Some versions leave the operation blank where there is none.
            if column == "redop"
                && words
                    .peek()
                    .is_some_and(|word| !word.starts_with(char::is_alphabetic))
            {
                continue;
            }
            let Some(word) = words.next() else {
                return Ok(None);
            };
            match column.as_str() {
                "size" => row.size = whole(word)?,
                "count" => row.count = whole(word)?,
                "type" => row.case.datatype = word.to_owned(),
                "redop" if word == "none" => row.case.operation = None,
                "redop" => row.case.operation = Some(word.to_owned()),
                "root" if word == "-1" => {}
                "root" => row.case.root = Some(whole(word)?),
                "time" | "cputime" | "algbw" | "busbw" => numbers.push(number(word)?),
                "#wrong" | "error" => {
                    let is_in_place = is_only_in_place || !row.halves.is_empty();
                    let numbers = std::mem::take(&mut numbers);
                    row.halves
                        .push(Half::new(numbers, column, word, is_in_place)?);
                }
                "timestamp" => {
                    // This column has two words, a date and a time.
                    words.next();
                }
                _ => {}
            }
        }
        match words.next() {
            Some(word) => Err(Damage::Row(format!(
                "the row runs into other text, from {} on",
                quoted(word)
            ))),
            None if row.halves.is_empty() => Err(Damage::Heading("the heading is cut off".into())),
            None => Ok(Some(row)),
        }
    }

    /// Whether the row itself reports wrong data.
    pub fn is_wrong(&self) -> bool {
        self.halves.iter().any(|half| half.is_wrong)
    }

    /// Adds the row's metrics to a draft. `is_cpu_time` says whether the times are `cputime`.
    pub fn record(&self, is_cpu_time: bool, draft: &mut Draft) {
        let time_definition = if is_cpu_time {
            "the CPU's time to issue one call"
        } else {
            MEAN_RANK
        };
        for half in &self.halves {
            let time = half.metric("time", time_definition);
            draft.record(self.size, &time, half.time.scaled(-6));
            if !half.is_in_place && !is_cpu_time {
                let bandwidth = half.metric("bandwidth", "the size over the time");
                draft.derive(self.size, &bandwidth, self.size as f64);
            }
            if half.busbw.uncertainty() <= MAX_BUSBW_UNCERTAINTY {
                let bus_bandwidth = half.metric("bandwidth_bus", "nccl-tests' column \"busbw\"");
                draft.record(self.size, &bus_bandwidth, half.busbw.scaled(9));
            }
        }
    }
}

impl Half {
    /// Takes the half's three numbers, and the name and the field of the check's column after them.
    fn new(
        numbers: Vec<Printed>,
        check_column: &str,
        check: &str,
        is_in_place: bool,
    ) -> Result<Half, Damage> {
        let Ok([time, algbw, busbw]) = <[Printed; 3]>::try_from(numbers) else {
            return Err(Damage::Heading(
                "the heading is not that of nccl-tests".into(),
            ));
        };
        let is_checked = check != "N/A";
        let is_wrong = is_checked && number(check)?.value() != 0.0 && check_column == "#wrong";
        Ok(Half {
            is_in_place,
            time,
            algbw,
            busbw,
            is_checked,
            is_wrong,
        })
    }

    /// A metric of this half. Its name and its definition say so if the half is in place.
    fn metric(&self, name: &str, definition: &str) -> ImportedMetric {
        if self.is_in_place {
            ImportedMetric::own(
                &format!("{name}_in_place"),
                format!("{definition}, in place"),
            )
        } else {
            ImportedMetric::own(name, definition)
        }
    }
}

/// Parses a number, which nccl-tests prints as `1.2e+07` if it does not fit its column.
fn number(word: &str) -> Result<Printed, Damage> {
    match word.parse::<f64>() {
        Ok(value) if word.contains('e') => Printed::parse(&value.to_string()),
        _ => Printed::parse(word),
    }
}
