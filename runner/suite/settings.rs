//! The spellings of transports, affinities and schedulers.

use crate::model::{Affinity, Scheduler, Transport};
use crate::text::Problem;
use crate::text::quantity::duration;

/// `NAME[:DETAIL]`, with the name in lower case. The detail keeps its case: it may name a device.
fn split(text: &str) -> Result<(String, Option<&str>), Problem> {
    let (name, detail) =
        text.split_once(':').map_or((text, None), |(name, detail)| (name, Some(detail.trim())));
    if detail == Some("") {
        return Err(Problem::new(format!("nothing follows the colon in {text:?}"), "remove the colon"));
    }
    Ok((name.trim().to_ascii_lowercase(), detail))
}

fn unknown(what: &str, name: &str, known: &[&str]) -> Problem {
    match known.contains(&name) {
        true => Problem::new(
            format!("the {what} {name:?} takes nothing after a colon"),
            format!("did you mean {name:?}?"),
        ),
        false => Problem::unknown(what, name, known),
    }
}

pub const TRANSPORTS: [&str; 7] = ["default", "shm", "tcp", "ucx", "ofi", "verbs", "ipoib"];
pub const AFFINITIES: [&str; 7] = ["default", "none", "core", "packed", "spread", "shared-cache", "cpus"];
pub const SCHEDULERS: [&str; 7] = ["other", "batch", "idle", "fifo", "rr", "nice", "slice"];

pub fn transport(text: &str) -> Result<Transport, Problem> {
    let (name, detail) = split(text)?;
    Ok(match (name.as_str(), detail.map(str::to_owned)) {
        ("default", None) => Transport::Default,
        ("shm", None) => Transport::Shm,
        ("tcp", interface) => Transport::Tcp(interface),
        ("ucx", layers) => Transport::Ucx(layers),
        ("ofi", provider) => Transport::Ofi(provider),
        ("verbs", device) => Transport::Verbs(device),
        ("ipoib", interface) => Transport::Ipoib(interface),
        (name, _) => return Err(unknown("transport", name, &TRANSPORTS)),
    })
}

pub fn affinity(text: &str) -> Result<Affinity, Problem> {
    let (name, detail) = split(text)?;
    Ok(match (name.as_str(), detail) {
        ("default", None) => Affinity::Default,
        ("none", None) => Affinity::None,
        ("core", None) => Affinity::Core,
        ("packed", None) => Affinity::Packed,
        ("spread", None) => Affinity::Spread,
        ("shared-cache", None) => Affinity::SharedCache,
        ("cpus", list) => Affinity::Cpus(list.and_then(cpu_list).ok_or_else(|| {
            Problem::new(
                format!("{text:?} lists no CPUs that can be read"),
                "expected something like \"cpus:0,2\" or \"cpus:4-7\"",
            )
        })?),
        (name, _) => return Err(unknown("affinity", name, &AFFINITIES)),
    })
}

fn cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || cpus.len() > usize::from(u16::MAX) {
            return None;
        }
        cpus.extend((first..=last).map(u32::from));
    }
    Some(cpus)
}

/// Linux clamps a value outside these ranges without a word, so they are enforced here.
pub fn scheduler(text: &str) -> Result<Scheduler, Problem> {
    let (name, detail) = split(text)?;
    let wrong = |hint: &str| Problem::new(format!("cannot use the scheduler {text:?}"), hint);
    let priority = |detail: &str| {
        detail
            .parse()
            .ok()
            .filter(|priority| (1..=99).contains(priority))
            .ok_or_else(|| wrong("expected a priority from 1 to 99"))
    };
    Ok(match (name.as_str(), detail) {
        ("other", None) => Scheduler::Other,
        ("batch", None) => Scheduler::Batch,
        ("idle", None) => Scheduler::Idle,
        ("fifo", detail) => Scheduler::Fifo(detail.map(priority).transpose()?),
        ("rr", detail) => Scheduler::Rr(detail.map(priority).transpose()?),
        ("nice", detail) => match detail.map(str::parse) {
            Some(Ok(nice @ -20..=19)) => Scheduler::Nice(nice),
            _ => return Err(wrong("expected \"nice:N\", with N from -20 to 19")),
        },
        ("slice", detail) => match detail.map(duration) {
            Some(Ok(seconds @ 1e-4..=0.1)) => Scheduler::Slice((seconds * 1e9).round() as u64),
            _ => return Err(wrong("expected a slice from 0.1ms to 100ms, like \"slice:3ms\"")),
        },
        (name, _) => return Err(unknown("scheduler", name, &SCHEDULERS)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_and_devices_keep_theirs() {
        assert_eq!(transport("TCP:enP1s0").unwrap().to_string(), "tcp:enP1s0");
        assert_eq!(affinity("CPUS:4-6, 0").unwrap().to_string(), "cpus:4,5,6,0");
        assert_eq!(scheduler("Slice:3000us").unwrap().to_string(), "slice:3ms");
    }

    #[test]
    fn values_that_the_kernel_would_clamp_are_refused() {
        for text in ["nice:50", "nice", "slice:1s", "slice:10us", "fifo:0", "rr:100", "batch:1"] {
            assert!(scheduler(text).is_err(), "{text}");
        }
    }
}
