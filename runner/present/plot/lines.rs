//! Values against a number: sweeps, ratios, scaling and history.

use itertools::Itertools;

use super::axis::Axis;
use super::{Anchor, Mark, Parity, Spacing, Svg, Ticks, WIDTH};

const HEIGHT: f64 = 200.0;
/// Up to this many marks leave room for large dots.
const SPARSE: usize = 5;
/// More marks than this would bury their line, and so only show their tips.
const DENSE: usize = 48;

#[derive(Debug, Default)]
pub struct Line {
    pub name: String,
    pub colour: usize,
    pub filter: String,
    /// In ascending order of x.
    pub marks: Vec<(f64, Mark)>,
    /// The pieces of a dashed curve, such as an ideal.
    pub model: Vec<Vec<(f64, f64)>>,
    /// Places along x that get a dashed rule, each with its tip.
    pub jumps: Vec<(f64, String)>,
}

/// Series of values, to be drawn as lines or as rows.
#[derive(Debug)]
pub struct Plot<'a> {
    pub values: (Ticks<'a>, Spacing),
    /// Values that their axis must reach, so that neighbouring plots share it.
    pub reach: Option<(f64, f64)>,
    pub parity: Option<Parity>,
    pub lines: Vec<Line>,
}

impl Plot<'_> {
    pub(super) fn value_axis(&self, pixels: (f64, f64)) -> Axis {
        let marks = self.lines.iter().flat_map(|line| &line.marks);
        let mut values: Vec<f64> = marks.flat_map(|(_, mark)| mark.extent()).collect();
        values.extend(self.reach.into_iter().flat_map(|(low, high)| [low, high]));
        if let Some(Parity { band }) = self.parity {
            // An axis of ratios shows at least this much, so that noise is not blown up to fill it.
            let (low, high) = band.unwrap_or((1.0, 1.0));
            values.extend([low.clamp(0.1, 0.9), high.clamp(1.1, 10.0)]);
        }
        Axis::new(self.values.0, self.values.1, &values, pixels)
    }

    pub fn lines(&self, (ticks, spacing): (Ticks, Spacing), x_title: &str) -> Svg {
        let mut svg = Svg::default();
        let legend = self
            .lines
            .iter()
            .map(|line| (line.colour, line.name.as_str(), line.filter.as_str()));
        let top = svg.legend(legend) + 8.0;
        let bottom = top + HEIGHT;

        let y = self.value_axis((bottom, top));
        let (left, right) = ((y.label_width() + 8.0).min(WIDTH / 3.0), WIDTH - 4.0);
        let positions: Vec<f64> = self
            .lines
            .iter()
            .flat_map(|line| &line.marks)
            .map(|&(x, _)| x)
            .collect();
        let x = Axis::new(ticks, spacing, &positions, (left, right));

        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            svg.rect(
                "margin",
                (left, y.at(high)),
                (right - left, y.at(low) - y.at(high)),
                "",
            );
        }
        y.draw_left(&mut svg, left, right);
        x.draw_below(&mut svg, top, bottom);
        svg.text((left + right) / 2.0, bottom + 33.0, Anchor::Middle, x_title);
        if self.parity.is_some() {
            svg.path("parity", &format!("M{left:.1} {:.1}H{right:.1}", y.at(1.0)));
        }
        svg.record(
            &[
                "series",
                x_title,
                &self.values.0.column(),
                "ci_low",
                "ci_high",
            ],
            &[],
        );
        for line in &self.lines {
            line.draw(&mut svg, &x, &y);
            for (at, mark) in &line.marks {
                svg.record(&[&line.name, &ticks.field(*at)], &mark.numbers());
            }
        }
        svg.height = bottom + 38.0;
        svg
    }
}

impl Line {
    fn draw(&self, svg: &mut Svg, x: &Axis, y: &Axis) {
        let through = |points: &mut dyn Iterator<Item = (f64, f64)>| -> String {
            let mut steps = points.map(|(at, value)| format!("{:.1} {:.1}", x.at(at), y.at(value)));
            format!("M{}", steps.join("L"))
        };
        svg.begin(self.colour, &self.filter);
        // A band must not bridge a point that has no interval.
        for stretch in self
            .marks
            .split(|(_, mark)| mark.interval.is_none())
            .filter(|marks| !marks.is_empty())
        {
            let ends = || {
                stretch
                    .iter()
                    .filter_map(|(at, mark)| Some((*at, mark.interval?)))
            };
            let lower = ends().map(|(at, interval)| (at, interval.low));
            let mut outline = lower.chain(ends().rev().map(|(at, interval)| (at, interval.high)));
            svg.path(
                if stretch.len() == 1 { "bar" } else { "band" },
                &through(&mut outline),
            );
        }
        let launches = self
            .marks
            .iter()
            .flat_map(|(at, mark)| mark.launches.iter().map(move |value| (at, value)));
        let dots: String = launches
            .map(|(&at, &value)| format!("M{:.1} {:.1}h0", x.at(at), y.at(value)))
            .collect();
        svg.path(
            if self.marks.len() <= SPARSE {
                "launches large"
            } else {
                "launches"
            },
            &dots,
        );
        if self.marks.len() > 1 {
            svg.path(
                "line",
                &through(&mut self.marks.iter().map(|(at, mark)| (*at, mark.value))),
            );
        }
        svg.path(
            "model",
            &self
                .model
                .iter()
                .map(|piece| through(&mut piece.iter().copied()))
                .join(""),
        );
        for (at, tip) in &self.jumps {
            svg.put(format_args!(
                r#"<path class="jump" d="M{:.2} {:.1}V{:.1}""#,
                x.at(*at),
                y.pixels.0,
                y.pixels.1
            ));
            svg.close("path", tip);
        }
        svg.put(format_args!(
            "<g{}>",
            if self.marks.len() > DENSE {
                r#" class="dense""#
            } else {
                ""
            }
        ));
        for (at, mark) in &self.marks {
            svg.marker(self.colour, x.at(*at), y.at(mark.value), &mark.tip);
        }
        svg.end();
        svg.end();
    }
}
