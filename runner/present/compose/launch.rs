//! What the threads of one launch saw of their CPUs, as tables and plots for the entry of its cell.

use super::Subject;
use super::usage::{COUNTERS, share_bounds};
use crate::analysis::{Cell, grouped, run_names};
use crate::base::machine::cpu_list;
use crate::base::text::units;
use crate::model::{Launch, Observation, Stay, ThreadUsage, Timeline};
use crate::present::document::{Figure, Row, Table};
use crate::present::names;
use crate::present::plot::{self, Share, SharePart, ThreadCpus, Track};
use crate::store::Run;

/// Of a job with more threads than this, those with the least CPU share are shown.
const MAX_THREADS: usize = 32;
/// The most hosts of a launch that get a plot of their threads' places.
const MAX_HOSTS: usize = 2;

/// One thread of one rank in a launch.
struct Thread<'a> {
    name: String,
    rank: usize,
    /// Its number within its rank.
    number: usize,
    host: &'a str,
    usage: &'a ThreadUsage,
}

impl<'a> Thread<'a> {
    /// All threads of a launch, in the order of their ranks.
    fn all(seen: &'a Observation) -> Vec<Thread<'a>> {
        let mut threads = Vec::new();
        for (rank, rank_usage) in seen.ranks.iter().enumerate() {
            for (number, usage) in rank_usage.threads.iter().enumerate() {
                let name = if rank_usage.threads.len() > 1 {
                    format!("rank {rank}, thread {number}")
                } else {
                    format!("rank {rank}")
                };
                threads.push(Thread {
                    name,
                    rank,
                    number,
                    host: &rank_usage.host,
                    usage,
                });
            }
        }
        threads
    }

    /// This thread's stays on CPUs, from the timelines of all threads.
    fn stays<'t>(&self, timelines: &'t [Timeline]) -> &'t [Stay] {
        timelines
            .iter()
            .find(|line| line.rank == self.rank as u32 && line.thread == self.number as u32)
            .map_or(&[], |line| &line.stays)
    }

    /// The CPUs on which the thread was seen. A thread looks at its CPU only between samples, so
    /// its timeline may know of more.
    fn seen_on(&self, timelines: &[Timeline]) -> Vec<u32> {
        let mut cpus = self.usage.cpus_used.clone().unwrap_or_default();
        cpus.extend(self.stays(timelines).iter().map(|stay| stay.cpu));
        cpus.sort_unstable();
        cpus.dedup();
        cpus
    }

    /// The thread's row in [`ShownLaunch::table`].
    fn row(&self, timelines: &[Timeline]) -> Row {
        let usage = self.usage;
        let mut entries = vec![
            Some(self.name.clone()),
            Some(self.host.to_owned()),
            usage.cpus.as_deref().and_then(cpus_text),
            cpus_text(&self.seen_on(timelines)),
            usage.policy.clone(),
            usage.cpu_share().map(units::percent),
        ];
        for counter in &COUNTERS {
            entries.push((counter.read)(usage).map(counter.show));
        }
        Row::new(entries)
    }

    /// How the thread's time divides into running and waiting, for the plot of CPU shares.
    fn share(&self) -> Option<Share> {
        let usage = self.usage;
        let running = usage.cpu_share()?;
        let mut parts = Vec::new();
        if let Some(user) = usage.user_time
            && let Some(system) = usage.system_time
            && user + system > 0.0
        {
            // User and system time are counted in coarse ticks, so they only divide the exact CPU
            // time.
            let total = user + system;
            parts.push(SharePart {
                colour: 0,
                activity: "in user code",
                fraction: running * user / total,
            });
            parts.push(SharePart {
                colour: 2,
                activity: "in the kernel",
                fraction: running * system / total,
            });
        } else {
            parts.push(SharePart {
                colour: 0,
                activity: "running",
                fraction: running,
            });
        }
        if let Some(wait) = usage.wait_time {
            parts.push(SharePart {
                colour: 1,
                activity: "waiting for a CPU",
                fraction: wait / usage.wall_time,
            });
        }
        Some(Share {
            name: self.name.clone(),
            parts,
        })
    }
}

fn cpus_text(cpus: &[u32]) -> Option<String> {
    if cpus.is_empty() {
        None
    } else {
        Some(cpu_list(cpus.iter().copied()))
    }
}

/// A launch whose ranks reported what they saw.
struct ObservedLaunch<'a> {
    /// The index of its run in the dataset.
    run: usize,
    launch: &'a Launch,
    seen: &'a Observation,
}

impl ObservedLaunch<'_> {
    /// The least CPU share of any thread. A launch without shares sorts last.
    fn least_share(&self) -> f64 {
        share_bounds(self.seen).map_or(f64::MAX, |(least, _)| least)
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
    /// The name, with why this launch and these threads were chosen.
    caption: String,
}

impl<'a> ShownLaunch<'a> {
    /// The launches that the cell's findings quote, which `quoted` gives by run and round.
    ///
    /// If they quote none, this is the launch in which a thread had the least CPU: where scheduling
    /// goes wrong, it shows there.
    pub fn all(
        subject: &Subject<'a>,
        cell: Cell<'a>,
        quoted: &[(usize, u32)],
    ) -> Vec<ShownLaunch<'a>> {
        let mut observed = Vec::new();
        for &(run, launch) in &cell.launches {
            if let Some(seen) = &launch.observed {
                observed.push(ObservedLaunch { run, launch, seen });
            }
        }
        if !quoted.is_empty() {
            return observed
                .iter()
                .filter(|each| quoted.contains(&(each.run, each.launch.round)))
                .filter_map(|each| {
                    ShownLaunch::new(subject, cell, each, ", which a finding quotes")
                })
                .collect();
        }
        let Some(worst) = observed
            .iter()
            .min_by(|one, other| one.least_share().total_cmp(&other.least_share()))
        else {
            return Vec::new();
        };
        let was_chosen = cell.launches.len() > 1 && share_bounds(worst.seen).is_some();
        let why = if was_chosen {
            ", which had the least CPU share"
        } else {
            ""
        };
        Vec::from_iter(ShownLaunch::new(subject, cell, worst, why))
    }

    /// Returns `None` for a launch without threads. `why` follows the launch's name in captions.
    fn new(
        subject: &Subject<'a>,
        cell: Cell<'a>,
        observed: &ObservedLaunch<'a>,
        why: &str,
    ) -> Option<ShownLaunch<'a>> {
        let &ObservedLaunch { run, launch, seen } = observed;
        let mut threads = Thread::all(seen);
        if threads.is_empty() {
            return None;
        }
        let mut name = format!("round {}", launch.round);
        if cell.sources.len() > 1 {
            name += &format!(" of {}", run_names(subject.dataset.runs)[run]);
        }
        let mut caption = name.clone() + why;
        if threads.len() > subject.budget(MAX_THREADS) {
            caption += &format!(
                "; the {MAX_THREADS} of {} threads with the least",
                threads.len()
            );
            let share = |thread: &Thread| thread.usage.cpu_share().unwrap_or(f64::MAX);
            threads.sort_by(|one, other| share(one).total_cmp(&share(other)));
            threads.truncate(MAX_THREADS);
            threads.sort_by_key(|thread| (thread.rank, thread.number));
        }
        Some(ShownLaunch {
            cell,
            run: &subject.dataset.runs[run],
            launch,
            seen,
            threads,
            name,
            caption,
        })
    }

    /// A table of each thread's own mean of each metric, at the largest size. There is none if one
    /// thread did all the measuring.
    pub fn results(&self) -> Option<Table> {
        let cell_point = self.cell.usable().last()?;
        let mut metrics = Vec::new();
        for metric in &cell_point.point.metrics {
            let value = metric
                .launches
                .iter()
                .find(|value| std::ptr::eq(value.launch, self.launch));
            if let Some(value) = value
                && value.series.by_thread.iter().flatten().count() > 1
            {
                metrics.push((metric.info, &value.series.by_thread));
            }
        }
        if metrics.is_empty() {
            return None;
        }

        let mut rows = Vec::new();
        for thread in &self.threads {
            let mut entries = vec![Some(thread.name.clone())];
            for (info, means) in &metrics {
                let threads_per_rank = means.len() / self.seen.ranks.len();
                let index = thread.rank * threads_per_rank + thread.number;
                let mean = means.get(index).copied().flatten();
                entries.push(mean.map(|mean| units::quantity(mean, &info.unit)));
            }
            rows.push(Row::new(entries));
        }
        let mut heads = vec!["rank"];
        heads.extend(metrics.iter().map(|(info, _)| info.name.as_str()));
        let title = format!(
            "Each one's own mean{} in {}",
            names::at_size(cell_point),
            self.name
        );
        Some(Table::new(&title, heads, rows))
    }

    /// A table of where each thread ran, and how much CPU it got.
    pub fn table(&self, timelines: &[Timeline]) -> Table {
        let mut heads = vec![
            "rank",
            "host",
            "allowed CPUs",
            "seen on",
            "policy",
            "CPU share",
        ];
        heads.extend(COUNTERS.iter().map(|counter| counter.name));
        let rows = self
            .threads
            .iter()
            .map(|thread| thread.row(timelines))
            .collect();
        Table::new(&format!("Ranks in {}", self.caption), heads, rows)
    }

    /// Plots of the threads' CPU shares, timelines and places, as far as those are known.
    pub fn figures(&self, timelines: &[Timeline]) -> Vec<Figure> {
        let mut figures = Vec::new();
        let shares: Vec<Share> = self.threads.iter().filter_map(Thread::share).collect();
        if !shares.is_empty() {
            figures.push(Figure::new(
                "CPU share".to_owned(),
                &self.caption,
                plot::shares(&shares),
            ));
        }

        let mut tracks = Vec::new();
        for thread in &self.threads {
            let stays = thread.stays(timelines);
            if !stays.is_empty() {
                tracks.push(Track {
                    name: thread.name.clone(),
                    stays,
                });
            }
        }
        if !tracks.is_empty() {
            figures.push(Figure::new(
                "Timeline".to_owned(),
                &self.caption,
                plot::timeline(&tracks),
            ));
        }

        let by_host = grouped(&self.threads, |thread| thread.host);
        for threads in by_host.iter().take(MAX_HOSTS) {
            figures.extend(self.placement_figure(threads, timelines));
        }
        figures
    }

    /// Plots where the threads of one host ran, if the host's topology and their allowed CPUs are
    /// known.
    fn placement_figure(&self, threads: &[&Thread], timelines: &[Timeline]) -> Option<Figure> {
        let host = self
            .run
            .header
            .hosts
            .iter()
            .find(|host| host.name == threads[0].host)?;
        let mut placements = Vec::new();
        for thread in threads {
            if let Some(allowed) = &thread.usage.cpus {
                placements.push(ThreadCpus {
                    name: thread.name.clone(),
                    allowed,
                    used: thread.seen_on(timelines),
                });
            }
        }
        if host.topology.cpus.is_empty() || placements.is_empty() {
            return None;
        }
        Some(Figure::new(
            format!("Placement on {}", host.name),
            format!("{}; solid: seen there; faint: allowed", self.name),
            plot::placement(&host.topology, &placements),
        ))
    }
}
