//! Lets every step of a Slurm job use the job's GPUs, whatever the step's numbers of hosts and tasks.
//!
//! A step inherits the job's request for GPUs, which suits only a step of the job's own shape. Under `--gpus=8`
//! a step on fewer hosts is refused, `--ntasks-per-gpu` is fatal beside `--ntasks-per-node`, and under
//! `--gpus-per-task=1` all ranks of an `mpiexec` get the one GPU of its daemon. Unsetting the variables is not
//! enough, since Slurm's controller copies the job's request to a step that has none. So each step asks for the
//! number of GPUs that the job has on a host.

use std::process::Command;

use crate::base::process::ask;
use crate::site::batch::Environment;
use crate::site::hosts::Allocation;

/// The variables that make a step's GPUs depend on its shape.
const REQUEST_VARIABLES: [&str; 6] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_CPUS_PER_GPU",
];

/// The variables that deal a step's GPUs to its tasks, in older and in newer versions of Slurm.
const BINDING_VARIABLES: [&str; 2] = ["SLURM_GPU_BIND", "SLURM_TRES_BIND"];

/// Replaces the job's request for GPUs, in the environment that launchers get, by one that suits any step.
pub fn share_with_steps(allocation: &mut Allocation, env: Environment) {
    let mut request = Vec::from_iter(
        REQUEST_VARIABLES
            .into_iter()
            .filter(|name| env(name).is_some()),
    );
    if env("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu")) {
        request.push("SLURM_TRES_PER_TASK");
    }
    if !request.is_empty()
        && let Some(gpus) = gpus_per_host(env)
    {
        allocation
            .env
            .push(("SLURM_GPUS_PER_NODE", gpus.to_string()));
    }
    allocation.task_shape.retain(|name| !request.contains(name));
    allocation.unset.extend(request);

    // A program may rely on seeing only its own GPU, so the job's binding stays for tasks that are ranks.
    for name in BINDING_VARIABLES {
        if let Some(binding) = env(name) {
            allocation.unset.push(name);
            allocation.rank_env.push((name, binding));
        }
    }
    if allocation.rank_env.is_empty()
        && let Some(binding) = implied_binding(env)
    {
        allocation.rank_env.push(("SLURM_GPU_BIND", binding));
    }
}

/// The binding of GPUs that Slurm derives from the job's request.
fn implied_binding(env: Environment) -> Option<String> {
    if let Some(tasks) = env("SLURM_NTASKS_PER_GPU") {
        return Some(format!("single:{tasks}"));
    }
    let gpus = count_gpus(env("SLURM_GPUS_PER_TASK")?.split(','))?;
    Some(format!("per_task:{gpus}"))
}

/// The number of GPUs that the job has on each of its hosts at least.
fn gpus_per_host(env: Environment) -> Option<u32> {
    let job = env("SLURM_JOB_ID")?;
    let details = ask(Command::new("scontrol").args(["--details", "show", "job", &job]))?;
    fewest_gpus(&details)
}

/// Reads the fewest GPUs of a host from lines like `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,2)`.
/// Returns `None` if some host has none.
fn fewest_gpus(details: &str) -> Option<u32> {
    let mut counts = Vec::new();
    for line in details.lines() {
        if !line.trim_start().starts_with("Nodes=") {
            continue;
        }
        let (_, resources) = line.split_once(" GRES=")?;
        let gpus = resources.split(',').filter(|item| item.starts_with("gpu:"));
        let without_indices = gpus.filter_map(|item| item.split('(').next());
        counts.push(count_gpus(without_indices)?);
    }
    counts.into_iter().min().filter(|&gpus| gpus > 0)
}

/// Adds up items that end in a number of GPUs, such as `2` or `gpu:a100:2`.
fn count_gpus<'a>(items: impl Iterator<Item = &'a str>) -> Option<u32> {
    let mut total: u32 = 0;
    for item in items {
        let count = item.rsplit(':').next()?.parse().ok()?;
        total = total.checked_add(count)?;
    }
    Some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What launchers get in a job with these variables.
    fn in_job(variables: &[(&str, &str)]) -> Allocation {
        let mut allocation = Allocation::default();
        share_with_steps(&mut allocation, &|wanted| {
            let (_, value) = variables.iter().find(|(name, _)| *name == wanted)?;
            Some(value.to_string())
        });
        allocation
    }

    #[test]
    fn a_step_asks_for_the_gpus_of_the_host_that_has_fewest() {
        let mixed = "JOB_GRES=gpu:7\n  Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,2),nic(CNT:1),gpu:t4:1(IDX:3)\n";
        assert_eq!(fewest_gpus(mixed), Some(3));
        let with = |resources| {
            fewest_gpus(&format!(
                "{mixed}  Nodes=n[2-3] CPU_IDs=0 Mem=0 GRES={resources}\n"
            ))
        };
        assert_eq!(with("gpu:2(IDX:0-1)"), Some(2));
        assert_eq!(with(""), None);
    }

    #[test]
    fn ranks_keep_the_binding_that_the_job_states_or_implies() {
        let binding = |variables| in_job(variables).rank_env;
        let per_task = ("SLURM_GPUS_PER_TASK", "a100:2");
        let only_per_task = [per_task];
        assert_eq!(
            binding(&only_per_task),
            [("SLURM_GPU_BIND", "per_task:2".into())]
        );
        let per_gpu = [("SLURM_NTASKS_PER_GPU", "3")];
        assert_eq!(binding(&per_gpu), [("SLURM_GPU_BIND", "single:3".into())]);
        let stated = [per_task, ("SLURM_TRES_BIND", "gres/gpu:none")];
        assert_eq!(
            binding(&stated),
            [("SLURM_TRES_BIND", "gres/gpu:none".into())]
        );
    }

    #[test]
    fn a_request_for_each_task_is_withheld_only_if_it_has_gpus() {
        let withheld = |resources| in_job(&[("SLURM_TRES_PER_TASK", resources)]).unset;
        assert_eq!(withheld("cpu=4,gres/gpu=1"), ["SLURM_TRES_PER_TASK"]);
        assert!(withheld("cpu=4").is_empty());
    }
}
