//! Threads and CPUs: how much of one each thread got, which one and when, and where that is.

use std::collections::BTreeSet;

use super::axis::Axis;
use super::{Anchor, Spacing, Svg, Ticks, WIDTH, shortened, text_width};
use crate::model::{Cpu, Stay, Topology};
use crate::text::units;

const PITCH: f64 = 18.0;

/// What one thread did with its time.
#[derive(Debug)]
pub struct Share {
    pub name: String,
    /// (Colour, what it did, fraction of the time).
    pub parts: Vec<(usize, &'static str, f64)>,
}

#[derive(Debug)]
pub struct Track<'a> {
    pub name: String,
    pub stays: &'a [Stay],
}

/// One thread's place on a host.
#[derive(Debug)]
pub struct Placement<'a> {
    pub name: String,
    pub allowed: &'a [u32],
    pub used: Vec<u32>,
}

fn margin_for<'a>(names: impl Iterator<Item = &'a String>) -> f64 {
    names.map(|name| text_width(name)).fold(0.0, f64::max) + 8.0
}

/// Draws the axis and a named row for each thread below `top`, and returns the axis.
fn rows(svg: &mut Svg, top: f64, names: Vec<&String>, ticks: Ticks, end: f64) -> Axis {
    let (left, bottom) = (
        margin_for(names.iter().copied()),
        top + PITCH * names.len() as f64,
    );
    let x = Axis::new(ticks, Spacing::FromZero, &[0.0, end], (left, WIDTH - 4.0));
    x.draw_below(svg, top, bottom);
    for (index, name) in names.iter().enumerate() {
        svg.text(
            left - 6.0,
            top + PITCH * index as f64 + 12.0,
            Anchor::End,
            name,
        );
    }
    svg.height = bottom + 24.0;
    x
}

pub fn shares(threads: &[Share]) -> Svg {
    let mut svg = Svg::default();
    let kinds = threads
        .iter()
        .flat_map(|thread| &thread.parts)
        .map(|part| (part.0, part.1, ""));
    let top = svg.legend(BTreeSet::from_iter(kinds).into_iter()) + 4.0;
    let x = rows(
        &mut svg,
        top,
        threads.iter().map(|thread| &thread.name).collect(),
        Ticks::Percent,
        1.0,
    );
    svg.record(&["thread", "what", "share"], &[]);
    for (index, thread) in threads.iter().enumerate() {
        let (y, mut start) = (top + PITCH * index as f64, 0.0);
        for &(colour, name, share) in &thread.parts {
            let tip = format!("{}: {} {name}", thread.name, units::percent(share));
            let size = (x.at(start + share) - x.at(start), PITCH - 5.0);
            svg.rect(
                &format!("solid s{colour}"),
                (x.at(start), y + 2.0),
                size,
                &tip,
            );
            svg.record(&[&thread.name, name], &[Some(share)]);
            start += share;
        }
    }
    svg
}

/// A row for each thread, coloured by the CPU that it was on.
pub fn timeline(tracks: &[Track]) -> Svg {
    let mut svg = Svg::default();
    let stays = || tracks.iter().flat_map(|track| track.stays);
    let cpus: Vec<u32> = stays()
        .map(|stay| stay.cpu)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let names: Vec<String> = cpus.iter().map(|cpu| format!("CPU {cpu}")).collect();
    // Colours repeat beyond the palette, and then the numbers on the bars tell the CPUs apart.
    let named = if cpus.len() <= super::COLOURS {
        &names[..]
    } else {
        &[]
    };
    let top = svg.legend(
        named
            .iter()
            .enumerate()
            .map(|(colour, name)| (colour, name.as_str(), "")),
    ) + 4.0;
    let end = stays().map(|stay| stay.end).fold(0.0, f64::max);
    let x = rows(
        &mut svg,
        top,
        tracks.iter().map(|track| &track.name).collect(),
        Ticks::Quantity("s"),
        end,
    );
    svg.record(&["thread", "cpu", "start (s)", "end (s)"], &[]);
    for (index, track) in tracks.iter().enumerate() {
        let (y, mut drawn) = (top + PITCH * index as f64, f64::MIN);
        for stay in track.stays {
            let (from, to) = (x.at(stay.start), x.at(stay.end));
            // Of the stays within one pixel, only the first can be seen.
            if to <= drawn {
                continue;
            }
            drawn = to.max(from + 1.0);
            svg.record(
                &[&track.name],
                &[f64::from(stay.cpu), stay.start, stay.end].map(Some),
            );
            let colour = cpus.binary_search(&stay.cpu).unwrap_or(0) % super::COLOURS;
            let tip = format!(
                "{} on CPU {}, {}",
                track.name,
                stay.cpu,
                units::range(stay.start, stay.end, "s")
            );
            svg.rect(
                &format!("solid s{colour}"),
                (from, y + 2.0),
                (drawn - from, PITCH - 5.0),
                &tip,
            );
            if to - from > text_width(&stay.cpu.to_string()) + 6.0 {
                let (x, y, cpu) = (from + 3.0, y + 12.0, stay.cpu);
                svg.put(format_args!(
                    r#"<text class="on-solid" x="{x:.1}" y="{y:.1}">{cpu}</text>"#
                ));
            }
        }
    }
    svg
}

/// A column for each CPU, under the cores, caches and packages that hold it, and a row for each thread.
pub fn placement(topology: &Topology, threads: &[Placement]) -> Svg {
    type Level = (&'static str, fn(&Cpu) -> Option<u32>);
    const LEVELS: [Level; 6] = [
        ("package", |cpu| cpu.package),
        ("NUMA", |cpu| cpu.numa),
        ("L3", |cpu| cpu.l3),
        ("L2", |cpu| cpu.l2),
        ("core", |cpu| Some(cpu.core)),
        ("CPU", |cpu| Some(cpu.id)),
    ];
    let mut svg = Svg::default();
    let cpus = &topology.cpus;
    let left =
        margin_for(threads.iter().map(|thread| &thread.name)).max(text_width("package") + 8.0);
    let column = (WIDTH - left) / cpus.len().max(1) as f64;
    let gap = (column / 4.0).min(2.0);
    let mut y = 0.0;
    for (level, number) in LEVELS
        .into_iter()
        .filter(|(_, number)| cpus.iter().all(|cpu| number(cpu).is_some()))
    {
        svg.text(left - 6.0, y + 12.0, Anchor::End, level);
        let mut x = left;
        for part in cpus.chunk_by(|a, b| number(a) == number(b)) {
            let (width, label) = (
                column * part.len() as f64,
                number(&part[0]).unwrap_or(0).to_string(),
            );
            svg.rect(
                "blank",
                (x, y),
                (width - gap, PITCH - 2.0),
                &format!("{level} {label}"),
            );
            if shortened(&label, width - gap) == label {
                svg.text(x + (width - gap) / 2.0, y + 12.0, Anchor::Middle, &label);
            }
            x += width;
        }
        y += PITCH;
    }
    y += 4.0;
    for thread in threads {
        svg.text(left - 6.0, y + 12.0, Anchor::End, &thread.name);
        let state = |cpu: &Cpu| {
            (
                thread.used.contains(&cpu.id),
                thread.allowed.contains(&cpu.id),
            )
        };
        let mut x = left;
        for part in cpus.chunk_by(|a, b| state(a) == state(b)) {
            let width = column * part.len() as f64;
            let look = match state(&part[0]) {
                (true, _) => Some(("solid s0", "ran on")),
                (false, true) => Some(("faint s0", "was allowed on")),
                (false, false) => None,
            };
            if let Some((class, verb)) = look {
                let list = crate::model::cpu_list(part.iter().map(|cpu| cpu.id));
                let tip = format!("{} {verb} CPU {list}", thread.name);
                svg.rect(class, (x, y + 2.0), (width - gap, PITCH - 5.0), &tip);
            }
            x += width;
        }
        y += PITCH;
    }
    svg.height = y + 2.0;
    svg
}
