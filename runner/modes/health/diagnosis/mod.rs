//! The analysis behind `mpitrial health`: a verdict for each host and each bad link.
//!
//! Hosts are judged against each other. `readings` turns launches into costs, and `peers` says which hosts are
//! comparable. For each indicator, a [`Survey`] picks `suspects` from the sweep, judges them by their `retests`, and
//! holds the typical host against the best in `contrasts`. A [`Diagnosis`] gathers the surveys: `blame` gives the
//! verdicts, `problems` notes what went wrong with the run, and `judgement` sums both up in an exit code.

mod blame;
mod contrasts;
mod judgement;
mod peers;
mod problems;
mod readings;
mod references;
mod retests;
mod suspects;

use std::collections::BTreeMap;

use itertools::Itertools;

pub use contrasts::{Contrast, GapState, MAX_CONTRAST_PASSES};
pub use peers::{Class, ConfigDifference, MIN_PEERS, Peers};
pub use readings::{Indicator, IndicatorShape, Trial, trials};
pub use retests::MAX_RETESTS;
pub use suspects::{Direction, Place, Survey, SuspectState, low_median, places};

use crate::analysis::Dataset;
use crate::base::text::units::one_line;
use crate::model::Exit;
use crate::modes::health::{Health, Unit};
use crate::store::Run;

/// The verdict on a host or link. The graver of two verdicts compares as the greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    #[default]
    Healthy,
    Undecided,
    Slow,
    Unreachable,
}

/// The verdict on one host or link, with its causes.
#[derive(Debug, Clone, Default)]
pub struct HealthFinding {
    pub verdict: Condition,
    /// The causes in words, the gravest first.
    pub causes: Vec<String>,
    /// The figures behind the gravest cause, if that cause is a measurement.
    pub numbers: Option<Numbers>,
    /// Whether the gravest cause was found in both directions.
    is_both_ways: bool,
}

/// The measurement behind a cause.
#[derive(Debug, Clone, Copy)]
pub struct Numbers {
    /// An index into [`Diagnosis::surveys`].
    pub survey: usize,
    pub way: Direction,
    /// The value of the host or link, in the indicator's unit.
    pub value: f64,
    /// The value that it was compared with.
    pub reference: f64,
    pub retests: usize,
}

/// Each host's median in the sweep, for one indicator in one direction.
pub struct SweepColumn {
    /// An index into [`Diagnosis::surveys`].
    pub survey: usize,
    pub name: String,
    pub values: Vec<Option<f64>>,
}

/// Everything that one health run shows.
pub struct Diagnosis<'a> {
    pub health: Health,
    pub peers: Peers<'a>,
    pub surveys: Vec<Survey>,
    /// One finding for each host of the run.
    pub hosts: Vec<HealthFinding>,
    /// The links that are not healthy.
    pub links: BTreeMap<Unit, HealthFinding>,
    pub config_differences: Vec<ConfigDifference>,
    /// What went wrong with the run itself.
    problems: Vec<(Exit, String)>,
}

/// Makes a survey for each indicator of each test, using the first `passes` passes of retests.
pub fn surveys(
    run: &Run,
    health: &Health,
    peers: &Peers,
    trials: &[Trial],
    passes: u32,
) -> Vec<Survey> {
    let mut surveys = Vec::new();
    for test in 0..health.tests.len() {
        for indicator in readings::indicators(run, health, test) {
            let mut readings = indicator.readings(trials);
            readings.retain(|reading| health.reaches(reading.ends));
            surveys.push(Survey::new(indicator, readings, peers, passes));
        }
    }
    surveys
}

impl Condition {
    /// The word for the verdict in reports and exports.
    pub fn name(self) -> &'static str {
        match self {
            Condition::Healthy => "healthy",
            Condition::Undecided => "undecided",
            Condition::Slow => "slow",
            Condition::Unreachable => "unreachable",
        }
    }

    /// Whether the verdict is slow or unreachable.
    pub fn is_bad(self) -> bool {
        self >= Condition::Slow
    }
}

impl HealthFinding {
    /// Records a cause. The gravest cause sets the verdict, and an unreachable host or link gets no further causes.
    fn add(&mut self, verdict: Condition, cause: &str, numbers: Option<Numbers>) {
        if verdict == self.verdict
            && let Some(known) = self.numbers
            && let Some(new) = numbers
        {
            self.is_both_ways |= known.survey == new.survey && known.way != new.way;
        }
        if verdict > self.verdict {
            self.verdict = verdict;
            self.numbers = numbers;
            self.is_both_ways = false;
            self.causes.insert(0, one_line(cause));
        } else if self.verdict != Condition::Unreachable
            && !self.causes.iter().any(|known| known == cause)
        {
            self.causes.push(one_line(cause));
        }
    }

    /// The direction of the gravest cause, if that cause is a measurement.
    pub fn direction(&self) -> Option<&'static str> {
        let numbers = self.numbers?;
        if self.is_both_ways {
            return Some("both");
        }
        Some(match numbers.way {
            Direction::Out => "send",
            Direction::In => "receive",
            Direction::Both => "both",
        })
    }

    /// All causes in one line.
    pub fn cause(&self) -> String {
        self.causes.join("; ")
    }
}

impl<'a> Diagnosis<'a> {
    /// Returns None unless the dataset is exactly one run of `health`.
    pub fn of_dataset(dataset: &Dataset<'a>) -> Option<Diagnosis<'a>> {
        let run = dataset.runs.iter().exactly_one().ok()?;
        Diagnosis::of(run)
    }

    /// Returns None unless the run is a run of `health`.
    pub fn of(run: &'a Run) -> Option<Diagnosis<'a>> {
        let health = Health::of(run)?;
        let peers = Peers::of(run, &health);
        let trials = trials(run, &health);
        let mut diagnosis = Diagnosis {
            surveys: surveys(run, &health, &peers, &trials, MAX_RETESTS),
            hosts: vec![HealthFinding::default(); health.hosts.len()],
            links: BTreeMap::new(),
            config_differences: peers.config_differences(),
            problems: Vec::new(),
            peers,
            health,
        };
        diagnosis.mark_unreachable();
        diagnosis.judge_live_hosts();
        if diagnosis.health.is_done {
            for test in 0..diagnosis.health.tests.len() {
                diagnosis.find_missing_measurements(run, &trials, test);
            }
        }
        diagnosis.find_problems(&trials);
        Some(diagnosis)
    }

    /// The names of both ends of a link, as in `n2,n7`.
    pub fn link_name(&self, link: &Unit) -> String {
        link.iter().map(|host| self.host_name(*host)).join(",")
    }

    fn host_name(&self, host: usize) -> &str {
        &self.health.hosts[host].name
    }

    /// For each host, how its configuration differs from that of most hosts with its processor.
    pub fn differences(&self) -> Vec<String> {
        let mut texts = vec![Vec::new(); self.hosts.len()];
        for oddity in &self.config_differences {
            let text = format!("{} is {}, not {}", oddity.fact, oddity.value, oddity.usual);
            for &host in &oddity.hosts {
                texts[host].push(text.clone());
            }
        }
        texts.into_iter().map(|texts| texts.join("; ")).collect()
    }

    /// One column for each indicator, or two where sending and receiving are measured apart.
    pub fn columns(&self) -> Vec<SweepColumn> {
        let mut columns = Vec::new();
        for (index, survey) in self.surveys.iter().enumerate() {
            if survey.indicator.shape == IndicatorShape::Directed {
                columns.push(self.column(index, Direction::Out));
                columns.push(self.column(index, Direction::In));
            } else {
                columns.push(self.column(index, Direction::Both));
            }
        }
        columns
    }

    fn column(&self, index: usize, way: Direction) -> SweepColumn {
        let survey = &self.surveys[index];
        let mut costs_by_host = vec![Vec::new(); self.hosts.len()];
        for reading in &survey.sweep {
            let [sender, receiver] = reading.ends;
            if way != Direction::In {
                costs_by_host[sender].push(reading.cost);
            }
            if way != Direction::Out {
                costs_by_host[receiver].push(reading.cost);
            }
        }
        let values = costs_by_host
            .into_iter()
            .map(|costs| low_median(costs).map(|cost| survey.indicator.value(cost)))
            .collect();
        SweepColumn {
            survey: index,
            name: directed_name(&survey.indicator.name, way),
            values,
        }
    }
}

/// An indicator's name with its direction, as in "send bandwidth".
fn directed_name(name: &str, way: Direction) -> String {
    match way {
        Direction::Out => format!("send {name}"),
        Direction::In => format!("receive {name}"),
        Direction::Both => name.to_owned(),
    }
}
