//! Reads which `sched_ext` scheduler is in force.
//!
//! Since Linux 6.12, a BPF program can take the place of the kernel's own scheduler. The kernel drops
//! it on any error or stall, and tells the scheduled processes nothing. The kernel shows only the scheduler's
//! name, so its options are taken from the command line of the process that loaded it.

use std::collections::BTreeSet;
use std::path::Path;

use super::{names_in, read};
use crate::base::machine::SchedExt;
use crate::base::system::Unobserved;

/// The scheduler that is in force on this host.
pub fn sched_ext() -> Result<SchedExt, Unobserved> {
    sched_ext_in(Path::new("/sys/kernel"))
}

/// `kernel` stands for the folder `/sys/kernel`.
fn sched_ext_in(kernel: &Path) -> Result<SchedExt, Unobserved> {
    let folder = kernel.join("sched_ext");
    if !folder.exists() {
        // The folder `mm` shows that the kernel lacks `sched_ext`, and that `/sys` is not just hidden.
        if !kernel.join("mm").exists() {
            return Err(Unobserved(format!("{} is hidden", kernel.display())));
        }
        return Ok(SchedExt {
            name: SchedExt::BUILT_IN.to_owned(),
            loads: Some(0),
        });
    }
    let name = match read(folder.join("state"))?.as_str() {
        "disabled" => Some(SchedExt::BUILT_IN.to_owned()),
        "enabled" => loaded_name(&folder),
        // The other states are `enabling` and `disabling`.
        _ => None,
    };
    let loads = read(folder.join("enable_seq")).ok();
    Ok(SchedExt {
        name: name.unwrap_or_else(|| SchedExt::CHANGING.to_owned()),
        loads: loads.and_then(|count| count.parse().ok()),
    })
}

/// The name of the loaded scheduler, or `None` if the kernel has just dropped it.
fn loaded_name(folder: &Path) -> Option<String> {
    let name = read(folder.join("root/ops")).ok()?;
    // A partial scheduler has only the threads with the policy SCHED_EXT, and leaves the others to the kernel.
    if read(folder.join("switch_all")).is_ok_and(|all| all == "0") {
        return Some(format!("{name} (partial)"));
    }
    Some(name)
}

/// The scheduler's name, with its options if its loader can be seen.
pub fn describe_sched_ext(scheduler: &SchedExt) -> String {
    if [SchedExt::BUILT_IN, SchedExt::CHANGING].contains(&scheduler.name.as_str()) {
        return scheduler.name.clone();
    }
    let arguments = loader_arguments(Path::new("/proc"), &scheduler.name);
    scheduler.describe(arguments.as_deref())
}

/// The arguments of the process that loaded the scheduler `name`. Returns `None` if no such process
/// can be seen, or if there are several with different arguments. `proc` stands for `/proc`.
fn loader_arguments(proc: &Path, name: &str) -> Option<Vec<String>> {
    let mut candidates = BTreeSet::new();
    for process in names_in(proc) {
        if process.parse::<u32>().is_err() {
            continue;
        }
        // Reading a command line may wait for that process's memory, so its short name is read first.
        let folder = proc.join(process);
        if !read(folder.join("comm")).is_ok_and(|short| short.starts_with("scx_")) {
            continue;
        }
        let Ok(command_line) = read(folder.join("cmdline")) else {
            continue;
        };
        let mut words = command_line.split_terminator('\0');
        let program = words.next().unwrap_or_default();
        let arguments: Vec<String> = words.map(String::from).collect();
        // With `--monitor`, the same program only prints the statistics of the loaded scheduler.
        let only_watches = arguments.iter().any(|word| word.starts_with("--monitor"));
        if is_loader_of(program, name) && !only_watches {
            candidates.insert(arguments);
        }
    }
    if candidates.len() > 1 {
        return None;
    }
    candidates.pop_first()
}

/// Whether `program` is `scx_NAME`. A scheduler may have its version after that name, as
/// `lavd_1.0.20_x86_64` has.
fn is_loader_of(program: &str, scheduler: &str) -> bool {
    let file_name = program.rsplit('/').next().unwrap_or(program);
    let Some(name) = file_name.strip_prefix("scx_") else {
        return false;
    };
    match scheduler.strip_prefix(name) {
        Some(rest) => rest.is_empty() || rest.starts_with(['_', ' ']),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn a_scheduler_is_named_only_while_it_is_enabled() {
        for (state, switch_all, expected) in [
            ("enabled", "1", "lavd"),
            ("enabled", "0", "lavd (partial)"),
            ("enabling", "1", SchedExt::CHANGING),
            ("disabling", "0", SchedExt::CHANGING),
            ("disabled", "0", SchedExt::BUILT_IN),
        ] {
            let kernel = made_up(&[
                ("sched_ext/state", state),
                ("sched_ext/switch_all", switch_all),
                ("sched_ext/enable_seq", "3"),
                ("sched_ext/root/ops", "lavd"),
            ]);
            let found = sched_ext_in(kernel.path()).unwrap();
            assert_eq!((found.name.as_str(), found.loads), (expected, Some(3)));
        }
    }

    /// Describes the scheduler `name` on a host with processes that have these command lines.
    fn described(name: &str, commands: &[&str]) -> String {
        let proc = tempfile::tempdir().unwrap();
        for (id, command) in commands.iter().enumerate() {
            let folder = proc.path().join(id.to_string());
            let program = command.split(' ').next().unwrap();
            let command_line = command.replace(' ', "\0") + "\0";
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("comm"), program.rsplit('/').next().unwrap()).unwrap();
            std::fs::write(folder.join("cmdline"), command_line).unwrap();
        }
        let scheduler = SchedExt {
            name: name.to_owned(),
            loads: None,
        };
        scheduler.describe(loader_arguments(proc.path(), name).as_deref())
    }

    #[test]
    fn the_options_are_those_of_the_one_process_that_may_have_loaded_the_scheduler() {
        let processes = [
            "/usr/bin/scx_loader",
            "sudo scx_lavd --powersave",
            "/usr/bin/scx_lavd --performance -v",
            "scx_lavd --monitor 1",
        ];
        assert_eq!(described("lavd", &processes), "lavd with --performance -v");
        assert_eq!(described("rusty", &processes), "rusty");
        assert_eq!(
            described("lavd_1.0.20", &["scx_lavd"]),
            "lavd_1.0.20 with no options"
        );
        assert_eq!(described("lavd", &["scx_lavd", "scx_lavd --help"]), "lavd");
        assert_eq!(described("rustland", &["scx_rust"]), "rustland");
    }

    #[test]
    fn a_kernel_without_sched_ext_has_its_own_scheduler_unless_sys_is_hidden() {
        let plain = made_up(&[("mm/file", "")]);
        assert_eq!(sched_ext_in(plain.path()).unwrap().name, SchedExt::BUILT_IN);
        assert!(sched_ext_in(made_up(&[]).path()).is_err());
    }
}
