//! The limits that a container, or a batch system, sets through control groups of either version.

use std::path::{Path, PathBuf};

use super::read;

/// Our control groups and all above them, whose limits hold too.
struct Groups(Vec<PathBuf>);

impl Groups {
    fn ours(controller: &str) -> Groups {
        Groups::listed(
            &read("/proc/self/cgroup").unwrap_or_default(),
            "/sys/fs/cgroup".as_ref(),
            controller,
        )
    }

    /// In a container the root may be our own group, and the folders of the listed path absent.
    fn listed(list: &str, root: &Path, controller: &str) -> Groups {
        let mut folders = Vec::new();
        for line in list.lines() {
            let (root, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (root.to_owned(), path),
                [_, names, path] if names.split(',').any(|name| name == controller) => {
                    (root.join(controller), path)
                }
                _ => continue,
            };
            folders.extend(
                Path::new(path.trim_start_matches('/'))
                    .ancestors()
                    .map(|group| root.join(group)),
            );
        }
        Groups(folders)
    }

    fn cpu_quota(&self) -> Option<f64> {
        self.0
            .iter()
            .filter_map(|group| quota_of(group))
            .reduce(f64::min)
    }

    fn throttled_time(&self) -> Option<f64> {
        let seconds = |line: &str| match line.split_once(' ')? {
            ("throttled_usec", time) => Some(time.parse::<f64>().ok()? * 1e-6),
            ("throttled_time", time) => Some(time.parse::<f64>().ok()? * 1e-9),
            _ => None,
        };
        let limited = self.0.iter().filter(|group| quota_of(group).is_some());
        limited
            .filter_map(|group| read(group.join("cpu.stat")).ok()?.lines().find_map(seconds))
            .reduce(|a, b| a + b)
    }

    fn memory_limit(&self) -> Option<u64> {
        let files = self
            .0
            .iter()
            .flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|name| group.join(name)));
        // Version 1 writes "no limit" as a huge number.
        files
            .filter_map(|file| read(file).ok()?.parse().ok())
            .filter(|&limit: &u64| limit < 1 << 60)
            .min()
    }
}

/// In CPUs. No quota is written as `max`, or as -1.
fn quota_of(group: &Path) -> Option<f64> {
    let file = |name| read(group.join(name)).ok();
    let text = file("cpu.max")
        .or_else(|| Some(file("cpu.cfs_quota_us")? + " " + &file("cpu.cfs_period_us")?))?;
    let (quota, period) = text.split_once(' ')?;
    Some(quota.parse::<u64>().ok()? as f64 / period.parse::<f64>().ok()?)
}

/// The seconds for which CPU quotas have held our groups back. None if there is no quota.
pub fn throttled_time() -> Option<f64> {
    Groups::ours("cpu").throttled_time()
}

fn shm_size() -> Option<u64> {
    // SAFETY: the struct is plain numbers, and the call fills it.
    let found = unsafe {
        let mut found: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(c"/dev/shm".as_ptr(), &mut found) == 0).then_some(found)
    };
    found
        .map(|found| found.f_blocks * found.f_frsize)
        .filter(|&bytes| bytes > 0)
}

pub(super) fn facts() -> [(&'static str, Option<String>); 3] {
    [
        (
            "cpu_quota",
            Groups::ours("cpu").cpu_quota().map(|cpus| cpus.to_string()),
        ),
        (
            "memory_limit",
            Groups::ours("memory")
                .memory_limit()
                .map(|bytes| bytes.to_string()),
        ),
        ("shm_size", shm_size().map(|bytes| bytes.to_string())),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn the_tightest_limit_above_a_group_holds() {
        let root = made_up(&[
            ("pod/cpu.max", "150000 100000"),
            ("pod/cpu.stat", "nr_throttled 3\nthrottled_usec 500000"),
            ("pod/memory.max", "1024"),
            ("pod/box/cpu.max", "max 100000"),
            ("pod/box/cpu.stat", "throttled_usec 7"),
            ("pod/box/memory.max", "max"),
        ]);
        let groups = Groups::listed("0::/pod/box", root.path(), "cpu");
        assert_eq!(
            (
                groups.cpu_quota(),
                groups.throttled_time(),
                groups.memory_limit()
            ),
            (Some(1.5), Some(0.5), Some(1024))
        );
    }

    #[test]
    fn version_1_is_read_where_a_container_has_its_group_as_the_root() {
        for (quota, cpus, throttled) in [("50000", Some(0.5), Some(2.0)), ("-1", None, None)] {
            let root = made_up(&[
                ("cpu/cpu.cfs_quota_us", quota),
                ("cpu/cpu.cfs_period_us", "100000"),
                ("cpu/cpu.stat", "throttled_time 2000000000"),
            ]);
            let groups =
                Groups::listed("3:cpuset:/x\n2:cpu,cpuacct:/docker/1f", root.path(), "cpu");
            assert_eq!(
                (groups.cpu_quota(), groups.throttled_time()),
                (cpus, throttled)
            );
        }
    }
}
