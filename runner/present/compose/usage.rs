//! What the ranks saw of their CPUs: a row for each cell, and the detail of one launch.

use itertools::Itertools;

use super::{Cell, Subject, grouped, names};
use crate::analysis::{Metric, run_names, stats};
use crate::model::{Launch, Observation, Stay, ThreadUsage, Timeline};
use crate::present::document::{Document, Figure, Row, Section, Table};
use crate::present::plot::{self, Placement, Share, Track};
use crate::store::Run;
use crate::text::units;

/// Of a larger job, the threads with the least CPU share are shown.
const MOST_THREADS: usize = 32;
const MOST_HOSTS: usize = 2;

type Reading = fn(&ThreadUsage) -> Option<f64>;

const TIMES: [(&str, Reading); 3] = [
    ("user", |thread| thread.user_time),
    ("system", |thread| thread.system_time),
    ("waiting", |thread| thread.wait_time),
];
const COUNTS: [(&str, Reading); 3] = [
    ("migrations", |thread| Some(thread.migrations? as f64)),
    ("preemptions", |thread| {
        Some(thread.involuntary_switches? as f64)
    }),
    ("cache misses", |thread| Some(thread.cache_misses? as f64)),
];

fn threads(seen: &Observation) -> impl Iterator<Item = &ThreadUsage> {
    seen.ranks.iter().flat_map(|rank| &rank.threads)
}

fn shares(seen: &Observation) -> Option<(f64, f64)> {
    plot::bounds(threads(seen).filter_map(ThreadUsage::cpu_share))
}

fn readings(read: impl Fn(Reading) -> Option<f64>) -> impl Iterator<Item = Option<String>> {
    let times = TIMES.map(|(_, reading)| read(reading).map(|time| units::quantity(time, "s")));
    times.into_iter().chain(
        COUNTS.map(|(_, reading)| read(reading).map(|count| units::count(count.round() as u64))),
    )
}

fn reading_names() -> impl Iterator<Item = &'static str> {
    TIMES.into_iter().chain(COUNTS).map(|(name, _)| name)
}

pub fn add<'a>(subject: &Subject<'a>, listed: &[Cell<'a>], document: &mut Document) {
    let row = |&cell: &Cell<'a>| {
        let launches: Vec<&Observation> = cell
            .launches
            .iter()
            .filter_map(|(_, launch)| launch.observed.as_ref())
            .collect();
        let typical = |read: &dyn Fn(&Observation) -> Option<f64>| {
            stats::median(launches.iter().filter_map(|seen| read(seen)))
        };
        let least = typical(&|seen| Some(shares(seen)?.0))?;
        let shares = [Some(least), typical(&|seen| Some(shares(seen)?.1))]
            .map(|share| share.map(units::percent));
        let sums = readings(|reading| typical(&|seen| threads(seen).map(reading).sum()));
        let entries = [Some(subject.names.cell(cell))]
            .into_iter()
            .chain(shares)
            .chain(sums);
        Some(Row::new(entries).under(subject.names.filter([cell])))
    };
    let rows: Vec<Row> = listed.iter().filter_map(row).collect();
    if rows.is_empty() {
        return;
    }
    let heads = ["cell", "least CPU share", "greatest"]
        .into_iter()
        .chain(reading_names());
    let text = "A thread's CPU share is the part of the measurement in which it had a CPU; waiting is the time in which \
                it wanted one. Times and counts are sums over the threads. Each cell below shows its ranks.";
    let table = Table::new("Medians over the launches", heads, rows);
    document
        .sections
        .push(Section::new("cpu", "CPU use", text, vec![table]));
}

struct Thread<'a> {
    name: String,
    rank: usize,
    number: usize,
    host: &'a str,
    usage: &'a ThreadUsage,
}

impl Thread<'_> {
    fn stays<'t>(&self, timelines: &'t [Timeline]) -> &'t [Stay] {
        let is_its =
            |line: &&Timeline| [line.rank, line.thread] == [self.rank as u32, self.number as u32];
        timelines
            .iter()
            .find(is_its)
            .map_or(&[], |line| &line.stays)
    }

    /// A thread looks at its CPU only between samples, so its timeline may know of more.
    fn seen_on(&self, timelines: &[Timeline]) -> Vec<u32> {
        let own = self.usage.cpus_used.iter().flatten().copied();
        own.chain(self.stays(timelines).iter().map(|stay| stay.cpu))
            .sorted()
            .dedup()
            .collect()
    }
}

/// One launch of a cell, with all that its ranks saw.
pub struct ShownLaunch<'a> {
    cell: Cell<'a>,
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub seen: &'a Observation,
    threads: Vec<Thread<'a>>,
    /// Such as "round 3".
    pub name: String,
    caption: String,
}

impl<'a> ShownLaunch<'a> {
    /// The launches that the cell's findings quote, each by its run and round. If they quote none, the one
    /// in which a thread had the least CPU: where scheduling goes wrong, it shows there.
    pub fn all(
        subject: &Subject<'a>,
        cell: Cell<'a>,
        quoted: &[(usize, u32)],
    ) -> Vec<ShownLaunch<'a>> {
        let observed = cell
            .launches
            .iter()
            .filter_map(|&(run, launch)| Some((run, launch, launch.observed.as_ref()?)));
        let least = |seen| shares(seen).map_or(f64::MAX, |(least, _)| least);
        if quoted.is_empty() {
            let worst = observed.min_by(|one, other| least(one.2).total_cmp(&least(other.2)));
            let was_chosen =
                cell.launches.len() > 1 && worst.is_some_and(|(.., seen)| shares(seen).is_some());
            let why = if was_chosen {
                ", which had the least CPU share"
            } else {
                ""
            };
            return Vec::from_iter(
                worst.and_then(|worst| ShownLaunch::new(subject, cell, worst, why)),
            );
        }
        let is_quoted =
            |(run, launch, _): &(usize, &Launch, _)| quoted.contains(&(*run, launch.round));
        observed
            .filter(is_quoted)
            .filter_map(|each| ShownLaunch::new(subject, cell, each, ", which a finding quotes"))
            .collect()
    }

    fn new(
        subject: &Subject<'a>,
        cell: Cell<'a>,
        (run, launch, seen): (usize, &'a Launch, &'a Observation),
        why: &str,
    ) -> Option<ShownLaunch<'a>> {
        let mut threads = Vec::new();
        for (rank, usage) in seen.ranks.iter().enumerate() {
            let (host, several) = (usage.host.as_str(), usage.threads.len() > 1);
            threads.extend(usage.threads.iter().enumerate().map(|(number, usage)| {
                let name = if several {
                    format!("rank {rank}, thread {number}")
                } else {
                    format!("rank {rank}")
                };
                Thread {
                    name,
                    rank,
                    number,
                    host,
                    usage,
                }
            }));
        }
        let mut name = format!("round {}", launch.round);
        if cell.sources.len() > 1 {
            name += &format!(" of {}", run_names(subject.dataset.runs)[run]);
        }
        let mut caption = name.clone() + why;
        if threads.len() > subject.budget(MOST_THREADS) {
            caption += &format!(
                "; the {MOST_THREADS} of {} threads with the least",
                threads.len()
            );
            let share = |thread: &Thread| thread.usage.cpu_share().unwrap_or(f64::MAX);
            threads.sort_by(|one, other| share(one).total_cmp(&share(other)));
            threads.truncate(MOST_THREADS);
            threads.sort_by_key(|thread| (thread.rank, thread.number));
        }
        let run = &subject.dataset.runs[run];
        (!threads.is_empty()).then_some(ShownLaunch {
            cell,
            run,
            launch,
            seen,
            threads,
            name,
            caption,
        })
    }

    /// Each thread's own mean of each metric, at the largest size; none if one thread did all the measuring.
    pub fn results(&self) -> Option<Table> {
        let at = self.cell.usable().last()?;
        let of_launch = |metric: &'a Metric<'a>| {
            let value = metric
                .launches
                .iter()
                .find(|value| std::ptr::eq(value.launch, self.launch))?;
            (value.series.by_thread.iter().flatten().count() > 1)
                .then_some((metric.info, &value.series.by_thread))
        };
        let metrics: Vec<_> = at.point.metrics.iter().filter_map(of_launch).collect();
        let row = |thread: &Thread| {
            let own = metrics.iter().map(|(info, values)| {
                let index = thread.rank * (values.len() / self.seen.ranks.len()) + thread.number;
                Some(units::quantity((*values.get(index)?)?, &info.unit))
            });
            Row::new([Some(thread.name.clone())].into_iter().chain(own))
        };
        let heads = ["rank"]
            .into_iter()
            .chain(metrics.iter().map(|(info, _)| info.name.as_str()));
        let title = format!("Each one's own mean{} in {}", names::at_size(at), self.name);
        (!metrics.is_empty())
            .then(|| Table::new(&title, heads, self.threads.iter().map(row).collect()))
    }

    pub fn table(&self, timelines: &[Timeline]) -> Table {
        let row = |thread @ Thread {
                       name, host, usage, ..
                   }: &Thread| {
            let cpus = |cpus: &[u32]| {
                Some(crate::model::cpu_list(cpus.iter().copied())).filter(|_| !cpus.is_empty())
            };
            let (allowed, seen) = (
                usage.cpus.as_deref().and_then(cpus),
                cpus(&thread.seen_on(timelines)),
            );
            let place = [Some(name.clone()), Some(host.to_string()), allowed, seen];
            let share = [usage.policy.clone(), usage.cpu_share().map(units::percent)];
            Row::new(
                place
                    .into_iter()
                    .chain(share)
                    .chain(readings(|reading| reading(usage))),
            )
        };
        let heads = [
            "rank",
            "host",
            "allowed CPUs",
            "seen on",
            "policy",
            "CPU share",
        ]
        .into_iter()
        .chain(reading_names());
        Table::new(
            &format!("Ranks in {}", self.caption),
            heads,
            self.threads.iter().map(row).collect(),
        )
    }

    pub fn figures(&self, timelines: &[Timeline]) -> Vec<Figure> {
        let mut figures = Vec::new();
        let mut add = |title: String, caption: &str, drawing| {
            figures.push(Figure::new(title, caption, drawing))
        };
        let shares: Vec<Share> = self.threads.iter().filter_map(share).collect();
        if !shares.is_empty() {
            add("CPU share".to_owned(), &self.caption, plot::shares(&shares));
        }
        let track = |thread: &Thread| Track {
            name: thread.name.clone(),
            stays: thread.stays(timelines),
        };
        let tracks: Vec<Track> = self
            .threads
            .iter()
            .map(track)
            .filter(|track| !track.stays.is_empty())
            .collect();
        if !tracks.is_empty() {
            add(
                "Timeline".to_owned(),
                &self.caption,
                plot::timeline(&tracks),
            );
        }
        for threads in grouped(&self.threads, |thread| thread.host)
            .into_iter()
            .take(MOST_HOSTS)
        {
            let place = |thread: &&Thread<'a>| {
                let (allowed, used) = (thread.usage.cpus.as_deref()?, thread.seen_on(timelines));
                Some(Placement {
                    name: thread.name.clone(),
                    allowed,
                    used,
                })
            };
            let placed: Vec<Placement> = threads.iter().filter_map(place).collect();
            let host = self
                .run
                .header
                .hosts
                .iter()
                .find(|host| host.name == threads[0].host);
            if let Some(host) =
                host.filter(|host| !host.topology.cpus.is_empty() && !placed.is_empty())
            {
                let drawing = plot::placement(&host.topology, &placed);
                add(
                    format!("Placement on {}", host.name),
                    &format!("{}; solid: seen there; faint: allowed", self.name),
                    drawing,
                );
            }
        }
        figures
    }
}

fn share(thread: &Thread) -> Option<Share> {
    let usage = thread.usage;
    let running = usage.cpu_share()?;
    // User and system time are counted in coarse ticks, so they only divide the exact CPU time.
    let mut parts = vec![(0, "running", running)];
    if let Some((user, system)) = usage
        .user_time
        .zip(usage.system_time)
        .filter(|(a, b)| a + b > 0.0)
    {
        let part = |time| running * time / (user + system);
        parts = vec![
            (0, "in user code", part(user)),
            (2, "in the kernel", part(system)),
        ];
    }
    parts.extend(
        usage
            .wait_time
            .map(|wait| (1, "waiting for a CPU", wait / usage.wall_time)),
    );
    Some(Share {
        name: thread.name.clone(),
        parts,
    })
}
