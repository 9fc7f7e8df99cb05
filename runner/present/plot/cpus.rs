//! Plots of threads and CPUs: how much CPU time each thread got, on which CPU it ran when, and
//! where those CPUs lie in their host.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::axis::PlotAxis;
use super::{
    Anchor, COLOURS, LegendEntry, Spacing, Svg, Ticks, WIDTH, max_text_width, shortened, text_width,
};
use crate::base::machine::{Cpu, Topology, cpu_list};
use crate::base::text::units;
use crate::model::Stay;

/// The distance from one row to the next.
const PITCH: f64 = 18.0;
const BAR_HEIGHT: f64 = PITCH - 5.0;

/// What one thread did with its time.
#[derive(Debug)]
pub struct Share {
    pub name: String,
    pub parts: Vec<SharePart>,
}

/// The fraction of a thread's time that went into one activity.
#[derive(Debug)]
pub struct SharePart {
    pub colour: usize,
    pub activity: &'static str,
    pub fraction: f64,
}

/// The CPUs that one thread ran on, over time.
#[derive(Debug)]
pub struct Track<'a> {
    pub name: String,
    pub stays: &'a [Stay],
}

/// The CPUs of its host that one thread was allowed on, and those that it ran on.
#[derive(Debug)]
pub struct ThreadCpus<'a> {
    pub name: String,
    pub allowed: &'a [u32],
    pub used: Vec<u32>,
}

/// Draws an axis from 0 to `end`, and a named row for each thread below `top`. Returns the axis.
fn draw_frame(svg: &mut Svg, top: f64, names: &[&String], ticks: Ticks, end: f64) -> PlotAxis {
    let left = max_text_width(names) + 8.0;
    let bottom = top + PITCH * names.len() as f64;
    let x = PlotAxis::new(ticks, Spacing::FromZero, &[0.0, end], (left, WIDTH - 4.0));
    x.draw_below(svg, top, bottom);
    for (index, name) in names.iter().enumerate() {
        let y = top + PITCH * index as f64;
        svg.text(left - 6.0, y + 12.0, Anchor::End, name);
    }
    svg.height = bottom + 24.0;
    x
}

/// Draws a bar for each thread, divided into what the thread did.
pub fn shares(threads: &[Share]) -> Svg {
    let mut svg = Svg::default();
    let activities: BTreeSet<(usize, &str)> = threads
        .iter()
        .flat_map(|thread| &thread.parts)
        .map(|part| (part.colour, part.activity))
        .collect();
    let legend = activities.into_iter().map(|(colour, name)| LegendEntry {
        colour,
        name,
        filter: "",
    });
    let top = svg.legend(legend) + 4.0;
    let names = threads.iter().map(|thread| &thread.name).collect_vec();
    let x = draw_frame(&mut svg, top, &names, Ticks::Percent, 1.0);

    svg.record(&["thread", "what", "share"], &[]);
    for (index, thread) in threads.iter().enumerate() {
        let y = top + PITCH * index as f64;
        let mut start = 0.0;
        for part in &thread.parts {
            let class = format!("solid s{}", part.colour);
            let percent = units::percent(part.fraction);
            let tip = format!("{}: {percent} {}", thread.name, part.activity);
            let width = x.pixel(start + part.fraction) - x.pixel(start);
            svg.rect(&class, (x.pixel(start), y + 2.0), (width, BAR_HEIGHT), &tip);
            svg.record(&[&thread.name, part.activity], &[Some(part.fraction)]);
            start += part.fraction;
        }
    }
    svg
}

/// Draws a row for each thread, coloured by the CPU that the thread was on.
pub fn timeline(tracks: &[Track]) -> Svg {
    let mut svg = Svg::default();
    let stays = tracks.iter().flat_map(|track| track.stays);
    let cpus = stays
        .clone()
        .map(|stay| stay.cpu)
        .unique()
        .sorted()
        .collect_vec();
    // Colours repeat beyond the palette, and then the numbers on the bars tell the CPUs apart.
    let legend_names = if cpus.len() <= COLOURS {
        cpus.iter().map(|cpu| format!("CPU {cpu}")).collect()
    } else {
        Vec::new()
    };
    let legend = legend_names
        .iter()
        .enumerate()
        .map(|(colour, name)| LegendEntry {
            colour,
            name,
            filter: "",
        });
    let top = svg.legend(legend) + 4.0;
    let names = tracks.iter().map(|track| &track.name).collect_vec();
    let end = stays.map(|stay| stay.end).fold(0.0, f64::max);
    let x = draw_frame(&mut svg, top, &names, Ticks::Quantity("s"), end);

    svg.record(&["thread", "cpu", "start (s)", "end (s)"], &[]);
    for (index, track) in tracks.iter().enumerate() {
        draw_track(&mut svg, track, &cpus, &x, top + PITCH * index as f64);
    }
    svg
}

/// Draws one thread's stays in the row at `y`. A CPU's place among the sorted `cpus` gives its
/// colour.
fn draw_track(svg: &mut Svg, track: &Track, cpus: &[u32], x: &PlotAxis, y: f64) {
    let mut drawn_to = f64::MIN;
    for &Stay { cpu, start, end } in track.stays {
        let left = x.pixel(start);
        let right = x.pixel(end);
        // Of the stays within one pixel, only the first can be seen.
        if right <= drawn_to {
            continue;
        }
        drawn_to = right.max(left + 1.0);
        svg.record(
            &[&track.name],
            &[Some(f64::from(cpu)), Some(start), Some(end)],
        );

        let colour = cpus.binary_search(&cpu).unwrap_or(0) % COLOURS;
        let class = format!("solid s{colour}");
        let tip = format!(
            "{} on CPU {cpu}, {}",
            track.name,
            units::range(start, end, "s")
        );
        svg.rect(&class, (left, y + 2.0), (drawn_to - left, BAR_HEIGHT), &tip);
        if right - left > text_width(&cpu.to_string()) + 6.0 {
            svg.put(format_args!(
                r#"<text class="on-solid" x="{:.1}" y="{:.1}">{cpu}</text>"#,
                left + 3.0,
                y + 12.0
            ));
        }
    }
}

/// A level of a host's topology: its name, and the number of the part of it that holds a CPU.
type Level = (&'static str, fn(&Cpu) -> Option<u32>);

const LEVELS: [Level; 6] = [
    ("package", |cpu| cpu.package),
    ("NUMA", |cpu| cpu.numa),
    ("L3", |cpu| cpu.l3),
    ("L2", |cpu| cpu.l2),
    ("core", |cpu| Some(cpu.core)),
    ("CPU", |cpu| Some(cpu.id)),
];

/// Draws a column for each CPU, under the cores, caches and packages that hold it, and a row for
/// each thread.
pub fn placement(topology: &Topology, threads: &[ThreadCpus]) -> Svg {
    let cpus = &topology.cpus;
    let widest = max_text_width(threads.iter().map(|thread| &thread.name));
    let left = widest.max(text_width("package")) + 8.0;
    let width = (WIDTH - left) / cpus.len().max(1) as f64;
    let columns = CpuColumns {
        cpus,
        left,
        width,
        gap: (width / 4.0).min(2.0),
    };

    let mut svg = Svg::default();
    let mut y = 0.0;
    for (name, number) in LEVELS {
        if cpus.iter().all(|cpu| number(cpu).is_some()) {
            columns.draw_level(&mut svg, (name, number), y);
            y += PITCH;
        }
    }
    y += 4.0;
    for thread in threads {
        columns.draw_thread(&mut svg, thread, y);
        y += PITCH;
    }
    svg.height = y + 2.0;
    svg
}

/// Where the columns of a plot of placement lie.
struct CpuColumns<'a> {
    cpus: &'a [Cpu],
    left: f64,
    /// The width of one CPU's column.
    width: f64,
    /// The space between two boxes in a row.
    gap: f64,
}

impl CpuColumns<'_> {
    /// Draws a row with a box for each part of a level, as wide as the CPUs that the part holds.
    fn draw_level(&self, svg: &mut Svg, (name, number): Level, y: f64) {
        svg.text(self.left - 6.0, y + 12.0, Anchor::End, name);
        let mut x = self.left;
        for part in self
            .cpus
            .chunk_by(|one, other| number(one) == number(other))
        {
            let width = self.width * part.len() as f64;
            let box_width = width - self.gap;
            let label = number(&part[0]).unwrap_or(0).to_string();
            let tip = format!("{name} {label}");
            svg.rect("blank", (x, y), (box_width, PITCH - 2.0), &tip);
            let fits = shortened(&label, box_width) == label;
            if fits {
                svg.text(x + box_width / 2.0, y + 12.0, Anchor::Middle, &label);
            }
            x += width;
        }
    }

    /// Draws a row that is solid where the thread ran, and faint where it was only allowed.
    fn draw_thread(&self, svg: &mut Svg, thread: &ThreadCpus, y: f64) {
        svg.text(self.left - 6.0, y + 12.0, Anchor::End, &thread.name);
        let mut x = self.left;
        for part in self
            .cpus
            .chunk_by(|one, other| thread.used_and_allowed(one) == thread.used_and_allowed(other))
        {
            let width = self.width * part.len() as f64;
            let (is_used, is_allowed) = thread.used_and_allowed(&part[0]);
            if is_used || is_allowed {
                let class = if is_used { "solid s0" } else { "faint s0" };
                let verb = if is_used { "ran on" } else { "was allowed on" };
                let list = cpu_list(part.iter().map(|cpu| cpu.id));
                let tip = format!("{} {verb} CPU {list}", thread.name);
                svg.rect(class, (x, y + 2.0), (width - self.gap, BAR_HEIGHT), &tip);
            }
            x += width;
        }
    }
}

impl ThreadCpus<'_> {
    fn used_and_allowed(&self, cpu: &Cpu) -> (bool, bool) {
        (self.used.contains(&cpu.id), self.allowed.contains(&cpu.id))
    }
}
