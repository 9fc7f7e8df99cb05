//! The bundled suite on made-up hosts, whose values scatter as real ones did. The benchmark uses it too.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use mpitrial::base::machine::{Cpu, HostInfo, Topology};
use mpitrial::engine::drive::RunLoop;
use mpitrial::engine::execute::{Attempt, Executor, Purpose, Stop};
use mpitrial::model::{
    CATALOG, Fault, Header, Launch, Measurement, NoResult, Observation, RankUsage, Series,
    StoredCell,
};
use mpitrial::modes::health::HealthCheck;
use mpitrial::modes::health::{CheckedHost, Health, HealthTest};
use mpitrial::store::{Run, Store};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// For each indicator, factors by which values scatter. For `stalls` they are the values themselves.
pub type Noise = BTreeMap<String, Vec<f64>>;

/// By the benchmark's part `healthy`.
pub static RECORDED: LazyLock<Noise> =
    LazyLock::new(|| serde_json::from_str(include_str!("noise.json")).unwrap());

/// A tenth of that, for the tests in which chance should have no say.
static FAINT: LazyLock<Noise> = LazyLock::new(|| {
    let faint = |name: &str, value: &f64| {
        if name == "stalls" {
            value / 10.0
        } else {
            value.powf(0.1)
        }
    };
    RECORDED
        .iter()
        .map(|(name, all)| (name.clone(), all.iter().map(|it| faint(name, it)).collect()))
        .collect()
});

/// The bundled suite's cells.
static PLANNED: LazyLock<Vec<serde_json::Value>> = LazyLock::new(|| {
    let mut plan = Command::new(env!("CARGO_BIN_EXE_mpitrial"));
    plan.env(
        "MPITRIAL_CACHE",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("offline-cache"),
    );
    serde_json::from_slice(
        &plan
            .args(["plan", "health", "--format", "json"])
            // Checking the suite's options would take a kit.
            .args(["--set", "launch.check_options=false"])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
});

type Ending<'a> = dyn Fn(&[usize], &[[usize; 2]]) -> Option<Fault> + 'a;

/// Hosts are `n0`, `n1` and so on, and are known here by their numbers.
pub struct Cluster<'a> {
    pub hosts: usize,
    pub cores: u32,
    pub seed: u64,
    pub noise: &'a Noise,
    /// With so many hosts on each switch.
    pub switch_size: Option<usize>,
    /// Makes a host differ from the others.
    pub describe: &'a dyn Fn(usize, &mut HostInfo),
    /// An indicator's speed from one host to another, or on one, as a part of the usual.
    pub speed: &'a dyn Fn(&str, usize, usize) -> f64,
    /// How a launch ends that has these hosts and, between hosts, these pairs; if not well.
    pub fault: &'a Ending<'a>,
    /// Whether a host is found not to answer, after a launch has failed.
    pub is_silent: &'a dyn Fn(usize) -> bool,
    pub interrupted_after: usize,
}

impl Cluster<'_> {
    pub fn of(hosts: usize) -> Cluster<'static> {
        Cluster {
            hosts,
            cores: 2,
            seed: 1,
            noise: &FAINT,
            switch_size: None,
            describe: &|_, _| {},
            speed: &|_, _, _| 1.0,
            fault: &|_, _| None,
            is_silent: &|_| false,
            interrupted_after: usize::MAX,
        }
    }

    /// Stores a run that has no launch yet.
    pub fn plan(&self, folder: &Path) {
        let info = |number: usize| {
            let cpus = (0..self.cores)
                .map(|id| Cpu {
                    id,
                    core: id,
                    ..Cpu::default()
                })
                .collect();
            let mut info = HostInfo {
                name: format!("n{number}"),
                topology: Topology {
                    cpus,
                    ..Topology::default()
                },
                interfaces: Vec::new(),
                rdma_devices: Vec::new(),
                verbs_devices: Vec::new(),
                facts: BTreeMap::new(),
            };
            (self.describe)(number, &mut info);
            info
        };
        let host = |place| CheckedHost {
            name: format!("n{place}"),
            own_name: Some(format!("n{place}")),
            place,
        };
        let switch =
            |host: usize| Some((format!("n{host}"), format!("s{}", host / self.switch_size?)));
        let mut header = Header {
            name: "health".to_owned(),
            seed: self.seed,
            columns: ["kernel", "ranks", "ranks_per_host"]
                .map(String::from)
                .into(),
            hosts: (0..self.hosts).map(info).collect(),
            ..Header::default()
        };
        let mut tests = Vec::new();
        for (cell, row) in PLANNED.iter().enumerate() {
            let [ranks, ranks_per_host, rounds] =
                ["ranks", "ranks_per_host", "rounds"].map(|key| row[key].as_u64().unwrap() as u32);
            let name = row["kernel"].as_str().unwrap();
            let mut kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
            header.kernels.insert(
                name.to_owned(),
                kernels.find(|it| it.name == name).unwrap().clone(),
            );
            let keys = [
                ("kernel", name.into()),
                ("ranks", ranks.into()),
                ("ranks_per_host", ranks_per_host.into()),
                (
                    "threads",
                    if name == "links" { 1 } else { self.cores }.into(),
                ),
            ];
            let keys = keys.map(|(key, value)| (key.to_owned(), value)).into();
            let sizes = vec![row["sizes"][0].as_u64().unwrap()];
            header.cells.push(StoredCell {
                keys,
                sizes,
                rounds,
                ..StoredCell::default()
            });
            let is_between_hosts = ranks > ranks_per_host;
            tests.push(HealthTest {
                cell,
                is_between_hosts,
                ranks_per_host,
                rounds,
                timeout: 20.0,
            });
        }
        let (hosts, switches) = (
            (0..self.hosts).map(host).collect(),
            (0..self.hosts).filter_map(switch).collect(),
        );
        header.sections.set(&Health {
            margin: 0.1,
            hosts,
            switches,
            tests,
            ..Health::default()
        });
        Store::create(folder, &header).unwrap();
    }

    /// Opens the run as a resume does, and drives it.
    pub fn drive(&self, folder: &Path) -> (Run, Result<(), Stop>) {
        let (mut store, mut run) = Store::reopen(folder).unwrap();
        let mut fake = Fake {
            cluster: self,
            launches: run.launches.len(),
        };
        let outcome = RunLoop::new(&mut run, &mut store, &mut fake, &mut |_| {})
            .complete(&[Box::new(HealthCheck)]);
        (run, outcome)
    }

    pub fn run(&self) -> Run {
        let folder = tempfile::tempdir().unwrap();
        self.plan(folder.path());
        let (run, outcome) = self.drive(folder.path());
        outcome.unwrap();
        run
    }
}

/// How many of a run's launches are of a stage, such as `sweep`.
pub fn launches(run: &Run, stage: &str) -> usize {
    let stage_of = |cell: usize| run.header.cells[cell].keys["stage"].to_string();
    run.launches
        .iter()
        .filter(|launch| stage_of(launch.cell).starts_with(stage))
        .count()
}

struct Fake<'a> {
    cluster: &'a Cluster<'a>,
    launches: usize,
}

impl Executor for Fake<'_> {
    fn launch(&mut self, cell: &StoredCell, _: Purpose) -> Result<Attempt, Stop> {
        let Cluster {
            seed,
            noise,
            speed,
            fault,
            is_silent,
            ..
        } = *self.cluster;
        if self.launches == self.cluster.interrupted_after {
            return Err(Stop::Interrupted(2));
        }
        self.launches += 1;
        let numbers = |key: &str| {
            let text = cell
                .keys
                .get(key)
                .map(ToString::to_string)
                .unwrap_or_default();
            Vec::from_iter(
                text.split(',')
                    .filter_map(|word| word.trim_start_matches('n').parse::<usize>().ok()),
            )
        };
        let (hosts, order) = (numbers("hosts"), numbers("params.order"));
        let pairs = Vec::from_iter(order.chunks(2).map(|pair| [hosts[pair[0]], hosts[pair[1]]]));
        if let Some(fault) = fault(&hosts, &pairs) {
            let mut attempt = Attempt::unlaunched(NoResult::Failed(format!("{fault:?}")));
            attempt.launch.fault = Some(fault);
            let silent = hosts.iter().filter(|host| is_silent(**host));
            attempt.silent = silent
                .map(|host| (format!("n{host}"), "no answer".to_owned()))
                .collect();
            return Ok(attempt);
        }

        let mut random = ChaCha8Rng::seed_from_u64(seed << 32 | self.launches as u64);
        let mut noise = |name: &str| noise[name][random.random_range(0..noise[name].len())];
        let (threads, each) = (numbers("threads")[0], numbers("ranks_per_host")[0]);
        let series = |metric: &str, by_thread: Vec<Option<f64>>| {
            let samples = by_thread.iter().flatten().take(1).copied().collect();
            Series {
                metric: metric.to_owned(),
                samples,
                by_thread,
                ..Series::default()
            }
        };
        let of_threads = |values: &[f64]| {
            values
                .iter()
                .flat_map(|value| vec![Some(*value); threads])
                .collect()
        };
        let series = match cell.keys["kernel"].to_string().as_str() {
            "spin" => {
                let time = |&host: &usize| {
                    let work = 0.01 * noise("compute time") / speed("compute time", host, host);
                    (
                        work,
                        work / (1.0 - noise("stalls")) / speed("stalls", host, host) - work,
                    )
                };
                let (work, stalled): (Vec<f64>, Vec<f64>) = hosts.iter().map(time).unzip();
                let time = Vec::from_iter(
                    work.iter()
                        .zip(&stalled)
                        .map(|(work, stalled)| work + stalled),
                );
                vec![
                    series("time", of_threads(&time)),
                    series("stall_time", of_threads(&stalled)),
                ]
            }
            "stream" => {
                let value = |&host: &usize| {
                    1e10 * noise("memory bandwidth") * speed("memory bandwidth", host, host)
                };
                let by_thread = of_threads(&Vec::from_iter(hosts.iter().map(value)));
                vec![
                    Series {
                        per_time: Some(1e8),
                        ..series("bandwidth", by_thread)
                    },
                    series("time", vec![Some(0.01)]),
                ]
            }
            _ if order.is_empty() => {
                let value = |&host: &usize| {
                    2e-7 * noise("latency within") / speed("latency within", host, host)
                };
                vec![series(
                    "latency",
                    hosts
                        .iter()
                        .map(value)
                        .flat_map(|value| [Some(value), None])
                        .collect(),
                )]
            }
            _ => {
                let (mut bandwidth, mut latency) =
                    (vec![None; hosts.len()], vec![None; hosts.len()]);
                for (ranks, &[one, other]) in order.chunks(2).zip(&pairs) {
                    bandwidth[ranks[0]] =
                        Some(1e10 * noise("bandwidth") * speed("bandwidth", one, other));
                    bandwidth[ranks[1]] =
                        Some(1e10 * noise("bandwidth") * speed("bandwidth", other, one));
                    latency[ranks[0]] =
                        Some(2e-6 * noise("latency") / speed("latency", one, other));
                }
                vec![series("bandwidth", bandwidth), series("latency", latency)]
            }
        };
        let rank = |host: &usize| {
            vec![
                RankUsage {
                    host: format!("n{host}"),
                    ..RankUsage::default()
                };
                each
            ]
        };
        let launch = Launch {
            sizes: vec![Measurement {
                size: cell.sizes[0],
                series,
                ..Measurement::default()
            }],
            observed: Some(Observation {
                ranks: hosts.iter().flat_map(rank).collect(),
                ..Observation::default()
            }),
            ..Launch::default()
        };
        Ok(Attempt {
            launch,
            ..Attempt::default()
        })
    }

    fn command(&self, _: &StoredCell) -> Option<String> {
        None
    }

    fn pause(&mut self, _seconds: f64) -> Result<(), Stop> {
        Ok(())
    }

    fn finish(&mut self) -> miette::Result<()> {
        Ok(())
    }
}
