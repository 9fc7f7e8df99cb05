//! Reads the OSU Micro-Benchmarks, which print a title, a few comments, a heading of columns, and a
//! row for each size.
//!
//! Versions and options differ in their columns, so the heading says what a row holds. Two releases
//! print a heading that does not fit their rows, which the first row reveals.

mod column;
mod preamble;
mod table;

use std::sync::LazyLock;

use regex::Regex;

use super::damage::Damage;
use super::kernel::{Draft, ImportedMetric};
use super::table::{hidden_row, is_row};
use super::text::{Line, comment, quoted};
use super::{Contents, Reader};
use crate::model::Key;
use table::Table;

/// The only line of results that `osu_init` prints.
static INIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*nprocs: (\d{1,9}), min: (\d+) ms, max: (\d+) ms, avg: (\d+) ms")
        .expect("a valid pattern")
});

/// What a heading of columns starts with.
const FIRST_COLUMNS: [&str; 3] = ["Size", "Avg Latency", "Overall("];

/// The reader of OSU's output.
#[derive(Default)]
pub struct Osu {
    /// A draft without rows, which holds what the title and the comments under it say. Each table
    /// starts as a copy of it. It is `None` after a fault that spoils the rest of an output.
    blank: Option<Draft>,
    /// The table that is being read. `-T all` puts several under one title.
    table: Option<Table>,
}

/// Whether this line is the title of an OSU benchmark.
pub fn opens(line: &str) -> bool {
    comment(line).is_some_and(preamble::is_title)
}

impl Reader for Osu {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        if opens(line.text) {
            self.finish(contents);
            self.blank = line
                .comment()
                .and_then(|title| preamble::read_title(title, line.number));
        } else if let Err(cause) = self.read_under_title(line, contents)
            && !contents.is_in_crashed_table(line.number)
        {
            contents.report_damage(line.number, cause);
            *self = Osu::default();
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        let Osu { blank, table } = std::mem::take(self);
        if let Some(table) = table {
            table.draft.finish(contents);
        } else if let Some(mut draft) = blank {
            // The output ended before it could state its datatype.
            draft.output.conditions.remove("datatype");
            draft.finish(contents);
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.blank.as_ref().map(|blank| blank.output.line)
    }
}

impl Osu {
    /// Reads a line that is no title. An error spoils everything up to the next title.
    fn read_under_title(&mut self, line: &Line, contents: &mut Contents) -> Result<(), Damage> {
        let Some(blank) = &mut self.blank else {
            return Ok(());
        };
        let words = line.words();
        if is_heading(line, blank) {
            if let Some(table) = self.table.take() {
                table.draft.finish(contents);
                blank.output.line = line.number;
            }
            self.table = Some(Table::new(blank, line.text)?);
        } else if let Some(text) = line.comment() {
            preamble::read_comment(text, blank);
            if let Some(table) = &mut self.table {
                table.read_comment(text);
            }
        } else if blank.kernel() == "osu/init" {
            read_init(line.text, blank);
        } else if is_row(&words) {
            let Some(table) = &mut self.table else {
                return Err(Damage::Heading(
                    "these rows have no `# Size` heading that is known".into(),
                ));
            };
            read_row(line, &words, blank, table, contents)?;
        } else if let Some(warning) = hidden_row(line) {
            contents.warn(line.number, warning);
        }
        Ok(())
    }
}

/// Adds a row to the table, after replacing the table if the row belongs to a new one.
fn read_row(
    line: &Line,
    words: &[&str],
    blank: &mut Draft,
    table: &mut Table,
    contents: &mut Contents,
) -> Result<(), Damage> {
    if table.is_stray_number(line, words) {
        let warning = format!("passed over {}, which is no row", quoted(line.text));
        contents.warn(line.number, warning);
        return Ok(());
    }
    if table.has_ended {
        blank.output.line = line.number;
        let next = Table::new(blank, &table.heading)?;
        let ended = std::mem::replace(table, next);
        ended.draft.finish(contents);
    }
    if let Some(heading) = table.corrected_heading(words) {
        *table = Table::new(blank, &heading)?;
    }
    if let Err(cause) = table.add_row(line, words) {
        contents.report_damage(line.number, cause);
    }
    Ok(())
}

fn is_heading(line: &Line, blank: &Draft) -> bool {
    let text = line.comment().unwrap_or(line.text.trim_start());
    if !FIRST_COLUMNS.iter().any(|start| text.starts_with(start)) {
        return false;
    }
    // `osu_ibarrier` of 5.7 prints no `#`. Any program may have printed such a line, so it counts
    // only if all its columns are known.
    line.comment().is_some() || Table::new(blank, text).is_ok()
}

/// Records the times of `osu_init`, if this is the line that holds them.
fn read_init(line: &str, draft: &mut Draft) {
    let Some(fields) = INIT.captures(line) else {
        return;
    };
    let (_, [ranks, min, max, mean]) = fields.extract();
    draft.set(Key::RANKS, ranks.parse::<u32>().unwrap_or_default());
    for (name, millis, whose) in [
        ("time", max, "the slowest rank's"),
        ("time_avg", mean, "the mean over ranks of their"),
        ("time_min", min, "the fastest rank's"),
    ] {
        let metric = ImportedMetric::own(name, format!("{whose} time in MPI_Init"));
        let seconds = millis.parse().unwrap_or(f64::NAN) / 1e3;
        draft.record(0, &metric, seconds);
    }
}
