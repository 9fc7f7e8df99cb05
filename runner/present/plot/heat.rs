//! An N x N matrix as a heat map, and its values as a histogram in the same colours.

use super::axis::Axis;
use super::{Anchor, Spacing, Svg, Ticks, WIDTH, bounds, shortened, text_width};
use crate::text::escape::Xml;
use crate::text::units::{self, Scale};

const SHADES: usize = 24;

const SIDE: f64 = 272.0;
const TOP: f64 = 6.0;
/// Where a map begins, after the numbers or names of its rows.
const RANKS_LEFT: f64 = 46.0;
const HOSTS_LEFT: f64 = 62.0;

/// Beyond this many ranks, a square stands for a block of pairs.
const MOST_SQUARES: usize = 160;

#[derive(Debug)]
pub struct HeatMap<'a> {
    /// By sender, then receiver.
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
        self.values.len().div_ceil(MOST_SQUARES).max(1)
    }

    /// The worst value of each block, so that one bad pair still shows.
    fn squares(&self) -> Vec<Vec<Option<f64>>> {
        let block = self.block();
        let worse = if self.lower_is_better {
            f64::max
        } else {
            f64::min
        };
        let square = |rows: &[Vec<Option<f64>>], first: usize| {
            rows.iter()
                .flat_map(|row| row.iter().skip(first).take(block))
                .flatten()
                .copied()
                .reduce(worse)
        };
        let firsts = || (0..self.values.len()).step_by(block);
        self.values
            .chunks(block)
            .map(|rows| firsts().map(|first| square(rows, first)).collect())
            .collect()
    }

    fn shade(&self, value: f64) -> usize {
        let (low, high) = self.reach;
        if high > low {
            (((value - low) / (high - low) * SHADES as f64) as usize).min(SHADES - 1)
        } else {
            SHADES / 2
        }
    }

    /// Dark is always bad. The scale is even in lightness, and runs from blue to yellow.
    fn colour(&self, shade: usize) -> String {
        const STOPS: [[f64; 3]; 4] = [
            [38.0, 40.0, 110.0],
            [42.0, 116.0, 150.0],
            [104.0, 184.0, 132.0],
            [248.0, 232.0, 110.0],
        ];
        let shade = if self.lower_is_better {
            SHADES - 1 - shade
        } else {
            shade
        };
        let position = shade as f64 / (SHADES - 1) as f64 * 3.0;
        let stop = (position as usize).min(2);
        let [red, green, blue] = [0, 1, 2].map(|channel| {
            let (from, to) = (STOPS[stop][channel], STOPS[stop + 1][channel]);
            (from + (to - from) * (position - stop as f64)) as u8
        });
        format!("#{red:02x}{green:02x}{blue:02x}")
    }

    fn name(&self, square: usize) -> String {
        let (block, first) = (self.block(), square * self.block());
        match self.hosts.get(first) {
            _ if block > 1 => format!(
                "ranks {first}-{}",
                (first + block).min(self.values.len()) - 1
            ),
            Some(host) => format!("rank {first} on {}", units::one_line(host)),
            None => format!("rank {first}"),
        }
    }

    pub fn draw(&self) -> Svg {
        let mut svg = Svg {
            height: TOP + SIDE + 38.0,
            ..Svg::default()
        };
        let count = self.values.len().div_ceil(self.block());
        self.draw_squares(
            &mut svg,
            RANKS_LEFT,
            (0..count).map(|square| self.name(square)).collect(),
        );
        let stride = [1, 2, 4, 10, 20]
            .into_iter()
            .find(|stride| count <= 8 * stride)
            .unwrap_or(20);
        for square in (0..count).step_by(stride) {
            let (middle, rank) = (
                SIDE * (square as f64 + 0.5) / count as f64,
                (square * self.block()).to_string(),
            );
            svg.text(RANKS_LEFT - 5.0, TOP + middle + 4.0, Anchor::End, &rank);
            svg.text(
                RANKS_LEFT + middle,
                TOP + SIDE + 15.0,
                Anchor::Middle,
                &rank,
            );
        }
        svg.text(
            RANKS_LEFT + SIDE / 2.0,
            TOP + SIDE + 32.0,
            Anchor::Middle,
            "to rank",
        );
        svg.put(format_args!(
            r#"<text transform="translate(11 {}) rotate(-90)" text-anchor="middle">from rank</text>"#,
            TOP + SIDE / 2.0
        ));
        self.draw_key(&mut svg, RANKS_LEFT);
        svg
    }

    /// `hosts` has a name for each row, which may stand for several hosts.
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

    /// Here each value is one host's, and `hosts` has their names, row by row.
    pub fn draw_each_host(&self) -> Svg {
        let mut svg = Svg {
            height: TOP + SIDE + 6.0,
            ..Svg::default()
        };
        let across = self.values.first().map_or(1, Vec::len);
        let (side, scale) = (
            SIDE / across as f64,
            Scale::for_value(self.reach.1, self.unit),
        );
        for (place, (value, host)) in self.values.iter().flatten().zip(self.hosts).enumerate() {
            let (x, y) = (
                HOSTS_LEFT + side * (place % across) as f64,
                TOP + side * (place / across) as f64,
            );
            let paint = value.map_or(r#"class="blank""#.to_owned(), |value| {
                format!(r#"fill="{}""#, self.colour(self.shade(value)))
            });
            let edge = side - (side / 10.0).min(2.0);
            svg.put(format_args!(
                r#"<rect x="{x:.1}" y="{y:.1}" width="{edge:.1}" height="{edge:.1}" {paint}"#
            ));
            let value = value.map_or("not measured".to_owned(), |value| scale.quantity(value));
            svg.close("rect", &format!("{host}: {value}"));
        }
        self.name_rows(&mut svg, across, across);
        self.draw_key(&mut svg, HOSTS_LEFT);
        svg
    }

    /// As many as fit, each by its first host. The map has room for `rows`, and a row has `each` of the names.
    fn name_rows(&self, svg: &mut Svg, rows: usize, each: usize) {
        for (row, name) in self
            .hosts
            .iter()
            .step_by(each)
            .enumerate()
            .step_by(rows.div_ceil(16))
        {
            let name = shortened(
                name.split([' ', '.']).next().unwrap_or(name),
                HOSTS_LEFT - 6.0,
            );
            svg.text(
                HOSTS_LEFT - 5.0,
                TOP + SIDE * (row as f64 + 0.5) / rows as f64 + 4.0,
                Anchor::End,
                &name,
            );
        }
    }

    fn draw_squares(&self, svg: &mut Svg, left: f64, names: Vec<String>) {
        let squares = self.squares();
        let count = squares.len();
        let scale = Scale::for_value(self.reach.1, self.unit);

        // A path for each shade is far lighter than an element for each square. The page's script
        // finds the value under the pointer in the data attributes.
        let mut paths = vec![String::new(); SHADES];
        for (y, row) in squares.iter().enumerate() {
            let (shades, mut x): (Vec<_>, _) = (
                row.iter()
                    .map(|value| value.map(|v| self.shade(v)))
                    .collect(),
                0,
            );
            for alike in shades.chunk_by(|a, b| a == b) {
                if let Some(shade) = alike[0] {
                    paths[shade] += &format!("M{x} {y}.5h{}", alike.len());
                }
                x += alike.len();
            }
        }
        let values = squares
            .iter()
            .flatten()
            .map(|value| value.map(|v| scale.number(v)).unwrap_or_default());
        svg.put(format_args!(
            r#"<g class="heat" transform="translate({left} {TOP}) scale({:.4})" data-names="{}" data-unit="{}" data-values="{}">"#,
            SIDE / count.max(1) as f64,
            Xml(&serde_json::Value::from(names).to_string()),
            Xml(scale.unit),
            values.collect::<Vec<_>>().join(" ")
        ));
        svg.rect("blank", (0.0, 0.0), (count as f64, count as f64), "");
        for (shade, path) in paths
            .iter()
            .enumerate()
            .filter(|(_, path)| !path.is_empty())
        {
            svg.put(format_args!(
                r#"<path stroke="{}" d="{path}"/>"#,
                self.colour(shade)
            ));
        }
        svg.end();
    }

    fn draw_key(&self, svg: &mut Svg, left: f64) {
        let (key, step) = (left + SIDE + 10.0, SIDE / SHADES as f64);
        for shade in 0..SHADES {
            let y = TOP + SIDE - step * (shade + 1) as f64;
            svg.put(format_args!(
                r#"<rect class="shade" x="{key}" y="{y:.2}" width="10" height="{step:.2}" fill="{}"/>"#,
                self.colour(shade)
            ));
        }
        let (low, high) = self.reach;
        for (value, y) in [
            (high, 9.0),
            ((low + high) / 2.0, SIDE / 2.0 + 4.0),
            (low, SIDE),
        ] {
            let label = shortened(&units::quantity(value, self.unit), WIDTH - key - 10.0);
            svg.text(key + 14.0, TOP + y, Anchor::Start, &label);
        }
    }
}

pub fn histogram(map: &HeatMap) -> Svg {
    let (top, bottom) = (22.0, 222.0);
    let mut svg = Svg {
        height: bottom + 24.0,
        ..Svg::default()
    };
    let mut counts = [0.0; SHADES];
    for &value in map.values.iter().flatten().flatten() {
        counts[map.shade(value)] += 1.0;
    }
    // With fewer than 5 pairs in the fullest bin, the ticks would be fractions of a pair.
    let most = bounds(counts).map_or(0.0, |(_, most)| most).max(5.0);
    let y = Axis::new(
        Ticks::Quantity(""),
        Spacing::FromZero,
        &[0.0, most],
        (bottom, top),
    );
    let left = y.label_width().max(text_width("pairs")) + 8.0;
    let (low, high) = map.reach;
    let x = Axis::new(
        Ticks::Quantity(map.unit),
        Spacing::Linear,
        &[low, high],
        (left, WIDTH - 4.0),
    );
    svg.text(left - 6.0, 11.0, Anchor::End, "pairs");
    y.draw_left(&mut svg, left, WIDTH - 4.0);
    x.draw_below(&mut svg, top, bottom);
    for (shade, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
        let [from, to] =
            [shade, shade + 1].map(|edge| low + (high - low) * edge as f64 / SHADES as f64);
        // One pair among thousands must still be seen.
        let height = (bottom - y.at(count)).max(2.0);
        svg.put(format_args!(
            r#"<rect class="bin" x="{:.1}" y="{:.1}" width="{:.1}" height="{height:.1}" fill="{}"><title>{}: {}</title></rect>"#,
            x.at(from),
            bottom - height,
            (x.at(to) - x.at(from)).max(4.0),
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
