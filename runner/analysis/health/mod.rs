//! `mpitrial health`: a verdict for each host and each bad link, from hosts judged against each other.

mod contrasts;
mod peers;
mod readings;
mod retests;
mod suspects;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

pub use contrasts::{Contrast, GapState, MAX_CONTRAST_PASSES};
pub use peers::{Class, FEWEST_PEERS, Oddity, Peers};
pub use readings::{Indicator, Shape, Trial, trials};
pub use retests::MOST_RETESTS;
pub use suspects::{Place, State, Survey, Way, low_median, places};

use super::{Dataset, Judgement, why_failed};
use crate::model::{Exit, Fault, Health, NoResult, Unit};
use crate::store::Run;
use crate::text::units::{self, one_line, plural, some_of};

const MOST_REASONS: usize = 20;

/// Ordered so that the graver of two is the greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    #[default]
    Healthy,
    Undecided,
    Slow,
    Unreachable,
}

#[derive(Debug, Clone, Default)]
pub struct Finding {
    pub verdict: Condition,
    /// The gravest first.
    pub causes: Vec<String>,
    /// Of the gravest cause, if that was measured.
    pub numbers: Option<Numbers>,
    /// Whether the same holds for the other direction.
    is_both_ways: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Numbers {
    /// An index into the surveys.
    pub survey: usize,
    pub way: Way,
    pub value: f64,
    pub reference: f64,
    pub retests: usize,
}

/// One indicator in one direction: each host's median in the sweep.
pub struct Column {
    pub survey: usize,
    pub name: String,
    pub values: Vec<Option<f64>>,
}

pub struct Diagnosis<'a> {
    pub health: &'a Health,
    pub peers: Peers<'a>,
    pub surveys: Vec<Survey>,
    pub hosts: Vec<Finding>,
    /// Those that are not healthy.
    pub links: BTreeMap<Unit, Finding>,
    pub oddities: Vec<Oddity>,
    /// What went wrong with the run itself.
    problems: Vec<(Exit, String)>,
}

/// One for each indicator of each test, with the retests up to a pass.
pub fn surveys(
    run: &Run,
    health: &Health,
    peers: &Peers,
    trials: &[Trial],
    passes: u32,
) -> Vec<Survey> {
    let indicators =
        (0..health.tests.len()).flat_map(|test| readings::indicators(run, health, test));
    let survey = |indicator: Indicator| {
        let mut readings = indicator.readings(trials);
        readings.retain(|reading| health.reaches(reading.ends));
        Survey::new(indicator, readings, peers, passes)
    };
    indicators.map(survey).collect()
}

impl Condition {
    pub fn name(self) -> &'static str {
        ["healthy", "undecided", "slow", "unreachable"][self as usize]
    }

    pub fn is_bad(self) -> bool {
        self >= Condition::Slow
    }
}

impl Finding {
    fn add(&mut self, verdict: Condition, cause: &str, numbers: Option<Numbers>) {
        if let Some((known, new)) = self
            .numbers
            .zip(numbers)
            .filter(|_| verdict == self.verdict)
        {
            self.is_both_ways |= known.survey == new.survey && known.way != new.way;
        }
        if verdict > self.verdict {
            (self.verdict, self.numbers, self.is_both_ways) = (verdict, numbers, false);
            self.causes.insert(0, one_line(cause));
        } else if self.verdict != Condition::Unreachable
            && !self.causes.iter().any(|known| known == cause)
        {
            self.causes.push(one_line(cause));
        }
    }

    pub fn direction(&self) -> Option<&'static str> {
        let way = self.numbers.map(|numbers| {
            if self.is_both_ways {
                Way::Both
            } else {
                numbers.way
            }
        })?;
        Some(["send", "receive", "both"][way as usize])
    }

    pub fn cause(&self) -> String {
        self.causes.join("; ")
    }
}

impl Indicator {
    pub fn show(&self, value: f64) -> String {
        if self.is_share() {
            units::percent(value)
        } else {
            units::quantity(value, &self.unit)
        }
    }
}

impl<'a> Diagnosis<'a> {
    /// None unless the dataset is one run of `health`.
    pub fn of_dataset(dataset: &Dataset<'a>) -> Option<Diagnosis<'a>> {
        Diagnosis::of(dataset.runs.iter().exactly_one().ok()?)
    }

    pub fn of(run: &'a Run) -> Option<Diagnosis<'a>> {
        let health = run.header.health.as_ref()?;
        let (peers, trials) = (Peers::of(run, health), trials(run, health));
        let mut diagnosis = Diagnosis {
            health,
            surveys: surveys(run, health, &peers, &trials, MOST_RETESTS),
            hosts: vec![Finding::default(); health.hosts.len()],
            links: BTreeMap::new(),
            oddities: peers.oddities(),
            problems: Vec::new(),
            peers,
        };
        for (host, cause) in &health.unreachable {
            diagnosis.hosts[*host].add(Condition::Unreachable, cause, None);
        }
        for (link, cause) in health
            .dead_links
            .iter()
            .filter(|(link, _)| health.reaches(*link))
        {
            diagnosis
                .links
                .entry(*link)
                .or_default()
                .add(Condition::Unreachable, cause, None);
        }
        let doubt = match health.live().count() {
            _ if !health.is_done => Some("the run is not complete"),
            1 => Some("there is no other host to compare it with"),
            2 => Some("with two hosts, blame cannot be placed"),
            _ => None,
        };
        match doubt {
            Some(doubt) => health
                .live()
                .for_each(|host| diagnosis.hosts[host].add(Condition::Undecided, doubt, None)),
            None => {
                for survey in 0..diagnosis.surveys.len() {
                    diagnosis.blame(survey);
                }
                for survey in 0..diagnosis.surveys.len() {
                    diagnosis.doubt_hosts_behind_the_best(survey);
                    diagnosis.doubt_hosts_in_wide_scatter(survey);
                }
            }
        }
        if health.is_done {
            (0..health.tests.len()).for_each(|test| diagnosis.find_gaps(run, &trials, test));
        }
        diagnosis.find_problems(&trials);
        Some(diagnosis)
    }

    fn blame(&mut self, index: usize) {
        let Survey {
            indicator,
            suspects,
            ..
        } = &self.surveys[index];
        for host in self.surveys[index].without_like(&self.peers) {
            self.hosts[host].add(
                Condition::Undecided,
                "no other host of its kind and place answers, to compare it with",
                None,
            );
        }
        let typical_costs = self.surveys[index].typical_costs_behind_gaps(&self.peers);
        for (&(place, way), suspect) in suspects.iter().filter(|(_, it)| it.state != State::Cleared)
        {
            let [value, reference] =
                [suspect.cost, suspect.reference].map(|cost| indicator.value(cost));
            let numbers = Numbers {
                survey: index,
                way,
                value,
                reference,
                retests: suspect.retests,
            };
            let (name, host) = (&indicator.name, |host: usize| &self.health.hosts[host].name);
            let (what, hosts) = match (place, way) {
                (Place::Host(host), _) => (directed(name, way), vec![host]),
                (Place::Link(link), Way::Both) => (name.clone(), link.to_vec()),
                (Place::Link([from, to]), Way::Out) | (Place::Link([to, from]), Way::In) => (
                    format!("{name} from {} to {}", host(from), host(to)),
                    vec![from, to],
                ),
                (Place::Switch(switch), _) => {
                    let word = ["out of", "into", "beyond"][way as usize];
                    let behind = self
                        .health
                        .live()
                        .filter(|host| self.peers.switches[*host] == switch);
                    (
                        format!(
                            "{name} {word} its switch {}",
                            self.peers.switch_names[switch]
                        ),
                        behind.collect(),
                    )
                }
            };
            // Its controls happened to be among the few far better hosts, and it is no worse than the others.
            let mut typical = hosts.iter().filter_map(|host| typical_costs.get(host));
            if !matches!(place, Place::Switch(_))
                && typical.any(|cost| suspect.cost < cost + indicator.margin)
            {
                continue;
            }
            let (verdict, doubt) = match suspect.state {
                State::Open => (Condition::Undecided, retest_doubt(suspect.retests)),
                _ if hosts.iter().all(|host| self.peers.is_foreign[*host]) => (
                    Condition::Undecided,
                    ", but too few hosts have its processor to compare it with",
                ),
                _ => (Condition::Slow, ""),
            };
            let cause = format!(
                "{what} {} against {}{doubt}",
                indicator.show(value),
                indicator.show(reference)
            );
            match place {
                Place::Link(link) => {
                    self.links
                        .entry(link)
                        .or_default()
                        .add(verdict, &cause, Some(numbers))
                }
                _ => hosts
                    .into_iter()
                    .for_each(|host| self.hosts[host].add(verdict, &cause, Some(numbers))),
            }
        }
    }

    /// Hosts that are like their peers are not healthy if some others are far better.
    fn doubt_hosts_behind_the_best(&mut self, index: usize) {
        let survey = &self.surveys[index];
        let indicator = &survey.indicator;
        let mut doubted = HashSet::new();
        for contrast in survey
            .contrasts
            .iter()
            .filter(|contrast| contrast.state != GapState::Cleared)
        {
            let value = indicator.value(contrast.typical_cost);
            let reference = indicator.value(contrast.leader_cost);
            let leaders = contrast.leader().map(|host| &self.health.hosts[host].name);
            let gap = format!(
                "is about {} on hosts like it, against {} on {}{}",
                indicator.show(value),
                indicator.show(reference),
                leaders.iter().dedup().join(" and "),
                if contrast.state == GapState::Open {
                    retest_doubt(contrast.retests)
                } else {
                    ""
                },
            );
            for (host, way) in contrast.hosts_behind(survey, &self.peers) {
                if !self.hosts[host].verdict.is_bad() && doubted.insert((host, way)) {
                    let cause = format!("{} {gap}", directed(&indicator.name, way));
                    let numbers = Numbers {
                        survey: index,
                        way,
                        value,
                        reference,
                        retests: contrast.retests,
                    };
                    self.hosts[host].add(Condition::Undecided, &cause, Some(numbers));
                }
            }
        }
    }

    /// A test whose values scatter so widely could miss a host that is far slower, so it shows none to be healthy.
    fn doubt_hosts_in_wide_scatter(&mut self, index: usize) {
        let Survey {
            indicator, noise, ..
        } = &self.surveys[index];
        if *noise < indicator.wide_gap() {
            return;
        }
        let cause = format!(
            "{} scatters too widely to rule out a large loss",
            indicator.name
        );
        for host in self.health.live() {
            if !self.hosts[host].verdict.is_bad() {
                self.hosts[host].add(Condition::Undecided, &cause, None);
            }
        }
    }

    /// A host is not healthy for want of a measurement. A test of single hosts that none can run is only noted.
    fn find_gaps(&mut self, run: &Run, trials: &[Trial], test: usize) {
        let Some(survey) = self
            .surveys
            .iter()
            .find(|survey| survey.indicator.test == test)
        else {
            return;
        };
        let (planned, name) = (&self.health.tests[test], &survey.indicator.name);
        let launches = || {
            trials
                .iter()
                .filter(|trial| trial.test == test)
                .map(|trial| trial.launch)
        };
        let mut gaps = launches().flat_map(|launch| {
            launch.no_result.iter().chain(
                launch
                    .sizes
                    .iter()
                    .filter_map(|size| size.no_result.as_ref()),
            )
        });
        let skipped = run.header.cells[planned.cell].skip.as_ref().or_else(|| {
            gaps.find_map(|gap| {
                if let NoResult::Skipped(reason) = gap {
                    Some(reason)
                } else {
                    None
                }
            })
        });
        if planned.is_between_hosts && self.health.live().count() < 2 {
            return;
        } else if let Some(reason) =
            skipped.filter(|_| survey.sweep.is_empty() && !planned.is_between_hosts)
        {
            let exit = if run.header.strict {
                Exit::Undecided
            } else {
                Exit::Ok
            };
            return self
                .problems
                .push((exit, format!("{name} was not tested: {reason}")));
        }
        let mut is_measured = vec![false; self.hosts.len()];
        survey
            .sweep
            .iter()
            .flat_map(|reading| reading.ends)
            .for_each(|host| is_measured[host] = true);
        let reason = skipped
            .map(String::as_str)
            .or_else(|| launches().find_map(why_failed));
        let cause = format!(
            "{name} was not measured: {}",
            reason.unwrap_or("no launch ran as specified")
        );
        for host in self.health.live().filter(|host| !is_measured[*host]) {
            self.hosts[host].add(Condition::Undecided, &cause, None);
        }
    }

    fn find_problems(&mut self, trials: &[Trial]) {
        for check in trials
            .iter()
            .flat_map(Trial::contradictions)
            .unique_by(|check| &check.label)
        {
            let text = format!(
                "a launch did not run as specified: {}: {}",
                check.label, check.detail
            );
            self.problems.push((Exit::CellFailed, text));
        }
        let is_unexplained = |trial: &&Trial| {
            trial
                .launch
                .fault
                .is_some_and(|fault| fault != Fault::Machine)
                && trial
                    .units()
                    .into_iter()
                    .all(|unit| self.health.can_launch(unit))
                && self
                    .health
                    .dead_links
                    .iter()
                    .all(|(link, _)| !link.iter().all(|it| trial.hosts.contains(it)))
        };
        let has_wrong_data = |trial: &&Trial| trial.launch.fault == Some(Fault::WrongData);
        for failed in super::grouped(trials.iter().filter(is_unexplained), has_wrong_data) {
            let (count, reason) = (
                plural(failed.len(), "launch"),
                why_failed(failed[0].launch).unwrap_or_default(),
            );
            let exit = match failed
                .iter()
                .map(|trial| (trial.test, trial.step))
                .all_equal()
            {
                _ if has_wrong_data(&failed[0]) => Exit::CellFailed,
                true => Exit::Ok,
                false => Exit::Undecided,
            };
            self.problems.push((
                exit,
                format!("{count} failed, and no host or link was found to blame: {reason}"),
            ));
        }
        let noisy = self
            .surveys
            .iter()
            .filter(|it| 2.0 * it.noise > it.indicator.margin);
        for Survey {
            indicator, noise, ..
        } in noisy.filter(|_| self.health.live().count() >= FEWEST_PEERS)
        {
            let scatter = format!(
                "{} scatters by {}",
                indicator.name,
                units::percent(noise.exp_m1())
            );
            self.problems.push((
                Exit::Ok,
                format!("{scatter} among like hosts, which may hide a loss of a few times that"),
            ));
        }
    }

    pub fn link_name(&self, link: &Unit) -> String {
        link.iter()
            .map(|host| &self.health.hosts[*host].name)
            .join(",")
    }

    /// What a host has that most like it do not.
    pub fn differences(&self) -> Vec<String> {
        let mut texts = vec![Vec::new(); self.hosts.len()];
        for Oddity {
            fact,
            value,
            usual,
            hosts,
        } in &self.oddities
        {
            hosts
                .iter()
                .for_each(|host| texts[*host].push(format!("{fact} is {value}, not {usual}")));
        }
        texts.into_iter().map(|texts| texts.join("; ")).collect()
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for (
            index,
            Survey {
                indicator, sweep, ..
            },
        ) in self.surveys.iter().enumerate()
        {
            let ways: &[(Way, &[usize])] = match indicator.shape {
                Shape::Directed => &[(Way::Out, &[0]), (Way::In, &[1])],
                _ => &[(Way::Both, &[0, 1])],
            };
            for &(way, ends) in ways {
                let mut costs = vec![Vec::new(); self.hosts.len()];
                for reading in sweep {
                    ends.iter()
                        .for_each(|end| costs[reading.ends[*end]].push(reading.cost));
                }
                let values = costs
                    .into_iter()
                    .map(|costs| Some(indicator.value(low_median(costs)?)))
                    .collect();
                columns.push(Column {
                    survey: index,
                    name: directed(&indicator.name, way),
                    values,
                });
            }
        }
        columns
    }

    pub fn judgement(&self) -> Judgement {
        let exit_for = |verdict: Condition| {
            if verdict.is_bad() {
                Exit::GateFailed
            } else {
                Exit::Undecided
            }
        };
        let named = self
            .hosts
            .iter()
            .zip(&self.health.hosts)
            .filter(|(it, _)| it.verdict != Condition::Healthy);
        let mut reasons = self.problems.clone();
        for alike in super::grouped(named, |&(finding, _)| {
            (finding.verdict as u8, &finding.causes)
        }) {
            let (finding, verb) = (alike[0].0, if alike.len() == 1 { "is" } else { "are" });
            let names = some_of(alike.iter().map(|(_, host)| host.name.clone()));
            let text = format!(
                "{names} {verb} {}: {}",
                finding.verdict.name(),
                finding.cause()
            );
            reasons.push((exit_for(finding.verdict), text));
        }
        for (link, finding) in &self.links {
            let text = format!(
                "the link {} is {}: {}",
                self.link_name(link),
                finding.verdict.name(),
                finding.cause()
            );
            reasons.push((exit_for(finding.verdict), text));
        }
        reasons.sort_by_key(|(exit, _)| std::cmp::Reverse(*exit));
        let exit = reasons.first().map_or(Exit::Ok, |(exit, _)| *exit);
        let mut reasons = reasons
            .into_iter()
            .map(|(_, text)| one_line(&text))
            .collect_vec();
        if reasons.len() > MOST_REASONS {
            let more = reasons.split_off(MOST_REASONS).len();
            reasons.push(format!("and {more} more"));
        }
        let headline = match exit {
            Exit::Ok => "All hosts are healthy",
            Exit::GateFailed if self.hosts.iter().any(|host| host.verdict.is_bad()) => {
                "Not all hosts are healthy"
            }
            Exit::GateFailed => "Not all links are healthy",
            Exit::Undecided => "No host is shown to be bad, but not all are shown to be healthy",
            _ => "Not every test ran as it should",
        };
        let all = self.hosts.iter().chain(self.links.values());
        let undecided = all
            .filter(|finding| finding.verdict == Condition::Undecided)
            .count();
        Judgement {
            exit,
            is_gate: true,
            headline: headline.to_owned(),
            undecided,
            reasons,
        }
    }
}

/// The end of a cause that retests have not confirmed.
fn retest_doubt(retests: usize) -> &'static str {
    if retests == 0 {
        ", but it could not be tested again"
    } else {
        ", but retests did not tell that from noise"
    }
}

fn directed(name: &str, way: Way) -> String {
    ["send ", "receive ", ""][way as usize].to_owned() + name
}
