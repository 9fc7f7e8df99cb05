//! A row for each named value: its launches as dots, under its estimate and interval.

use super::axis::Axis;
use super::{Anchor, Mark, Parity, Spacing, Svg, Ticks, WIDTH, shortened, text_width};

#[derive(Debug)]
pub struct Row {
    pub name: String,
    pub colour: usize,
    pub filter: String,
    pub mark: Mark,
}

#[derive(Debug)]
pub struct Dots<'a> {
    pub x: (Ticks<'a>, Spacing),
    /// Values that the axis must reach, so that neighbouring plots share it.
    pub reach: Option<(f64, f64)>,
    pub parity: Option<Parity>,
    pub rows: Vec<Row>,
}

impl Dots<'_> {
    pub fn draw(&self) -> Svg {
        let mut svg = Svg::default();
        // Long names go above their rows, where they have the whole width.
        let widest = self.rows.iter().map(|row| text_width(&row.name)).fold(0.0, f64::max);
        let beside = widest <= 130.0;
        let (left, pitch) = if beside { (widest + 10.0, 28.0) } else { (6.0, 42.0) };
        let bottom = 6.0 + pitch * self.rows.len() as f64;

        let mut values: Vec<f64> = self.rows.iter().flat_map(|row| row.mark.extent()).collect();
        values.extend(self.reach.into_iter().flat_map(|(low, high)| [low, high]));
        values.extend(self.parity.into_iter().flat_map(Parity::extent));
        let x = Axis::new(self.x.0, self.x.1, &values, (left, WIDTH - 6.0));
        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            svg.rect("margin", (x.at(low), 2.0), (x.at(high) - x.at(low), bottom - 2.0), "");
        }
        x.draw_below(&mut svg, 2.0, bottom);
        if self.parity.is_some() {
            svg.path("parity", &format!("M{:.1} 2V{bottom:.1}", x.at(1.0)));
        }

        for (index, Row { name, colour, filter, mark }) in self.rows.iter().enumerate() {
            let y = pitch * (index + 1) as f64 - 10.0;
            svg.begin(*colour, filter);
            svg.path("grid", &format!("M{left:.1} {y:.1}H{:.1}", x.pixels.1));
            if beside {
                svg.text(left - 8.0, y + 4.0, Anchor::End, name);
            } else {
                svg.text(left, y - 11.0, Anchor::Start, &shortened(name, WIDTH - left));
            }
            // Launches run from top to bottom in their order, so that drift shows as a slant.
            let step = 12.0 / mark.launches.len() as f64;
            let dot = |(launch, &value): (usize, &f64)| {
                format!("M{:.1} {:.1}h0", x.at(value), y - 6.0 + step * (launch as f64 + 0.5))
            };
            svg.path("launches large", &mark.launches.iter().enumerate().map(dot).collect::<String>());
            if let Some((low, high)) = mark.interval {
                let (low, high, top) = (x.at(low), x.at(high), y - 4.0);
                svg.path("bar", &format!("M{low:.1} {top:.1}v8m0-4H{high:.1}m0-4v8"));
            }
            svg.marker(*colour, x.at(mark.value), y, &mark.tip);
            svg.end();
        }
        svg.height = bottom + 24.0;
        svg
    }
}
