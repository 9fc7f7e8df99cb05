//! Giving an existing program a rank's place and policy, all of which outlast `exec`, and the libraries
//! that observe it from inside.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::alarm;

use super::descriptor::Inherited;
use super::load::Load;
use super::output::{OrFail, emit, exit, fail};
use super::program::Handover;
use super::{family, library, placement, safety, workplace};
use crate::base::system;
use crate::model::protocol::{ATTACH, OBSERVER, PROFILE, Program, RankSetup, Record};
use crate::model::{Affinity, Unavailable, place};

/// Takes the rank's place, and replaces this process with the program.
pub fn become_program(program: &Program) -> ! {
    let [name, arguments @ ..] = &program.command[..] else {
        fail("the command is empty".to_owned())
    };
    let handover = prepare(program).unwrap_or_else(|Unavailable(reason)| {
        emit(&Record::Skipped { reason });
        exit(0)
    });
    let mut command = Command::new(name);
    set_openmp(&mut command, program, &handover.cpus);
    if !program.no_preload {
        // If this fails the program still runs, and the runner says that nothing was observed.
        preload(&mut command, program, handover);
    }
    if let Some(folder) = workplace::folder_of(program).or_fail() {
        command.current_dir(folder);
    }
    if program.setting.timeout > 0.0 {
        // Unlike a POSIX timer, an alarm outlasts `exec`.
        alarm::set((program.setting.timeout + safety::GRACE).ceil() as u32);
    }
    let error = command.args(arguments).exec();
    fail(format!(
        "cannot start {name} on {}: {error}",
        system::host_name()
    ))
}

/// Tells OpenMP how many threads to start and, unless the user has done so, where to bind them.
fn set_openmp(command: &mut Command, program: &Program, cpus: &[u32]) {
    if program.set_omp_num_threads {
        command.env(
            "OMP_NUM_THREADS",
            program.setting.threads.max(1).to_string(),
        );
    }
    let is_set = |name: &str| std::env::var_os(name).is_some();
    if cpus.len() > 1 && !is_set("OMP_PLACES") && !is_set("OMP_PROC_BIND") {
        let places = Vec::from_iter(cpus.iter().map(|cpu| format!("{{{cpu}}}")));
        command
            .env("OMP_PLACES", places.join(","))
            .env("OMP_PROC_BIND", "close");
    }
}

/// The path of one of the kit's libraries: the copy that the request names, or else the file beside the worker.
fn kit_library(program: &Program, worker: &Path, name: &str) -> PathBuf {
    match program.copies.get(name) {
        Some(copy) => copy.clone(),
        None => worker.with_file_name(name),
    }
}

/// Sets `LD_PRELOAD`, and the variables that `preload/launch.rs` reads. If it returns `None`, it has set none.
fn preload(command: &mut Command, program: &Program, mut handover: Handover) -> Option<()> {
    let worker = std::env::current_exe().ok()?;
    let path = |name: &str| kit_library(program, &worker, name);
    let mut ours = OsString::from(without_separators(path(ATTACH))?);
    if program.observe.profile {
        ours.push(":");
        ours.push(without_separators(path(PROFILE))?);
    }
    let mut libraries = ours.clone();
    if let Some(inherited) = std::env::var_os("LD_PRELOAD") {
        libraries.push(":");
        libraries.push(inherited);
    }
    let records = Inherited::copy_of(libc::STDOUT_FILENO)?;
    handover.records = Some(records);
    let Inherited {
        number,
        device,
        inode,
    } = records;
    command
        .env("MPITRIAL_RANK", serde_json::to_string(&handover).ok()?)
        .env(
            "MPITRIAL_RECORDS",
            format!("{number} {device} {inode} {}", std::process::id()),
        )
        .env("MPITRIAL_FAMILY", family::FAMILY.to_string())
        .env("MPITRIAL_FAMILY_MARKS", family_marks())
        .env("MPITRIAL_RANK_LIBRARY", &handover.library.path)
        .env("MPITRIAL_RANK_VERSION", &handover.library.version)
        .env("MPITRIAL_OBSERVER", path(OBSERVER))
        .env("MPITRIAL_PRELOADED", ours)
        .env("LD_PRELOAD", libraries);
    if let Some(prefix) = family::OURS.major_version_prefix {
        command.env("MPITRIAL_MAJOR_VERSION_PREFIX", prefix);
    }
    Some(())
}

/// The symbol that marks each family's library, in the form `symbol=name,symbol=name`.
fn family_marks() -> String {
    let marks = family::ALL.map(|traits| format!("{}={}", traits.mark, traits.family));
    marks.join(",")
}

/// A path to the same file without spaces and colons. `LD_PRELOAD` is split at those, and has no escape for them.
fn without_separators(path: PathBuf) -> Option<PathBuf> {
    let file = File::open(&path).ok()?;
    if !path.to_string_lossy().contains([' ', ':']) {
        return Some(path);
    }
    let descriptor = Inherited::copy_of(file.as_raw_fd())?.number;
    Some(format!("/proc/{}/fd/{descriptor}", std::process::id()).into())
}

/// This rank's place among its host's ranks, and their number.
fn local_rank_and_count(setting: &RankSetup) -> Result<(usize, usize), Unavailable> {
    let needs_place =
        setting.load > 0 || !matches!(setting.affinity, Affinity::Default | Affinity::None);
    // With these, a rank's place does not depend on how many ranks come after it.
    let needs_no_count = matches!(
        setting.affinity,
        Affinity::Default
            | Affinity::None
            | Affinity::Core
            | Affinity::Packed
            | Affinity::Spread
            | Affinity::Cpus(_)
    );
    match placement::local_rank_from_environment() {
        Some((_, None)) if !needs_no_count && setting.ranks > 1 => Err(Unavailable(
            "this launcher does not tell a program how many ranks its host has".to_owned(),
        )),
        Some((rank, ranks)) => Ok((rank, ranks.unwrap_or(0).max(rank + 1))),
        None if needs_place && setting.ranks > 1 => Err(Unavailable(
            "this launcher does not tell a program its place among a host's ranks".to_owned(),
        )),
        None => Ok((0, setting.ranks.max(1) as usize)),
    }
}

/// Binds this process, sets its policy and starts the load.
fn prepare(program: &Program) -> Result<Handover, Unavailable> {
    let setting = &program.setting;
    let (rank, ranks) = local_rank_and_count(setting)?;
    let mut topology = system::quick_topology().or_fail();
    if let Affinity::NearNic(_) = setting.affinity {
        topology.nics = system::nics();
    }
    let own_cpus =
        system::cpu_mask().unwrap_or_else(|_| topology.cpus.iter().map(|cpu| cpu.id).collect());
    let launcher_cpus = system::parent_cpu_mask().unwrap_or_else(|_| own_cpus.clone());
    let threads = setting.threads.max(1) as usize;
    let slots = ranks * threads;
    let placed = place(&topology.within(&own_cpus), &setting.affinity, slots)?;
    let load = if rank == 0 && setting.load > 0 {
        Some(Load::start(setting.load, &launcher_cpus).or_fail())
    } else {
        None
    };
    let cpus = match &placed {
        Some(cpus) => cpus[rank * threads..][..threads].to_vec(),
        None => Vec::new(),
    };
    if !cpus.is_empty() {
        system::bind(&cpus)?;
    }
    // This counts the CPUs that the host's ranks may use. If we placed none, each rank is taken to have as
    // many as this one. That is too many where they share CPUs, so the launcher's count caps it below.
    let used = placed.map_or(own_cpus.len() * ranks, |cpus| {
        BTreeSet::from_iter(cpus).len()
    });
    safety::limit_real_time(
        setting,
        slots,
        used.min(slots).min(launcher_cpus.len()),
        launcher_cpus.len(),
    )?;
    system::set_policy(setting.scheduler)?;
    let shares_cpus = used.min(launcher_cpus.len()) < slots;
    let load = load.and_then(Load::hand_over);
    Ok(Handover {
        setting: setting.clone(),
        observe: program.observe,
        local_rank: rank,
        cpus,
        shares_cpus,
        load,
        library: library::loaded(),
        records: None,
    })
}
