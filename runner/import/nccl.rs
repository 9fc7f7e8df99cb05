//! nccl-tests: some comments, a heading, and a row for each size that holds two measurements, out of
//! place and then in place. rccl-tests prints the same, and can leave out either of the two.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::kernel::{Draft, MEAN_RANK, Metric};
use super::table::{MIXED_JOBS, Printed, add_row, is_whole, whole};
use super::text::{Line, quoted};
use super::{Contents, Format, Reader};

/// The first line under the rows.
const SUMMARY: &str = "Out of bounds values";

/// A program's name without `_perf` and underscores, and our name for what it does, where that differs.
const NAMES: [(&str, &str); 2] = [("broadcast", "bcast"), ("reducescatter", "reduce-scatter")];

/// The kernel of a job that died before it printed a name or a row.
pub const UNKNOWN_KERNEL: &str = "nccl/unknown";

#[derive(Default)]
pub struct Nccl {
    /// As [`squeezed`] gives it.
    file_name: String,
    launch: Launch,
}

/// What one launch has printed so far.
#[derive(Default)]
struct Launch {
    line: usize,
    program: Option<String>,
    version: String,
    conditions: BTreeMap<&'static str, String>,
    hosts: BTreeSet<String>,
    ranks: u32,
    columns: Vec<String>,
    rows: Vec<Row>,
    /// The start of a row that a message of NCCL's broke into, and its line.
    begun: Option<(usize, String)>,
    out_of_bounds: bool,
    is_only_in_place: bool,
    /// How many jobs have printed their parameters. Those before the last may have died in silence.
    starts: usize,
    /// Whether the summary under the rows has come.
    has_ended: bool,
    is_mixed: bool,
}

struct Row {
    size: u64,
    count: u64,
    case: Case,
    /// Out of place, and then in place; or only one of the two.
    halves: Vec<Half>,
}

/// One launch may sweep the sizes for several of these.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Case {
    datatype: String,
    operation: Option<String>,
    root: Option<u64>,
}

struct Half {
    is_in_place: bool,
    time: Printed,
    algbw: Printed,
    busbw: Printed,
    is_checked: bool,
    is_wrong: bool,
}

pub fn opens(line: &str) -> bool {
    let text = line.trim_start_matches(['#', ' ']);
    is_preamble(text) || is_heading(text) || (line.starts_with('#') && names_places(text))
}

/// The line above the heading, which says which of the two measurements the rows hold.
fn names_places(text: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().take(3).collect();
    matches!(
        words[..],
        ["out-of-place", "in-place"] | ["out-of-place"] | ["in-place"]
    )
}

fn is_preamble(text: &str) -> bool {
    let starts = ["nccl-tests version ", "Collective test starting: "];
    starts.iter().any(|start| text.starts_with(start))
        || (text.starts_with("nThread ") && text.contains(" nGpus "))
}

fn is_heading(text: &str) -> bool {
    text.starts_with("size ") && text.contains(" count ") && text.contains(" algbw ")
}

/// `All_Reduce` gives `allreduce`.
fn squeezed(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_ascii_lowercase()
}

impl Nccl {
    pub fn new(file: &Path) -> Nccl {
        Nccl {
            file_name: squeezed(&file.file_name().unwrap_or_default().to_string_lossy()),
            ..Nccl::default()
        }
    }
}

impl Reader for Nccl {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        let text = line.text.trim_start_matches(['#', ' ', '\t']);
        let starts_heading = is_heading(text) || names_places(text);
        if starts_heading && self.launch.awaits_rows_of_several_jobs() {
            return self.launch.mark_mixed(line, contents);
        }
        let has_crashed = contents.has_crashed(self.launch.line);
        let has_heading = !self.launch.columns.is_empty();
        if (starts_heading && has_heading) || (is_preamble(text) && (has_heading || has_crashed)) {
            self.finish(contents);
        }
        let launch = &mut self.launch;
        if launch.line == 0 {
            launch.line = line.number;
        }
        if text.starts_with(SUMMARY) && launch.has_ended {
            launch.mark_mixed(line, contents);
        }
        if names_places(text) {
            launch.is_only_in_place = text == "in-place";
        }
        let outcome = if is_heading(text) {
            launch.heading(text)
        } else if line.comment().is_some() || is_preamble(text) {
            launch.note(text)
        } else {
            launch.add(line, contents)
        };
        outcome.unwrap_or_else(|cause| contents.damaged(line.number, cause));
    }

    fn finish(&mut self, contents: &mut Contents) {
        let launch = std::mem::take(&mut self.launch);
        if let Some((line, _)) = launch.begun {
            contents.damaged(line, "the row is cut off");
        }
        if launch.rows.is_empty() || launch.is_mixed {
            if contents.has_crashed(launch.line) {
                let kernel = launch
                    .program
                    .as_deref()
                    .map_or(UNKNOWN_KERNEL.to_owned(), kernel_name);
                launch.draft(&kernel, None).finish(contents);
            } else if !launch.is_mixed {
                contents.warn(launch.line, "this output of nccl-tests has no rows");
            }
            return;
        }
        let kernel = match &launch.program {
            Some(program) => kernel_name(program),
            None => kernel_name(&launch.infer_name(&self.file_name, contents)),
        };
        let mut drafts: BTreeMap<&Case, Draft> = BTreeMap::new();
        let is_wrong = |row: &Row| row.halves.iter().any(|half| half.is_wrong);
        // Before 2022 a row gave its largest error, and only the last lines said whether it was too large.
        let all_in_doubt = launch.out_of_bounds && !launch.rows.iter().any(is_wrong);
        for row in &launch.rows {
            let draft = drafts
                .entry(&row.case)
                .or_insert_with(|| launch.draft(&kernel, Some(&row.case)));
            launch.record(row, draft);
            if is_wrong(row) || all_in_doubt {
                draft.fail(row.size, "the check of nccl-tests found wrong data");
            }
        }
        drafts
            .into_values()
            .for_each(|draft| draft.finish(contents));
    }

    fn open_table(&self) -> Option<usize> {
        (self.launch.line > 0 && !self.launch.has_ended).then_some(self.launch.line)
    }
}

fn kernel_name(program: &str) -> String {
    let ours = NAMES.iter().find(|(theirs, _)| *theirs == program);
    format!("nccl/{}", ours.map_or(program, |(_, ours)| ours))
}

impl Launch {
    /// Whether several jobs have started, and one of them has printed its heading but no row yet.
    fn awaits_rows_of_several_jobs(&self) -> bool {
        self.starts > 1 && !self.columns.is_empty() && self.rows.is_empty()
    }

    /// A row does not say whose it is, so none of this launch can be used.
    fn mark_mixed(&mut self, line: &Line, contents: &mut Contents) {
        if !self.is_mixed {
            contents.damaged(line.number, MIXED_JOBS);
        }
        self.is_mixed = true;
    }

    fn note(&mut self, text: &str) -> Result<(), String> {
        let after = |start: &str| text.split_once(start)?.1.split_whitespace().next();
        if text.starts_with("Rank ") {
            let rank = after("Rank ").and_then(|rank| rank.parse::<u32>().ok());
            if rank == Some(0) {
                // Any ranks before it were those of a job that died in silence.
                self.ranks = 0;
            }
            self.ranks = self
                .ranks
                .max(rank.map_or(0, |rank| rank.saturating_add(1)));
            self.hosts.extend(
                after(" on ")
                    .filter(|_| self.hosts.len() < 100_000)
                    .map(str::to_owned),
            );
            if let Some(group @ 1..) = after(" Group ").and_then(|group| group.parse::<u32>().ok())
            {
                let known = self
                    .conditions
                    .get("groups")
                    .and_then(|known| known.parse().ok())
                    .unwrap_or(0);
                self.conditions
                    .insert("groups", group.saturating_add(1).max(known).to_string());
            }
        } else if text.starts_with("nThread ") {
            self.starts += 1;
            // At their defaults these are left out, since old versions do not print them.
            for (name, start, default) in
                [("aggregated", "agg iters:", "1"), ("graph", "graph:", "0")]
            {
                self.conditions.extend(
                    after(start)
                        .filter(|&value| value != default)
                        .map(|value| (name, value.to_owned())),
                );
            }
        } else if let Some(program) = after("Collective test starting:") {
            let name = program.rsplit('/').next().unwrap_or(program);
            self.program = Some(squeezed(name.split("_perf").next().unwrap_or(name)));
        } else if let Some(version) = after("nccl-tests version") {
            self.version = version.to_owned();
        } else if text.starts_with(SUMMARY) {
            self.has_ended = true;
            self.out_of_bounds = text.contains("FAILED");
        } else if text.starts_with("(B)") && text.contains("(ms)") {
            self.columns.clear();
            return Err("the times are not in microseconds, as those of nccl-tests are".into());
        }
        Ok(())
    }

    fn heading(&mut self, text: &str) -> Result<(), String> {
        const KNOWN: &str =
            "size count type redop root time cputime algbw busbw #wrong error timestamp";
        let is_known =
            |name: &&str| KNOWN.split(' ').any(|known| known == *name) || name.starts_with("i_");
        if let Some(unknown) = text.split_whitespace().find(|name| !is_known(name)) {
            return Err(format!("the column {} is not known", quoted(unknown)));
        }
        self.columns = text.split_whitespace().map(str::to_owned).collect();
        Ok(())
    }

    fn add(&mut self, line: &Line, contents: &mut Contents) -> Result<(), String> {
        let (text, is_interrupted) = self.before_message(line.text);
        let words: Vec<&str> = text.split_whitespace().take(64).collect();
        let starts_row = match words[..] {
            [size, count, datatype, ..] => {
                is_whole(size) && is_whole(count) && datatype.starts_with(char::is_alphabetic)
            }
            _ => !line.ended && !words.is_empty() && words.iter().all(|word| is_whole(word)),
        };
        let goes_on = words.len() >= 3 && words[..3].iter().all(|word| word.parse::<f64>().is_ok());
        let text = match self.begun.take() {
            Some((begun, _)) if starts_row => {
                contents.damaged(begun, "the row is cut off");
                text.to_owned()
            }
            Some((_, start)) if goes_on => format!("{start} {text}"),
            None if starts_row => text.to_owned(),
            begun => {
                self.begun = begun;
                return Ok(());
            }
        };
        if self.columns.is_empty() {
            return Err("this row has no heading that is known".into());
        }
        if self.has_ended {
            self.mark_mixed(line, contents);
        }
        match Row::parse(&self.columns, self.is_only_in_place, &text)? {
            // With more ranks than bytes, nothing is sent.
            Some(row) if row.size == 0 => Ok(()),
            Some(row) => add_row(&mut self.rows, row),
            None if is_interrupted => {
                self.begun = Some((line.number, text));
                Ok(())
            }
            None => Err("the row is cut off".into()),
        }
    }

    /// With `NCCL_DEBUG`, `HOST:PID:TID [GPU] NCCL INFO ...` may follow a piece of a row without a space.
    fn before_message<'a>(&self, text: &'a str) -> (&'a str, bool) {
        let Some((start, _)) = text
            .split_once(" [")
            .filter(|(_, rest)| rest.contains(" NCCL "))
        else {
            return (text, false);
        };
        let with_host = start.rsplitn(3, ':').last().unwrap_or(start);
        let word = with_host.rfind(' ').map_or(0, |space| space + 1);
        let places = || (word..with_host.len()).filter(|&at| with_host.is_char_boundary(at));
        let known = places()
            .take(16)
            .find(|&at| self.hosts.contains(&with_host[at..]));
        let field = if with_host[word..].starts_with("N/A") {
            3
        } else {
            0
        };
        let guessed = || {
            places()
                .skip(field)
                .find(|&at| with_host[at..].starts_with(char::is_alphabetic))
        };
        (&text[..known.or_else(guessed).unwrap_or(word)], true)
    }

    /// Before 2025 the output does not name its collective, but its columns mostly tell.
    fn infer_name(&self, file_name: &str, contents: &mut Contents) -> String {
        let row = self
            .rows
            .iter()
            .max_by_key(|row| row.size)
            .expect("there are rows");
        let bits: String = row
            .case
            .datatype
            .chars()
            .skip_while(|c| !c.is_ascii_digit())
            .collect();
        let bytes = match (row.case.datatype.as_str(), bits.parse::<u64>()) {
            ("half", _) => 2,
            ("float" | "int", _) => 4,
            ("double", _) => 8,
            (_, bits) => bits.map_or(1, |bits| bits / 8),
        };
        // Otherwise `count` is each rank's part of the size.
        let is_whole_buffer = row.count.saturating_mul(bytes) == row.size;
        // Those that cannot work in place check only the first half.
        let is_checked = row.halves.iter().any(|half| half.is_checked);
        let works_in_place = match row.halves.iter().find(|half| half.is_in_place) {
            Some(in_place) if is_checked => Some(in_place.is_checked),
            _ => None,
        };
        let has_bus_factor = row.halves[0].algbw.value() != row.halves[0].busbw.value();
        let candidates: &[&str] = match (
            row.case.operation.is_some(),
            row.case.root.is_some(),
            is_whole_buffer,
        ) {
            (true, true, _) => &["reduce"],
            (true, false, false) => &["reducescatter"],
            (true, false, true) if works_in_place == Some(false) => &["sendrecv"],
            (true, false, true) if works_in_place == Some(true) || has_bus_factor => &["allreduce"],
            (true, false, true) => &["allreduce", "sendrecv"],
            (false, true, true) => &["broadcast"],
            (false, true, false) => &["gather", "scatter"],
            (false, false, true) => &["sendrecv"],
            (false, false, false) if file_name.contains("hypercube") => &["hypercube"],
            (false, false, false) if works_in_place == Some(true) => &["allgather"],
            (false, false, false) if works_in_place == Some(false) => &["alltoall"],
            (false, false, false) => &["allgather", "alltoall"],
        };
        let named: Vec<&str> = candidates
            .iter()
            .copied()
            .filter(|name| file_name.contains(name))
            .collect();
        if let ([name], _) | (_, [name]) = (candidates, &named[..]) {
            return (*name).to_owned();
        }
        let either = candidates.join(" or ");
        contents.warn(
            self.line,
            format!("this table may be of {either}; put the right one into the file's name"),
        );
        candidates.join("-or-")
    }

    /// A launch without rows has no case.
    fn draft(&self, kernel: &str, case: Option<&Case>) -> Draft {
        let mut draft = Draft::new(Format::Nccl, kernel, self.line);
        if self.ranks > 0 {
            draft.set("ranks", self.ranks);
        }
        let output = &mut draft.output;
        output.conditions = self.conditions.clone();
        if let Some(case) = case {
            output.conditions.insert("datatype", case.datatype.clone());
            output.conditions.extend(
                case.operation
                    .clone()
                    .map(|operation| ("operation", operation)),
            );
            output
                .conditions
                .extend(case.root.map(|root| ("root", root.to_string())));
        }
        output.provenance.insert(
            "import.tool",
            format!("nccl-tests {}", self.version).trim().to_owned(),
        );
        draft
    }

    fn record(&self, row: &Row, draft: &mut Draft) {
        let on_cpu = self.columns.iter().any(|column| column == "cputime");
        let time = if on_cpu {
            "the CPU's time to issue one call"
        } else {
            MEAN_RANK
        };
        for half in &row.halves {
            let (suffix, place) = if half.is_in_place {
                ("_in_place", ", in place")
            } else {
                ("", "")
            };
            let metric = |name: &str, meaning: &str| {
                Metric::own(&format!("{name}{suffix}"), format!("{meaning}{place}"))
            };
            draft.record(row.size, &metric("time", time), half.time.scaled(-6));
            if suffix.is_empty() && !on_cpu {
                draft.derive(
                    row.size,
                    &metric("bandwidth", "the size over the time"),
                    row.size as f64,
                );
            }
            // It has two decimals, which at small sizes would make ratios of rounding alone.
            if half.busbw.uncertainty() <= 0.005 {
                draft.record(
                    row.size,
                    &metric("bandwidth_bus", "nccl-tests' column \"busbw\""),
                    half.busbw.scaled(9),
                );
            }
        }
    }
}

impl Row {
    /// None if the text ends before the columns do.
    fn parse(
        columns: &[String],
        is_only_in_place: bool,
        text: &str,
    ) -> Result<Option<Row>, String> {
        let mut row = Row {
            size: 0,
            count: 0,
            case: Case::default(),
            halves: Vec::new(),
        };
        let mut words = text.split_whitespace().peekable();
        let mut numbers = Vec::new();
        for column in columns {
            // Some versions leave it blank where there is none.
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
                "redop" => row.case.operation = (word != "none").then(|| word.to_owned()),
                "root" if word == "-1" => {}
                "root" => row.case.root = Some(whole(word)?),
                "time" | "cputime" | "algbw" | "busbw" => numbers.push(number(word)?),
                "#wrong" | "error" => {
                    let [time, algbw, busbw] = <[_; 3]>::try_from(std::mem::take(&mut numbers))
                        .map_err(|_| "the heading is not that of nccl-tests")?;
                    let is_checked = word != "N/A";
                    let is_wrong = is_checked && number(word)?.value() != 0.0 && column == "#wrong";
                    let is_in_place = is_only_in_place || !row.halves.is_empty();
                    row.halves.push(Half {
                        is_in_place,
                        time,
                        algbw,
                        busbw,
                        is_checked,
                        is_wrong,
                    });
                }
                // A date and a time.
                "timestamp" => _ = words.next(),
                _ => {}
            }
        }
        match words.next() {
            Some(word) => Err(format!(
                "the row runs into other text, from {} on",
                quoted(word)
            )),
            None if row.halves.is_empty() => Err("the heading is cut off".into()),
            None => Ok(Some(row)),
        }
    }
}

/// What does not fit its column is printed as `1.2e+07`.
fn number(word: &str) -> Result<Printed, String> {
    match word.parse::<f64>() {
        Ok(value) if word.contains('e') => Printed::parse(&value.to_string()),
        _ => Printed::parse(word),
    }
}
