//! Plots values against a number, as lines: for sweeps, ratios, scaling and history.

use itertools::Itertools;

use super::axis::PlotAxis;
use super::{Anchor, LegendEntry, Mark, Parity, Spacing, Svg, Ticks, WIDTH};

/// The height of the area between the legend and the horizontal axis.
const HEIGHT: f64 = 200.0;
/// Up to this many marks on a line leave room for large dots.
const MAX_SPARSE_MARKS: usize = 5;
/// More marks than this would bury their line, and so only show their tips.
const MAX_VISIBLE_MARKS: usize = 48;

/// One series of a plot.
#[derive(Debug, Default)]
pub struct PlotLine {
    pub name: String,
    pub colour: usize,
    /// The tokens by which the page's filter hides the line.
    pub filter: String,
    /// Each mark with its x, in ascending order.
    pub marks: Vec<(f64, Mark)>,
    /// The pieces of a dashed curve, such as an ideal.
    pub model: Vec<Vec<(f64, f64)>>,
    /// Places along x that get a dashed rule, each with its tip.
    pub jumps: Vec<(f64, String)>,
}

/// Series of values, to be drawn as lines or as rows.
#[derive(Debug)]
pub struct Plot<'a> {
    /// What the axis of the values counts, and how it is spaced.
    pub values: (Ticks<'a>, Spacing),
    /// Values that their axis must reach, so that neighbouring plots share it.
    pub reach: Option<(f64, f64)>,
    /// It is set if the values are ratios.
    pub parity: Option<Parity>,
    pub lines: Vec<PlotLine>,
}

impl Plot<'_> {
    /// The axis of the values, between two pixels.
    pub(super) fn value_axis(&self, pixels: (f64, f64)) -> PlotAxis {
        let mut values: Vec<f64> = self.marks().flat_map(|(_, mark)| mark.extent()).collect();
        if let Some((low, high)) = self.reach {
            values.extend([low, high]);
        }
        if let Some(Parity { band }) = self.parity {
            // An axis of ratios shows at least this much, so that noise is not blown up to fill it.
            let (low, high) = band.unwrap_or((1.0, 1.0));
            values.extend([low.clamp(0.1, 0.9), high.clamp(1.1, 10.0)]);
        }
        let (ticks, spacing) = self.values;
        PlotAxis::new(ticks, spacing, &values, pixels)
    }

    fn marks(&self) -> impl Iterator<Item = &(f64, Mark)> {
        self.lines.iter().flat_map(|line| &line.marks)
    }

    /// Draws the series as lines, over a horizontal axis of this kind and title.
    pub fn lines(&self, (ticks, spacing): (Ticks, Spacing), x_title: &str) -> Svg {
        let mut svg = Svg::default();
        let top = svg.legend(self.lines.iter().map(PlotLine::legend_entry)) + 8.0;
        let bottom = top + HEIGHT;

        let y = self.value_axis((bottom, top));
        let left = (y.label_width() + 8.0).min(WIDTH / 3.0);
        let right = WIDTH - 4.0;
        let positions: Vec<f64> = self.marks().map(|&(position, _)| position).collect();
        let x = PlotAxis::new(ticks, spacing, &positions, (left, right));

        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            let size = (right - left, y.pixel(low) - y.pixel(high));
            svg.rect("margin", (left, y.pixel(high)), size, "");
        }
        y.draw_left(&mut svg, left, right);
        x.draw_below(&mut svg, top, bottom);
        svg.text((left + right) / 2.0, bottom + 33.0, Anchor::Middle, x_title);
        if self.parity.is_some() {
            svg.path(
                "parity",
                &format!("M{left:.1} {:.1}H{right:.1}", y.pixel(1.0)),
            );
        }

        let value_title = self.values.0.column();
        svg.record(&["series", x_title, &value_title, "ci_low", "ci_high"], &[]);
        for line in &self.lines {
            line.draw(&mut svg, &x, &y);
            for (position, mark) in &line.marks {
                svg.record(&[&line.name, &ticks.field(*position)], &mark.numbers());
            }
        }
        svg.height = bottom + 38.0;
        svg
    }
}

/// The data of an SVG path through points, each given as its position and its value.
fn path_through(points: impl Iterator<Item = (f64, f64)>, x: &PlotAxis, y: &PlotAxis) -> String {
    let corners = points
        .map(|(position, value)| format!("{:.1} {:.1}", x.pixel(position), y.pixel(value)))
        .join("L");
    format!("M{corners}")
}

impl PlotLine {
    fn legend_entry(&self) -> LegendEntry<'_> {
        LegendEntry {
            colour: self.colour,
            name: &self.name,
            filter: &self.filter,
        }
    }

    fn draw(&self, svg: &mut Svg, x: &PlotAxis, y: &PlotAxis) {
        svg.begin(self.colour, &self.filter);
        self.draw_intervals(svg, x, y);
        self.draw_launches(svg, x, y);
        if self.marks.len() > 1 {
            let points = self
                .marks
                .iter()
                .map(|(position, mark)| (*position, mark.value));
            svg.path("line", &path_through(points, x, y));
        }
        let model = self
            .model
            .iter()
            .map(|piece| path_through(piece.iter().copied(), x, y))
            .join("");
        svg.path("model", &model);
        self.draw_jumps(svg, x, y);
        self.draw_markers(svg, x, y);
        svg.end();
    }

    /// Draws the intervals as a band, or as a bar where a point stands alone. A band must not
    /// bridge a point that has no interval.
    fn draw_intervals(&self, svg: &mut Svg, x: &PlotAxis, y: &PlotAxis) {
        for stretch in self.marks.split(|(_, mark)| mark.interval.is_none()) {
            if stretch.is_empty() {
                continue;
            }
            let intervals = stretch
                .iter()
                .filter_map(|(position, mark)| Some((*position, mark.interval?)));
            let lower = intervals
                .clone()
                .map(|(position, ends)| (position, ends.low));
            let upper = intervals
                .rev()
                .map(|(position, ends)| (position, ends.high));
            let class = if stretch.len() == 1 { "bar" } else { "band" };
            svg.path(class, &path_through(lower.chain(upper), x, y));
        }
    }

    fn draw_launches(&self, svg: &mut Svg, x: &PlotAxis, y: &PlotAxis) {
        let mut dots = String::new();
        for (position, mark) in &self.marks {
            for &value in &mark.launches {
                dots += &format!("M{:.1} {:.1}h0", x.pixel(*position), y.pixel(value));
            }
        }
        let class = if self.marks.len() <= MAX_SPARSE_MARKS {
            "launches large"
        } else {
            "launches"
        };
        svg.path(class, &dots);
    }

    fn draw_jumps(&self, svg: &mut Svg, x: &PlotAxis, y: &PlotAxis) {
        let (bottom, top) = y.pixels;
        for (position, tip) in &self.jumps {
            svg.put(format_args!(
                r#"<path class="jump" d="M{:.2} {bottom:.1}V{top:.1}""#,
                x.pixel(*position)
            ));
            svg.close("path", tip);
        }
    }

    fn draw_markers(&self, svg: &mut Svg, x: &PlotAxis, y: &PlotAxis) {
        if self.marks.len() > MAX_VISIBLE_MARKS {
            svg.group("dense", "");
        } else {
            svg.put(format_args!("<g>"));
        }
        for (position, mark) in &self.marks {
            svg.marker(
                self.colour,
                x.pixel(*position),
                y.pixel(mark.value),
                &mark.tip,
            );
        }
        svg.end();
    }
}
