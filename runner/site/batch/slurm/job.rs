//! A job that was submitted to Slurm. `squeue` tells its state, and `scancel` cancels it.

use std::process::Command;

use miette::Result;

use crate::site::batch::job::{Answer, Job, JobState, with_reason};

/// The states in which a job has ended for good.
const FINAL_STATES: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

pub struct SlurmJob {
    id: String,
    /// The cluster that has the job, if `--clusters` chose one. The same id may be another job's here.
    cluster: Option<String>,
}

impl SlurmJob {
    /// Reads what `sbatch --parsable` prints, which is `ID` or `ID;CLUSTER`.
    pub fn named_by(answer: &str) -> SlurmJob {
        let mut fields = answer.split(';').map(str::trim);
        SlurmJob {
            id: fields.next().unwrap_or_default().to_owned(),
            cluster: fields.next().map(str::to_owned),
        }
    }

    /// A command for the job's cluster. It lacks the user's variables that start with `prefix`, since
    /// one such as `SQUEUE_PARTITION` or `SCANCEL_STATE` would make it pass the job over.
    fn command(&self, program: &str, prefix: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with(prefix) {
                command.env_remove(name);
            }
        }
        if let Some(cluster) = &self.cluster {
            command.arg(format!("--clusters={cluster}"));
        }
        command
    }
}

impl Job for SlurmJob {
    fn id(&self) -> &str {
        &self.id
    }

    fn state(&self) -> Result<JobState> {
        let mut squeue = self.command("squeue", "SQUEUE_");
        squeue.args(["--noheader", "--all", "--states=all", "--format=%T %r"]);
        squeue.arg(format!("--jobs={}", self.id));
        read_state(Answer::to(&mut squeue)?)
    }

    fn cancel_command(&self) -> Command {
        let mut scancel = self.command("scancel", "SCANCEL_");
        scancel.arg(&self.id);
        scancel
    }
}

fn read_state(answer: Answer) -> Result<JobState> {
    if answer.mentions("Invalid job id") {
        return Ok(JobState::Unlisted);
    }
    if !answer.succeeded {
        return Err(answer.into_error());
    }
    // With `--clusters`, a line that names the cluster may come first.
    let line = answer
        .last_line()
        .filter(|line| !line.starts_with("CLUSTER:"));
    let Some(line) = line else {
        return Ok(JobState::Unlisted);
    };
    let (state, reason) = line.split_once(' ').unwrap_or((line, "None"));
    let text = with_reason(state, (reason != "None").then_some(reason));
    if FINAL_STATES.contains(&state) {
        Ok(JobState::Ended(text))
    } else if reason == "DependencyNeverSatisfied" || reason.starts_with("launch failed") {
        Ok(JobState::Stuck(text))
    } else {
        Ok(JobState::Active(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_ended_only_if_the_controller_says_so() {
        let state = |stdout| read_state(Answer::printed(stdout)).unwrap();
        let waiting = JobState::Active("PENDING (Resources)".into());
        assert_eq!(state("PENDING Resources\n"), waiting);
        assert_eq!(state("CLUSTER: b\nPENDING Resources\n"), waiting);
        assert_eq!(
            state("COMPLETING None"),
            JobState::Active("COMPLETING".into())
        );
        assert_eq!(
            state("NODE_FAIL NodeDown"),
            JobState::Ended("NODE_FAIL (NodeDown)".into())
        );
        assert!(matches!(
            state("PENDING DependencyNeverSatisfied"),
            JobState::Stuck(_)
        ));
        assert_eq!(state("CLUSTER: b\n"), JobState::Unlisted);
        let forgotten = Answer::failed("slurm_load_jobs error: Invalid job id specified");
        assert_eq!(read_state(forgotten).unwrap(), JobState::Unlisted);
        let down = Answer::failed("slurm_load_jobs error: Unable to contact slurm controller");
        assert!(
            read_state(down)
                .unwrap_err()
                .to_string()
                .contains("Unable to contact")
        );
    }

    #[test]
    fn a_job_on_another_cluster_is_cancelled_there() {
        let scancel = SlurmJob::named_by("7;beta").cancel_command();
        assert_eq!(Vec::from_iter(scancel.get_args()), ["--clusters=beta", "7"]);
    }
}
