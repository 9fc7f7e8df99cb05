//! A made-up cluster with a clock of its own. It launches nothing, and checks that the loop keeps to the
//! rules for launches side by side.

use mpitrial::engine::drive::{Event, Rounds, RunLoop};
use mpitrial::engine::execute::{Attempt, Executor, ParallelExecutor, Purpose, Stop};
use mpitrial::model::{
    Better, CompareSpec, Header, KernelInfo, Key, Keys, MetricInfo, StoredCell, Value,
};
use mpitrial::store::{Run, Store};
use mpitrial::suite::plan::{Demand, HostDemand, HostPool};

use crate::drive::fake::taking;
use crate::support::Sandbox;

/// One comparison, whose sides differ in `load`.
#[derive(Clone, Copy)]
pub struct Study {
    pub sides: u32,
    pub width: usize,
    /// How long each of its launches takes.
    pub seconds: f64,
}

/// What the truth of a launch may depend on.
pub struct Circumstances<'a> {
    pub cell: &'a StoredCell,
    pub hosts: &'a [usize],
    /// The most launches of several hosts that ran at once during this one, itself included.
    pub on_network: usize,
    pub now: f64,
}

/// Gives what a launch comes to.
pub type Truth<'a> = dyn FnMut(&Circumstances) -> Result<Attempt, Stop> + 'a;

/// A launch that takes a microsecond times `factor`.
pub fn slowed(launch: &Circumstances, factor: f64) -> Result<Attempt, Stop> {
    Ok(taking(launch.cell, |_| 1e-6 * factor))
}

struct Running {
    ticket: usize,
    cell: StoredCell,
    demand: Demand,
    hosts: Vec<usize>,
    started: f64,
    on_network: usize,
}

impl Running {
    fn ends(&self) -> f64 {
        self.started + self.demand.seconds
    }
}

pub struct Cluster {
    pub pool: HostPool,
    studies: Vec<Study>,
    /// Whether each value of `load` has commands that must be in force.
    pub has_hooks: bool,
    /// Whether launches can only go in a row.
    pub is_serial: bool,
    pub sandbox: Sandbox,
    running: Vec<Running>,
    pub now: f64,
    pub most_at_once: usize,
    /// The hooks of each launch, in the order of their starts.
    pub hooks_seen: Vec<Vec<(String, String)>>,
    pub notes: Vec<String>,
}

impl Cluster {
    /// A cluster with a stored run of these studies that has no launches yet.
    pub fn new(
        hosts: usize,
        studies: &[Study],
        rounds: u32,
        change: impl FnOnce(&mut Header),
    ) -> Cluster {
        let mut header = header(studies, rounds);
        change(&mut header);
        let sandbox = Sandbox::new();
        Store::create(&sandbox.path("out"), &header).unwrap();
        Cluster {
            pool: HostPool {
                names: (0..hosts).map(|host| format!("n{host}")).collect(),
                alike: (0..hosts).collect(),
                runner: None,
            },
            studies: studies.to_vec(),
            has_hooks: false,
            is_serial: false,
            sandbox,
            running: Vec::new(),
            now: 0.0,
            most_at_once: 0,
            hooks_seen: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Opens the run as a resume does, and makes the launches that it lacks.
    pub fn drive(
        &mut self,
        mut truth: impl FnMut(&Circumstances) -> Result<Attempt, Stop>,
    ) -> Result<(), Stop> {
        let (mut store, mut run) = Store::reopen(&self.sandbox.path("out")).unwrap();
        let mut notes = Vec::new();
        let mut on_event = |event: Event| {
            if let Event::Note(text) = event {
                notes.push(text.to_owned());
            }
        };
        let mut fake = Fake {
            cluster: self,
            truth: &mut truth,
        };
        let outcome = RunLoop::new(&mut run, &mut store, &mut fake, &mut on_event)
            .complete(&[Box::new(Rounds::default())]);
        assert!(self.running.is_empty(), "no launch outlives the loop");
        assert_eq!(run.launches.len(), self.run().launches.len());
        self.notes.extend(notes);
        outcome
    }

    pub fn run(&self) -> Run {
        mpitrial::modes::stored::open_silently(&self.sandbox.path("out")).unwrap()
    }
}

fn header(studies: &[Study], rounds: u32) -> Header {
    let time = MetricInfo {
        name: "time".into(),
        unit: "s".into(),
        better: Better::Lower,
        definition: String::new(),
    };
    let kernel = KernelInfo {
        metrics: vec![time],
        ..KernelInfo::default()
    };
    let mut cells = Vec::new();
    for (number, study) in studies.iter().enumerate() {
        for side in 0..study.sides {
            cells.push(StoredCell {
                keys: Keys::from([
                    ("kernel".into(), "k".into()),
                    ("params.study".into(), Value::from(number as u32)),
                    ("load".into(), Value::from(side)),
                ]),
                sizes: vec![8],
                rounds,
                ..StoredCell::default()
            });
        }
    }
    Header {
        columns: ["kernel", "params.study", "load"].map(String::from).into(),
        kernels: [("k".into(), kernel)].into(),
        compare: vec![CompareSpec::new("load".into(), Value::from(0u32))],
        cells,
        ..Header::default()
    }
}

/// The value of a cell's key that is a count.
pub fn number(cell: &StoredCell, key: &str) -> usize {
    cell.keys
        .get(Key::of(key))
        .unwrap()
        .to_string()
        .parse()
        .unwrap()
}

struct Fake<'a, 't> {
    cluster: &'a mut Cluster,
    truth: &'a mut Truth<'t>,
}

impl ParallelExecutor for Fake<'_, '_> {
    fn pool(&self) -> &HostPool {
        &self.cluster.pool
    }

    fn demand(&self, cell: &StoredCell) -> Result<Demand, Stop> {
        let study = self.cluster.studies[number(cell, "params.study")];
        let hook = ("load".to_owned(), number(cell, "load").to_string());
        Ok(Demand {
            hosts: HostDemand::Any(study.width),
            hooks: Vec::from_iter(self.cluster.has_hooks.then_some(hook)),
            seconds: study.seconds,
        })
    }

    fn begin(
        &mut self,
        ticket: usize,
        cell: &StoredCell,
        _: Purpose,
        hosts: &[usize],
    ) -> Result<(), Stop> {
        let demand = self.demand(cell)?;
        let cluster = &mut *self.cluster;
        assert_eq!(hosts.len(), demand.hosts.width());
        let mut is_ours = vec![false; cluster.pool.names.len()];
        for &host in hosts {
            assert!(cluster.pool.alike.contains(&host) && !is_ours[host]);
            is_ours[host] = true;
        }
        for other in &cluster.running {
            assert!(
                other.hosts.iter().all(|&host| !is_ours[host]),
                "a host has two launches"
            );
            assert_eq!(other.demand.hooks, demand.hooks);
        }
        cluster.hooks_seen.push(demand.hooks.clone());
        cluster.running.push(Running {
            ticket,
            cell: cell.clone(),
            demand,
            hosts: hosts.to_vec(),
            started: cluster.now,
            on_network: 0,
        });
        cluster.most_at_once = cluster.most_at_once.max(cluster.running.len());
        let on_network = cluster
            .running
            .iter()
            .filter(|one| one.hosts.len() > 1)
            .count();
        for running in &mut cluster.running {
            running.on_network = running.on_network.max(on_network);
        }
        Ok(())
    }

    fn next_ended(&mut self) -> (usize, Result<Attempt, Stop>) {
        let running = &mut self.cluster.running;
        let first =
            (0..running.len()).min_by(|&a, &b| running[a].ends().total_cmp(&running[b].ends()));
        let ended = running.remove(first.expect("a launch is running"));
        self.cluster.now = ended.ends();
        let mut outcome = (self.truth)(&Circumstances {
            cell: &ended.cell,
            hosts: &ended.hosts,
            on_network: ended.on_network,
            now: ended.ends(),
        });
        if let Ok(attempt) = &mut outcome {
            attempt.launch.started = ended.started;
            attempt.launch.seconds = ended.demand.seconds;
        }
        (ended.ticket, outcome)
    }
}

impl Executor for Fake<'_, '_> {
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        assert!(self.cluster.is_serial, "a launch was not told its hosts");
        let first_hosts = Vec::from_iter(0..self.demand(cell)?.hosts.width());
        self.begin(0, cell, purpose, &first_hosts)?;
        self.next_ended().1
    }

    fn parallel(&mut self) -> Option<&mut dyn ParallelExecutor> {
        if self.cluster.is_serial {
            return None;
        }
        Some(self)
    }

    fn command(&self, _: &StoredCell) -> Option<String> {
        None
    }

    fn pause(&mut self, seconds: f64) -> Result<(), Stop> {
        assert!(self.cluster.running.is_empty());
        self.cluster.now += seconds;
        Ok(())
    }

    fn finish(&mut self) -> miette::Result<()> {
        Ok(())
    }
}
