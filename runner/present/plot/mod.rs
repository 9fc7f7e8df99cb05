//! Draws plots as SVG. This file has the drawing itself and what all plots share; each submodule
//! draws one kind of plot. Nothing here knows about runs.
//!
//! The plots are written by hand because the page needs what plotting crates do not give: colours
//! that come from a style sheet, so that one drawing serves light, dark and print, and a title on
//! each mark, so that values show on hover without a script.

mod axis;
mod cpus;
mod dots;
mod grid;
mod heat;
mod lines;

use std::fmt::Write;

use itertools::Itertools;
use unicode_width::UnicodeWidthChar;

pub use axis::{Spacing, Ticks};
pub use cpus::{Share, SharePart, ThreadCpus, Track, placement, shares, timeline};
pub use grid::{GridBlock, GridRow, Square, SquareStanding, grid};
pub use heat::{HeatMap, histogram};
pub use lines::{Plot, PlotLine};

use crate::analysis::stats::Interval;
use crate::base::text::escape::{Xml, guard};

/// How many series the palette can tell apart.
pub const COLOURS: usize = 6;

/// The width of every plot. It is the same for all, so that their text has one size on the page.
const WIDTH: f64 = 420.0;

/// One value with what is known about it.
#[derive(Debug, Clone, Default)]
pub struct Mark {
    pub value: f64,
    pub interval: Option<Interval>,
    /// The values of the single launches, which are drawn as dots.
    pub launches: Vec<f64>,
    /// The text that is shown on hover.
    pub tip: String,
}

impl Mark {
    /// Puts the name of the mark's place before its tip, unless that name is empty.
    pub fn at(mut self, place: &str) -> Mark {
        if !place.is_empty() {
            self.tip = format!("{place}: {}", self.tip);
        }
        self
    }

    /// The value and the ends of its interval.
    fn numbers(&self) -> [Option<f64>; 3] {
        [
            Some(self.value),
            self.interval.map(|ends| ends.low),
            self.interval.map(|ends| ends.high),
        ]
    }

    /// All values that the mark draws, and that its axis must therefore reach.
    fn extent(&self) -> impl Iterator<Item = f64> {
        let ends = self
            .interval
            .into_iter()
            .flat_map(|Interval { low, high }| [low, high]);
        ends.chain([self.value])
            .chain(self.launches.iter().copied())
    }
}

/// What ratios are read against: a line at 1, and the band that a margin allows.
#[derive(Debug, Clone, Copy)]
pub struct Parity {
    pub band: Option<(f64, f64)>,
}

/// A drawing, still without the `<svg>` element around it.
#[derive(Debug, Clone, Default)]
pub struct Svg {
    height: f64,
    body: String,
    /// The numbers that are drawn, as CSV, which the page offers for download.
    data: String,
}

/// Which part of a text lies at its x.
#[derive(Debug, Clone, Copy)]
enum Anchor {
    Start,
    Middle,
    End,
}

/// One entry of a plot's legend.
struct LegendEntry<'a> {
    colour: usize,
    name: &'a str,
    /// The tokens by which the page's filter hides it.
    filter: &'a str,
}

impl Svg {
    /// The drawing as an element of a page that holds the plots' style sheet.
    pub fn inline(&self, label: &str) -> String {
        let Svg { height, body, data } = self;
        let label = Xml(label);
        let data = Xml(data);
        format!(
            r#"<svg class="plot" viewBox="0 0 {WIDTH} {height:.0}" role="img" aria-label="{label}" data-csv="{data}">{body}</svg>"#
        )
    }

    /// The drawing as a file of its own, with a heading and a background.
    pub fn standalone(&self, label: &str, style: &str) -> String {
        let width = WIDTH + 16.0;
        let height = self.height.round() + 36.0;
        let heading = shortened(label, WIDTH - 20.0);
        let label = Xml(label);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"plot\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"-8 -28 {width} {height}\" role=\"img\" aria-label=\"{label}\"><style>{}</style>\
             <rect class=\"paper\" x=\"-8\" y=\"-28\" width=\"{width}\" height=\"{height}\" rx=\"6\"/>\
             <text class=\"heading\" y=\"-10\">{}</text>{}</svg>\n",
            Xml(style),
            Xml(&heading),
            self.body
        )
    }

    /// Adds a row to the drawing's data: the texts, and then the numbers. The first row names the
    /// columns.
    fn record(&mut self, texts: &[&str], numbers: &[Option<f64>]) {
        let texts = texts.iter().map(|text| csv_text(text));
        let numbers = numbers.iter().map(|&number| csv_number(number));
        self.data += &texts.chain(numbers).join(",");
        self.data.push('\n');
    }

    /// Appends markup, which must already be escaped.
    fn put(&mut self, markup: std::fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        let _ = self.body.write_fmt(markup);
    }

    fn text(&mut self, x: f64, y: f64, anchor: Anchor, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
        };
        self.put(format_args!(
            r#"<text x="{x:.1}" y="{y:.1}"{anchor}>{}</text>"#,
            Xml(text)
        ));
    }

    fn path(&mut self, class: &str, path: &str) {
        if !path.is_empty() {
            self.put(format_args!(r#"<path class="{class}" d="{path}"/>"#));
        }
    }

    fn rect(&mut self, class: &str, (x, y): (f64, f64), (width, height): (f64, f64), tip: &str) {
        self.put(format_args!(
            r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#
        ));
        self.close("rect", tip);
    }

    /// Ends an element's opening tag, gives the element its tip if there is one, and ends the
    /// element.
    fn close(&mut self, element: &str, tip: &str) {
        match tip {
            "" => self.body.push_str("/>"),
            _ => self.put(format_args!("><title>{}</title></{element}>", Xml(tip))),
        }
    }

    /// Opens a group that has a series' colour, and that the page's filter can hide.
    fn begin(&mut self, colour: usize, filter: &str) {
        self.group(&format!("s{}", colour % COLOURS), filter);
    }

    /// Opens a group of this class, which the page's filter can hide.
    fn group(&mut self, class: &str, filter: &str) {
        self.put(format_args!(r#"<g class="{class}""#));
        if !filter.is_empty() {
            self.put(format_args!(r#" data-filter="{}""#, Xml(filter)));
        }
        self.body.push('>');
    }

    /// Closes the group that was opened last.
    fn end(&mut self) {
        self.body.push_str("</g>");
    }

    /// Draws a series' marker. Each colour has its own shape, for print and for readers who cannot
    /// tell the colours apart.
    fn marker(&mut self, colour: usize, x: f64, y: f64, tip: &str) {
        let shape = match colour % COLOURS {
            0 => "m-2.7 0a2.7 2.7 0 1 0 5.4 0a2.7 2.7 0 1 0-5.4 0",
            1 => "m-2.4-2.4h4.8v4.8h-4.8z",
            2 => "m0-3.4l3.2 5.8h-6.4z",
            3 => "m0-3.4l3.4 3.4l-3.4 3.4l-3.4-3.4z",
            4 => "m0 3.4l3.2-5.8h-6.4z",
            _ => "m-1-3.2h2v2.2h2.2v2h-2.2v2.2h-2v-2.2h-2.2v-2h2.2z",
        };
        self.put(format_args!(
            r#"<path class="mark" d="M{x:.3} {y:.2}{shape}""#
        ));
        self.close("path", tip);
    }

    /// Draws the entries that have a name from the top, in as many rows as they need, and returns
    /// the height that they take.
    fn legend<'a>(&mut self, entries: impl Iterator<Item = LegendEntry<'a>>) -> f64 {
        let mut x = 0.0;
        let mut y = 12.0;
        let mut height = 0.0;
        for entry in entries.filter(|entry| !entry.name.is_empty()) {
            let name = shortened(entry.name, WIDTH - 20.0);
            let width = 14.0 + text_width(&name);
            if x > 0.0 && x + width > WIDTH {
                x = 0.0;
                y += 16.0;
            }
            self.group(&format!("s{} key", entry.colour % COLOURS), entry.filter);
            self.marker(entry.colour, x + 5.0, y - 4.0, "");
            self.text(x + 14.0, y, Anchor::Start, &name);
            self.end();
            x += width + 12.0;
            height = y + 6.0;
        }
        height
    }
}

/// A text as a field of CSV, which a spreadsheet does not take for a formula.
fn csv_text(text: &str) -> String {
    let text = guard(text);
    if text.contains([',', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.into_owned()
    }
}

/// A number as a field of CSV: a whole number in full, and any other with six digits.
fn csv_number(number: Option<f64>) -> String {
    match number {
        Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => whole.to_string(),
        Some(number) if number.is_finite() => format!("{number:.5e}"),
        _ => String::new(),
    }
}

/// The width of a text in pixels. It is a generous guess, since the reader's font is not known.
fn text_width(text: &str) -> f64 {
    text.chars().map(character_width).sum()
}

fn character_width(character: char) -> f64 {
    match character {
        ' ' | 'i' | 'l' | 'j' | '.' | ',' | ':' => 3.8,
        'f' | 'r' | 't' | '-' | '/' | '(' | ')' => 4.8,
        'm' | 'w' | 'M' | 'W' | '%' | '=' | '<' | '>' | '+' | '×' | '…' => 11.0,
        'A'..='Z' => 8.4,
        _ => 7.5 * character.width().unwrap_or(0) as f64,
    }
}

/// The width of the widest text.
fn max_text_width(texts: impl IntoIterator<Item: AsRef<str>>) -> f64 {
    texts
        .into_iter()
        .map(|text| text_width(text.as_ref()))
        .fold(0.0, f64::max)
}

/// Cuts as much out of the text's middle as it must lose to fit the width. Names mostly differ at
/// their ends.
fn shortened(text: &str, width: f64) -> String {
    if text_width(text) <= width {
        return text.to_owned();
    }
    let characters: Vec<char> = text.chars().collect();
    let fitting = (characters.len() as f64 * width / text_width(text)) as usize;
    // The ellipsis takes the place of one character.
    let kept = fitting.saturating_sub(1);
    let head = &characters[..kept / 2];
    let tail = &characters[characters.len() - kept.div_ceil(2)..];
    head.iter().chain(&['…']).chain(tail).collect()
}

/// The least and the greatest of the finite values.
pub fn bounds(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let mut finite = values.into_iter().filter(|value| value.is_finite());
    let mut low = finite.next()?;
    let mut high = low;
    for value in finite {
        low = low.min(value);
        high = high.max(value);
    }
    Some((low, high))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_its_ends() {
        assert_eq!(shortened("node-in-the-far-rack-017", 70.0), "node-…k-017");
        assert_eq!(shortened("short", 70.0), "short");
    }
}
