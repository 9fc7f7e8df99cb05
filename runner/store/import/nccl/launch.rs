//! Collects what one launch of nccl-tests prints, and turns it into tables when the launch ends.

use std::collections::{BTreeMap, BTreeSet};

use super::row::{Case, Row};
use super::{SUMMARY, UNKNOWN_KERNEL, collective};
use crate::model::Key;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::Draft;
use crate::store::import::table::{add_row, is_whole};
use crate::store::import::text::Line;
use crate::store::import::{Contents, LogFormat};

/// Columns whose names start with `i_` are known too.
const KNOWN_COLUMNS: [&str; 12] = [
    "size",
    "count",
    "type",
    "redop",
    "root",
    "time",
    "cputime",
    "algbw",
    "busbw",
    "#wrong",
    "error",
    "timestamp",
];
const MAX_HOSTS: usize = 100_000;
/// How many words of a line are looked at to tell whether it is a row.
const MAX_WORDS: usize = 64;
/// A host's name that has run into a field is sought within this many characters of the word.
const MAX_FIELD_CHARS: usize = 16;

/// What one launch has printed so far.
#[derive(Default)]
pub struct Launch {
    /// The launch's first line, or 0 if it has printed nothing.
    pub line: usize,
    /// Whether the rows hold only the measurement in place.
    pub is_only_in_place: bool,
    /// Whether the summary under the rows has come.
    pub has_ended: bool,
    /// The collective, if the output names it.
    collective: Option<String>,
    version: String,
    conditions: BTreeMap<&'static str, String>,
    hosts: BTreeSet<String>,
    ranks: u32,
    columns: Vec<String>,
    rows: Vec<Row>,
    partial_row: Option<PartialRow>,
    /// Whether the summary says that the check of the data failed.
    out_of_bounds: bool,
    /// How many jobs have printed their parameters. All but the last may have died in silence.
    starts: usize,
    /// Whether several jobs have written to the file at once.
    is_mixed: bool,
}

/// The start of a row that a message of NCCL's broke into.
struct PartialRow {
    line: usize,
    text: String,
}

impl Launch {
    pub fn has_heading(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether several jobs have started, and one of them has printed its heading but no row yet.
    pub fn awaits_rows_of_several_jobs(&self) -> bool {
        self.starts > 1 && self.has_heading() && self.rows.is_empty()
    }

    /// Notes that several jobs are writing at once. A row does not say which job printed it, so
    /// nothing of this launch can be used.
    pub fn mark_mixed(&mut self, line: &Line, contents: &mut Contents) {
        if !self.is_mixed {
            contents.report_damage(line.number, Damage::MixedJobs);
        }
        self.is_mixed = true;
    }

    /// Reads a comment or a line of the preamble, without its `#`.
    pub fn read_comment(&mut self, text: &str) -> Result<(), Damage> {
        if text.starts_with("Rank ") {
            self.read_rank(text);
        } else if text.starts_with("nThread ") {
            self.read_parameters(text);
        } else if let Some(program) = word_after(text, "Collective test starting:") {
            self.collective = Some(collective::of_program(program));
        } else if let Some(version) = word_after(text, "nccl-tests version") {
            self.version = version.to_owned();
        } else if text.starts_with(SUMMARY) {
            self.has_ended = true;
            self.out_of_bounds = text.contains("FAILED");
        } else if text.starts_with("(B)") && text.contains("(ms)") {
            self.columns.clear();
            return Err(Damage::Heading(
                "the times are not in microseconds, as those of nccl-tests are".into(),
            ));
        }
        Ok(())
    }

    /// Reads a line such as `Rank 3 Group 0 Pid 71 on node1 device 3`.
    fn read_rank(&mut self, text: &str) {
        if let Some(rank) = number_after(text, "Rank ") {
            if rank == 0 {
                // Any ranks before rank 0 were those of a job that died in silence.
                self.ranks = 0;
            }
            self.ranks = self.ranks.max(rank.saturating_add(1));
        }
        if let Some(host) = word_after(text, " on ")
            && self.hosts.len() < MAX_HOSTS
        {
            self.hosts.insert(host.to_owned());
        }
        if let Some(group) = number_after(text, " Group ")
            && group > 0
        {
            let known = self
                .conditions
                .get("groups")
                .and_then(|known| known.parse().ok());
            let groups = group.saturating_add(1).max(known.unwrap_or(0));
            self.conditions.insert("groups", groups.to_string());
        }
    }

    /// Reads the line that lists a job's parameters.
    fn read_parameters(&mut self, text: &str) {
        self.starts += 1;
        for (name, label, default) in [("aggregated", "agg iters:", "1"), ("graph", "graph:", "0")]
        {
            // A default is left out, since old versions do not print these parameters.
            if let Some(value) = word_after(text, label)
                && value != default
            {
                self.conditions.insert(name, value.to_owned());
            }
        }
    }

    pub fn read_heading(&mut self, text: &str) -> Result<(), Damage> {
        for name in text.split_whitespace() {
            if !KNOWN_COLUMNS.contains(&name) && !name.starts_with("i_") {
                return Err(Damage::UnknownColumn(name.to_string()));
            }
        }
        self.columns = text.split_whitespace().map(str::to_owned).collect();
        Ok(())
    }

    /// Reads a line that may be a row, a piece of one, or any other text.
    pub fn read_row(&mut self, line: &Line, contents: &mut Contents) -> Result<(), Damage> {
        let before_message = self.before_debug_message(line.text);
        let is_interrupted = before_message.is_some();
        let piece = before_message.unwrap_or(line.text);
        let words: Vec<&str> = piece.split_whitespace().take(MAX_WORDS).collect();
        let text = if starts_row(&words, line.ended) {
            if let Some(partial) = self.partial_row.take() {
                contents.report_damage(partial.line, Damage::CutOff);
            }
            piece.to_owned()
        } else if continues_row(&words)
            && let Some(partial) = self.partial_row.take()
        {
            format!("{} {piece}", partial.text)
        } else {
            return Ok(());
        };
        if !self.has_heading() {
            return Err(Damage::Heading(
                "this row has no heading that is known".into(),
            ));
        }
        if self.has_ended {
            self.mark_mixed(line, contents);
        }
        match Row::parse(&self.columns, self.is_only_in_place, &text)? {
            // With more ranks than bytes, nothing is sent.
            Some(row) if row.size == 0 => Ok(()),
            Some(row) => add_row(&mut self.rows, row),
            None if is_interrupted => {
                self.partial_row = Some(PartialRow {
                    line: line.number,
                    text,
                });
                Ok(())
            }
            None => Err(Damage::CutOff),
        }
    }

    /// The text before a message of NCCL's, if the line holds one.
    ///
    /// With `NCCL_DEBUG`, `HOST:PID:TID [GPU] NCCL INFO ...` may follow a piece of a row without a
    /// space.
    fn before_debug_message<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (up_to_ids, rest) = text.split_once(" [")?;
        if !rest.contains(" NCCL ") {
            return None;
        }
        let up_to_host = up_to_ids.rsplitn(3, ':').last().unwrap_or(up_to_ids);
        let word_start = up_to_host.rfind(' ').map_or(0, |space| space + 1);
        let field_length = self.host_offset(&up_to_host[word_start..]);
        Some(&text[..word_start + field_length])
    }

    /// Where the host's name starts in a word that may begin with a field of a row.
    fn host_offset(&self, word: &str) -> usize {
        for (offset, _) in word.char_indices().take(MAX_FIELD_CHARS) {
            if self.hosts.contains(&word[offset..]) {
                return offset;
            }
        }
        // The launch has not named this host, so it is taken to start at the first letter.
        let skipped = if word.starts_with("N/A") {
            "N/A".len()
        } else {
            0
        };
        match word[skipped..].find(char::is_alphabetic) {
            Some(letter) => skipped + letter,
            None => 0,
        }
    }

    /// Adds a table for each case to the contents.
    pub fn finish(self, file_name: &str, contents: &mut Contents) {
        if let Some(partial) = &self.partial_row {
            contents.report_damage(partial.line, Damage::CutOff);
        }
        if self.rows.is_empty() || self.is_mixed {
            self.finish_without_rows(contents);
            return;
        }
        let name = match &self.collective {
            Some(name) => name.clone(),
            None => collective::infer(&self.rows, file_name, self.line, contents),
        };
        let kernel = collective::kernel_name(&name);
        let is_cpu_time = self.columns.iter().any(|column| column == "cputime");
        // Before 2022 a row gave its largest error, and only the summary said whether one was too
        // large. Any row may then be the wrong one.
        let all_in_doubt = self.out_of_bounds && !self.rows.iter().any(Row::is_wrong);
        let mut drafts: BTreeMap<&Case, Draft> = BTreeMap::new();
        for row in &self.rows {
            let draft = drafts
                .entry(&row.case)
                .or_insert_with(|| self.draft(&kernel, Some(&row.case)));
            row.record(is_cpu_time, draft);
            if row.is_wrong() || all_in_doubt {
                draft.fail(row.size, "the check of nccl-tests found wrong data");
            }
        }
        for draft in drafts.into_values() {
            draft.finish(contents);
        }
    }

    /// Ends a launch that has no usable rows. It is kept only if its job died.
    fn finish_without_rows(&self, contents: &mut Contents) {
        if contents.has_crashed(self.line) {
            let kernel = match &self.collective {
                Some(name) => collective::kernel_name(name),
                None => UNKNOWN_KERNEL.to_owned(),
            };
            self.draft(&kernel, None).finish(contents);
        } else if !self.is_mixed {
            contents.warn(self.line, "this output of nccl-tests has no rows");
        }
    }

    /// An empty table for one case. A launch without rows has no case.
    fn draft(&self, kernel: &str, case: Option<&Case>) -> Draft {
        let mut draft = Draft::new(LogFormat::Nccl, kernel, self.line);
        if self.ranks > 0 {
            draft.set(Key::RANKS, self.ranks);
        }
        draft.output.conditions = self.conditions.clone();
        if let Some(case) = case {
            draft.set_condition("datatype", &case.datatype);
            if let Some(operation) = &case.operation {
                draft.set_condition("operation", operation);
            }
            if let Some(root) = case.root {
                draft.set_condition("root", root.to_string());
            }
        }
        draft.set_tool("nccl-tests", &self.version);
        draft
    }
}

fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(label)?;
    rest.split_whitespace().next()
}

fn number_after(text: &str, label: &str) -> Option<u32> {
    word_after(text, label)?.parse().ok()
}

/// Whether a line begins with a size, a count and a datatype, or is cut off before the datatype.
fn starts_row(words: &[&str], has_newline: bool) -> bool {
    match words {
        [] => false,
        [size, count, datatype, ..] => {
            is_whole(size) && is_whole(count) && datatype.starts_with(char::is_alphabetic)
        }
        _ => !has_newline && words.iter().all(|word| is_whole(word)),
    }
}

/// Whether a line begins with the three numbers of a measurement, as the rest of a row does.
fn continues_row(words: &[&str]) -> bool {
    words.len() >= 3 && words[..3].iter().all(|word| word.parse::<f64>().is_ok())
}
