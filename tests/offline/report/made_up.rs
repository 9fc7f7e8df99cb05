//! Run folders with numbers that the test chooses.

use mpitrial::base::machine::{Cpu, CpuUsage, HostInfo, Topology};
use mpitrial::model::*;
use mpitrial::store::*;

use crate::support::Sandbox;

pub struct MadeUp {
    pub header: Header,
    pub launches: Vec<Launch>,
    /// By the index of the launch.
    pub sides: Vec<(usize, Attachments)>,
}

fn metric(name: &str, unit: &str, better: Better) -> MetricInfo {
    MetricInfo {
        name: name.into(),
        unit: unit.into(),
        better,
        definition: format!("The made-up {name}."),
    }
}

/// Whether the cell has this value.
pub fn is(cell: &StoredCell, key: &str, value: &str) -> bool {
    cell.keys
        .get(key)
        .is_some_and(|known| known.to_string() == value)
}

/// From -1 to 1, the same each time.
fn jitter(seed: usize) -> f64 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1u64 << 52) as f64
        - 1.0
}

impl MadeUp {
    /// The product of the axes, such as `"transport=shm,tcp ranks=2,4"`. The kernel is `pingpong`, unless it is an axis.
    pub fn plan(axes: &str, sizes: &[u64]) -> MadeUp {
        let first = StoredCell {
            keys: [("kernel".to_owned(), "pingpong".into())].into(),
            sizes: sizes.to_vec(),
            ..StoredCell::default()
        };
        let mut header = Header {
            format: FORMAT,
            name: "made-up".into(),
            started: "2030-01-02T03:04:05Z".into(),
            columns: vec!["kernel".into()],
            cells: vec![first],
            ..Header::default()
        };
        for (key, values) in axes
            .split_whitespace()
            .map(|axis| axis.split_once('=').unwrap())
        {
            header.columns.extend((key != "kernel").then(|| key.into()));
            let with = |cell: &StoredCell, value: &str| {
                let mut cell = cell.clone();
                cell.keys.insert(
                    key.into(),
                    value.parse().map_or_else(|_| value.into(), Value::Int),
                );
                cell
            };
            header.cells = header
                .cells
                .iter()
                .flat_map(|cell| values.split(',').map(|value| with(cell, value)))
                .collect();
        }
        let kernel = KernelInfo {
            metrics: vec![
                metric("time", "s", Better::Lower),
                metric("bandwidth", "B/s", Better::Higher),
            ],
            default_sizes: Some("8".into()),
            ..KernelInfo::default()
        };
        for name in header
            .cells
            .iter()
            .map(|cell| cell.keys["kernel"].to_string())
        {
            header.kernels.insert(
                name.clone(),
                KernelInfo {
                    name,
                    ..kernel.clone()
                },
            );
        }
        MadeUp {
            header,
            launches: Vec::new(),
            sides: Vec::new(),
        }
    }

    /// tcp takes 20 times as long as shm at 8 B, and twice as long at 1 MiB.
    pub fn transports(more_axes: &str, rounds: u32) -> MadeUp {
        let sizes = [8, 64, 512, 4096, 32768, 1 << 18, 1 << 20];
        let time = |cell: &StoredCell, size: u64| match is(cell, "transport", "tcp") {
            true => 4e-6 + size as f64 * 1.964e-10,
            false => 0.1992e-6 + size as f64 * 1e-10,
        };
        MadeUp::plan(&format!("transport=shm,tcp {more_axes}"), &sizes)
            .compared("transport", "shm")
            .measured(rounds, time)
    }

    pub fn compared(mut self, axis: &str, baseline: &str) -> MadeUp {
        self.header
            .compare
            .push(CompareSpec::new(axis.into(), baseline.into()));
        self
    }

    pub fn labelled(mut self, name: &str, value: &str) -> MadeUp {
        self.header.labels.insert(name.into(), value.into());
        self
    }

    /// The launches lie evenly within 2% of the true time, which is their median and their mean.
    pub fn measured(mut self, rounds: u32, time: impl Fn(&StoredCell, u64) -> f64) -> MadeUp {
        for (index, cell) in self.header.cells.iter_mut().enumerate() {
            cell.rounds = rounds;
            for round in 1..=rounds {
                let factor = 1.0
                    + 0.04 * (f64::from(round) - f64::from(rounds + 1) / 2.0) / f64::from(rounds);
                let measure = |&size: &u64| Measurement {
                    size,
                    series: vec![
                        Series {
                            metric: "time".into(),
                            samples: vec![time(cell, size) * factor; 3],
                            ..Series::default()
                        },
                        Series {
                            metric: "bandwidth".into(),
                            per_time: Some(size as f64),
                            ..Series::default()
                        },
                    ],
                    ..Measurement::default()
                };
                self.launches.push(Launch {
                    cell: index,
                    round,
                    sizes: cell.sizes.iter().map(measure).collect(),
                    ..Launch::default()
                });
            }
        }
        self
    }

    pub fn failed(mut self, cell: usize, reason: &str, log: &str) -> MadeUp {
        self.launches.retain(|launch| launch.cell != cell);
        let (no_result, log) = (Some(NoResult::Failed(reason.into())), Some(log.into()));
        self.launches.push(Launch {
            cell,
            round: 1,
            no_result,
            log,
            ..Launch::default()
        });
        self
    }

    /// Two ranks that share CPU 0 of a host with two, with evidence and timelines.
    pub fn observed(mut self, host: &str) -> MadeUp {
        let cpus = (0..2)
            .map(|id| Cpu {
                id,
                core: id,
                l3: Some(0),
                package: Some(0),
                ..Cpu::default()
            })
            .collect();
        self.header.hosts = vec![HostInfo {
            name: host.into(),
            topology: Topology {
                model: Some("Made-up CPU".into()),
                cpus,
                nics: Vec::new(),
            },
            interfaces: vec![],
            rdma_devices: vec![],
            verbs_devices: Vec::new(),
            facts: Default::default(),
        }];
        let thread = |share: f64| ThreadUsage {
            cpus: Some(vec![0, 1]),
            cpus_used: Some(vec![0]),
            wall_time: 2.0,
            cpu_time: Some(2.0 * share),
            user_time: Some(1.5 * share),
            system_time: Some(0.5 * share),
            wait_time: Some(2.0 - 2.0 * share),
            ..ThreadUsage::default()
        };
        let ranks = [0.58, 0.42].map(|share| RankUsage {
            host: host.into(),
            threads: vec![thread(share)],
            ..RankUsage::default()
        });
        let idle = [0.0, 2.0].into_iter().zip(0..).map(|(idle, cpu)| CpuUsage {
            cpu,
            idle_time: Some(idle),
            stolen_time: None,
        });
        let hosts = vec![HostUsage {
            name: host.into(),
            wall_time: 2.0,
            cpus: idle.collect(),
            ..HostUsage::default()
        }];
        let stays = vec![
            Stay {
                cpu: 1,
                start: 0.0,
                end: 0.1,
            },
            Stay {
                cpu: 0,
                start: 0.1,
                end: 2.0,
            },
        ];
        let timelines: Vec<_> = (0..2)
            .map(|rank| Timeline {
                rank,
                thread: 0,
                stays: stays.clone(),
            })
            .collect();
        for (index, launch) in self.launches.iter_mut().enumerate() {
            launch.observed = Some(Observation {
                ranks: ranks.to_vec(),
                hosts: hosts.clone(),
                ..Observation::default()
            });
            launch.evidence = vec![Check {
                label: "hosts".into(),
                standing: Standing::Confirmed,
                detail: format!("both on {host}"),
            }];
            self.sides.push((
                index,
                Attachments {
                    timelines: timelines.clone(),
                    ..Attachments::default()
                },
            ));
        }
        self
    }

    /// A rank on each host. All pairs get about 400 MB/s, but what `slow` sends gets 100 MB/s.
    pub fn all_pairs(hosts: &[String], slow: usize) -> MadeUp {
        let mut run = MadeUp::plan("", &[1 << 20]).measured(1, |_, _| 2.6e-3);
        run.header.kernels.get_mut("pingpong").unwrap().timing = Timing::SelfTimed;
        let value = |from, to| {
            if from == slow {
                1e8
            } else {
                4e8 + 4e7 * jitter(from * hosts.len() + to)
            }
        };
        let row = |from: usize| PairRow {
            size: 1 << 20,
            metric: "bandwidth".into(),
            from: from as u32,
            to: (0..hosts.len())
                .map(|to| (to != from).then(|| value(from, to)))
                .collect(),
        };
        run.sides.push((
            0,
            Attachments {
                pairs: (0..hosts.len()).map(row).collect(),
                ..Attachments::default()
            },
        ));
        let ranks = hosts
            .iter()
            .map(|host| RankUsage {
                host: host.clone(),
                ..RankUsage::default()
            })
            .collect();
        run.launches[0].observed = Some(Observation {
            ranks,
            ..Observation::default()
        });
        run
    }

    /// 120 hosts, of which `node77` sends slowly.
    pub fn cluster() -> MadeUp {
        MadeUp::all_pairs(
            &(0..120)
                .map(|number| format!("node{number}"))
                .collect::<Vec<_>>(),
            77,
        )
    }

    pub fn store(mut self, sandbox: &Sandbox, name: &str) {
        let mut store = Store::create(&sandbox.path(name), &self.header).unwrap();
        for (index, side) in &self.sides {
            self.launches[*index].has_attachments = true;
            store
                .write_attachments(&self.launches[*index], side)
                .unwrap();
        }
        store.append(&self.launches).unwrap();
    }

    /// In the folder `out` of a new sandbox.
    pub fn stored(self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.store(&sandbox, "out");
        sandbox
    }
}

/// A report on standard output, with each stretch of white space as one space.
pub fn report(sandbox: &Sandbox, args: &str) -> String {
    sandbox
        .mpitrial(&format!("report {args}"))
        .exits(0)
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(
        text.contains(part),
        "no {part:?} in\n{}",
        text.chars().take(6000).collect::<String>()
    );
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    if let Some((before, after)) = text.split_once(part) {
        let lead = before.lines().last().unwrap_or_default();
        panic!(
            "{part:?} stands between {lead:?} and {:?}",
            after.chars().take(200).collect::<String>()
        );
    }
}
