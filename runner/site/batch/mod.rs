//! Talks to batch systems: it finds the hosts of the job that we run in, and submits new jobs.
//!
//! Each batch system is one module that implements [`BatchSystem`], and has an entry in [`ALL`].

mod cluster;
mod flux;
mod job;
mod lsf;
mod oar;
mod pbs;
mod sge;
mod slurm;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Result, WrapErr, bail};

pub use cluster::{Cluster, SurveyError, find_cluster};

use crate::base::process::capture_through_interrupts;
use crate::base::text::secrets;
use crate::site::hosts::{self, Allocation, Hosts};
pub use job::{Job, JobState};

/// The batch systems, in the order in which a job is looked for. Flux is first, because it may run
/// inside any other's job. Slurm is next, because its compatibility wrappers set the others'
/// variables too.
pub const ALL: &[&dyn BatchSystem] = &[
    &flux::Flux,
    &slurm::Slurm,
    &pbs::Pbs,
    &oar::Oar,
    &lsf::Lsf,
    &sge::GridEngine,
];

/// The variable in which a submitted job's script puts the end of its time, in seconds since 1970.
pub const ENDS: &str = "MPITRIAL_JOB_ENDS";

/// How long a command such as `sbatch` may take.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of the run's name goes into a job's name.
const MAX_NAME_CHARS: usize = 40;

/// Gives a variable's value, unless it is unset or blank.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How a batch system is named and recognised.
pub struct About {
    /// The name as `--submit` spells it.
    pub name: &'static str,
    /// The name in messages.
    pub title: &'static str,
    /// The environment variables that tell a job's hosts, the best first.
    pub host_variables: &'static [&'static str],
    /// The options of its submit command that name a partition or queue.
    pub partition_flags: &'static [&'static str],
}

/// A limit on the steps of a job. A step is a start of tasks on some of the job's hosts.
#[derive(Clone, Copy)]
pub struct StepLimit {
    /// The command that starts a step. An `mpiexec` calls it too, to reach other hosts.
    pub command: &'static str,
    /// What that command prints once the job has had all its steps.
    pub refusal: &'static str,
    /// Asks the batch system how many steps it allows.
    pub ask: fn() -> u64,
}

/// One batch system.
pub trait BatchSystem: std::fmt::Debug + Sync {
    fn about(&self) -> About;

    /// Whether we run in a job, given that one of [`About::host_variables`] is set.
    fn is_in_job(&self, _: Environment) -> bool {
        true
    }

    /// The partition or queue of the job that we run in, if it is this system's and that tells.
    fn job_partition(&self, _: Environment) -> Option<String> {
        None
    }

    /// Describes the job that we run in. `variable` is the first of [`About::host_variables`] that
    /// is set, and `value` is its value.
    fn allocation(&self, variable: &str, value: &str, env: Environment) -> Result<Allocation>;

    /// Describes the cluster that this host can submit to. What was learnt before an error stays in
    /// the [`Cluster`].
    fn survey(&self, _: &mut Cluster) -> Result<(), SurveyError> {
        Err(SurveyError::NotInstalled)
    }

    /// How the system limits the steps that one job may start, if it does.
    fn step_limit(&self) -> Option<StepLimit> {
        None
    }

    /// Whether [`BatchSystem::submit`] is implemented.
    fn can_submit(&self) -> bool {
        true
    }

    /// Submits a job. It returns the job, and the time limit that was asked for, in seconds.
    fn submit(&self, _: &Submission) -> Result<(Box<dyn Job>, f64)> {
        bail!("mpitrial cannot submit to {}", self.about().title)
    }
}

/// The values of `--submit` and of `submit` under `[launch]`. `None` stands for running here.
pub fn choices() -> Vec<(&'static str, Option<&'static dyn BatchSystem>)> {
    let mut choices = Vec::new();
    for &system in ALL {
        if system.can_submit() {
            choices.push((system.about().name, Some(system)));
        }
    }
    choices.push(("none", None));
    choices
}

/// What the suite asks of the batch system.
#[derive(Debug, Clone, Default)]
pub struct Resources {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub nodes: Option<u32>,
    /// In seconds.
    pub time_limit: Option<f64>,
    /// The suite's own arguments for the submit command. They come after ours, and replace them.
    pub submit_args: Vec<String>,
}

impl Resources {
    /// The first of the suite's own arguments that sets the job's time limit, under any batch system.
    pub fn time_limit_arg(&self) -> Option<&str> {
        // `-W` is the time limit to LSF, but PBS takes attributes with it, as `-W NAME=VALUE`.
        let has_pbs_attributes = self
            .submit_args
            .windows(2)
            .any(|pair| pair[0] == "-W" && pair[1].contains('='));
        let mut args = self.submit_args.iter().map(String::as_str);
        args.find(|&arg| match arg {
            "-W" => !has_pbs_attributes,
            "-t" | "--time" => true,
            _ => is_time_flag_with_value(arg),
        })
    }
}

/// Whether one argument holds both the name of the time limit and its value, like `--time=30` or `-t30`.
fn is_time_flag_with_value(arg: &str) -> bool {
    let names = ["walltime=", "h_rt=", "--time=", "--time-limit"];
    if names.iter().any(|name| arg.contains(name)) {
        return true;
    }
    let Some(value) = arg.strip_prefix("-t").or(arg.strip_prefix("-W")) else {
        return false;
    };
    // Other options begin with the same letters, such as `-terse` and `-Wdepend=afterok:7`.
    value.starts_with(|c: char| c.is_ascii_digit())
        || value.eq_ignore_ascii_case("unlimited")
        || value.eq_ignore_ascii_case("infinite")
}

/// A job that is to be submitted.
pub struct Submission<'a> {
    pub name: &'a str,
    pub script: &'a Path,
    /// The folder for the job's output.
    pub logs: &'a Path,
    pub hosts: &'a Hosts,
    pub resources: &'a Resources,
    /// The most ranks and threads that a cell puts on one host, up to this machine's cores.
    pub slots: u32,
    /// A time that is enough for the run. It is asked for if the suite sets no time limit.
    pub seconds: f64,
}

impl Submission<'_> {
    /// The time limit to ask for, in whole minutes.
    pub fn minutes(&self) -> u64 {
        let seconds = self.resources.time_limit.unwrap_or(self.seconds);
        (seconds / 60.0).ceil().max(1.0) as u64
    }

    fn nodes(&self) -> u32 {
        self.hosts.machine_size().hosts
    }

    /// The hosts to ask for. The list is empty if the batch system is to pick them.
    fn host_names(&self) -> Vec<&str> {
        if self.hosts.unnamed {
            return Vec::new();
        }
        self.hosts
            .list
            .iter()
            .map(|host| host.name.as_str())
            .collect()
    }

    /// The job's name, in the few characters that every batch system takes.
    fn plain_name(&self) -> String {
        let mut name = String::from("mpitrial-");
        for c in self.name.chars().take(MAX_NAME_CHARS) {
            name.push(if c.is_ascii_alphanumeric() { c } else { '-' });
        }
        name
    }

    /// Whether this flag is among the suite's own arguments.
    fn suite_gives(&self, flag: &str) -> bool {
        self.resources.submit_args.iter().any(|arg| arg == flag)
    }

    /// The job's queue, for batch systems that take it with `-q`. `None` stands for the default one.
    fn queue(&self) -> Option<&str> {
        let mut pairs = self.resources.submit_args.windows(2);
        match pairs.rfind(|pair| pair[0] == "-q") {
            Some(pair) => Some(&pair[1]),
            None => self.resources.partition.as_deref(),
        }
    }

    /// Whether one of the suite's own arguments contains this text.
    fn suite_mentions(&self, text: &str) -> bool {
        self.resources
            .submit_args
            .iter()
            .any(|arg| arg.contains(text))
    }

    /// Adds an option with its value, unless the suite gives that option itself.
    fn add_default(&self, command: &mut Command, flag: &str, value: impl AsRef<OsStr>) {
        if !self.suite_gives(flag) {
            command.arg(flag).arg(value);
        }
    }

    /// Adds the partition and the account under these flags, as far as the suite names them.
    fn add_queue_and_account(&self, command: &mut Command, queue_flag: &str, account_flag: &str) {
        if let Some(queue) = &self.resources.partition {
            self.add_default(command, queue_flag, queue);
        }
        if let Some(account) = &self.resources.account {
            self.add_default(command, account_flag, account);
        }
    }

    /// Runs the submit command with the suite's arguments and then `job`, which says what to run. It
    /// returns the last line that the command printed.
    fn run_submit_command(
        &self,
        command: &mut Command,
        job: impl AsRef<OsStr>,
        system: &str,
    ) -> Result<String> {
        let program = command.get_program().display().to_string();
        // The job's files have only the masks of secrets, so it gets their values with its environment.
        command.envs(secrets::missing_from_environment());
        command.args(&self.resources.submit_args).arg(job);
        // If an interrupt ended the command, the job might be queued with no id to cancel it by.
        let answer = match capture_through_interrupts(command, SUBMIT_TIMEOUT) {
            Ok(answer) => answer,
            Err(error) => bail!(
                help = format!("submit from a login node of a {system} cluster"),
                "cannot start {program}: {error}"
            ),
        };
        let mut lines = answer.stdout.lines().map(str::trim);
        if answer.ending.success()
            && let Some(last) = lines.rfind(|line| !line.is_empty())
        {
            return Ok(last.to_owned());
        }
        bail!(
            "{program} {}, and named no job:\n{}{}",
            answer.ending.describe(),
            answer.stdout,
            answer.stderr.tail(10)
        )
    }
}

/// Parses a time that is given in whole seconds since 1970.
fn since_1970(seconds: &str) -> Option<SystemTime> {
    let seconds = seconds.trim().parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// The allocation of the batch job that we run in, or `None` outside a job.
pub fn allocation() -> Result<Option<Allocation>> {
    read(&variable_unless_blank)
}

/// Whether we run in a batch job, even in one that does not tell its hosts.
pub fn is_in_job() -> bool {
    has_job(&variable_unless_blank)
}

/// The partition or queue of the batch job that we run in.
pub fn job_partition() -> Option<String> {
    ALL.iter()
        .find_map(|batch| batch.job_partition(&variable_unless_blank))
}

fn has_job(env: Environment) -> bool {
    if env(ENDS).is_some() || env(sge::IN_EVERY_JOB).is_some() {
        return true;
    }
    ALL.iter().any(|batch| {
        let variables = batch.about().host_variables;
        variables.iter().any(|name| env(name).is_some()) && batch.is_in_job(env)
    })
}

/// An environment variable's value, unless it is unset or blank.
pub(super) fn variable_unless_blank(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

/// Asks the first batch system that has one of its variables set.
fn read(env: Environment) -> Result<Option<Allocation>> {
    for batch in ALL {
        let about = batch.about();
        for variable in about.host_variables {
            let Some(value) = env(variable) else {
                continue;
            };
            if !batch.is_in_job(env) {
                break;
            }
            let system = about.title;
            let context = format!("cannot tell the hosts of this {system} job from ${variable}");
            let mut allocation = batch.allocation(variable, &value, env).wrap_err(context)?;
            allocation.system = system;
            if allocation.ends.is_none()
                && let Some(seconds) = env(ENDS)
            {
                allocation.ends = since_1970(&seconds);
            }
            return Ok(Some(allocation));
        }
    }
    Ok(None)
}

/// Reads a batch system's node file. It has a line for each slot, so a host that is there once has
/// one slot.
fn node_file(path: &str) -> Result<Allocation> {
    let mut hosts = hosts::from_file(Path::new(path))?;
    for host in &mut hosts {
        host.slots.get_or_insert(1);
    }
    Ok(Allocation {
        hosts,
        ..Allocation::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::hosts::tests::summary;

    fn under(variables: &[(&str, &str)]) -> Result<Option<Allocation>> {
        read(&|name| {
            variables
                .iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.to_owned())
        })
    }

    fn described(variables: &[(&str, &str)]) -> String {
        let allocation = under(variables).unwrap().unwrap();
        format!("{} {}", allocation.system, summary(&allocation.hosts))
    }

    #[test]
    fn each_batch_system_gives_its_hosts_and_slots() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\na\nb\n").unwrap();
        let path = file.path().to_str().unwrap();
        assert_eq!(described(&[("PBS_NODEFILE", path)]), "PBS a:2 b:1");
        assert_eq!(described(&[("OAR_NODEFILE", path)]), "OAR a:2 b:1");
        assert_eq!(described(&[("LSB_DJOB_HOSTFILE", path)]), "LSF a:2 b:1");
        assert_eq!(described(&[("LSB_MCPU_HOSTS", "a 2 b 1 ")]), "LSF a:2 b:1");
        assert_eq!(described(&[("LSB_HOSTS", "a a b")]), "LSF a:2 b:1");
        std::fs::write(&file, "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n").unwrap();
        assert_eq!(described(&[("PE_HOSTFILE", path)]), "Grid Engine a:2 b:1");
        let slurm = [
            ("SLURM_JOB_NODELIST", "n[1-3]"),
            ("SLURM_JOB_CPUS_PER_NODE", "8(x2),4"),
            ("PBS_NODEFILE", path),
        ];
        assert_eq!(described(&slurm), "Slurm n1:8 n2:8 n3:4");
        assert_eq!(under(&[]).unwrap(), None);
    }

    #[test]
    fn a_job_is_recognised_even_if_it_does_not_tell_its_hosts() {
        let has_job_with = |set: &str| has_job(&|name| (name == set).then(|| "1".to_owned()));
        for variable in ["SLURM_JOB_NODELIST", "LSB_HOSTS", "SGE_JOB_SPOOL_DIR", ENDS] {
            assert!(has_job_with(variable), "{variable}");
        }
        assert!(!has_job_with("SGE_ROOT"));
    }

    #[test]
    fn the_launch_node_of_an_lsf_job_under_csm_gets_no_ranks() {
        let hosts = ("LSB_MCPU_HOSTS", "batch2 1 a 42 b 42");
        let csm = ("CSM_ALLOCATION_ID", "7");
        assert_eq!(described(&[hosts, csm]), "LSF a:42 b:42");
        assert_eq!(described(&[("LSB_HOSTS", "batch2 a a"), csm]), "LSF a:2");
        assert_eq!(described(&[hosts]), "LSF batch2:1 a:42 b:42");
        let all_compute = ("LSB_MCPU_HOSTS", "a 42 b 42");
        assert_eq!(described(&[all_compute, csm]), "LSF a:42 b:42");
        assert_eq!(described(&[("LSB_HOSTS", "a"), csm]), "LSF a:1");
    }

    #[test]
    fn a_task_of_a_flux_job_does_not_take_the_hosts_of_the_instance() {
        let variables = [("FLUX_URI", "local:///nowhere"), ("FLUX_JOB_ID", "f2Ab")];
        let error = under(&variables).unwrap_err();
        let cause = error.root_cause().to_string();
        assert!(cause.contains("a task of the job f2Ab"), "{cause}");
    }

    #[test]
    fn a_grid_engine_job_with_fewer_hosts_than_were_asked_for_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a 2 all.q@a UNDEFINED\n").unwrap();
        let hosts = ("PE_HOSTFILE", file.path().to_str().unwrap());
        let error = under(&[hosts, ("MPITRIAL_JOB_HOSTS", "2")]).unwrap_err();
        let cause = error.root_cause().to_string();
        assert!(cause.contains("for 2 hosts, but got 1"), "{cause}");
        assert_eq!(
            described(&[hosts, ("MPITRIAL_JOB_HOSTS", "1")]),
            "Grid Engine a:2"
        );
    }

    #[test]
    fn a_time_limit_is_found_among_the_suites_arguments_in_each_spelling() {
        for (args, expected) in [
            ("-q debug -t 30", Some("-t")),
            ("-t30", Some("-t30")),
            ("-tUNLIMITED", Some("-tUNLIMITED")),
            ("--time=30", Some("--time=30")),
            ("-W 30", Some("-W")),
            ("-W1:30", Some("-W1:30")),
            ("-l walltime=1:00:00", Some("walltime=1:00:00")),
            ("-W depend=afterok:7", None),
            ("-Wdepend=afterok:7", None),
            ("-terse -tc 4 -We 30", None),
        ] {
            let resources = Resources {
                submit_args: args.split(' ').map(str::to_owned).collect(),
                ..Resources::default()
            };
            assert_eq!(resources.time_limit_arg(), expected, "{args}");
        }
    }

    #[test]
    fn a_damaged_allocation_is_not_taken_for_none() {
        let error = under(&[("PBS_NODEFILE", "/no/such/file")]).unwrap_err();
        assert!(error.to_string().contains("$PBS_NODEFILE"));
        assert!(
            under(&[
                ("SLURM_JOB_NODELIST", "n[1-3]"),
                ("SLURM_JOB_CPUS_PER_NODE", "8(x2)")
            ])
            .is_err()
        );
        assert!(under(&[("LSB_MCPU_HOSTS", "a 2 b")]).is_err());
    }
}
