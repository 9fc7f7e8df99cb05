//! The limits that a container, or a batch system, sets through control groups of either version.
//! They are recorded among a host's facts, because they can slow a launch or end it.

use std::path::{Path, PathBuf};

use super::{parse_cgroup_line, read};

/// Version 1 writes "no limit" as a huge number. A memory limit of at least this is taken as none.
pub(super) const MIN_UNLIMITED_MEMORY: u64 = 1 << 60;

/// The folders of our control groups and of all their ancestors, whose limits hold too.
struct Groups(Vec<PathBuf>);

impl Groups {
    /// This process's groups for a controller, such as `cpu` or `memory`.
    fn ours(controller: &str) -> Groups {
        let list = read("/proc/self/cgroup").unwrap_or_default();
        Groups::listed(&list, Path::new("/sys/fs/cgroup"), controller)
    }

    /// The groups in `list`, which has the format of `/proc/self/cgroup`.
    ///
    /// In a container, `root` may be our own group, and the folders of the listed path may be
    /// absent.
    fn listed(list: &str, root: &Path, controller: &str) -> Groups {
        let mut folders = Vec::new();
        for (controllers, path) in list.lines().filter_map(parse_cgroup_line) {
            let hierarchy = if controllers.is_empty() {
                root.to_owned()
            } else if controllers.split(',').any(|name| name == controller) {
                root.join(controller)
            } else {
                continue;
            };
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                folders.push(hierarchy.join(group));
            }
        }
        Groups(folders)
    }

    /// The tightest quota, in CPUs.
    fn cpu_quota(&self) -> Option<f64> {
        self.0
            .iter()
            .filter_map(|group| quota_of(group))
            .reduce(f64::min)
    }

    /// The seconds for which the groups that have a quota were throttled, in all.
    fn throttled_time(&self) -> Option<f64> {
        let limited = self.0.iter().filter(|group| quota_of(group).is_some());
        limited
            .filter_map(|group| throttled_time_of(group))
            .reduce(|sum, seconds| sum + seconds)
    }

    /// The tightest memory limit, in bytes.
    fn memory_limit(&self) -> Option<u64> {
        let mut limits = Vec::new();
        for group in &self.0 {
            for name in ["memory.max", "memory.limit_in_bytes"] {
                if let Ok(text) = read(group.join(name))
                    && let Ok(limit) = text.parse::<u64>()
                    && limit < MIN_UNLIMITED_MEMORY
                {
                    limits.push(limit);
                }
            }
        }
        limits.into_iter().min()
    }
}

/// One group's quota, in CPUs. A group without one has `max` or -1 in its place, which gives
/// `None`.
fn quota_of(group: &Path) -> Option<f64> {
    let file = |name| read(group.join(name)).ok();
    let text = match file("cpu.max") {
        Some(text) => text,
        // Version 1 has the two numbers in separate files.
        None => file("cpu.cfs_quota_us")? + " " + &file("cpu.cfs_period_us")?,
    };
    let (quota, period) = text.split_once(' ')?;
    let quota: u64 = quota.parse().ok()?;
    let period: f64 = period.parse().ok()?;
    Some(quota as f64 / period)
}

/// The seconds for which one group was throttled.
fn throttled_time_of(group: &Path) -> Option<f64> {
    let stat = read(group.join("cpu.stat")).ok()?;
    for line in stat.lines() {
        let (time, unit) = match line.split_once(' ') {
            Some(("throttled_usec", time)) => (time, 1e-6),
            Some(("throttled_time", time)) => (time, 1e-9),
            _ => continue,
        };
        if let Ok(time) = time.parse::<f64>() {
            return Some(time * unit);
        }
    }
    None
}

/// The seconds for which CPU quotas have held our groups back. Returns `None` if there is no quota.
pub fn throttled_time() -> Option<f64> {
    Groups::ours("cpu").throttled_time()
}

/// The size of `/dev/shm` in bytes.
fn shm_size() -> Option<u64> {
    // SAFETY: the struct is plain numbers, and the call fills it.
    let status = unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        if libc::statvfs(c"/dev/shm".as_ptr(), &mut status) != 0 {
            return None;
        }
        status
    };
    let bytes = status.f_blocks * status.f_frsize;
    if bytes > 0 { Some(bytes) } else { None }
}

/// The limits, as names and values for the host's facts. A limit that is not set has no value.
pub(super) fn facts() -> [(&'static str, Option<String>); 3] {
    let cpu_quota = Groups::ours("cpu").cpu_quota();
    let memory_limit = Groups::ours("memory").memory_limit();
    [
        ("cpu_quota", cpu_quota.map(|cpus| cpus.to_string())),
        ("memory_limit", memory_limit.map(|bytes| bytes.to_string())),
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
