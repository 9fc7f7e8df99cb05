//! The output formats. Each command offers some of them, and all commands spell them alike.

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use miette::{Result, bail};

use super::Document;
use super::export::{RowFormat, RowSink};
use super::terminal::print;

/// A value of `--format`. The comments on the variants are help text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Plain text, for a terminal or for mail
    #[value(alias = "txt")]
    Text,
    /// Markdown, for a pull request or a job summary
    #[value(alias = "markdown")]
    Md,
    /// One page that works offline
    Html,
    /// An array of objects
    Json,
    /// Rows under a line of column names
    Csv,
    /// JUnit XML, with a test case for each point
    Junit,
    /// Which CPU each thread was on, as a trace that Perfetto opens
    Perfetto,
}

impl Format {
    /// The formats of a whole report.
    pub const REPORT: [Format; 3] = [Format::Html, Format::Md, Format::Text];
    /// The formats of a list, such as that of a plan's cells.
    pub const LIST: [Format; 2] = [Format::Text, Format::Json];
    /// The formats of a result that is both a document and rows, which [`Format::print`] prints.
    pub const RESULT: [Format; 5] = [
        Format::Text,
        Format::Md,
        Format::Html,
        Format::Json,
        Format::Csv,
    ];

    /// The parser of `--format` for a command that offers these formats.
    pub fn parser(offered: &[Format]) -> impl TypedValueParser<Value = Format> + use<> {
        PossibleValuesParser::new(offered.iter().filter_map(Format::to_possible_value))
            .try_map(|name| Format::from_str(&name, true))
    }

    /// Whether the format has no place for warnings, which then go to standard error.
    pub fn is_for_programs(self) -> bool {
        !Format::REPORT.contains(&self)
    }

    /// How rows are written in this format, if it is one for rows.
    pub fn for_rows(self) -> Option<RowFormat> {
        match self {
            Format::Json => Some(RowFormat::Json),
            Format::Csv => Some(RowFormat::Csv),
            _ => None,
        }
    }

    /// Prints the `document` in a format for people, and the `rows` in a format for programs.
    pub fn print(
        self,
        document: impl FnOnce() -> Document,
        rows: impl FnOnce(RowSink) -> std::io::Result<()>,
    ) -> Result<()> {
        if let Some(row_format) = self.for_rows() {
            return print(|out| rows(RowSink(row_format, out)));
        }
        let text = match self {
            Format::Text => document().text(),
            Format::Md => document().short_markdown(),
            Format::Html => document().html()?,
            Format::Junit => bail!("only `compare` writes JUnit"),
            _ => bail!("only `export` writes traces"),
        };
        print(|out| out.write_all(text.as_bytes()))
    }
}
