//! An executor that launches nothing.

use mpitrial::engine::drive::{Driver, RunLoop};
use mpitrial::engine::execute::{Attempt, CallsOutcome, Executor, Purpose, Stop, TimedCalls};
use mpitrial::model::{
    Better, Harm, Header, KernelInfo, Keys, Launch, LegalCall, Measurement, MetricInfo, Series,
    StoredCell, Value,
};
use mpitrial::store::{Run, Store};

use crate::support::Sandbox;

type Script<'a> = dyn FnMut(&StoredCell, Purpose) -> Result<Attempt, Stop> + 'a;

struct Fake<'a, 's> {
    script: &'a mut Script<'s>,
    harm: &'a dyn Fn(&StoredCell, &LegalCall) -> Option<Harm>,
    is_finished: bool,
}

impl Executor for Fake<'_, '_> {
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        (self.script)(cell, purpose)
    }

    fn make_legal_calls(
        &mut self,
        cell: &StoredCell,
        calls: &[LegalCall],
    ) -> Result<TimedCalls, Stop> {
        for (index, call) in calls.iter().enumerate() {
            if let Some(harm) = (self.harm)(cell, call) {
                return Ok(TimedCalls {
                    outcome: CallsOutcome::Failed { index, harm },
                    seconds: 0.0,
                });
            }
        }
        Ok(TimedCalls {
            outcome: CallsOutcome::AllRight,
            seconds: 0.0,
        })
    }

    fn command(&self, cell: &StoredCell) -> Option<String> {
        Some(format!("sizes {:?}, work {:?}", cell.sizes, cell.work))
    }

    fn pause(&mut self, _seconds: f64) -> Result<(), Stop> {
        Ok(())
    }

    fn finish(&mut self) -> miette::Result<()> {
        self.is_finished = true;
        Ok(())
    }
}

/// A launch in which each size takes this long.
pub fn taking(cell: &StoredCell, seconds: impl Fn(u64) -> f64) -> Attempt {
    let measured = |&size: &u64| Measurement {
        size,
        series: vec![Series {
            metric: "time".into(),
            samples: vec![seconds(size)],
            ..Series::default()
        }],
        ..Measurement::default()
    };
    Attempt {
        launch: Launch {
            sizes: cell.sizes.iter().map(measured).collect(),
            ..Launch::default()
        },
        ..Attempt::default()
    }
}

/// A run folder with cells that differ in `load`, from 0.
pub struct Folder(Sandbox);

impl Folder {
    pub fn new(cells: u32, rounds: u32, change: impl FnOnce(&mut Header)) -> Folder {
        let time = MetricInfo {
            name: "time".into(),
            unit: "s".into(),
            better: Better::Lower,
            definition: String::new(),
        };
        let cell = |load: u32| StoredCell {
            keys: Keys::from([
                ("kernel".into(), "k".into()),
                ("load".into(), Value::from(load)),
            ]),
            sizes: vec![8],
            rounds,
            ..StoredCell::default()
        };
        let mut header = Header {
            columns: vec!["kernel".into(), "load".into()],
            kernels: [(
                "k".into(),
                KernelInfo {
                    metrics: vec![time],
                    ..KernelInfo::default()
                },
            )]
            .into(),
            cells: (0..cells).map(cell).collect(),
            ..Header::default()
        };
        change(&mut header);
        let sandbox = Sandbox::new();
        Store::create(&sandbox.path("out"), &header).unwrap();
        Folder(sandbox)
    }

    /// Stores another run beside this one, whose header is a changed copy.
    pub fn add_neighbour(&self, name: &str, change: impl FnOnce(&mut Header)) {
        let mut header = self.run().header;
        header.id = name.to_owned();
        change(&mut header);
        Store::create(&self.0.path(name), &header).unwrap();
    }

    /// Opens the run as a resume does, and drives it.
    pub fn drive(
        &self,
        driver: impl Driver + 'static,
        script: impl FnMut(&StoredCell, Purpose) -> Result<Attempt, Stop>,
    ) -> Result<(), Stop> {
        self.drive_with_calls(driver, script, |_, _| None)
    }

    /// The same, where `harm` says which legal calls go wrong in a cell.
    pub fn drive_with_calls(
        &self,
        driver: impl Driver + 'static,
        mut script: impl FnMut(&StoredCell, Purpose) -> Result<Attempt, Stop>,
        harm: impl Fn(&StoredCell, &LegalCall) -> Option<Harm>,
    ) -> Result<(), Stop> {
        let (mut store, mut run) = Store::reopen(&self.0.path("out")).unwrap();
        let mut fake = Fake {
            script: &mut script,
            harm: &harm,
            is_finished: false,
        };
        let outcome = RunLoop::new(&mut run, &mut store, &mut fake, &mut |_| {})
            .complete(&[Box::new(driver)]);
        assert!(
            fake.is_finished,
            "the machine is put back however a run ends"
        );
        outcome
    }

    pub fn run(&self) -> Run {
        mpitrial::modes::stored::open_silently(&self.0.path("out")).unwrap()
    }

    /// The cell and round of each launch, in the order in which they are stored.
    pub fn turns(&self) -> Vec<(usize, u32)> {
        self.run()
            .launches
            .iter()
            .map(|launch| (launch.cell, launch.round))
            .collect()
    }

    pub fn launches_of(&self, cell: usize) -> usize {
        self.turns().iter().filter(|turn| turn.0 == cell).count()
    }
}
