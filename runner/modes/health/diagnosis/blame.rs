//! Turns what the surveys found into verdicts on hosts and links, each with its cause in words.

use std::collections::HashSet;

use itertools::Itertools;

use super::contrasts::{Contrast, GapState};
use super::readings::Indicator;
use super::suspects::{Direction, Place, Suspect, SuspectState};
use super::{Condition, Diagnosis, Numbers, directed_name};

impl Diagnosis<'_> {
    /// Gives their verdict to the hosts and links that did not work during the run.
    pub(super) fn mark_unreachable(&mut self) {
        for (host, cause) in &self.health.unreachable {
            self.hosts[*host].add(Condition::Unreachable, cause, None);
        }
        for (link, cause) in &self.health.dead_links {
            if self.health.reaches(*link) {
                let finding = self.links.entry(*link).or_default();
                finding.add(Condition::Unreachable, cause, None);
            }
        }
    }

    /// Judges the hosts that answer, and the links between them.
    pub(super) fn judge_live_hosts(&mut self) {
        if let Some(reason) = self.why_none_can_be_judged() {
            for host in self.health.live() {
                self.hosts[host].add(Condition::Undecided, reason, None);
            }
            return;
        }
        for survey in 0..self.surveys.len() {
            self.doubt_hosts_without_peers(survey);
            self.blame_suspects(survey);
        }
        for survey in 0..self.surveys.len() {
            self.doubt_hosts_behind_the_best(survey);
            self.doubt_hosts_in_wide_scatter(survey);
        }
    }

    fn why_none_can_be_judged(&self) -> Option<&'static str> {
        if !self.health.is_done {
            return Some("the run is not complete");
        }
        match self.health.live().count() {
            1 => Some("there is no other host to compare it with"),
            2 => Some("with two hosts, blame cannot be placed"),
            _ => None,
        }
    }

    fn doubt_hosts_without_peers(&mut self, index: usize) {
        let cause = "no other host of its kind and place answers, to compare it with";
        for host in self.surveys[index].hosts_without_peers(&self.peers) {
            self.hosts[host].add(Condition::Undecided, cause, None);
        }
    }

    /// Gives a verdict for each suspect of a survey that was not cleared. A switch's verdict goes to its hosts.
    fn blame_suspects(&mut self, index: usize) {
        let survey = &self.surveys[index];
        let indicator = &survey.indicator;
        let typical_costs = survey.typical_costs_behind_gaps(&self.peers);
        for (&(place, way), suspect) in &survey.suspects {
            if suspect.state == SuspectState::Cleared {
                continue;
            }
            let hosts = self.hosts_at(place);
            // A suspect that is no worse than the typical host only seemed slow because its controls happened to be
            // among a few far better hosts.
            let is_typical = hosts
                .iter()
                .filter_map(|host| typical_costs.get(host))
                .any(|typical_cost| suspect.cost < typical_cost + indicator.margin);
            if is_typical && !matches!(place, Place::Switch(_)) {
                continue;
            }
            let numbers = Numbers {
                survey: index,
                way,
                value: indicator.value(suspect.cost),
                reference: indicator.value(suspect.reference),
                retests: suspect.retests,
            };
            let (verdict, caveat) = self.verdict_on(suspect, &hosts);
            let cause = format!(
                "{} {} against {}{caveat}",
                self.describe_measurement(&indicator.name, place, way),
                indicator.show(numbers.value),
                indicator.show(numbers.reference)
            );
            if let Place::Link(link) = place {
                let finding = self.links.entry(link).or_default();
                finding.add(verdict, &cause, Some(numbers));
            } else {
                for host in hosts {
                    self.hosts[host].add(verdict, &cause, Some(numbers));
                }
            }
        }
    }

    /// The host itself, both ends of a link, or the live hosts on a switch.
    fn hosts_at(&self, place: Place) -> Vec<usize> {
        match place {
            Place::Host(host) => vec![host],
            Place::Link(link) => link.to_vec(),
            Place::Switch(switch) => self
                .health
                .live()
                .filter(|host| self.peers.switches[*host] == switch)
                .collect(),
        }
    }

    /// The verdict on a suspect that was not cleared, and the words that end its cause.
    fn verdict_on(&self, suspect: &Suspect, hosts: &[usize]) -> (Condition, &'static str) {
        if suspect.state == SuspectState::Open {
            (Condition::Undecided, unconfirmed_caveat(suspect.retests))
        } else if hosts
            .iter()
            .all(|host| self.peers.has_rare_processor[*host])
        {
            let caveat = ", but too few hosts have its processor to compare it with";
            (Condition::Undecided, caveat)
        } else {
            (Condition::Slow, "")
        }
    }

    /// Says what was measured, as in "bandwidth from n2 to n7". `name` is the indicator's name.
    fn describe_measurement(&self, name: &str, place: Place, way: Direction) -> String {
        match (place, way) {
            (Place::Host(_), _) => directed_name(name, way),
            (Place::Link(_), Direction::Both) => name.to_owned(),
            (Place::Link([from, to]), Direction::Out)
            | (Place::Link([to, from]), Direction::In) => {
                let sender = self.host_name(from);
                let receiver = self.host_name(to);
                format!("{name} from {sender} to {receiver}")
            }
            (Place::Switch(switch), _) => {
                let preposition = match way {
                    Direction::Out => "out of",
                    Direction::In => "into",
                    Direction::Both => "beyond",
                };
                let switch_name = &self.peers.switch_names[switch];
                format!("{name} {preposition} its switch {switch_name}")
            }
        }
    }

    /// Hosts that are like their peers are not healthy if some others are far better.
    fn doubt_hosts_behind_the_best(&mut self, index: usize) {
        let survey = &self.surveys[index];
        let indicator = &survey.indicator;
        let mut doubted = HashSet::new();
        for contrast in &survey.contrasts {
            if contrast.state == GapState::Cleared {
                continue;
            }
            let gap = self.describe_gap(indicator, contrast);
            for (host, way) in contrast.hosts_behind(survey, &self.peers) {
                if self.hosts[host].verdict.is_bad() || !doubted.insert((host, way)) {
                    continue;
                }
                let cause = format!("{} {gap}", directed_name(&indicator.name, way));
                let numbers = Numbers {
                    survey: index,
                    way,
                    value: indicator.value(contrast.typical_cost),
                    reference: indicator.value(contrast.leader_cost),
                    retests: contrast.retests,
                };
                self.hosts[host].add(Condition::Undecided, &cause, Some(numbers));
            }
        }
    }

    /// Describes a gap to the best hosts, in words that follow the indicator's name.
    fn describe_gap(&self, indicator: &Indicator, contrast: &Contrast) -> String {
        let typical = indicator.show(indicator.value(contrast.typical_cost));
        let best = indicator.show(indicator.value(contrast.leader_cost));
        let leaders = contrast
            .leader()
            .iter()
            .map(|host| self.host_name(*host))
            .dedup()
            .join(" and ");
        let caveat = if contrast.state == GapState::Open {
            unconfirmed_caveat(contrast.retests)
        } else {
            ""
        };
        format!("is about {typical} on hosts like it, against {best} on {leaders}{caveat}")
    }

    /// A test whose values scatter very widely could miss a host that is far slower, so it shows none to be healthy.
    fn doubt_hosts_in_wide_scatter(&mut self, index: usize) {
        let survey = &self.surveys[index];
        if survey.noise < survey.indicator.wide_gap() {
            return;
        }
        let name = &survey.indicator.name;
        let cause = format!("{name} scatters too widely to rule out a large loss");
        for host in self.health.live() {
            if !self.hosts[host].verdict.is_bad() {
                self.hosts[host].add(Condition::Undecided, &cause, None);
            }
        }
    }
}

/// The words that end a cause that retests have not confirmed.
fn unconfirmed_caveat(retests: usize) -> &'static str {
    if retests == 0 {
        ", but it could not be tested again"
    } else {
        ", but retests did not tell that from noise"
    }
}
