//! Values against a number: sweeps, ratios, scaling and history.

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
    /// The pieces of a fitted curve.
    pub model: Vec<Vec<(f64, f64)>>,
}

#[derive(Debug)]
pub struct Lines<'a> {
    pub x: (Ticks<'a>, Spacing),
    pub x_title: &'a str,
    pub y: (Ticks<'a>, Spacing),
    /// Values that the y axis must reach, so that neighbouring plots share it.
    pub reach: Option<(f64, f64)>,
    pub parity: Option<Parity>,
    pub lines: Vec<Line>,
}

impl Lines<'_> {
    pub fn draw(&self) -> Svg {
        let mut svg = Svg::default();
        let legend = self.lines.iter().map(|line| (line.colour, line.name.as_str(), line.filter.as_str()));
        let top = svg.legend(legend) + 8.0;
        let bottom = top + HEIGHT;

        let marks = || self.lines.iter().flat_map(|line| &line.marks);
        let mut values: Vec<f64> = marks().flat_map(|(_, mark)| mark.extent()).collect();
        values.extend(self.reach.into_iter().flat_map(|(low, high)| [low, high]));
        values.extend(self.parity.into_iter().flat_map(Parity::extent));
        let y = Axis::new(self.y.0, self.y.1, &values, (bottom, top));
        let (left, right) = ((y.label_width() + 8.0).min(WIDTH / 3.0), WIDTH - 4.0);
        let x = Axis::new(self.x.0, self.x.1, &marks().map(|&(x, _)| x).collect::<Vec<_>>(), (left, right));

        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            svg.rect("margin", (left, y.at(high)), (right - left, y.at(low) - y.at(high)), "");
        }
        y.draw_left(&mut svg, left, right);
        x.draw_below(&mut svg, top, bottom);
        svg.text((left + right) / 2.0, bottom + 33.0, Anchor::Middle, self.x_title);
        if self.parity.is_some() {
            svg.path("parity", &format!("M{left:.1} {:.1}H{right:.1}", y.at(1.0)));
        }
        for line in &self.lines {
            line.draw(&mut svg, &x, &y);
        }
        svg.height = bottom + 38.0;
        svg
    }
}

impl Line {
    fn draw(&self, svg: &mut Svg, x: &Axis, y: &Axis) {
        let through = |points: &mut dyn Iterator<Item = (f64, f64)>| -> String {
            let steps = points.map(|(at, value)| format!("{:.1} {:.1}", x.at(at), y.at(value)));
            format!("M{}", steps.collect::<Vec<_>>().join("L"))
        };
        svg.begin(self.colour, &self.filter);
        // A band must not bridge a point that has no interval.
        for stretch in self.marks.split(|(_, mark)| mark.interval.is_none()).filter(|marks| !marks.is_empty())
        {
            let ends = || stretch.iter().filter_map(|(at, mark)| Some((*at, mark.interval?)));
            let (lower, upper) =
                (ends().map(|(at, (low, _))| (at, low)), ends().map(|(at, (_, high))| (at, high)));
            svg.path(
                if stretch.len() == 1 { "bar" } else { "band" },
                &through(&mut lower.chain(upper.rev())),
            );
        }
        let launches =
            self.marks.iter().flat_map(|(at, mark)| mark.launches.iter().map(move |value| (at, value)));
        let dots: String =
            launches.map(|(&at, &value)| format!("M{:.1} {:.1}h0", x.at(at), y.at(value))).collect();
        svg.path(if self.marks.len() <= SPARSE { "launches large" } else { "launches" }, &dots);
        if self.marks.len() > 1 {
            svg.path("line", &through(&mut self.marks.iter().map(|(at, mark)| (*at, mark.value))));
        }
        svg.path(
            "model",
            &self.model.iter().map(|piece| through(&mut piece.iter().copied())).collect::<String>(),
        );
        svg.put(format_args!("<g{}>", if self.marks.len() > DENSE { r#" class="dense""# } else { "" }));
        for (at, mark) in &self.marks {
            svg.marker(self.colour, x.at(*at), y.at(mark.value), &mark.tip);
        }
        svg.end();
        svg.end();
    }
}
