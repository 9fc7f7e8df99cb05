//! Reads NetPIPE's `np.out`, which is bare numbers, and what NetPIPE 3 prints as it runs.
//!
//! | version | columns |
//! | --- | --- |
//! | 3 | bytes, 2^20 bit/s, seconds |
//! | 5 | bytes, the mean, least and greatest 10^9 bit/s, microseconds |
//!
//! With no heading to go by, a table counts as NetPIPE's only if its rates agree with its times.
//! The file of a stream looks like that of a ping-pong, so it becomes our `pingpong` only if the
//! console or the user says that it is one.

mod table;

use clap::ValueEnum;

use super::damage::Damage;
use super::kernel::Draft;
use super::table::{MAX_ROWS, Printed, RowShape, add_row, decimals, is_row, whole};
use super::text::Line;
use super::{Contents, LogFormat, Reader};

/// How the console's line starts that announces a mode other than the default.
const ANNOUNCEMENTS: [(&str, Mode); 4] = [
    ("Passing data in both directions", Mode::Bidirectional),
    ("Bidirectional mode using", Mode::Bidirectional),
    ("Streaming in one direction", Mode::Stream),
    ("Streaming data in one direction", Mode::Stream),
];

/// Where a row was printed, and by which version.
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

/// The reader of NetPIPE's output.
#[derive(Default)]
pub struct Netpipe {
    /// The mode of a file that comes without the console's output.
    file_mode: Mode,
    /// The rows of several tables, since the console's output and the file may both be there.
    rows: Vec<Row>,
    has_rows: bool,
    /// The layout and the shape of the latest rows of an `np.out`.
    file: Option<(Layout, RowShape)>,
    /// The mode that the console has announced for the next table.
    announced: Option<Mode>,
    /// The first line that NetPIPE surely printed.
    first_line: Option<usize>,
    /// The first row of numbers that NetPIPE did not print.
    first_stray_row: Option<usize>,
    /// The first line of the latest table: its first row, or the console's line that announces it.
    table: Option<usize>,
    awaits_first_row: bool,
}

/// The fields of a row, before they are parsed.
struct Fields<'a> {
    layout: Layout,
    size: &'a str,
    rate: &'a str,
    time: &'a str,
}

struct Row {
    line: usize,
    /// The first line of the row's table.
    table: usize,
    layout: Layout,
    /// The mode that the program had announced by this row.
    mode: Mode,
    size: u64,
    rate: Printed,
    time: Printed,
}

/// Whether this line is surely from NetPIPE's console.
pub fn opens(line: &str) -> bool {
    announced_mode(line).is_some() || line.contains(" times --> ") || announces_rows(line)
}

fn announces_rows(line: &str) -> bool {
    line.trim_start().starts_with("Now starting the main loop")
}

fn announced_mode(line: &str) -> Option<Mode> {
    let text = line.trim_start();
    let (_, mode) = ANNOUNCEMENTS
        .iter()
        .find(|(start, _)| text.starts_with(start))?;
    Some(*mode)
}

impl Reader for Netpipe {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        if self.first_line.is_none() && opens(line.text) {
            self.first_line = Some(line.number);
        }
        if announces_rows(line.text) {
            self.end_table_without_rows(contents);
            self.table = Some(line.number);
            self.awaits_first_row = true;
        }
        if let Some(mode) = announced_mode(line.text) {
            self.announced = Some(mode);
        }
        if let Err(cause) = self.read_row(line, contents) {
            contents.report_damage(line.number, cause);
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        if let Some(line) = self.first_stray_row {
            contents.warn(
                line,
                "these rows of numbers are under no title of OSU or IMB, and are not NetPIPE's",
            );
        }
        self.end_tables(contents);
        self.end_table_without_rows(contents);
        if !self.has_rows
            && let Some(line) = self.first_line
        {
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

    /// The fields of a line, or `None` if it is no row of NetPIPE's table.
    fn fields<'a>(&mut self, line: &Line<'a>) -> Result<Option<Fields<'a>>, Damage> {
        let words = line.words();
        if let Some(fields) = console_fields(&words)? {
            return Ok(Some(fields));
        }
        if !is_row(&words) {
            return Ok(None);
        }
        if let Some(layout) = layout_of(&words)
            && self.file.as_ref().is_none_or(|(known, _)| *known != layout)
        {
            self.file = Some((layout, layout.shape()));
        }
        let Some((layout, shape)) = &mut self.file else {
            if words.len() > 1 {
                self.first_stray_row.get_or_insert(line.number);
            }
            return Ok(None);
        };
        shape.check(line, &words)?;
        Ok(Some(Fields {
            layout: *layout,
            size: words[0],
            rate: words[1],
            time: words[words.len() - 1],
        }))
    }

    /// Keeps the line if it is a row, and notes which table and mode it belongs to.
    fn read_row(&mut self, line: &Line, contents: &mut Contents) -> Result<(), Damage> {
        let Some(fields) = self.fields(line)? else {
            return Ok(());
        };
        let layout = fields.layout;
        let size = whole(fields.size)?;
        let rate = Printed::parse(fields.rate)?;
        let time = Printed::parse(fields.time)?;

        // An announcement holds for one table, and for its repetition in another layout.
        let inherited_mode = match self.rows.last() {
            Some(last) if last.size < size || last.layout != layout => last.mode,
            _ => Mode::default(),
        };
        let mode = self.announced.take().unwrap_or(inherited_mode);

        // Earlier tables are handed on before they could fill the room for rows.
        let starts_table = self.rows.last().is_some_and(|last| last.size >= size);
        if starts_table && layout == self.rows[0].layout && self.rows.len() > MAX_ROWS / 2 {
            self.end_tables(contents);
        }

        let follows_last = self
            .rows
            .last()
            .is_some_and(|last| last.layout == layout && last.size < size);
        let table = match self.table {
            Some(table) if follows_last || self.awaits_first_row => table,
            _ => line.number,
        };
        self.table = Some(table);
        self.has_rows = true;
        self.awaits_first_row = false;
        let row = Row {
            line: line.number,
            table,
            layout,
            mode,
            size,
            rate,
            time,
        };
        add_row(&mut self.rows, row)
    }

    /// Hands on a launch that announced its rows, and died before the first.
    fn end_table_without_rows(&mut self, contents: &mut Contents) {
        if let Some(table) = self.table
            && self.awaits_first_row
            && contents.has_crashed(table)
        {
            self.end_tables(contents);
            let (kernel, _) = self.announced.unwrap_or_default().kernel_and_meaning();
            Draft::new(LogFormat::Netpipe, kernel, table).finish(contents);
            self.has_rows = true;
        }
    }

    /// Hands on all tables so far. Where both the console and the file are there, only one counts.
    fn end_tables(&mut self, contents: &mut Contents) {
        let mut rows = std::mem::take(&mut self.rows);
        if !rows.iter().any(Row::is_from_console) {
            for row in &mut rows {
                if row.mode == Mode::PingPong {
                    row.mode = self.file_mode;
                }
            }
        } else if prefers_file(&rows, contents) {
            rows.retain(|row| !row.is_from_console());
        } else {
            rows.retain(Row::is_from_console);
        }
        for rows_of_table in rows.chunk_by(|a, b| a.table == b.table) {
            match table::draft(rows_of_table, contents) {
                Ok(draft) => draft.finish(contents),
                Err((line, damage)) => contents.report_damage(line, damage),
            }
        }
    }
}

/// Whether to use the file's rows and not the console's. The console repeats the file with fewer
/// digits, but only the console is sure of mode and size.
fn prefers_file(rows: &[Row], contents: &Contents) -> bool {
    let console_rows = rows.iter().filter(|row| row.is_from_console()).count();
    let has_crashed = rows
        .iter()
        .any(|row| row.is_from_console() && contents.has_crashed(row.table));
    let is_pingpong = rows.iter().all(|row| row.mode == Mode::PingPong);
    2 * console_rows == rows.len() && is_pingpong && !has_crashed
}

/// The fields of a row on NetPIPE 3's console, or `None` if the line is something else.
fn console_fields<'a>(words: &[&'a str]) -> Result<Option<Fields<'a>>, Damage> {
    if let [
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
    ] = *words
    {
        return Ok(Some(Fields {
            layout: Layout::Console3,
            size,
            rate,
            time,
        }));
    }
    if let [size, "bytes", ..] = *words
        && whole(size).is_ok()
        && words.get(3).is_none_or(|word| "times".starts_with(word))
    {
        return Err(Damage::Row(
            "the row is cut off, or holds no time".to_owned(),
        ));
    }
    Ok(None)
}

/// Recognises a row of an `np.out` by its decimals. No other tool prints as many.
fn layout_of(words: &[&str]) -> Option<Layout> {
    match words {
        [_, rate, time] if decimals(rate) > 2 || decimals(time) > 5 => Some(Layout::File3),
        [_, rate, _, _, _] if decimals(rate) > 2 => Some(Layout::File5),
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
    fn shape(self) -> RowShape {
        if self == Layout::File5 {
            RowShape::new(5, 2, 0)
        } else {
            RowShape::new(3, 8, 0)
        }
    }
}

impl Row {
    fn is_from_console(&self) -> bool {
        self.layout == Layout::Console3
    }

    /// The printed time, in seconds.
    fn seconds(&self) -> f64 {
        let exponent = if self.layout == Layout::File3 { 0 } else { -6 };
        self.time.scaled(exponent)
    }

    /// How many bit/s one unit of the rate must be, for size, rate and time to agree.
    fn implied_unit(&self) -> f64 {
        8.0 * self.size as f64 / self.seconds() / self.rate.value()
    }

    /// How far rounding may have moved [`Row::implied_unit`], as a fraction of it.
    fn uncertainty(&self) -> f64 {
        self.rate.uncertainty() + self.time.uncertainty()
    }
}
