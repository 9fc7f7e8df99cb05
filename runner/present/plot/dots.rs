//! A row for each named value: its launches as dots, under its estimate and interval.

use super::{Anchor, Interval, Line, Plot, Svg, WIDTH, shortened, text_width};

impl Plot<'_> {
    /// Each line has one mark.
    pub fn rows(&self) -> Svg {
        let mut svg = Svg::default();
        // Long names go above their rows, where they have the whole width.
        let widest = self
            .lines
            .iter()
            .map(|row| text_width(&row.name))
            .fold(0.0, f64::max);
        let beside = widest <= 130.0;
        let (left, pitch) = if beside {
            (widest + 10.0, 28.0)
        } else {
            (6.0, 42.0)
        };
        let bottom = 6.0 + pitch * self.lines.len() as f64;

        let x = self.value_axis((left, WIDTH - 6.0));
        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            svg.rect(
                "margin",
                (x.at(low), 2.0),
                (x.at(high) - x.at(low), bottom - 2.0),
                "",
            );
        }
        x.draw_below(&mut svg, 2.0, bottom);
        if self.parity.is_some() {
            svg.path("parity", &format!("M{:.1} 2V{bottom:.1}", x.at(1.0)));
        }

        svg.record(&["cell", &self.values.0.column(), "ci_low", "ci_high"], &[]);
        for (
            index,
            Line {
                name,
                colour,
                filter,
                marks,
                ..
            },
        ) in self.lines.iter().enumerate()
        {
            let (mark, y) = (&marks[0].1, pitch * (index + 1) as f64 - 10.0);
            svg.record(&[name], &mark.numbers());
            svg.begin(*colour, filter);
            svg.path("grid", &format!("M{left:.1} {y:.1}H{:.1}", x.pixels.1));
            if beside {
                svg.text(left - 8.0, y + 4.0, Anchor::End, name);
            } else {
                svg.text(
                    left,
                    y - 11.0,
                    Anchor::Start,
                    &shortened(name, WIDTH - left),
                );
            }
            // Launches run from top to bottom in their order, so that drift shows as a slant.
            let step = 12.0 / mark.launches.len() as f64;
            let dot = |(launch, &value): (usize, &f64)| {
                format!(
                    "M{:.1} {:.1}h0",
                    x.at(value),
                    y - 6.0 + step * (launch as f64 + 0.5)
                )
            };
            svg.path(
                "launches large",
                &mark
                    .launches
                    .iter()
                    .enumerate()
                    .map(dot)
                    .collect::<String>(),
            );
            if let Some(Interval { low, high }) = mark.interval {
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
