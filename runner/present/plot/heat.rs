//! Draws an N x N matrix of ranks or hosts as a heat map, and its values as a histogram in the same
//! colours.

use itertools::Itertools;

use super::axis::PlotAxis;
use super::{Anchor, Spacing, Svg, Ticks, WIDTH, shortened, text_width};
use crate::base::text::escape::Xml;
use crate::base::text::units::{self, SharedUnit};

/// The number of colours in the scale.
const SHADES: usize = 24;

/// The width and the height of a map.
const SIDE: f64 = 272.0;
const TOP: f64 = 6.0;
/// Where a map of ranks begins, after the numbers of its rows.
const RANKS_LEFT: f64 = 46.0;
/// Where a map of hosts begins, after the names of its rows.
const HOSTS_LEFT: f64 = 62.0;

/// Beyond this many ranks, a square stands for a block of pairs.
const MAX_SQUARES: usize = 160;
/// The most rows of a map of ranks that get a number.
const MAX_NUMBERED_ROWS: usize = 8;
/// The most rows of a map of hosts that get a name.
const MAX_NAMED_ROWS: usize = 16;
/// A histogram's axis reaches at least this many pairs. With fewer, its ticks would be fractions of
/// a pair.
const MIN_HISTOGRAM_PAIRS: f64 = 5.0;

/// A matrix of values with its colour scale.
#[derive(Debug)]
pub struct HeatMap<'a> {
    /// The values by sender, and then by receiver.
    pub values: &'a [Vec<Option<f64>>],
    /// Each rank's host, where known.
    pub hosts: &'a [String],
    pub unit: &'a str,
    pub lower_is_better: bool,
    /// The values at the ends of the colour scale.
    pub reach: (f64, f64),
}

impl HeatMap<'_> {
    /// How many ranks a square's side stands for.
    pub fn block(&self) -> usize {
        self.values.len().div_ceil(MAX_SQUARES).max(1)
    }

    /// The worst value of each block, so that one bad pair still shows.
    fn squares(&self) -> Vec<Vec<Option<f64>>> {
        let block = self.block();
        let mut squares = Vec::new();
        for rows in self.values.chunks(block) {
            let first_columns = (0..self.values.len()).step_by(block);
            squares.push(
                first_columns
                    .map(|first| self.worst_of_block(rows, first))
                    .collect(),
            );
        }
        squares
    }

    fn worst_of_block(&self, rows: &[Vec<Option<f64>>], first_column: usize) -> Option<f64> {
        let values = rows
            .iter()
            .flat_map(|row| row.iter().skip(first_column).take(self.block()))
            .flatten()
            .copied();
        if self.lower_is_better {
            values.reduce(f64::max)
        } else {
            values.reduce(f64::min)
        }
    }

    /// Where a value lies on the scale, from 0 for the lowest values to the last shade for the
    /// highest.
    fn shade(&self, value: f64) -> usize {
        let (low, high) = self.reach;
        if high > low {
            let fraction = (value - low) / (high - low);
            ((fraction * SHADES as f64) as usize).min(SHADES - 1)
        } else {
            SHADES / 2
        }
    }

    /// The colour of a shade. Dark is always bad. The scale is even in lightness, and runs from
    /// blue to yellow.
    fn colour(&self, shade: usize) -> String {
        /// The red, green and blue of the colours between which the scale is interpolated.
        const STOPS: [[f64; 3]; 4] = [
            [38.0, 40.0, 110.0],
            [42.0, 116.0, 150.0],
            [104.0, 184.0, 132.0],
            [248.0, 232.0, 110.0],
        ];
        let lightness = if self.lower_is_better {
            SHADES - 1 - shade
        } else {
            shade
        };
        let position = lightness as f64 / (SHADES - 1) as f64 * (STOPS.len() - 1) as f64;
        let stop = (position as usize).min(STOPS.len() - 2);
        let fraction = position - stop as f64;

        let mut colour = "#".to_owned();
        for (from, to) in STOPS[stop].into_iter().zip(STOPS[stop + 1]) {
            let channel = (from + (to - from) * fraction) as u8;
            colour += &format!("{channel:02x}");
        }
        colour
    }

    /// Names the rank, or the block of ranks, of the row or column with this index.
    fn name(&self, square: usize) -> String {
        let block = self.block();
        let first = square * block;
        if block > 1 {
            let last = (first + block).min(self.values.len()) - 1;
            return format!("ranks {first}-{last}");
        }
        match self.hosts.get(first) {
            Some(host) => format!("rank {first} on {}", units::one_line(host)),
            None => format!("rank {first}"),
        }
    }

    /// Draws the map of the pairs of ranks.
    pub fn draw(&self) -> Svg {
        let mut svg = Svg {
            height: TOP + SIDE + 38.0,
            ..Svg::default()
        };
        let count = self.values.len().div_ceil(self.block());
        let names = (0..count).map(|square| self.name(square)).collect();
        self.draw_squares(&mut svg, RANKS_LEFT, names);

        let stride = [1, 2, 4, 10, 20]
            .into_iter()
            .find(|stride| count <= MAX_NUMBERED_ROWS * stride)
            .unwrap_or(20);
        let bottom = TOP + SIDE;
        for square in (0..count).step_by(stride) {
            let middle = SIDE * (square as f64 + 0.5) / count as f64;
            let rank = (square * self.block()).to_string();
            svg.text(RANKS_LEFT - 5.0, TOP + middle + 4.0, Anchor::End, &rank);
            svg.text(RANKS_LEFT + middle, bottom + 15.0, Anchor::Middle, &rank);
        }
        let centre = RANKS_LEFT + SIDE / 2.0;
        svg.text(centre, bottom + 32.0, Anchor::Middle, "to rank");
        svg.put(format_args!(
            r#"<text transform="translate(11 {}) rotate(-90)" text-anchor="middle">from rank</text>"#,
            TOP + SIDE / 2.0
        ));
        self.draw_key(&mut svg, RANKS_LEFT);
        svg
    }

    /// Draws a map of pairs of hosts. Here `hosts` has a name for each row, which may stand for
    /// several hosts.
    pub fn draw_pairs_of_hosts(&self) -> Svg {
        let mut svg = Svg {
            height: TOP + SIDE + 22.0,
            ..Svg::default()
        };
        self.draw_squares(&mut svg, HOSTS_LEFT, self.hosts.to_vec());
        self.name_rows(&mut svg, self.values.len(), 1);
        let text = "from a row's host to a column's, in the same order";
        svg.text(
            HOSTS_LEFT + SIDE / 2.0,
            TOP + SIDE + 16.0,
            Anchor::Middle,
            text,
        );
        self.draw_key(&mut svg, HOSTS_LEFT);
        svg
    }

    /// Draws a square for each host. Here each value is one host's, and `hosts` has their names,
    /// row by row.
    pub fn draw_each_host(&self) -> Svg {
        let mut svg = Svg {
            height: TOP + SIDE + 6.0,
            ..Svg::default()
        };
        let hosts_per_row = self.values.first().map_or(1, Vec::len);
        let pitch = SIDE / hosts_per_row as f64;
        let edge = pitch - (pitch / 10.0).min(2.0);
        let scale = SharedUnit::for_value(self.reach.1, self.unit);
        for (place, (value, host)) in self.values.iter().flatten().zip(self.hosts).enumerate() {
            let x = HOSTS_LEFT + pitch * (place % hosts_per_row) as f64;
            let y = TOP + pitch * (place / hosts_per_row) as f64;
            let (paint, text) = match *value {
                Some(value) => {
                    let colour = self.colour(self.shade(value));
                    (format!(r#"fill="{colour}""#), scale.quantity(value))
                }
                None => (r#"class="blank""#.to_owned(), "not measured".to_owned()),
            };
            svg.put(format_args!(
                r#"<rect x="{x:.1}" y="{y:.1}" width="{edge:.1}" height="{edge:.1}" {paint}"#
            ));
            svg.close("rect", &format!("{host}: {text}"));
        }
        self.name_rows(&mut svg, hosts_per_row, hosts_per_row);
        self.draw_key(&mut svg, HOSTS_LEFT);
        svg
    }

    /// Names as many rows as fit, each by its first host. The map has room for `rows` rows.
    fn name_rows(&self, svg: &mut Svg, rows: usize, names_per_row: usize) {
        let first_names = self.hosts.iter().step_by(names_per_row);
        for (row, name) in first_names
            .enumerate()
            .step_by(rows.div_ceil(MAX_NAMED_ROWS))
        {
            // This drops the domain, and the last host in the name of a block.
            let host = name.split([' ', '.']).next().unwrap_or(name);
            let label = shortened(host, HOSTS_LEFT - 6.0);
            let y = TOP + SIDE * (row as f64 + 0.5) / rows as f64 + 4.0;
            svg.text(HOSTS_LEFT - 5.0, y, Anchor::End, &label);
        }
    }

    /// Draws the squares from `left` on. `names` has the name of each row, which is also that of
    /// its column.
    fn draw_squares(&self, svg: &mut Svg, left: f64, names: Vec<String>) {
        let squares = self.squares();
        let count = squares.len();
        let scale = SharedUnit::for_value(self.reach.1, self.unit);

        // The squares have no tips. The page's script finds the value under the pointer in the data
        // attributes.
        let values = squares
            .iter()
            .flatten()
            .map(|square| square.map(|value| scale.number(value)).unwrap_or_default())
            .join(" ");
        svg.put(format_args!(
            r#"<g class="heat" transform="translate({left} {TOP}) scale({:.4})" data-names="{}" data-unit="{}" data-values="{values}">"#,
            SIDE / count.max(1) as f64,
            Xml(&serde_json::Value::from(names).to_string()),
            Xml(scale.unit),
        ));
        svg.rect("blank", (0.0, 0.0), (count as f64, count as f64), "");
        for (shade, path) in self.paths_by_shade(&squares).iter().enumerate() {
            if !path.is_empty() {
                let colour = self.colour(shade);
                svg.put(format_args!(r#"<path stroke="{colour}" d="{path}"/>"#));
            }
        }
        svg.end();
    }

    /// For each shade, a path over all its squares, which is far lighter than an element for each
    /// square.
    fn paths_by_shade(&self, squares: &[Vec<Option<f64>>]) -> Vec<String> {
        let mut paths = vec![String::new(); SHADES];
        for (y, row) in squares.iter().enumerate() {
            let shades = row
                .iter()
                .map(|square| square.map(|value| self.shade(value)));
            let mut x = 0;
            for (length, shade) in shades.dedup_with_count() {
                if let Some(shade) = shade {
                    paths[shade] += &format!("M{x} {y}.5h{length}");
                }
                x += length;
            }
        }
        paths
    }

    /// Draws the colour scale to the right of a map that begins at `map_left`.
    fn draw_key(&self, svg: &mut Svg, map_left: f64) {
        let x = map_left + SIDE + 10.0;
        let step = SIDE / SHADES as f64;
        for shade in 0..SHADES {
            let y = TOP + SIDE - step * (shade + 1) as f64;
            svg.put(format_args!(
                r#"<rect class="shade" x="{x}" y="{y:.2}" width="10" height="{step:.2}" fill="{}"/>"#,
                self.colour(shade)
            ));
        }
        let (low, high) = self.reach;
        let middle = (low + high) / 2.0;
        for (value, y) in [(high, 9.0), (middle, SIDE / 2.0 + 4.0), (low, SIDE)] {
            let label = shortened(&units::quantity(value, self.unit), WIDTH - x - 10.0);
            svg.text(x + 14.0, TOP + y, Anchor::Start, &label);
        }
    }
}

/// Draws how many of a map's pairs have each shade.
pub fn histogram(map: &HeatMap) -> Svg {
    let top = 22.0;
    let bottom = 222.0;
    let mut svg = Svg {
        height: bottom + 24.0,
        ..Svg::default()
    };
    let mut counts = [0.0; SHADES];
    for &value in map.values.iter().flatten().flatten() {
        counts[map.shade(value)] += 1.0;
    }

    let fullest = counts.into_iter().fold(MIN_HISTOGRAM_PAIRS, f64::max);
    let y = PlotAxis::new(
        Ticks::Quantity(""),
        Spacing::FromZero,
        &[0.0, fullest],
        (bottom, top),
    );
    let left = y.label_width().max(text_width("pairs")) + 8.0;
    let right = WIDTH - 4.0;
    let (low, high) = map.reach;
    let x = PlotAxis::new(
        Ticks::Quantity(map.unit),
        Spacing::Linear,
        &[low, high],
        (left, right),
    );
    svg.text(left - 6.0, 11.0, Anchor::End, "pairs");
    y.draw_left(&mut svg, left, right);
    x.draw_below(&mut svg, top, bottom);

    for (shade, count) in counts.into_iter().enumerate() {
        if count == 0.0 {
            continue;
        }
        let from = low + (high - low) * shade as f64 / SHADES as f64;
        let to = low + (high - low) * (shade + 1) as f64 / SHADES as f64;
        let width = (x.pixel(to) - x.pixel(from)).max(4.0);
        // One pair among thousands must still be seen.
        let height = (bottom - y.pixel(count)).max(2.0);
        svg.put(format_args!(
            r#"<rect class="bin" x="{:.1}" y="{:.1}" width="{width:.1}" height="{height:.1}" fill="{}"><title>{}: {}</title></rect>"#,
            x.pixel(from),
            bottom - height,
            map.colour(shade),
            Xml(&units::range(from, to, map.unit)),
            units::plural(count as usize, "pair")
        ));
    }
    svg
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_pair_survives_when_ranks_are_merged_into_blocks() {
        let mut values = vec![vec![Some(400.0); 500]; 500];
        values[301][7] = Some(20.0);
        let map = HeatMap {
            values: &values,
            hosts: &[],
            unit: "B/s",
            lower_is_better: false,
            reach: (20.0, 400.0),
        };
        let squares = map.squares();
        assert_eq!((map.block(), squares.len()), (4, 125));
        assert_eq!((squares[75][1], squares[75][2]), (Some(20.0), Some(400.0)));
        assert_eq!(map.name(75), "ranks 300-303");
    }
}
