//! One table of OSU's output: its heading, and the rows that are read under it.

use strum::EnumString;

use super::column::{Column, column_names};
use super::preamble;
use crate::model::Key;
use crate::store::import::LogFormat;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::Draft;
use crate::store::import::table::{MAX_ROWS, Printed, RowShape, is_whole, whole};
use crate::store::import::text::{Line, quoted};

const MEAN_COLUMN: &str = "Avg Latency(us)";
/// The columns that `-f` adds after the mean.
const FULL_COLUMNS: [&str; 3] = ["Min Latency(us)", "Max Latency(us)", "Iterations"];

/// A table that is being read.
pub struct Table {
    pub heading: String,
    pub draft: Draft,
    /// Whether a comment has changed the conditions since the last row, so that the next row starts
    /// a new table.
    pub has_ended: bool,
    columns: Vec<Column>,
    shape: RowShape,
}

/// What `-c` found at one size. The words in lower case are those of the atomic tests.
#[derive(EnumString)]
enum Validation {
    #[strum(serialize = "Pass", serialize = "passed")]
    Passed,
    #[strum(serialize = "Fail", serialize = "failed")]
    Failed,
    #[strum(serialize = "skipped")]
    Skipped,
}

impl Validation {
    fn parse(word: &str) -> Result<Validation, Damage> {
        word.parse()
            .map_err(|_| Damage::Field(format!("{} is neither Pass nor Fail", quoted(word))))
    }
}

impl Table {
    /// Starts a table under a heading, with the kernel and the conditions of `blank`.
    pub fn new(blank: &Draft, heading: &str) -> Result<Table, Damage> {
        let names = column_names(heading)?;
        let mut draft = blank.clone();
        if names.iter().any(|name| name == "Transmit Size") {
            // With a derived datatype, the size is not what is sent.
            let test = blank.kernel().trim_start_matches("osu/");
            let kernel = format!("osu/{test}-derived-datatype");
            draft.output.kernel = Draft::new(LogFormat::Osu, &kernel, 0).output.kernel;
            draft.set(Key::Kernel, kernel);
        }
        let has_max = names.iter().any(|name| name.starts_with("Max Latency"));
        let mut columns = Vec::new();
        for name in &names {
            columns.push(Column::parse(name, draft.kernel(), has_max)?);
        }
        if !columns.iter().any(Column::is_number) {
            return Err(Damage::Heading("the heading is cut off".into()));
        }
        let ends_in_number = columns.last().is_some_and(Column::is_number);
        let decimals = if ends_in_number { 2 } else { 0 };
        let shape = RowShape::new(columns.len(), decimals, heading.len());
        Ok(Table {
            heading: heading.to_owned(),
            draft,
            has_ended: false,
            columns,
            shape,
        })
    }

    /// Reads a comment under the heading. Some versions state the datatype there, and print no new
    /// heading for the next datatype.
    pub fn read_comment(&mut self, comment: &str) {
        if self.draft.rows() == 0 {
            preamble::read_comment(comment, &mut self.draft);
        } else if comment.starts_with("Datatype:") {
            self.has_ended = true;
        }
    }

    /// The heading that should have been printed, if this is the first row and shows a known fault
    /// of OSU's. All further rows must then be like this one.
    pub fn corrected_heading(&self, words: &[&str]) -> Option<String> {
        if self.draft.rows() > 0 || words.len() == self.columns.len() {
            return None;
        }
        let mut names = column_names(&self.heading).ok()?;
        if words.len() == names.len() + FULL_COLUMNS.len() {
            // With `-f`, version 7.3 prints a heading only for the mean.
            let mean = names.iter().position(|name| name == MEAN_COLUMN)?;
            if self.heading.contains("Max Latency") || !are_full_statistics(&words[mean..]) {
                return None;
            }
            names.insert(mean + 1, FULL_COLUMNS.join(" "));
        } else {
            // With `-z`, `osu_multi_lat` of 7.4 has headings for percentiles that it never prints.
            names.retain(|name| !name.contains(" Tail "));
            if words.len() != names.len() || self.draft.kernel() != "osu/multi-latency" {
                return None;
            }
        }
        Some(names.join(" "))
    }

    /// Whether the line is a lone number, such as a job script's exit code, that cannot be the
    /// start of the next row.
    pub fn is_stray_number(&self, line: &Line, words: &[&str]) -> bool {
        let Some(last) = self.draft.last_size() else {
            return false;
        };
        let [word] = words else {
            return false;
        };
        let next_size = last.saturating_mul(2).max(1).to_string();
        line.ended && whole(word).is_ok() && !next_size.starts_with(word)
    }

    /// Records a row. An error spoils only this row.
    pub fn add_row(&mut self, line: &Line, words: &[&str]) -> Result<(), Damage> {
        self.shape.check(line, words)?;
        let mut size = 0;
        let mut iterations = None;
        let mut validation = None;
        let mut values = Vec::new();
        for (column, &word) in self.columns.iter().zip(words) {
            match column {
                Column::Size => size = whole(word)?,
                Column::Iterations => iterations = Some(whole(word)?),
                Column::Validation => validation = Some(Validation::parse(word)?),
                Column::Ignored => {}
                Column::Number(metric, exponent) => {
                    let value = Printed::parse(word)?.scaled(*exponent);
                    values.push((metric, value));
                }
            }
        }

        let draft = &mut self.draft;
        if let Some(last) = draft.last_size()
            && size <= last
        {
            return Err(Damage::Conflict(format!(
                "size {size} comes after {last}; did several jobs write to this file at once?"
            )));
        }
        if draft.rows() == MAX_ROWS {
            return Err(Damage::TooManyRows);
        }
        draft.measurement_at(size).iterations = iterations;
        // The time or the rate is recorded first, so that it becomes the kernel's first metric.
        values.sort_by_key(|(metric, _)| !["time", "rate"].contains(&metric.name()));
        for (metric, value) in values {
            if draft.kernel() == "pingpong" && metric.name() == "time" {
                draft.record_pingpong(size, metric, value);
            } else {
                draft.record(size, metric, value);
            }
        }
        match validation {
            Some(Validation::Failed) => draft.fail(size, "OSU's validation found wrong data"),
            Some(Validation::Skipped) => {
                draft.measurement_at(size).note =
                    Some("OSU's validation did not check this size".to_owned());
            }
            Some(Validation::Passed) | None => {}
        }
        Ok(())
    }
}

/// Whether these fields begin with a mean, a minimum and a maximum, and a number of iterations.
fn are_full_statistics(fields: &[&str]) -> bool {
    let [mean, min, max, iterations, ..] = fields else {
        return false;
    };
    if let Ok(mean) = mean.parse::<f64>()
        && let Ok(min) = min.parse::<f64>()
        && let Ok(max) = max.parse::<f64>()
    {
        (min..=max).contains(&mean) && is_whole(iterations)
    } else {
        false
    }
}
