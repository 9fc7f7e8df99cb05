//! The limits that a container, or a batch system, sets through control groups of either version.
//! They are recorded among a host's facts, because they can slow a launch or end it.

use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;

use super::{number_in, parse_cgroup_line, read};

/// Version 1 writes "no limit" as a huge number. A memory limit of at least this is taken as none.
const MIN_UNLIMITED_MEMORY: u64 = 1 << 60;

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
                version_1_hierarchy(root, controllers, controller)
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
        self.memory_accounts()
            .filter_map(|account| account.limit())
            .min()
    }

    /// The least that any group with a memory limit may still take, in bytes.
    fn memory_headroom(&self) -> Option<u64> {
        self.memory_accounts()
            .filter_map(|account| account.headroom())
            .min()
    }

    /// Each group under both versions' names for its files. Only one version's files exist.
    /// `memory.high` counts as a limit too, since the kernel stalls a group that exceeds it.
    fn memory_accounts(&self) -> impl Iterator<Item = MemoryAccount<'_>> {
        self.0.iter().flat_map(|group| {
            [
                MemoryAccount::version_2(group, "memory.max"),
                MemoryAccount::version_2(group, "memory.high"),
                MemoryAccount::version_1(group),
            ]
        })
    }
}

/// Where a controller of version 1 is mounted. Controllers that are mounted together have a folder
/// that is named after their whole list, and most systems add a link to it for each controller.
fn version_1_hierarchy(root: &Path, controllers: &str, controller: &str) -> PathBuf {
    let own = root.join(controller);
    if own.exists() {
        own
    } else {
        root.join(controllers)
    }
}

/// The files in which one group keeps its figures about memory.
struct MemoryAccount<'a> {
    group: &'a Path,
    limit_file: &'static str,
    usage_file: &'static str,
    /// The prefix of the keys in `memory.stat` that include the groups below.
    stat_prefix: &'static str,
}

impl MemoryAccount<'_> {
    fn version_1(group: &Path) -> MemoryAccount<'_> {
        MemoryAccount {
            group,
            limit_file: "memory.limit_in_bytes",
            usage_file: "memory.usage_in_bytes",
            stat_prefix: "total_",
        }
    }

    fn version_2<'a>(group: &'a Path, limit_file: &'static str) -> MemoryAccount<'a> {
        MemoryAccount {
            group,
            limit_file,
            usage_file: "memory.current",
            stat_prefix: "",
        }
    }

    fn number(&self, file: &str) -> Option<u64> {
        read(self.group.join(file)).ok()?.parse().ok()
    }

    /// The group's limit in bytes, if it has one.
    fn limit(&self) -> Option<u64> {
        self.number(self.limit_file)
            .filter(|&limit| limit < MIN_UNLIMITED_MEMORY)
    }

    /// The bytes that the group may still take. Returns `None` if it has no limit.
    fn headroom(&self) -> Option<u64> {
        let limit = self.limit()?;
        // Cached files do not count as used, because the kernel drops them when memory is needed.
        let stat = read(self.group.join("memory.stat")).unwrap_or_default();
        let cached: u64 = stat
            .lines()
            .filter_map(|line| self.cached_bytes(line))
            .sum();
        let used = self
            .number(self.usage_file)
            .unwrap_or(0)
            .saturating_sub(cached);
        Some(limit.saturating_sub(used))
    }

    /// The bytes in a line of `memory.stat`, if that line counts cached files.
    fn cached_bytes(&self, line: &str) -> Option<u64> {
        match line.strip_prefix(self.stat_prefix)?.split_once(' ')? {
            ("active_file" | "inactive_file", bytes) => bytes.parse().ok(),
            _ => None,
        }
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

/// The bytes that can still be allocated and touched: the least that the host and our control
/// groups have left.
pub fn available_memory() -> Option<u64> {
    let on_host = number_in("/proc/meminfo", "MemAvailable").ok()? * 1024;
    let in_groups = Groups::ours("memory").memory_headroom();
    Some(on_host.min(in_groups.unwrap_or(u64::MAX)))
}

/// The size of `/dev/shm` in bytes.
fn shm_size() -> Option<u64> {
    let status = statvfs("/dev/shm").ok()?;
    let bytes = status.blocks() * status.fragment_size();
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
    fn the_limit_at_which_a_group_is_stalled_counts() {
        let root = made_up(&[("job/memory.max", "1000"), ("job/memory.high", "800")]);
        let groups = Groups::listed("0::/job/step", root.path(), "memory");
        assert_eq!(groups.memory_limit(), Some(800));
    }

    #[test]
    fn cached_files_count_as_free_memory() {
        let root = made_up(&[
            ("job/memory.max", "1000"),
            ("job/memory.current", "700"),
            (
                "job/memory.stat",
                "anon 400\nactive_file 100\ninactive_file 200",
            ),
            ("job/step/memory.max", "max"),
        ]);
        let groups = Groups::listed("0::/job/step", root.path(), "memory");
        assert_eq!(groups.memory_headroom(), Some(600));
    }

    #[test]
    fn a_memory_controller_that_is_mounted_with_others_is_found() {
        for folder in ["memory", "cpu,memory"] {
            let root = made_up(&[
                (&format!("{folder}/job/memory.limit_in_bytes"), "1000"),
                (&format!("{folder}/job/memory.usage_in_bytes"), "700"),
                (
                    &format!("{folder}/job/memory.stat"),
                    "active_file 5\ntotal_active_file 100",
                ),
            ]);
            let groups = Groups::listed("4:cpu,memory:/job", root.path(), "memory");
            assert_eq!(groups.memory_limit(), Some(1000), "{folder}");
            assert_eq!(groups.memory_headroom(), Some(400), "{folder}");
        }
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
