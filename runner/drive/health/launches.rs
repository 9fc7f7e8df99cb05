//! Measuring many units in few launches, and finding out whose fault it is when one fails.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use miette::miette;

use crate::analysis::health::{FEWEST_PEERS, Peers, trials};
use crate::analysis::why_failed;
use crate::drive::rounds::shuffled;
use crate::drive::{RunLoop, Turn};
use crate::execute::{Stop, is_here};
use crate::model::{
    AT_ONCE_KEY, Fault, HOSTS_KEY, Health, ORDER_KEY, STAGE_KEY, Step, StoredCell, Unit, Value,
    unit_of,
};
use crate::store::Run;

/// Beyond this many hosts, a cell's are no column, and what each thread and CPU used is not kept.
const FEW_HOSTS: usize = 64;
/// Pairs are tested again one at a time, unless that would take more turns than this.
const MOST_TURNS: usize = 32;
/// After so many failures in a row for which nobody could be blamed, the machine is.
const MOST_UNEXPLAINED: u32 = 3;

pub struct Launches<'r, 'a> {
    pub run_loop: &'r mut RunLoop<'a>,
    /// For each host, the first that runs on the same kernel.
    machines: Vec<usize>,
    /// The tests, steps and units that have had a launch that did not fail.
    done: HashSet<(usize, Step, Unit)>,
    /// The tests and hosts that have.
    has_worked: HashSet<(usize, usize)>,
    /// For each test, about how many launches are left.
    left: Vec<u32>,
    /// Whether a launch has failed, and those that follow it need not be waited for as long.
    is_isolating: bool,
    unexplained: u32,
}

struct Failure {
    reason: String,
    /// Its hosts that no longer answer, with the cause.
    silent: Vec<(usize, String)>,
}

impl<'r, 'a> Launches<'r, 'a> {
    /// None unless the run is one of `health` that has something left to do.
    pub fn new(run_loop: &'r mut RunLoop<'a>) -> Option<Launches<'r, 'a>> {
        let run = run_loop.run();
        let health = run
            .header
            .health
            .as_ref()
            .filter(|health| !health.is_done)?;
        let (peers, mut firsts) = (Peers::of(run, health), HashMap::new());
        let machine = |host| {
            peers
                .machine(host)
                .map_or(host, |machine| *firsts.entry(machine).or_insert(host))
        };
        let machines = (0..health.hosts.len()).map(machine).collect();
        let mut done = HashSet::new();
        for trial in trials(run, health)
            .iter()
            .filter(|trial| trial.launch.fault.is_none())
        {
            done.extend(
                trial
                    .units()
                    .into_iter()
                    .map(|unit| (trial.test, trial.step, unit)),
            );
        }
        let has_worked = done
            .iter()
            .flat_map(|&(test, _, unit)| unit.map(|host| (test, host)))
            .collect();
        let left = vec![0; health.tests.len()];
        Some(Launches {
            run_loop,
            machines,
            done,
            has_worked,
            left,
            is_isolating: false,
            unexplained: 0,
        })
    }

    pub fn state(&self) -> (&Run, &Health) {
        let run = self.run_loop.run();
        (run, run.header.health.as_ref().expect("`new` has seen it"))
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Health)) -> Result<(), Stop> {
        self.run_loop.run.header.health.as_mut().map(change);
        Ok(self
            .run_loop
            .store
            .write_header(&self.run_loop.run.header)?)
    }

    /// Those of these units of tests that have not been measured in their steps.
    pub fn measure(&mut self, steps: Vec<(usize, Step, Vec<Unit>)>) -> Result<(), Stop> {
        let mut batches = Vec::new();
        for (test, step, mut units) in steps {
            units.retain(|unit| !self.done.contains(&(test, step, *unit)));
            batches.extend(
                self.pack(units)
                    .into_iter()
                    .map(|units| (test, step, units)),
            );
        }
        batches.iter().for_each(|(test, ..)| self.left[*test] += 1);
        for (test, step, units) in batches {
            self.left[test] -= 1;
            self.is_isolating = false;
            self.measure_or_split(test, step, units)?;
        }
        Ok(())
    }

    /// Into launches in which no host is twice. Hosts that are tested alone must not share a machine either.
    fn pack(&self, units: Vec<Unit>) -> Vec<Vec<Unit>> {
        let mut batches: Vec<(HashSet<usize>, Vec<Unit>)> = Vec::new();
        for unit in units {
            let needs = if unit[0] == unit[1] {
                unit.map(|host| self.machines[host])
            } else {
                unit
            };
            let place = batches
                .iter()
                .position(|(taken, _)| needs.iter().all(|need| !taken.contains(need)));
            let place = place.unwrap_or(batches.len());
            batches.resize_with(batches.len().max(place + 1), Default::default);
            batches[place].0.extend(needs);
            batches[place].1.push(unit);
        }
        batches.into_iter().map(|(_, units)| units).collect()
    }

    /// The halves of a launch that failed are measurements too, so little is lost to finding its cause.
    fn measure_or_split(
        &mut self,
        test: usize,
        step: Step,
        mut units: Vec<Unit>,
    ) -> Result<(), Stop> {
        units.retain(|unit| self.state().1.can_launch(*unit));
        if units.is_empty() {
            return Ok(());
        }
        let Some(failure) = self.launch(test, step, &units)? else {
            return Ok(());
        };
        self.is_isolating = true;
        let all_are_silent = failure.silent.len() == units.iter().flatten().unique().count();
        if !failure.silent.is_empty() && !all_are_silent {
            failure
                .silent
                .into_iter()
                .try_for_each(|(host, cause)| self.lose(host, cause))?;
            return self.measure_or_split(test, step, units);
        }
        match units[..] {
            [unit] => self.blame(test, step, unit, failure),
            [_, _, _, ..] if all_are_silent => Err(outage(&failure.silent[0].1)),
            _ => {
                let second = units.split_off(units.len() / 2);
                self.measure_or_split(test, step, units)?;
                self.measure_or_split(test, step, second)
            }
        }
    }

    /// A host is blamed once it has failed twice, and other hosts have then worked without it.
    fn blame(&mut self, test: usize, step: Step, unit: Unit, failure: Failure) -> Result<(), Stop> {
        let (run, health) = self.state();
        let reaches_both = |host: &usize| {
            unit.iter()
                .all(|end| end != host && health.can_launch(unit_of(*end, *host)))
        };
        let others = health.live().filter(reaches_both).collect();
        let mut others = shuffled(others, run.header.seed, run.launches.len() as u32);
        // The launching host works even when it is cut off from all others.
        others.sort_by_key(|&host| {
            (
                is_here(&health.hosts[host].name),
                !self.has_worked.contains(&(test, host)),
            )
        });
        let has_peers = health.live().count() >= FEWEST_PEERS;
        let mut failures = Vec::new();
        let witness = match (unit, &others[..]) {
            ([one, other], &[good, ..]) if one != other => {
                for end in unit {
                    failures.extend(
                        self.launch(test, Step::Isolate, &[unit_of(end, good)])?
                            .map(|it| (end, it)),
                    );
                }
                match failures.len() {
                    0 => return self.try_link_again(test, step, unit),
                    1 => {
                        return failures
                            .into_iter()
                            .try_for_each(|(host, it)| self.lose(host, it.cause(host)));
                    }
                    _ => others.get(1).map(|&second| unit_of(good, second)),
                }
            }
            _ => {
                let again = if failure.silent.is_empty() {
                    self.launch(test, step, &[unit])?
                } else {
                    Some(failure)
                };
                let Some(again) = again else { return Ok(()) };
                failures.push((unit[0], again));
                others
                    .first()
                    .filter(|_| unit[0] == unit[1])
                    .map(|&good| [good; 2])
            }
        };
        if let Some(witness) = witness
            && self.launch(test, Step::Isolate, &[witness])?.is_none()
        {
            return failures
                .into_iter()
                .try_for_each(|(host, failure)| self.lose(host, failure.cause(host)));
        }
        self.unexplained += 1;
        if has_peers && self.unexplained >= MOST_UNEXPLAINED {
            Err(outage(&failures[0].1.reason))
        } else {
            Ok(())
        }
    }

    /// Each of its ends has just worked with another host.
    fn try_link_again(&mut self, test: usize, step: Step, link: Unit) -> Result<(), Stop> {
        let Some(Failure { reason, .. }) = self.launch(test, step, &[link])? else {
            return Ok(());
        };
        self.change(|health| {
            health
                .dead_links
                .push((link, format!("launches over it fail: {reason}")))
        })
    }

    fn lose(&mut self, host: usize, cause: String) -> Result<(), Stop> {
        let name = self.state().1.hosts[host].name.clone();
        self.run_loop
            .note(&format!("going on without {name}: {cause}"));
        self.change(|health| _ = health.unreachable.insert(host, cause))
    }

    /// None if it did not fail.
    fn launch(&mut self, test: usize, step: Step, units: &[Unit]) -> Result<Option<Failure>, Stop> {
        let (cell, (run, health)) = (self.cell(test, step, units), self.state());
        let is_small = health.hosts.len() <= FEW_HOSTS;
        // An interrupt may have left a cell without its launch.
        let launched = run
            .launches
            .last()
            .map_or(0, |launch| launch.cell + 1)
            .max(health.tests.len());
        let mut due = vec![0; launched + 1];
        health
            .tests
            .iter()
            .zip(&self.left)
            .for_each(|(test, left)| due[test.cell] = *left);
        due[launched] = 1;
        let columns = &mut self.run_loop.run.header.columns;
        for key in [HOSTS_KEY, STAGE_KEY]
            .into_iter()
            .skip(usize::from(!is_small))
        {
            if !columns.iter().any(|column| column == key) {
                columns.push(key.to_owned());
            }
        }
        self.run_loop.change_cells(|cells| {
            cells
                .iter_mut()
                .filter(|cell| cell.like.is_none())
                .for_each(|cell| cell.rounds = 0);
            cells.truncate(launched);
            cells.push(cell);
        })?;
        self.run_loop.announce(&due);

        let (turn, mut waited) = (
            Turn {
                cell: launched,
                round: 1,
            },
            0.0,
        );
        loop {
            let mut attempt = self.run_loop.start(turn)?;
            if let Some(observed) = attempt.launch.observed.as_mut().filter(|_| !is_small) {
                observed
                    .ranks
                    .iter_mut()
                    .for_each(|rank| rank.threads = Vec::new());
                observed
                    .hosts
                    .iter_mut()
                    .for_each(|host| host.cpus = Vec::new());
            }
            let hosts = &self.state().1.hosts;
            let index = |(name, cause): (String, _)| {
                Some((hosts.iter().position(|it| it.name == name)?, cause))
            };
            let silent = std::mem::take(&mut attempt.silent)
                .into_iter()
                .filter_map(index)
                .collect();
            let reason = why_failed(&attempt.launch).unwrap_or_default().to_owned();
            match self.run_loop.record(turn, attempt)? {
                Some(Fault::Machine) => self.run_loop.wait(&mut waited)?,
                Some(_) => return Ok(Some(Failure { reason, silent })),
                None => break,
            }
        }
        self.has_worked
            .extend(units.iter().flatten().map(|host| (test, *host)));
        self.unexplained = 0;
        Ok(None)
    }

    fn cell(&self, test: usize, step: Step, units: &[Unit]) -> StoredCell {
        let (run, health) = self.state();
        let test = &health.tests[test];
        let hosts = units
            .iter()
            .flatten()
            .copied()
            .unique()
            .sorted_by_key(|host| health.hosts[*host].place);
        let hosts = hosts.collect_vec();
        let mut keys = vec![
            (
                HOSTS_KEY,
                Value::from(hosts.iter().map(|host| &health.hosts[*host].name).join(",")),
            ),
            ("ranks", (hosts.len() as u32 * test.ranks_per_host).into()),
            (STAGE_KEY, step.to_string().into()),
        ];
        let mut turns = 1;
        if test.is_between_hosts {
            let at_once = match step {
                _ if !hosts.iter().map(|host| self.machines[*host]).all_unique() => 1,
                Step::Retest(_) | Step::Contrast(_) => units.len().div_ceil(MOST_TURNS),
                _ => units.len(),
            };
            let ranks: HashMap<usize, usize> = hosts.iter().copied().zip(0..).collect();
            keys.push((
                ORDER_KEY,
                units
                    .iter()
                    .flatten()
                    .map(|host| ranks[host])
                    .join(",")
                    .into(),
            ));
            keys.push((AT_ONCE_KEY, (at_once as u32).into()));
            turns = units.len().div_ceil(at_once);
        }
        let good = run
            .launches
            .iter()
            .filter(|launch| launch.no_result.is_none() && self.is_isolating);
        let ample = good
            .map(|launch| 4.0 + 4.0 * launch.seconds)
            .reduce(f64::max)
            .unwrap_or(f64::INFINITY);
        let timeout =
            ample.min(test.timeout + hosts.len() as f64 / 10.0) + (turns - 1) as f64 / 2.0;
        keys.push(("measure.timeout", Value::Float(timeout.ceil())));

        let mut cell = StoredCell {
            rounds: 1,
            max_rounds: None,
            ..self.run_loop.cell_like(test.cell)
        };
        cell.keys
            .extend(keys.into_iter().map(|(key, value)| (key.to_owned(), value)));
        cell.implied.insert("measure.timeout".to_owned());
        cell
    }
}

impl Failure {
    fn cause(self, host: usize) -> String {
        let own = self.silent.into_iter().find(|(silent, _)| *silent == host);
        own.map_or(
            format!("launches with it fail: {}", self.reason),
            |(_, cause)| cause,
        )
    }
}

fn outage(reason: &str) -> Stop {
    let help = "`mpitrial doctor --launch` tries the launcher and the transports";
    Stop::Broken(miette!(
        help = help,
        "launches fail whichever hosts they have: {reason}"
    ))
}
