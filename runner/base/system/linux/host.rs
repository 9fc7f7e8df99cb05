//! Facts about the host as a whole, from `/proc` and `/sys`: its CPUs, memory and processes, the
//! settings of its kernel, and the kernel's log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::sys::prctl;

use super::held::HeldFile;
use super::{names_in, number_in, page_size, read, stat_field};
use crate::base::machine::{CpuUsage, IDLE_TICK};
use crate::base::system::Unobserved;

/// The facts about a host that are each the text of one file, as names and paths.
const FACT_FILES: [(&str, &str); 7] = [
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
];

/// An identifier that is the same for everything that runs on one kernel, containers included,
/// until the host is booted again.
pub fn boot_id() -> Option<String> {
    read("/proc/sys/kernel/random/boot_id").ok()
}

/// The settings and limits of this host that bear on measurements, by name. A fact that cannot be
/// read is left out.
pub(in crate::base::system) fn host_facts() -> BTreeMap<String, String> {
    let governor = cpu_governors();
    let memory_kib = number_in("/proc/meminfo", "MemTotal").ok();
    let mut readings = vec![
        ("governor", Some(governor)),
        ("boot_id", boot_id()),
        ("gpus", super::gpus::fact()),
        ("page_size", Some(page_size().to_string())),
        ("memory", memory_kib.map(|kib| (kib * 1024).to_string())),
    ];
    readings.extend(super::container::facts());
    readings.extend(super::numa::facts());
    let cards = super::cards::facts();
    for (name, path) in FACT_FILES {
        readings.push((name, read(path).ok()));
    }

    let mut facts = BTreeMap::new();
    for (name, value) in readings {
        if let Some(value) = value
            && !value.is_empty()
        {
            facts.insert(name.to_owned(), value);
        }
    }
    facts.extend(cards);
    facts
}

/// The frequency governors that are in use, joined by commas, or `none`.
fn cpu_governors() -> String {
    let policies = "/sys/devices/system/cpu/cpufreq";
    let mut governors = BTreeSet::new();
    for policy in names_in(policies) {
        if let Ok(governor) = read(format!("{policies}/{policy}/scaling_governor")) {
            governors.insert(governor);
        }
    }
    if governors.is_empty() {
        return "none".to_owned();
    }
    Vec::from_iter(governors).join(",")
}

/// Each process's parent.
pub(in crate::base::system) fn parents() -> BTreeMap<u32, u32> {
    const PARENT_FIELD: usize = 4;
    let mut parents = BTreeMap::new();
    for name in names_in("/proc") {
        if let Ok(process) = name.parse()
            && let Ok(stat) = read(format!("/proc/{name}/stat"))
            && let Some(parent) = stat_field(&stat, PARENT_FIELD)
        {
            parents.insert(process, parent);
        }
    }
    parents
}

/// Sets whether a descendant whose parent ends becomes a child of this process.
pub fn adopt_orphans(on: bool) {
    // If the kernel refuses, orphans go to its first process, as they would without us.
    let _ = prctl::set_child_subreaper(on);
}

/// The children of the main thread, which is the thread that adopts orphans.
pub fn own_children() -> Vec<u32> {
    let own_id = std::process::id();
    if let Ok(list) = read(format!("/proc/self/task/{own_id}/children")) {
        return list
            .split_whitespace()
            .filter_map(|id| id.parse().ok())
            .collect();
    }
    parents()
        .into_iter()
        .filter(|(_, parent)| *parent == own_id)
        .map(|(child, _)| child)
        .collect()
}

/// The value that an environment variable had when a process started its program.
pub fn variable_of(process: u32, name: &str) -> Option<String> {
    let environment = read(format!("/proc/{process}/environ")).ok()?;
    let prefix = format!("{name}=");
    let mut assignments = environment.split('\0');
    let value = assignments.find_map(|assignment| assignment.strip_prefix(&prefix))?;
    Some(value.to_owned())
}

/// The paths of the descriptors that we and the other commands of our pipeline, such as `tee`, have open.
pub fn descriptors_of_pipeline() -> Vec<PathBuf> {
    const GROUP_FIELD: usize = 5;
    let own_group = nix::unistd::getpgrp().as_raw();
    let mut paths = Vec::new();
    for process in names_in("/proc") {
        if let Ok(stat) = read(format!("/proc/{process}/stat"))
            && stat_field(&stat, GROUP_FIELD) == Some(own_group)
        {
            let folder = PathBuf::from(format!("/proc/{process}/fd"));
            paths.extend(names_in(&folder).iter().map(|name| folder.join(name)));
        }
    }
    paths
}

/// When a process started. This tells it from a later process with the same id.
pub fn start_time(process: u32) -> Option<String> {
    const START_TIME_FIELD: usize = 22;
    let stat = read(format!("/proc/{process}/stat")).ok()?;
    stat_field(&stat, START_TIME_FIELD)
}

/// Whether this process is known to have no thread but the calling one.
pub fn has_one_thread() -> bool {
    number_in("/proc/self/status", "Threads") == Ok(1)
}

/// The files that are mapped into this process.
pub fn loaded_files() -> Result<Vec<String>, Unobserved> {
    let maps = read("/proc/self/maps")?;
    let mut files: Vec<&str> = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]))
        .collect();
    files.dedup();
    Ok(files.into_iter().map(str::to_owned).collect())
}

/// Every online CPU's idle and stolen time since boot.
pub fn cpu_totals() -> Result<Vec<CpuUsage>, Unobserved> {
    let stat = read("/proc/stat")?;
    Ok(stat.lines().filter_map(parse_cpu_usage).collect())
}

/// Reads a line of `/proc/stat`, if it is about one CPU.
fn parse_cpu_usage(line: &str) -> Option<CpuUsage> {
    let (cpu, rest) = line.strip_prefix("cpu")?.split_once(' ')?;
    let ticks: Vec<f64> = rest
        .split(' ')
        .filter_map(|ticks| ticks.parse().ok())
        .collect();
    let [_, _, _, idle, io_wait, _, _, stolen, ..] = ticks[..] else {
        return None;
    };
    Some(CpuUsage {
        cpu: cpu.parse().ok()?,
        idle_time: Some((idle + io_wait) * IDLE_TICK),
        stolen_time: Some(stolen * IDLE_TICK),
    })
}

/// The scheduler's settings, by the path of their files. The files under `/sys/kernel/debug` can be
/// read only by root.
pub fn scheduler_settings() -> Result<BTreeMap<String, String>, Unobserved> {
    let tunables = paths_in("/proc/sys/kernel")
        .filter(|path| path.contains("/sched_") || path.contains("/numa_bal"));
    // The file `debug` is a dump of every task, not a setting.
    let debug = paths_in("/sys/kernel/debug/sched").filter(|path| !path.ends_with("/debug"));
    let extensions = paths_in("/sys/kernel/sched_ext");
    let mut settings = BTreeMap::new();
    for path in tunables.chain(debug).chain(extensions) {
        if let Ok(value) = read(&path) {
            settings.insert(path, value);
        }
    }
    if settings.is_empty() {
        return Err(Unobserved("/proc/sys/kernel cannot be read".to_owned()));
    }
    Ok(settings)
}

fn paths_in(folder: &str) -> impl Iterator<Item = String> {
    names_in(folder)
        .into_iter()
        .map(move |name| format!("{folder}/{name}"))
}

/// A reader of the messages that the kernel logs.
pub struct KernelLog(HeldFile);

impl KernelLog {
    /// Opens the log at its end, so that only later messages are read.
    pub fn follow() -> Result<KernelLog, Unobserved> {
        KernelLog::open_at_end().map_err(|error| Unobserved::because("/dev/kmsg", error))
    }

    fn open_at_end() -> io::Result<KernelLog> {
        let mut log = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/kmsg")?;
        log.seek(SeekFrom::End(0))?;
        Ok(KernelLog(HeldFile::new(log)?))
    }

    /// The messages since the log was opened. A note in brackets marks where the kernel overwrote
    /// some, or says why the log cannot be read.
    pub fn messages(self) -> Vec<String> {
        const MAX_MESSAGES: usize = 1000;
        const MAX_RECORD_BYTES: usize = 8192;
        let mut log = match self.0.get() {
            Ok(log) => log,
            Err(reason) => return vec![format!("({reason})")],
        };
        let mut messages = Vec::new();
        let mut record = vec![0; MAX_RECORD_BYTES];
        while messages.len() < MAX_MESSAGES {
            match log.read(&mut record) {
                // Each read gives one record: fields, a semicolon, the text, then lines of detail.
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
