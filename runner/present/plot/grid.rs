//! All comparisons at a glance: a row for each pair of cells, a column for each size, a colour for the change.

use itertools::Itertools;

use super::{Anchor, Interval, Svg, WIDTH, shortened, text_width};
use crate::text::{change, units};

/// With more sizes, a square stands for several.
const MOST_COLUMNS: usize = 24;
const PITCH: f64 = 22.0;
/// The factor at which the colour is fullest.
const FULL_COLOUR: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    WithinMargin,
    Undecided,
    Decided,
    FailsGate,
}

#[derive(Debug)]
pub struct Square {
    /// None for a kernel that has no size.
    pub size: Option<u64>,
    /// Above 1 where the new side is worse.
    pub slowdown: f64,
    pub interval: Option<Interval>,
    pub standing: Standing,
    pub tip: String,
}

#[derive(Debug)]
pub struct GridRow {
    pub name: String,
    pub filter: String,
    pub squares: Vec<Square>,
}

/// The rows of one comparison.
#[derive(Debug)]
pub struct Block {
    pub title: String,
    /// The settings that all its rows have, if their names leave them out.
    pub shared: String,
    pub rows: Vec<GridRow>,
}

/// `unit` chooses the words of the legend.
pub fn grid(blocks: &[Block], unit: &str) -> Svg {
    let mut svg = Svg::default();
    svg.record(
        &[
            "comparison",
            "cell",
            "decided",
            "size",
            "slowdown",
            "ci_low",
            "ci_high",
        ],
        &[],
    );
    let mut y = 0.0;
    for alike in blocks.chunk_by(|one, other| one.title == other.title) {
        svg.group("heading", "");
        svg.text(
            0.0,
            y + 12.0,
            Anchor::Start,
            &shortened(&alike[0].title, WIDTH * 0.9),
        );
        svg.end();
        y += 18.0;
        for block in alike {
            y = block.draw(&mut svg, y) + 6.0;
        }
    }
    let mut keys = vec![
        ("better", format!("▲ {}", change::direction(0.5, unit))),
        ("worse", format!("▼ {}", change::direction(2.0, unit))),
        ("blank", "? undecided".to_owned()),
    ];
    let mut squares = blocks
        .iter()
        .flat_map(|block| &block.rows)
        .flat_map(|row| &row.squares);
    if squares.any(|square| square.standing == Standing::WithinMargin) {
        keys.push(("within", "= no worse than the margin".to_owned()));
    }
    let mut x = 0.0;
    for (class, name) in keys {
        svg.rect(class, (x, y), (11.0, 11.0), "");
        svg.text(x + 14.0, y + 10.0, Anchor::Start, &name);
        x += text_width(&name) + 22.0;
    }
    svg.height = y + 15.0;
    svg
}

impl Block {
    /// The first size of each column.
    fn columns(&self) -> Vec<u64> {
        let sizes = self
            .rows
            .iter()
            .flat_map(|row| &row.squares)
            .filter_map(|square| square.size);
        let sizes = sizes.sorted().dedup().collect_vec();
        if sizes.len() <= MOST_COLUMNS {
            return sizes;
        }
        let log = |size: u64| (size.max(1) as f64).log2();
        let (first, last) = (log(sizes[0]), log(sizes[sizes.len() - 1]));
        // Whole doublings, or halves and quarters of one, so that columns begin at round sizes.
        let step = ((last - first) / (MOST_COLUMNS - 1) as f64)
            .log2()
            .ceil()
            .exp2();
        sizes
            .into_iter()
            .dedup_by(|&a, &b| (log(a) / step).floor() == (log(b) / step).floor())
            .collect()
    }

    /// Returns where it ends.
    fn draw(&self, svg: &mut Svg, mut top: f64) -> f64 {
        let columns = self.columns();
        let widest = self
            .rows
            .iter()
            .map(|row| text_width(&row.name))
            .fold(0.0, f64::max)
            + 8.0;
        // Long names go above their rows, where they have the whole width.
        let beside = widest <= (WIDTH - 50.0 * columns.len().max(1) as f64).max(130.0);
        let left = if beside { widest } else { 0.0 };
        let width = (WIDTH - left) / columns.len().max(1) as f64;

        if !self.shared.is_empty() {
            svg.text(
                0.0,
                top + 12.0,
                Anchor::Start,
                &shortened(&self.shared, WIDTH),
            );
            top += 16.0;
        }
        let (mut y, mut taken) = (top + if columns.is_empty() { 0.0 } else { 16.0 }, f64::MIN);
        for (index, name) in columns.iter().map(|&size| units::size(size)).enumerate() {
            let (middle, half) = (
                left + width * (index as f64 + 0.5),
                text_width(&name) / 2.0 - 2.0,
            );
            if middle - half >= taken.max(0.0) && middle + half <= WIDTH + 3.0 {
                svg.text(middle, y - 4.0, Anchor::Middle, &name);
                taken = middle + half + if width < 40.0 { 12.0 } else { 2.0 };
            }
        }
        for row in &self.rows {
            svg.group("row", &row.filter);
            if beside {
                svg.text(left - 6.0, y + 14.0, Anchor::End, &row.name);
            } else {
                svg.text(0.0, y + 12.0, Anchor::Start, &shortened(&row.name, WIDTH));
                y += 16.0;
            }
            let cell = [&self.shared, &row.name]
                .iter()
                .filter(|part| !part.is_empty())
                .join(", ");
            for square in &row.squares {
                let decided = (square.standing != Standing::Undecided).to_string();
                let (low, high) = square.interval.map(|ends| (ends.low, ends.high)).unzip();
                let numbers = [
                    square.size.map(|size| size as f64),
                    Some(square.slowdown),
                    low,
                    high,
                ];
                svg.record(&[&self.title, &cell, &decided], &numbers);
            }
            let column = |square: &&Square| {
                columns
                    .partition_point(|&first| Some(first) <= square.size)
                    .checked_sub(1)
            };
            for (column, squares) in &row.squares.iter().chunk_by(column) {
                let Some(square) = squares.max_by(|a, b| {
                    a.standing
                        .cmp(&b.standing)
                        .then(a.least().total_cmp(&b.least()))
                }) else {
                    continue;
                };
                match column {
                    Some(column) => square.draw(svg, (left + width * column as f64, y), width),
                    None => square.draw(svg, (left, y), WIDTH - left),
                }
            }
            svg.end();
            y += PITCH;
        }
        y
    }
}

impl Square {
    /// The least change that its interval allows.
    fn least(&self) -> f64 {
        self.interval
            .map_or(1.0, |ends| ends.low.max(1.0 / ends.high))
    }

    fn draw(&self, svg: &mut Svg, (x, y): (f64, f64), pitch: f64) {
        let (width, height) = (pitch - 2.0, PITCH - 2.0);
        let (class, arrow) = if self.slowdown > 1.0 {
            ("worse", "▼")
        } else {
            ("better", "▲")
        };
        let depth = 0.2
            + 0.55
                * (self.slowdown.ln().abs() / FULL_COLOUR.ln())
                    .sqrt()
                    .min(1.0);
        let (ground, sign) = match self.standing {
            Standing::Decided | Standing::FailsGate => ("clear", arrow),
            Standing::Undecided => ("blank", "?"),
            Standing::WithinMargin => ("within", "="),
        };
        // An undecided point has its colour only along its lower edge.
        let filled = if self.standing >= Standing::Decided {
            height
        } else {
            3.0
        };
        svg.put(format_args!(
            r#"<rect class="{class}" x="{x:.1}" y="{:.1}" width="{width:.1}" height="{filled}" opacity="{depth:.2}"/>"#,
            y + height - filled
        ));
        svg.rect(ground, (x, y), (width, height), &self.tip);
        let full = format!("{arrow}{}", change::amount(self.slowdown));
        let fits = self.standing >= Standing::Decided && text_width(&full) * 0.9 <= width;
        let (middle, text) = (x + width / 2.0, if fits { &full } else { sign });
        svg.put(format_args!(
            r#"<text class="amount" x="{middle:.1}" y="{:.1}">{text}</text>"#,
            y + 14.0
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_square_of_several_sizes_shows_the_one_that_fails_the_gate_beside_a_greater_gain() {
        let square = |size: u64| {
            let (slowdown, standing) = if size == 1050 {
                (1.15, Standing::FailsGate)
            } else {
                (0.5, Standing::Decided)
            };
            let interval = Some(Interval {
                low: slowdown * 0.99,
                high: slowdown * 1.01,
            });
            Square {
                size: Some(size),
                slowdown,
                interval,
                standing,
                tip: String::new(),
            }
        };
        let row = GridRow {
            name: "k".into(),
            filter: String::new(),
            squares: (1000..1100).map(square).collect(),
        };
        let drawn = format!(
            "{:?}",
            grid(
                &[Block {
                    title: "t".into(),
                    shared: String::new(),
                    rows: vec![row]
                }],
                "s"
            )
        );
        assert_eq!(
            drawn.matches('▼').count(),
            2,
            "the legend's and the square's: {drawn}"
        );
    }
}
