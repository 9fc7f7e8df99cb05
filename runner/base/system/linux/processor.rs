//! The processor's model and the size of its largest cache, which Linux tells differently on x86-64
//! and on Arm.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::{names_in, read};

/// The cores of common Arm servers: the implementer and the part, as `/proc/cpuinfo` spells them,
/// and the name.
const ARM_CORES: [(&str, &str, &str); 9] = [
    ("0x41", "0xd0c", "Arm Neoverse N1"),
    ("0x41", "0xd49", "Arm Neoverse N2"),
    ("0x41", "0xd8e", "Arm Neoverse N3"),
    ("0x41", "0xd40", "Arm Neoverse V1"),
    ("0x41", "0xd4f", "Arm Neoverse V2"),
    ("0x41", "0xd84", "Arm Neoverse V3"),
    ("0x43", "0x0af", "Cavium ThunderX2"),
    ("0x46", "0x001", "Fujitsu A64FX"),
    ("0x48", "0xd01", "HiSilicon Kunpeng 920"),
];

/// The model name of the first CPU.
pub fn cpu_model() -> Option<String> {
    // The kernel is slow to produce the whole file on a large host, so only its start is read.
    model_in(BufReader::new(File::open("/proc/cpuinfo").ok()?))
}

/// The model of the first CPU in the text of `/proc/cpuinfo`. An Arm CPU has only numbers there.
fn model_in(cpuinfo: impl BufRead) -> Option<String> {
    let mut implementer = None;
    let mut part = None;
    for line in cpuinfo.lines() {
        let line = line.ok()?;
        if line.is_empty() {
            break;
        }
        let Some((key, value)) = line.split_once(':') else {
            continue;
        };
        let value = value.trim().to_owned();
        match key.trim() {
            "model name" => return Some(value),
            "CPU implementer" => implementer = Some(value),
            "CPU part" => part = Some(value),
            _ => {}
        }
    }
    Some(arm_model(&implementer?, &part?))
}

fn arm_model(implementer: &str, part: &str) -> String {
    for (known_implementer, known_part, name) in ARM_CORES {
        if implementer == known_implementer && part == known_part {
            return name.to_owned();
        }
    }
    format!("Arm core {part} of implementer {implementer}")
}

/// The size in bytes of the current CPU's largest cache. hwloc knows it too, but its crate has no
/// safe way to ask.
pub fn largest_cache() -> Option<u64> {
    let folder = format!("/sys/devices/system/cpu/cpu{}/cache", super::current_cpu()?);
    // On Arm, Linux knows of a cache outside the cores only if the firmware describes it. Where no
    // third level is listed, a far larger cache than the listed ones may therefore exist.
    let min_level = if cfg!(target_arch = "aarch64") { 3 } else { 1 };
    largest_cache_in(Path::new(&folder), min_level)
}

/// The bytes in the largest cache of at least `min_level`, among those in a CPU's folder of `/sys`.
fn largest_cache_in(folder: &Path, min_level: u32) -> Option<u64> {
    let kib = names_in(folder)
        .iter()
        .filter_map(|cache| level_and_kib(&folder.join(cache)))
        .filter(|&(level, _)| level >= min_level)
        .map(|(_, kib)| kib)
        .max()?;
    Some(kib * 1024)
}

fn level_and_kib(cache: &Path) -> Option<(u32, u64)> {
    let level = read(cache.join("level")).ok()?.parse().ok()?;
    let size = read(cache.join("size")).ok()?;
    let kib = size.strip_suffix('K')?.parse().ok()?;
    Some((level, kib))
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    fn model_of_arm(implementer: &str, part: &str) -> Option<String> {
        let cpuinfo = format!(
            "processor\t: 0\nBogoMIPS\t: 2000.00\nFeatures\t: fp asimd\nCPU implementer\t: {implementer}\n\
             CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 0\n\n\
             processor\t: 1\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"
        );
        model_in(cpuinfo.as_bytes())
    }

    #[test]
    fn an_arm_core_has_its_name_or_else_its_numbers() {
        assert_eq!(model_of_arm("0x41", "0xd4f").unwrap(), "Arm Neoverse V2");
        assert_eq!(
            model_of_arm("0x41", "0xd01").unwrap(),
            "Arm core 0xd01 of implementer 0x41"
        );
    }

    #[test]
    fn a_model_name_is_taken_as_it_is_and_none_is_made_up() {
        let cpuinfo = "processor\t: 0\nmodel\t\t: 17\nmodel name\t: AMD EPYC\n";
        assert_eq!(model_in(cpuinfo.as_bytes()).unwrap(), "AMD EPYC");
        assert_eq!(model_in("processor\t: 0\n".as_bytes()), None);
    }

    #[test]
    fn the_caches_of_a_core_do_not_stand_in_for_a_third_level_of_unknown_size() {
        let folder = made_up(&[
            ("index0/level", "1"),
            ("index0/size", "64K"),
            ("index2/level", "2"),
            ("index2/size", "1024K"),
            ("index3/level", "3"),
        ]);
        assert_eq!(largest_cache_in(folder.path(), 1), Some(1 << 20));
        assert_eq!(largest_cache_in(folder.path(), 3), None);
        std::fs::write(folder.path().join("index3/size"), "32768K\n").unwrap();
        assert_eq!(largest_cache_in(folder.path(), 3), Some(32 << 20));
    }
}
