//! Reads the transcript of a probe, and matches each answer to the host that gave it.

use miette::{Result, bail};

use super::{ELSEWHERE, HERE, UNSEEN, UNSHARED};
use crate::base::machine::HostInfo;
use crate::engine::execute::advice;
use crate::engine::execute::agent::{Agent, list_faults};
use crate::engine::execute::transcript::Transcript;
use crate::model::NoResult;
use crate::model::protocol::Record;
use crate::site::hosts::{Host, Hosts};
use crate::site::tables::LaunchTable;

/// How many of the log's last lines an error quotes.
const LOG_TAIL_LINES: usize = 12;

/// What one host said.
pub struct HostAnswer {
    /// The host's rank in the probe, or `usize::MAX` if that is not known.
    pub rank: usize,
    /// What Slurm calls the host.
    pub node: String,
    pub lacks_our_folder: bool,
    pub lacks_fresh_folder: bool,
    pub info: HostInfo,
}

/// The hosts that gave a probe no answer, as a message names them.
#[derive(Debug, thiserror::Error)]
enum Unanswered {
    #[error("{}", .0.join(", "))]
    Hosts(Vec<String>),
    #[error("the nodes that the launcher was to pick")]
    UnnamedNodes,
}

/// The line in which the probe's script introduces a host.
struct Introduction<'a> {
    rank: &'a str,
    name: &'a str,
    /// What Slurm calls the host.
    node: &'a str,
}

/// The first word and the rest of each line that the script printed with this marker.
pub fn marked_lines<'a>(log: &'a str, marker: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    log.lines().filter_map(move |line| {
        let (_, after_marker) = line.split_once(marker)?;
        after_marker.trim().split_once(' ')
    })
}

/// An answer for each of the hosts, in their order. Fails if a host lacks a file or gave no answer.
pub fn read_answers(
    transcript: &Transcript,
    hosts: &Hosts,
    launch: &LaunchTable,
) -> Result<Vec<HostAnswer>> {
    let log = transcript.log.unmasked();
    let unseen = marked_lines(&log, UNSEEN).map(|(host, file)| format!("{host} cannot see {file}"));
    if let Some(unseen) = list_faults(unseen.collect()) {
        bail!(
            help = "put it on a file system that all hosts share",
            "{unseen}"
        );
    }
    if let Some(NoResult::Failed(reason)) = transcript.objection() {
        bail!("cannot look at the hosts: {reason}");
    }
    let silent = match in_order_of_hosts(hosts, answers_in(transcript, &log)) {
        Ok(answers) => return Ok(answers),
        Err(silent) => silent,
    };
    // A failed login says best what is wrong. The suite's own agent was tried before the probe.
    if launch.agent(hosts).is_none()
        && let Some(ssh) = Agent::of(hosts, launch)
    {
        ssh.check_logins(&hosts.list)?;
    }
    let death = transcript.death("while looking at the hosts");
    let death = advice::add_cause(&death, &log, &[], "", "");
    let tail = transcript.log.tail(LOG_TAIL_LINES);
    let tail: Vec<&str> = tail.lines().filter(|line| !line.contains(HERE)).collect();
    bail!("no answer from {silent}: {death}\n{}", tail.join("\n"))
}

/// Joins each worker's record of its host to what the script printed there.
fn answers_in(transcript: &Transcript, log: &str) -> Vec<HostAnswer> {
    let mut introductions = Vec::new();
    for (rank, names) in marked_lines(log, HERE) {
        if let Some((name, node)) = names.split_once(' ') {
            introductions.push(Introduction { rank, name, node });
        }
    }
    let mut answers = Vec::new();
    for record in &transcript.records {
        let Record::Host(info) = record else {
            continue;
        };
        let introduction = introductions.iter().find(|line| line.name == info.name);
        let rank = introduction.and_then(|line| line.rank.parse().ok());
        let node = introduction.map_or(info.name.as_str(), |line| line.node);
        answers.push(HostAnswer {
            rank: rank.unwrap_or(usize::MAX),
            node: node.to_owned(),
            lacks_our_folder: marked_lines(log, ELSEWHERE).any(|(name, _)| name == info.name),
            lacks_fresh_folder: marked_lines(log, UNSHARED).any(|(name, _)| name == info.name),
            info: info.clone(),
        });
    }
    answers
}

/// Puts the answers in the order of the hosts.
fn in_order_of_hosts(
    hosts: &Hosts,
    mut answers: Vec<HostAnswer>,
) -> Result<Vec<HostAnswer>, Unanswered> {
    answers.sort_by_key(|answer| answer.rank);
    let mut matched_by_name = Vec::new();
    let mut unmatched_hosts = Vec::new();
    for host in &hosts.list {
        match position_by_name(&answers, host, hosts) {
            Some(position) => matched_by_name.push(Some(answers.remove(position))),
            None => {
                matched_by_name.push(None);
                unmatched_hosts.push(host.name.clone());
            }
        }
    }
    if answers.len() < unmatched_hosts.len() {
        if hosts.unnamed {
            return Err(Unanswered::UnnamedNodes);
        }
        return Err(Unanswered::Hosts(unmatched_hosts));
    }
    // A host that calls itself by another name than the listed one is known by its rank.
    let mut by_rank = answers.into_iter();
    let ordered = matched_by_name
        .into_iter()
        .filter_map(|answer| answer.or_else(|| by_rank.next()));
    Ok(ordered.collect())
}

/// Finds a host's answer by its exact name, or else by its short name.
fn position_by_name(answers: &[HostAnswer], host: &Host, hosts: &Hosts) -> Option<usize> {
    if hosts.unnamed {
        return None;
    }
    let exact = answers
        .iter()
        .position(|answer| answer.info.name.eq_ignore_ascii_case(&host.name));
    if exact.is_some() {
        return exact;
    }
    answers
        .iter()
        .position(|answer| is_alias(&answer.info.name, host, hosts))
}

/// Whether `name` is another name of `host`. An answer from `node.west` is not that of
/// `node.east`, if both are listed.
fn is_alias(name: &str, host: &Host, hosts: &Hosts) -> bool {
    if short_name(name) != short_name(&host.name) {
        return false;
    }
    !hosts
        .list
        .iter()
        .any(|other| other.name.eq_ignore_ascii_case(name))
}

/// A host's name in lower case, without a user or a domain.
fn short_name(name: &str) -> String {
    let without_user = name.rsplit('@').next().unwrap_or(name);
    let without_domain = without_user.split('.').next().unwrap_or(name);
    without_domain.to_lowercase()
}
