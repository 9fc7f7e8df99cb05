//! Sums up a diagnosis in an exit code, a headline and a short list of reasons.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Condition, Diagnosis};
use crate::analysis::{Judgement, grouped};
use crate::base::text::units::{abbreviated_list, one_line};
use crate::model::Exit;

/// Reasons beyond this many are only counted.
const MAX_REASONS: usize = 20;

impl Diagnosis<'_> {
    /// The outcome of the whole run. Its reasons are ordered with the gravest first.
    pub fn judgement(&self) -> Judgement {
        let mut graded = self.problems.clone();
        graded.extend(self.host_reasons());
        graded.extend(self.link_reasons());
        graded.sort_by_key(|(exit, _)| Reverse(*exit));
        let exit = graded.first().map_or(Exit::Ok, |(exit, _)| *exit);

        let mut reasons = graded.iter().map(|(_, text)| one_line(text)).collect_vec();
        if reasons.len() > MAX_REASONS {
            let omitted = reasons.len() - MAX_REASONS;
            reasons.truncate(MAX_REASONS);
            reasons.push(format!("and {omitted} more"));
        }
        let findings = self.hosts.iter().chain(self.links.values());
        let undecided = findings
            .filter(|finding| finding.verdict == Condition::Undecided)
            .count();
        Judgement {
            exit,
            is_gate: true,
            is_strict: false,
            known_outcome: None,
            headline: self.headline(exit).to_owned(),
            undecided,
            reasons,
        }
    }

    /// One reason for each group of hosts that are not healthy and have the same verdict and causes.
    fn host_reasons(&self) -> Vec<(Exit, String)> {
        let unhealthy = self
            .hosts
            .iter()
            .zip(&self.health.hosts)
            .filter(|(finding, _)| finding.verdict != Condition::Healthy);
        let groups = grouped(unhealthy, |&(finding, _)| {
            (finding.verdict as u8, &finding.causes)
        });
        let mut reasons = Vec::new();
        for group in groups {
            let (finding, _) = group[0];
            let names = abbreviated_list(group.iter().map(|(_, host)| host.name.clone()));
            let verb = if group.len() == 1 { "is" } else { "are" };
            let verdict = finding.verdict.name();
            let text = format!("{names} {verb} {verdict}: {}", finding.cause());
            reasons.push((exit_for(finding.verdict), text));
        }
        reasons
    }

    fn link_reasons(&self) -> Vec<(Exit, String)> {
        let mut reasons = Vec::new();
        for (link, finding) in &self.links {
            let name = self.link_name(link);
            let verdict = finding.verdict.name();
            let text = format!("the link {name} is {verdict}: {}", finding.cause());
            reasons.push((exit_for(finding.verdict), text));
        }
        reasons
    }

    fn headline(&self, exit: Exit) -> &'static str {
        let has_bad_host = self.hosts.iter().any(|host| host.verdict.is_bad());
        match exit {
            Exit::Ok => "All hosts are healthy",
            Exit::GateFailed if has_bad_host => "Not all hosts are healthy",
            Exit::GateFailed => "Not all links are healthy",
            Exit::Undecided => "No host is shown to be bad, but not all are shown to be healthy",
            _ => "Not every test ran as it should",
        }
    }
}

/// The exit code for a verdict other than healthy.
fn exit_for(verdict: Condition) -> Exit {
    if verdict.is_bad() {
        Exit::GateFailed
    } else {
        Exit::Undecided
    }
}
