//! Reads which `sched_ext` scheduler is in force.
//!
//! Since Linux 6.12, a BPF program can take the place of the kernel's own scheduler. The kernel drops
//! it on any error or stall, and tells the scheduled processes nothing.

use std::path::Path;

use super::read;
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

    #[test]
    fn a_kernel_without_sched_ext_has_its_own_scheduler_unless_sys_is_hidden() {
        let plain = made_up(&[("mm/file", "")]);
        assert_eq!(sched_ext_in(plain.path()).unwrap().name, SchedExt::BUILT_IN);
        assert!(sched_ext_in(made_up(&[]).path()).is_err());
    }
}
