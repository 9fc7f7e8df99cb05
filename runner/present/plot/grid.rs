//! Draws all comparisons at a glance: a row for each pair of cells, a column for each size, and a
//! colour for the change.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{Anchor, Interval, Svg, WIDTH, max_text_width, shortened, text_width};
use crate::base::text::{change, units};

/// With more sizes than this, a square stands for several.
const MAX_COLUMNS: usize = 24;
/// The distance from one row to the next.
const PITCH: f64 = 22.0;
/// The factor at which the colour is fullest.
const FULL_COLOUR: f64 = 10.0;
/// Names stand beside their rows if they leave this much width for each column.
const MIN_COLUMN_WIDTH: f64 = 50.0;
/// Names up to this wide stand beside their rows, however many columns there are.
const SHORT_NAME_WIDTH: f64 = 130.0;

/// How far a square's change is established. Where several sizes share a square, the greatest
/// standing shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SquareStanding {
    WithinMargin,
    Undecided,
    Decided,
    FailsGate,
}

/// One compared point.
#[derive(Debug)]
pub struct Square {
    /// The size in bytes, or `None` for a kernel that has no size.
    pub size: Option<u64>,
    /// A factor that is above 1 where the new side is worse.
    pub slowdown: f64,
    pub interval: Option<Interval>,
    pub standing: SquareStanding,
    pub tip: String,
}

/// One cell against its baseline, with the squares in ascending order of size.
#[derive(Debug)]
pub struct GridRow {
    pub name: String,
    pub filter: String,
    pub squares: Vec<Square>,
}

/// The rows of one comparison.
#[derive(Debug)]
pub struct GridBlock {
    pub title: String,
    /// The settings that all its rows have, if their names leave them out.
    pub shared: String,
    pub rows: Vec<GridRow>,
}

/// Draws the blocks, with one heading over neighbours that share a title. `unit` chooses the words
/// of the legend.
pub fn grid(blocks: &[GridBlock], unit: &str) -> Svg {
    let mut svg = Svg::default();
    let heads = [
        "comparison",
        "cell",
        "decided",
        "size",
        "slowdown",
        "ci_low",
        "ci_high",
    ];
    svg.record(&heads, &[]);
    let mut y = 0.0;
    for same_title in blocks.chunk_by(|one, other| one.title == other.title) {
        let title = shortened(&same_title[0].title, WIDTH * 0.9);
        svg.group("heading", "");
        svg.text(0.0, y + 12.0, Anchor::Start, &title);
        svg.end();
        y += 18.0;
        for block in same_title {
            y = block.draw(&mut svg, y) + 6.0;
        }
    }
    draw_legend(&mut svg, blocks, unit, y);
    svg.height = y + 15.0;
    svg
}

fn draw_legend(svg: &mut Svg, blocks: &[GridBlock], unit: &str, y: f64) {
    let mut entries = vec![
        ("better", format!("▲ {}", change::direction(0.5, unit))),
        ("worse", format!("▼ {}", change::direction(2.0, unit))),
        ("blank", "? undecided".to_owned()),
    ];
    let mut squares = blocks.iter().flat_map(GridBlock::squares);
    if squares.any(|square| square.standing == SquareStanding::WithinMargin) {
        entries.push(("within", "= no worse than the margin".to_owned()));
    }
    let mut x = 0.0;
    for (class, name) in entries {
        svg.rect(class, (x, y), (11.0, 11.0), "");
        svg.text(x + 14.0, y + 10.0, Anchor::Start, &name);
        x += text_width(&name) + 22.0;
    }
}

/// Where the columns of one block lie.
struct Columns {
    /// The first size of each column. There are none for a kernel that has no size.
    sizes: Vec<u64>,
    left: f64,
    /// The width of one column.
    width: f64,
}

impl Columns {
    /// Writes the sizes above the columns, as many as have room. `top` is the top of the first row.
    fn draw_heads(&self, svg: &mut Svg, top: f64) {
        let gap = if self.width < 40.0 { 12.0 } else { 2.0 };
        let mut free_from = f64::MIN;
        for (index, &size) in self.sizes.iter().enumerate() {
            let name = units::size(size);
            let middle = self.left + self.width * (index as f64 + 0.5);
            let half_width = text_width(&name) / 2.0 - 2.0;
            if middle - half_width >= free_from.max(0.0) && middle + half_width <= WIDTH + 3.0 {
                svg.text(middle, top - 4.0, Anchor::Middle, &name);
                free_from = middle + half_width + gap;
            }
        }
    }

    /// The index of a square's column, or `None` for a square without a size.
    fn index_of(&self, square: &Square) -> Option<usize> {
        let size = square.size?;
        self.sizes
            .partition_point(|&first| first <= size)
            .checked_sub(1)
    }

    /// Draws the gravest square of each column. A square without a size takes the whole row.
    fn draw_squares(&self, svg: &mut Svg, squares: &[Square], y: f64) {
        for (column, sharing) in &squares.iter().chunk_by(|square| self.index_of(square)) {
            let Some(gravest) = sharing.max_by(|one, other| one.compare_gravity(other)) else {
                continue;
            };
            match column {
                Some(column) => {
                    let x = self.left + self.width * column as f64;
                    gravest.draw(svg, (x, y), self.width);
                }
                None => gravest.draw(svg, (self.left, y), WIDTH - self.left),
            }
        }
    }
}

impl GridBlock {
    fn squares(&self) -> impl Iterator<Item = &Square> {
        self.rows.iter().flat_map(|row| &row.squares)
    }

    /// The first size of each column.
    fn column_sizes(&self) -> Vec<u64> {
        let mut sizes = self
            .squares()
            .filter_map(|square| square.size)
            .sorted()
            .dedup()
            .collect_vec();
        if sizes.len() <= MAX_COLUMNS {
            return sizes;
        }
        let log = |size: u64| (size.max(1) as f64).log2();
        let doublings = log(sizes[sizes.len() - 1]) - log(sizes[0]);
        let min_step = doublings / (MAX_COLUMNS - 1) as f64;
        // A column spans whole doublings, or a half or quarter of one, so that it begins at a round
        // size.
        let step = min_step.log2().ceil().exp2();
        sizes.dedup_by_key(|size| (log(*size) / step).floor());
        sizes
    }

    /// Draws the block below `top`, and returns where it ends.
    fn draw(&self, svg: &mut Svg, top: f64) -> f64 {
        let sizes = self.column_sizes();
        let count = sizes.len().max(1) as f64;
        let name_width = max_text_width(self.rows.iter().map(|row| &row.name)) + 8.0;
        // Long names go above their rows, where they have the whole width.
        let names_beside = name_width <= (WIDTH - MIN_COLUMN_WIDTH * count).max(SHORT_NAME_WIDTH);
        let left = if names_beside { name_width } else { 0.0 };
        let columns = Columns {
            sizes,
            left,
            width: (WIDTH - left) / count,
        };

        let mut y = top;
        if !self.shared.is_empty() {
            let shared = shortened(&self.shared, WIDTH);
            svg.text(0.0, y + 12.0, Anchor::Start, &shared);
            y += 16.0;
        }
        if !columns.sizes.is_empty() {
            y += 16.0;
            columns.draw_heads(svg, y);
        }
        for row in &self.rows {
            svg.group("row", &row.filter);
            if names_beside {
                svg.text(left - 6.0, y + 14.0, Anchor::End, &row.name);
            } else {
                svg.text(0.0, y + 12.0, Anchor::Start, &shortened(&row.name, WIDTH));
                y += 16.0;
            }
            self.record(svg, row);
            columns.draw_squares(svg, &row.squares, y);
            svg.end();
            y += PITCH;
        }
        y
    }

    /// Adds all the row's squares to the drawing's data, including those that another square hides.
    fn record(&self, svg: &mut Svg, row: &GridRow) {
        let cell = [&self.shared, &row.name]
            .iter()
            .filter(|part| !part.is_empty())
            .join(", ");
        for square in &row.squares {
            let decided = (square.standing != SquareStanding::Undecided).to_string();
            let numbers = [
                square.size.map(|size| size as f64),
                Some(square.slowdown),
                square.interval.map(|ends| ends.low),
                square.interval.map(|ends| ends.high),
            ];
            svg.record(&[&self.title, &cell, &decided], &numbers);
        }
    }
}

impl Square {
    /// The least change that the square's interval allows.
    fn least(&self) -> f64 {
        self.interval
            .map_or(1.0, |ends| ends.low.max(1.0 / ends.high))
    }

    /// Orders squares by their standing, and then by how large their change surely is.
    fn compare_gravity(&self, other: &Square) -> Ordering {
        let by_change = self.least().total_cmp(&other.least());
        self.standing.cmp(&other.standing).then(by_change)
    }

    /// How deep the square's colour is, which grows with its change.
    fn opacity(&self) -> f64 {
        let share_of_full = self.slowdown.ln().abs() / FULL_COLOUR.ln();
        0.2 + 0.55 * share_of_full.sqrt().min(1.0)
    }

    fn draw(&self, svg: &mut Svg, (x, y): (f64, f64), column_width: f64) {
        let width = column_width - 2.0;
        let height = PITCH - 2.0;
        let is_decided = self.standing >= SquareStanding::Decided;
        let is_worse = self.slowdown > 1.0;
        let class = if is_worse { "worse" } else { "better" };
        let arrow = if is_worse { "▼" } else { "▲" };
        let (background, sign) = match self.standing {
            SquareStanding::Decided | SquareStanding::FailsGate => ("clear", arrow),
            SquareStanding::Undecided => ("blank", "?"),
            SquareStanding::WithinMargin => ("within", "="),
        };

        // A square without a decided change has its colour only along its lower edge.
        let filled = if is_decided { height } else { 3.0 };
        let opacity = self.opacity();
        svg.put(format_args!(
            r#"<rect class="{class}" x="{x:.1}" y="{:.1}" width="{width:.1}" height="{filled}" opacity="{opacity:.2}"/>"#,
            y + height - filled
        ));
        svg.rect(background, (x, y), (width, height), &self.tip);

        let amount = format!("{arrow}{}", change::amount(self.slowdown));
        let shows_amount = is_decided && text_width(&amount) * 0.9 <= width;
        let text = if shows_amount { &amount } else { sign };
        let middle = x + width / 2.0;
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
                (1.15, SquareStanding::FailsGate)
            } else {
                (0.5, SquareStanding::Decided)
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
                &[GridBlock {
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
