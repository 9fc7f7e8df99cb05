use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Result, miette};

use super::{About, BatchSystem, Environment, Submission};
use crate::hosts::{self, Allocation, Host};
use crate::process::ask;

#[derive(Debug)]
pub struct Flux;

impl BatchSystem for Flux {
    fn about(&self) -> About {
        About {
            name: "flux",
            title: "Flux",
            host_variables: &["FLUX_URI"],
        }
    }

    /// A job is an instance of Flux, which knows its hosts. Several of its brokers may share one.
    fn allocation(&self, _: &str, _: &str, _: Environment) -> Result<Allocation> {
        let flux = |args: [&str; 2]| ask(Command::new("flux").args(args));
        let list = flux(["getattr", "hostlist"])
            .ok_or_else(|| miette!("`flux getattr hostlist` failed"))?;
        let hosts = hosts::from_list(&[list])?
            .into_iter()
            .map(|host| Host {
                slots: None,
                ..host
            })
            .collect();
        let left = flux(["job", "timeleft"]).and_then(|seconds| seconds.trim().parse().ok());
        let ends =
            left.and_then(|seconds| SystemTime::now().checked_add(Duration::from_secs(seconds)));
        Ok(Allocation {
            hosts,
            ends,
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let (mut command, names) = (Command::new("flux"), job.host_names());
        command.args(["batch", "--exclusive", &format!("--nodes={}", job.nodes())]);
        command.args([
            format!("--time-limit={}m", job.minutes()),
            format!("--job-name={}", job.plain_name()),
        ]);
        command.arg(format!(
            "--output={}/flux-{{{{id}}}}.log",
            job.logs.display()
        ));
        command.args(
            job.resources
                .partition
                .iter()
                .map(|queue| format!("--queue={queue}")),
        );
        command.args(
            job.resources
                .account
                .iter()
                .map(|bank| format!("--setattr=system.bank={bank}")),
        );
        if !names.is_empty() {
            command.arg(format!("--requires=host:{}", names.join(",")));
        }
        Ok((
            job.hand_in(&mut command, &[job.script.as_os_str()], "Flux")?,
            60.0 * job.minutes() as f64,
        ))
    }
}
