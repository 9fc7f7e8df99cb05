//! What a batch system tells of its cluster, for a new site file.

use std::process::Command;
use std::time::Duration;

use super::{ALL, BatchSystem};
use crate::base::process::{Unanswered, answer_of};

/// How long a batch system may take to answer one question.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

/// A cluster, as far as its batch system has described it.
#[derive(Debug, Default)]
pub struct Cluster {
    /// The cluster's name, if a site file's `match` can be tested against it.
    pub name: Option<String>,
    /// The partitions or queues that jobs may be submitted to.
    pub partitions: Vec<String>,
    pub default_partition: Option<String>,
    /// The compute hosts. One may occur several times.
    pub hosts: Vec<String>,
}

impl Cluster {
    /// Adds a partition from a listing in which the default one's name ends in a star.
    pub(super) fn add_starred_partition(&mut self, listed: &str) {
        let name = listed.trim_end_matches('*');
        if listed.ends_with('*') {
            self.default_partition = Some(name.to_owned());
        }
        if !self.partitions.iter().any(|known| known == name) {
            self.partitions.push(name.to_owned());
        }
    }
}

/// Why a batch system has not described a cluster in full.
#[derive(Debug)]
pub enum SurveyError {
    NotInstalled,
    /// Its commands are installed, but this host belongs to no cluster of theirs.
    NoCluster(Unanswered),
    /// There may well be a cluster, but a command has failed.
    Failed(Unanswered),
}

/// Finds the batch system that this host submits to, and has it describe its cluster. Each command
/// that fails adds a line to `faults`.
///
/// A batch system that fails is still returned if no other answers, since it may only be down for
/// the moment, and runs would otherwise measure the login host.
pub fn find_cluster(faults: &mut Vec<String>) -> Option<(&'static dyn BatchSystem, Cluster)> {
    let mut first_failed = None;
    for &system in ALL {
        let mut cluster = Cluster::default();
        let title = system.about().title;
        match system.survey(&mut cluster) {
            Ok(()) => return Some((system, cluster)),
            Err(SurveyError::NotInstalled) => {}
            Err(SurveyError::NoCluster(fault)) => {
                faults.push(format!("{title} seems not to be in use here: {fault}"));
            }
            Err(SurveyError::Failed(fault)) => {
                faults.push(format!(
                    "{title}'s partitions or hosts may be missing: {fault}"
                ));
                if !cluster.partitions.is_empty() {
                    return Some((system, cluster));
                }
                first_failed.get_or_insert((system, cluster));
            }
        }
    }
    first_failed
}

/// Fails unless a program that only one batch system has is on `PATH`.
pub(super) fn require_program(program: &str) -> Result<(), SurveyError> {
    match which::which(program) {
        Ok(_) => Ok(()),
        Err(_) => Err(SurveyError::NotInstalled),
    }
}

/// What one of a batch system's commands prints.
pub(super) fn query(command: &mut Command) -> Result<String, SurveyError> {
    // Some answers are recognised by their words, which may be translated.
    command.env("LC_ALL", "C");
    answer_of(command, TIME_TO_ANSWER).map_err(SurveyError::Failed)
}
