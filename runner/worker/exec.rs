//! Giving an existing program a rank's place and policy, all of which outlast `exec`.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::load::Load;
use super::output::{OrFail, emit, exit, fail};
use super::{placement, safety};
use crate::model::{Affinity, place};
use crate::protocol::{Program, RankSetup, Record};
use crate::system;

pub fn become_program(program: &Program) -> ! {
    let [name, arguments @ ..] = &program.command[..] else { fail("the command is empty".to_owned()) };
    if let Err(reason) = prepare(&program.setting) {
        emit(&Record::Skipped { reason });
        exit(0);
    }
    if program.setting.timeout > 0.0 {
        // SAFETY: the call takes only a number. Unlike a POSIX timer, an alarm outlasts `exec`.
        unsafe { libc::alarm((program.setting.timeout + safety::GRACE).ceil() as u32) };
    }
    let error = Command::new(name).args(arguments).exec();
    fail(format!("cannot start {name} on {}: {error}", system::host_name()))
}

fn prepare(setting: &RankSetup) -> Result<(), String> {
    let needs_place = setting.load > 0 || !matches!(setting.affinity, Affinity::Default | Affinity::None);
    let (rank, ranks) = match placement::local_rank_from_environment() {
        Some((rank, ranks)) => (rank, ranks.unwrap_or(0).max(rank + 1)),
        None if needs_place && setting.ranks > 1 => {
            return Err("this launcher does not tell a program its place among a host's ranks".to_owned());
        }
        None => (0, setting.ranks.max(1) as usize),
    };
    let topology = system::quick_topology().or_fail();
    let given = system::cpu_mask().unwrap_or_else(|_| topology.cpus.iter().map(|cpu| cpu.id).collect());
    let launcher = system::parent_cpu_mask().unwrap_or_else(|_| given.clone());
    let threads = setting.threads.max(1) as usize;
    let slots = ranks * threads;
    let placed = place(&topology.within(&given), &setting.affinity, slots)?;
    if rank == 0 && setting.load > 0 {
        // It ends when this process does, whichever program that is by then.
        std::mem::forget(Load::start(setting.load, &launcher).or_fail());
    }
    if let Some(cpus) = &placed {
        system::bind(&cpus[rank * threads..][..threads])?;
    }
    let used = placed.map_or(given.len() * ranks, |cpus| BTreeSet::from_iter(cpus).len());
    safety::limit_real_time(setting, slots, used.min(slots).min(launcher.len()), launcher.len())?;
    system::set_policy(setting.scheduler)
}
