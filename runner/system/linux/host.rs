//! The host as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use super::held::HeldFile;
use super::{names_in, number_in, read, stat_field};
use crate::model::{CpuUsage, IDLE_TICK};

pub fn cpu_model() -> Option<String> {
    // The whole file is slow to make on a large host, and the first CPU will do.
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?)
        .lines()
        .map_while(Result::ok);
    let mut first = lines.take_while(|line| !line.is_empty());
    first.find_map(|line| {
        Some(
            line.strip_prefix("model name")?
                .split_once(':')?
                .1
                .trim()
                .to_owned(),
        )
    })
}

/// In bytes. hwloc knows it too, but its crate has no safe way to ask.
pub fn largest_cache() -> Option<u64> {
    let folder = format!("/sys/devices/system/cpu/cpu{}/cache", super::current_cpu()?);
    let kib = |cache: &String| {
        read(format!("{folder}/{cache}/size"))
            .ok()?
            .strip_suffix('K')?
            .parse::<u64>()
            .ok()
    };
    names_in(&folder)
        .iter()
        .filter_map(kib)
        .max()
        .map(|kib| kib * 1024)
}

/// The same for everything that runs on one kernel, containers included, until it is booted again.
pub fn boot_id() -> Option<String> {
    read("/proc/sys/kernel/random/boot_id").ok()
}

/// The bytes that can still be allocated and touched: the least that the host and our control groups have left.
pub fn available_memory() -> Option<u64> {
    let mut least = number_in("/proc/meminfo", "MemAvailable").ok()? * 1024;
    for line in read("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, path, [limit, usage, prefix]) = match line.splitn(3, ':').collect::<Vec<_>>()[..]
        {
            [_, "", path] => ("", path, ["max", "current", ""]),
            [_, "memory", path] => (
                "/memory",
                path,
                ["limit_in_bytes", "usage_in_bytes", "total_"],
            ),
            _ => continue,
        };
        for group in std::path::Path::new(path).ancestors() {
            let file = |name| {
                read(format!(
                    "/sys/fs/cgroup{root}{}/memory.{name}",
                    group.display()
                ))
                .ok()
            };
            let number = |name| file(name)?.parse::<u64>().ok();
            let Some(limit) = number(limit).filter(|&limit| limit < 1 << 60) else {
                continue;
            };
            // Cached files give way.
            let cached = |line: &str| match line.strip_prefix(prefix)?.split_once(' ')? {
                ("active_file" | "inactive_file", bytes) => bytes.parse::<u64>().ok(),
                _ => None,
            };
            let cached: u64 = file("stat")
                .unwrap_or_default()
                .lines()
                .filter_map(cached)
                .sum();
            least =
                least.min(limit.saturating_sub(number(usage).unwrap_or(0).saturating_sub(cached)));
        }
    }
    Some(least)
}

pub(in crate::system) fn host_facts() -> BTreeMap<String, String> {
    let files = [
        (
            "clock_source",
            "/sys/devices/system/clocksource/clocksource0/current_clocksource",
        ),
        ("smt", "/sys/devices/system/cpu/smt/control"),
        ("boost", "/sys/devices/system/cpu/cpufreq/boost"),
        ("no_turbo", "/sys/devices/system/cpu/intel_pstate/no_turbo"),
        ("isolated_cpus", "/sys/devices/system/cpu/isolated"),
        ("huge_pages", "/sys/kernel/mm/transparent_hugepage/enabled"),
        ("autogroup", "/proc/sys/kernel/sched_autogroup_enabled"),
        ("sched_ext", "/sys/kernel/sched_ext/root/ops"),
    ];
    let policies = "/sys/devices/system/cpu/cpufreq";
    let governor = |policy: &String| read(format!("{policies}/{policy}/scaling_governor")).ok();
    let governors: BTreeSet<String> = names_in(policies).iter().filter_map(governor).collect();
    let governor = if governors.is_empty() {
        "none".to_owned()
    } else {
        Vec::from_iter(governors).join(",")
    };
    let memory = number_in("/proc/meminfo", "MemTotal")
        .ok()
        .map(|kib| (kib * 1024).to_string());
    let facts = files
        .into_iter()
        .map(|(name, path)| (name, read(path).ok()));
    let facts = facts.chain([
        ("governor", Some(governor)),
        ("boot_id", boot_id()),
        ("memory", memory),
    ]);
    facts
        .chain(super::container::facts())
        .filter_map(|(name, value)| {
            Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
        })
        .chain(super::cards::facts())
        .collect()
}

/// Each process's parent.
pub(in crate::system) fn parents() -> BTreeMap<u32, u32> {
    const PARENT: usize = 4;
    let pair = |name: &String| {
        Some((
            name.parse().ok()?,
            stat_field(&read(format!("/proc/{name}/stat")).ok()?, PARENT)?,
        ))
    };
    names_in("/proc").iter().filter_map(pair).collect()
}

pub(in crate::system) fn adopt_orphans(on: bool) {
    // SAFETY: this option takes one number.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(on)) };
}

/// Those of the main thread, which gets the orphans.
pub(in crate::system) fn own_children() -> Vec<u32> {
    let me = std::process::id();
    match read(format!("/proc/self/task/{me}/children")) {
        Ok(list) => list
            .split_whitespace()
            .filter_map(|id| id.parse().ok())
            .collect(),
        Err(_) => parents()
            .into_iter()
            .filter(|(_, parent)| *parent == me)
            .map(|(child, _)| child)
            .collect(),
    }
}

/// Tells a process from a later one with the same id.
pub fn start_time(process: u32) -> Option<String> {
    const START_TIME: usize = 22;
    stat_field(&read(format!("/proc/{process}/stat")).ok()?, START_TIME)
}

pub fn has_one_thread() -> bool {
    number_in("/proc/self/status", "Threads") == Ok(1)
}

/// The files that are mapped into this process.
pub fn loaded_files() -> Result<Vec<String>, String> {
    let maps = read("/proc/self/maps")?;
    let mut files: Vec<&str> = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]))
        .collect();
    files.dedup();
    Ok(files.into_iter().map(str::to_owned).collect())
}

/// Every online CPU's idle and stolen time since boot.
pub fn cpu_totals() -> Result<Vec<CpuUsage>, String> {
    let cpu = |line: &str| {
        let (cpu, rest) = line.strip_prefix("cpu")?.split_once(' ')?;
        let ticks: Vec<f64> = rest
            .split(' ')
            .filter_map(|ticks| ticks.parse().ok())
            .collect();
        let [_, _, _, idle, io_wait, _, _, stolen, ..] = ticks[..] else {
            return None;
        };
        let (idle_time, stolen_time) =
            (Some((idle + io_wait) * IDLE_TICK), Some(stolen * IDLE_TICK));
        Some(CpuUsage {
            cpu: cpu.parse().ok()?,
            idle_time,
            stolen_time,
        })
    };
    Ok(read("/proc/stat")?.lines().filter_map(cpu).collect())
}

/// By file. Those under `/sys/kernel/debug` need root.
pub fn scheduler_settings() -> Result<BTreeMap<String, String>, String> {
    let within = |folder: &'static str| {
        names_in(folder)
            .into_iter()
            .map(move |name| format!("{folder}/{name}"))
    };
    let tunables = within("/proc/sys/kernel")
        .filter(|path| path.contains("/sched_") || path.contains("/numa_bal"));
    // `debug` is a dump of every task, not a setting.
    let debug = within("/sys/kernel/debug/sched").filter(|path| !path.ends_with("/debug"));
    let paths = tunables.chain(debug).chain(within("/sys/kernel/sched_ext"));
    let settings: BTreeMap<_, _> = paths
        .filter_map(|path| read(&path).ok().map(|value| (path, value)))
        .collect();
    if settings.is_empty() {
        Err("/proc/sys/kernel cannot be read".to_owned())
    } else {
        Ok(settings)
    }
}

/// The kernel's messages from now on.
pub struct KernelLog(HeldFile);

impl KernelLog {
    pub fn follow() -> Result<KernelLog, String> {
        let open = || {
            let mut log = File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open("/dev/kmsg")?;
            log.seek(SeekFrom::End(0))?;
            Ok(KernelLog(HeldFile::new(log)?))
        };
        open().map_err(|error: io::Error| format!("/dev/kmsg: {error}"))
    }

    pub fn messages(self) -> Vec<String> {
        const MOST: usize = 1000;
        let mut log = match self.0.get() {
            Ok(log) => log,
            Err(reason) => return vec![format!("({reason})")],
        };
        let (mut messages, mut record) = (Vec::new(), vec![0; 8192]);
        while messages.len() < MOST {
            match log.read(&mut record) {
                // One record a read: fields, a semicolon, the text, then lines of detail.
                Ok(length @ 1..) => {
                    let record = String::from_utf8_lossy(&record[..length]);
                    let text = record
                        .split_once(';')
                        .and_then(|(_, text)| text.lines().next());
                    messages.push(text.unwrap_or_default().to_owned());
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    messages.push("(the kernel overwrote messages here)".to_owned());
                }
                _ => break,
            }
        }
        messages
    }
}
