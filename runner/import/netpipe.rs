//! NetPIPE's `np.out`, which is bare numbers, and what NetPIPE 3 prints as it runs.
//!
//! | version | columns |
//! | --- | --- |
//! | 3 | bytes, 2^20 bit/s, seconds |
//! | 5 | bytes, the mean, least and greatest 10^9 bit/s, microseconds |
//!
//! With no heading to go by, a table counts as NetPIPE's only if its rates agree with its times. The file of a stream
//! looks like that of a ping-pong, so it becomes our `pingpong` only if the console or the user says that it is one.

use clap::ValueEnum;

use super::kernel::{Draft, Metric};
use super::table::{MAX_ROWS, Printed, Shape, add_row, is_row, whole};
use super::text::Line;
use super::{Contents, Format, Reader};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Layout {
    Console3,
    File3,
    File5,
}

/// How NetPIPE sent its messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Mode {
    /// NetPIPE's default
    #[default]
    PingPong,
    #[value(skip)]
    Bidirectional,
    /// NetPIPE's -s
    Stream,
    /// Stored as netpipe/unknown-mode, which is compared with no other kernel
    Unknown,
}

#[derive(Default)]
pub struct Netpipe {
    /// The mode of a file that comes without the console's output.
    file_mode: Mode,
    /// Of several tables, since the console and the file may both be there.
    rows: Vec<Row>,
    has_rows: bool,
    file: Option<(Layout, Shape)>,
    announced: Option<Mode>,
    /// The first line that is surely NetPIPE's, and the first row of numbers that is not.
    opener: Option<usize>,
    stray: Option<usize>,
    /// The first line of the latest table: its first row, or the console's line that announces the rows.
    table: Option<usize>,
    awaits_first_row: bool,
}

struct Row {
    line: usize,
    /// The first line of its table.
    table: usize,
    layout: Layout,
    /// What the program had announced by then.
    mode: Mode,
    size: u64,
    rate: Printed,
    time: Printed,
}

pub fn opens(line: &str) -> bool {
    mode(line).is_some() || line.contains(" times --> ") || announces_rows(line)
}

fn announces_rows(line: &str) -> bool {
    line.trim_start().starts_with("Now starting the main loop")
}

fn mode(line: &str) -> Option<Mode> {
    let says = |texts: [&str; 2]| texts.iter().any(|text| line.trim_start().starts_with(text));
    let both = says([
        "Passing data in both directions",
        "Bidirectional mode using",
    ]);
    let stream = says([
        "Streaming in one direction",
        "Streaming data in one direction",
    ]);
    both.then_some(Mode::Bidirectional)
        .or(stream.then_some(Mode::Stream))
}

impl Reader for Netpipe {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        if self.opener.is_none() && opens(line.text) {
            self.opener = Some(line.number);
        }
        if announces_rows(line.text) {
            self.end_table_without_rows(contents);
            self.table = Some(line.number);
            self.awaits_first_row = true;
        }
        self.announced = mode(line.text).or(self.announced);
        self.add(line, contents)
            .unwrap_or_else(|cause| contents.damaged(line.number, cause));
    }

    fn finish(&mut self, contents: &mut Contents) {
        if let Some(line) = self.stray {
            contents.warn(
                line,
                "these rows of numbers are under no title of OSU or IMB, and are not NetPIPE's",
            );
        }
        self.end_tables(contents);
        self.end_table_without_rows(contents);
        if let Some(line) = self.opener.filter(|_| !self.has_rows) {
            contents.warn(
                line,
                "this output of NetPIPE has no rows with exact sizes; import its np.out",
            );
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.table
    }
}

impl Netpipe {
    pub fn new(file_mode: Mode) -> Netpipe {
        Netpipe {
            file_mode,
            ..Netpipe::default()
        }
    }

    fn add(&mut self, line: &Line, contents: &mut Contents) -> Result<(), String> {
        let words = line.words();
        let (layout, size, rate, time) = match words[..] {
            [
                size,
                "bytes",
                _,
                "times",
                "-->",
                rate,
                "Mbps",
                "in",
                time,
                "usec",
            ] => (Layout::Console3, size, rate, time),
            [size, "bytes", ..]
                if whole(size).is_ok()
                    && words.get(3).is_none_or(|word| "times".starts_with(word)) =>
            {
                return Err("the row is cut off, or holds no time".to_owned());
            }
            _ if is_row(&words) => {
                if let Some(layout) = layout_of(&words)
                    .filter(|&new| self.file.as_ref().is_none_or(|file| file.0 != new))
                {
                    self.file = Some((layout, layout.shape()));
                }
                let Some((layout, shape)) = &mut self.file else {
                    self.stray = self.stray.or((words.len() > 1).then_some(line.number));
                    return Ok(());
                };
                shape.check(line, &words)?;
                (*layout, words[0], words[1], words[words.len() - 1])
            }
            _ => return Ok(()),
        };
        let (size, rate, time) = (whole(size)?, Printed::parse(rate)?, Printed::parse(time)?);
        // An announcement holds for one table.
        let going_on = self
            .rows
            .last()
            .filter(|last| last.size < size || last.layout != layout)
            .map(|last| last.mode);
        let starts_table = self.rows.last().is_some_and(|last| last.size >= size);
        if starts_table && layout == self.rows[0].layout && self.rows.len() > MAX_ROWS / 2 {
            self.end_tables(contents);
        }
        let mode = self.announced.take().or(going_on).unwrap_or_default();
        self.has_rows = true;
        let follows_last = self
            .rows
            .last()
            .is_some_and(|last| last.layout == layout && last.size < size);
        let table = match self.table {
            Some(table) if follows_last || self.awaits_first_row => table,
            _ => line.number,
        };
        self.table = Some(table);
        self.awaits_first_row = false;
        add_row(
            &mut self.rows,
            Row {
                line: line.number,
                table,
                layout,
                mode,
                size,
                rate,
                time,
            },
        )
    }

    /// Hands on a launch that announced its rows, and died before the first.
    fn end_table_without_rows(&mut self, contents: &mut Contents) {
        if let Some(table) = self.table
            && self.awaits_first_row
            && contents.has_crashed(table)
        {
            self.end_tables(contents);
            let (kernel, _) = self.announced.unwrap_or_default().kernel_and_meaning();
            Draft::new(Format::Netpipe, kernel, table).finish(contents);
            self.has_rows = true;
        }
    }

    fn end_tables(&mut self, contents: &mut Contents) {
        let mut rows = std::mem::take(&mut self.rows);
        // The console repeats the file with fewer digits, but it alone is sure of mode and size.
        let on_console = rows
            .iter()
            .filter(|row| row.layout == Layout::Console3)
            .count();
        let has_crashed = rows
            .iter()
            .any(|row| row.layout == Layout::Console3 && contents.has_crashed(row.table));
        let prefer_file = 2 * on_console == rows.len()
            && rows.iter().all(|row| row.mode == Mode::PingPong)
            && !has_crashed;
        if on_console > 0 {
            rows.retain(|row| (row.layout == Layout::Console3) != prefer_file);
        } else {
            for row in rows.iter_mut().filter(|row| row.mode == Mode::PingPong) {
                row.mode = self.file_mode;
            }
        }
        for table in rows.chunk_by(|a, b| a.table == b.table) {
            match draft(table, contents) {
                Ok(draft) => draft.finish(contents),
                Err((line, cause)) => contents.damaged(line, cause),
            }
        }
    }
}

/// No other tool prints that many decimals in its second column.
fn layout_of(words: &[&str]) -> Option<Layout> {
    let decimals = |index: usize| {
        words[index]
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len())
    };
    match words.len() {
        3 if decimals(1) > 2 || decimals(2) > 5 => Some(Layout::File3),
        5 if decimals(1) > 2 => Some(Layout::File5),
        _ => None,
    }
}

impl Mode {
    /// The name of the kernel, and what its time means.
    fn kernel_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Mode::PingPong => ("pingpong", "half a round trip"),
            Mode::Bidirectional => (
                "netpipe/bidirectional",
                "the time of one message each way at once",
            ),
            Mode::Stream => ("netpipe/stream", "the time of one message of a stream"),
            Mode::Unknown => (
                "netpipe/unknown-mode",
                "the time of one message of a ping-pong or a stream",
            ),
        }
    }
}

impl Layout {
    fn shape(self) -> Shape {
        if self == Layout::File5 {
            Shape::new(5, 2, 0)
        } else {
            Shape::new(3, 8, 0)
        }
    }
}

impl Row {
    fn seconds(&self) -> f64 {
        self.time
            .scaled(if self.layout == Layout::File3 { 0 } else { -6 })
    }

    /// The bit/s that one unit of the rate must be for the row to add up, and how unsure that is.
    fn unit(&self) -> (f64, f64) {
        let unit = 8.0 * self.size as f64 / self.seconds() / self.rate.value();
        (unit, self.rate.uncertainty() + self.time.uncertainty())
    }
}

fn draft(rows: &[Row], contents: &mut Contents) -> Result<Draft, (usize, String)> {
    let Row {
        line,
        table,
        layout,
        mut mode,
        ..
    } = rows[0];
    if layout != Layout::Console3 && rows.iter().map(|row| row.size).take(4).eq([2, 4, 6, 8]) {
        contents.warn(
            line,
            "the sizes start 2, 4, 6, 8, as in NetPIPE's bidirectional mode; taken as that",
        );
        mode = Mode::Bidirectional;
    }
    if mode == Mode::Unknown {
        contents.warn(
            line,
            "np.out does not say whether it is a ping-pong or a stream; say so with --netpipe-mode",
        );
    }
    // In that mode the rate counts both messages, and so does the size, except for the console's.
    let both = if mode == Mode::Bidirectional { 2 } else { 1 };
    let (in_rate, in_size) = if layout == Layout::Console3 {
        (f64::from(both), 1)
    } else {
        (1.0, both)
    };
    let units = rows
        .iter()
        .map(Row::unit)
        .filter(|(unit, _)| unit.is_normal());
    let (seen, uncertainty) = units
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or((1e9, 0.0));
    // NetPIPE 5 adds up the rates of all pairs. Some builds of NetPIPE 3 have decimal megabits.
    let pairs = if layout == Layout::File5 {
        (1e9 / seen).round().clamp(1.0, 1e6)
    } else {
        1.0
    };
    // Times with two digits can be rounded by as much as the two kinds of megabit differ.
    let excludes_binary = (seen * in_rate / 1_048_576.0 - 1.0).abs() > uncertainty;
    let is_decimal = (0.99e6..1.01e6).contains(&(seen * in_rate)) && excludes_binary;
    let unit = match layout {
        Layout::File5 => 1e9 / pairs,
        Layout::File3 if is_decimal => 1e6,
        _ => 1_048_576.0 / in_rate,
    };

    let (kernel, what) = mode.kernel_and_meaning();
    let mut draft = Draft::new(Format::Netpipe, kernel, table);
    draft.set("ranks", 2 * pairs as u32);
    let (tool, time) = match (layout, mode) {
        (Layout::File5, Mode::PingPong) => ("NetPIPE 5", Metric::ours("time")),
        (Layout::File5, _) => ("NetPIPE 5", Metric::own("time", what)),
        _ => (
            "NetPIPE 3",
            Metric::own("time", format!("{what}, in the best of three trials")),
        ),
    };
    draft
        .output
        .provenance
        .insert("import.tool", tool.to_owned());
    for row in rows {
        let (seen, doubt) = row.unit();
        if seen.is_normal() && (seen / unit).ln().abs() > 2.0 * doubt + 1e-6 {
            if contents.has_crashed(table) {
                continue;
            }
            return Err((
                row.line,
                format!("size, rate and time do not agree as they do in {tool}'s output"),
            ));
        }
        // At small sizes NetPIPE 3's time has two digits, and its rate many.
        let from_rate = 8.0 * row.size as f64 / (row.rate.value() * unit);
        let seconds = if row.rate.uncertainty() < row.time.uncertainty() {
            from_rate
        } else {
            row.seconds()
        };
        draft.record_pingpong(row.size / in_size as u64, &time, seconds);
    }
    Ok(draft)
}
