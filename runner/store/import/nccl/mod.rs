//! Reads nccl-tests, which prints some comments, a heading, and a row for each size.
//!
//! A row holds two measurements, out of place and then in place. rccl-tests prints the same, and
//! can leave out either of the two.

mod collective;
mod launch;
mod row;

use std::path::Path;

use super::text::Line;
use super::{Contents, Reader};
use launch::Launch;

/// How the first line under the rows starts.
const SUMMARY: &str = "Out of bounds values";

/// The kernel of a job that died before it printed a name or a row.
pub const UNKNOWN_KERNEL: &str = "nccl/unknown";

/// The reader of the output of nccl-tests.
pub struct Nccl {
    /// The file's name as [`collective::normalize`] gives it. It may name the collective.
    file_name: String,
    launch: Launch,
}

/// Whether the output of nccl-tests can begin with this line.
pub fn opens(line: &str) -> bool {
    let text = line.trim_start_matches(['#', ' ']);
    is_preamble(text) || is_heading(text) || (line.starts_with('#') && is_placement_line(text))
}

/// Whether this is the line above the heading, which says which measurements the rows hold.
fn is_placement_line(text: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().take(3).collect();
    matches!(
        words[..],
        ["out-of-place", "in-place"] | ["out-of-place"] | ["in-place"]
    )
}

/// Whether this is one of the lines with which a job starts.
fn is_preamble(text: &str) -> bool {
    text.starts_with("nccl-tests version ")
        || text.starts_with("Collective test starting: ")
        || (text.starts_with("nThread ") && text.contains(" nGpus "))
}

fn is_heading(text: &str) -> bool {
    text.starts_with("size ") && text.contains(" count ") && text.contains(" algbw ")
}

impl Nccl {
    pub fn new(file: &Path) -> Nccl {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        Nccl {
            file_name: collective::normalize(&file_name),
            launch: Launch::default(),
        }
    }
}

impl Reader for Nccl {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        let text = line.text.trim_start_matches(['#', ' ', '\t']);
        let starts_heading = is_heading(text) || is_placement_line(text);
        if starts_heading && self.launch.awaits_rows_of_several_jobs() {
            self.launch.mark_mixed(line, contents);
            return;
        }
        let has_crashed = contents.has_crashed(self.launch.line);
        let has_heading = self.launch.has_heading();
        let starts_next_launch =
            (starts_heading && has_heading) || (is_preamble(text) && (has_heading || has_crashed));
        if starts_next_launch {
            self.finish(contents);
        }

        let launch = &mut self.launch;
        if launch.line == 0 {
            launch.line = line.number;
        }
        if text.starts_with(SUMMARY) && launch.has_ended {
            launch.mark_mixed(line, contents);
        }
        if is_placement_line(text) {
            launch.is_only_in_place = text == "in-place";
        }
        let outcome = if is_heading(text) {
            launch.read_heading(text)
        } else if line.comment().is_some() || is_preamble(text) {
            launch.read_comment(text)
        } else {
            launch.read_row(line, contents)
        };
        if let Err(cause) = outcome {
            contents.report_damage(line.number, cause);
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        let launch = std::mem::take(&mut self.launch);
        launch.finish(&self.file_name, contents);
    }

    fn open_table(&self) -> Option<usize> {
        if self.launch.line > 0 && !self.launch.has_ended {
            Some(self.launch.line)
        } else {
            None
        }
    }
}
