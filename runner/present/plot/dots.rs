//! Plots named values as rows. Each row has its launches as dots, under its estimate and interval.

use super::axis::PlotAxis;
use super::{Anchor, Interval, Mark, Plot, Svg, WIDTH, max_text_width, shortened};

/// Wider names go above their rows, where they have the whole width.
const MAX_NAME_WIDTH: f64 = 130.0;

impl Plot<'_> {
    /// Draws each series as a row. Each series must have one mark.
    pub fn rows(&self) -> Svg {
        let mut svg = Svg::default();
        let widest = max_text_width(self.lines.iter().map(|row| &row.name));
        let names_beside = widest <= MAX_NAME_WIDTH;
        let left = if names_beside { widest + 10.0 } else { 6.0 };
        let pitch = if names_beside { 28.0 } else { 42.0 };
        let bottom = 6.0 + pitch * self.lines.len() as f64;

        let x = self.value_axis((left, WIDTH - 6.0));
        if let Some((low, high)) = self.parity.and_then(|parity| parity.band) {
            let size = (x.pixel(high) - x.pixel(low), bottom - 2.0);
            svg.rect("margin", (x.pixel(low), 2.0), size, "");
        }
        x.draw_below(&mut svg, 2.0, bottom);
        if self.parity.is_some() {
            svg.path("parity", &format!("M{:.1} 2V{bottom:.1}", x.pixel(1.0)));
        }

        svg.record(&["cell", &self.values.0.column(), "ci_low", "ci_high"], &[]);
        for (index, row) in self.lines.iter().enumerate() {
            let (_, mark) = &row.marks[0];
            let y = pitch * (index + 1) as f64 - 10.0;
            svg.record(&[&row.name], &mark.numbers());
            svg.begin(row.colour, &row.filter);
            svg.path("grid", &format!("M{left:.1} {y:.1}H{:.1}", x.pixels.1));
            if names_beside {
                svg.text(left - 8.0, y + 4.0, Anchor::End, &row.name);
            } else {
                let name = shortened(&row.name, WIDTH - left);
                svg.text(left, y - 11.0, Anchor::Start, &name);
            }
            draw_mark(&mut svg, mark, row.colour, &x, y);
            svg.end();
        }
        svg.height = bottom + 24.0;
        svg
    }
}

/// Draws a mark's launches, interval and value along the row at `y`.
fn draw_mark(svg: &mut Svg, mark: &Mark, colour: usize, x: &PlotAxis, y: f64) {
    // Launches run from top to bottom in their order, so that drift shows as a slant.
    let step = 12.0 / mark.launches.len() as f64;
    let mut dots = String::new();
    for (launch, &value) in mark.launches.iter().enumerate() {
        let dot_y = y - 6.0 + step * (launch as f64 + 0.5);
        dots += &format!("M{:.1} {dot_y:.1}h0", x.pixel(value));
    }
    svg.path("launches large", &dots);

    if let Some(Interval { low, high }) = mark.interval {
        let left = x.pixel(low);
        let right = x.pixel(high);
        let top = y - 4.0;
        svg.path(
            "bar",
            &format!("M{left:.1} {top:.1}v8m0-4H{right:.1}m0-4v8"),
        );
    }
    svg.marker(colour, x.pixel(mark.value), y, &mark.tip);
}
