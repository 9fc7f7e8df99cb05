//! Reads OSU's title and the comments under it, which name the kernel and its conditions.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Key, MemoryEnds, MemoryKind};
use crate::store::import::LogFormat;
use crate::store::import::kernel::Draft;
use crate::store::import::text::slug;

/// Matches a title such as `OSU MPI-CUDA Bandwidth Test v5.8`.
static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^OSU\s+(?:MPI(?:-(?<device>[A-Z]+))?\s)?(?<name>.+?)\s+Test(?:\s+v?(?<version>.*))?$";
    Regex::new(pattern).expect("a valid pattern")
});

/// A title's words, and our kernel that does the same.
const KERNELS: [(&str, &str); 15] = [
    ("latency", "pingpong"),
    ("bandwidth", "bandwidth"),
    ("bi-directional-bandwidth", "bibandwidth"),
    ("multiple-bandwidth-message-rate", "message-rate"),
    ("barrier-latency", "barrier"),
    ("broadcast-latency", "bcast"),
    ("scatter-latency", "scatter"),
    ("gather-latency", "gather"),
    ("allgather-latency", "allgather"),
    ("all-to-all-latency", "alltoall"),
    ("all-to-all-personalized-exchange-latency", "alltoall"),
    ("all-to-allv-personalized-exchange-latency", "alltoallv"),
    ("reduce-latency", "reduce"),
    ("allreduce-latency", "allreduce"),
    ("reduce-scatter-latency", "reduce-scatter"),
];

/// How a comment starts, and the condition that it states.
const CONDITIONS: [(&str, &str); 9] = [
    ("Datatype:", "datatype"),
    ("Send Buffer on", "buffers"),
    ("Rank 0 Memory on", "buffers"),
    ("Window creation:", "window_creation"),
    ("Synchronization:", "synchronization"),
    ("Number of Sender threads:", "senders"),
    ("Number of Receiver threads:", "receivers"),
    ("Number of forked processes in sender:", "senders"),
    ("Number of forked processes in receiver:", "receivers"),
];

/// An MPI call that a one-sided test prints, and our parameter and value that say the same.
const WINDOWS: [(&str, Key, &str); 9] = [
    ("MPI_Win_allocate", Key::Param("window_kind"), "allocate"),
    ("MPI_Win_create", Key::Param("window_kind"), "create"),
    (
        "MPI_Win_create_dynamic",
        Key::Param("window_kind"),
        "dynamic",
    ),
    ("MPI_Win_flush", Key::Param("sync"), "flush"),
    ("MPI_Win_flush_local", Key::Param("sync"), "flush-local"),
    ("MPI_Win_lock/unlock", Key::Param("sync"), "lock"),
    (
        "MPI_Win_lock_all/unlock_all",
        Key::Param("sync"),
        "lock-all",
    ),
    ("MPI_Win_fence", Key::Param("sync"), "fence"),
    (
        "MPI_Win_post/start/complete/wait",
        Key::Param("sync"),
        "pscw",
    ),
];

/// Whether the text of a comment is a title.
pub fn is_title(comment: &str) -> bool {
    comment.starts_with("OSU") && TITLE.is_match(comment)
}

/// A draft without rows for the benchmark that a title names.
pub fn read_title(title: &str, line: usize) -> Option<Draft> {
    let fields = TITLE.captures(title)?;
    let name = slug(&fields["name"]);
    let kernel = match KERNELS.iter().find(|(words, _)| *words == name) {
        Some(&(_, ours)) if title.starts_with("OSU MPI") => ours.to_owned(),
        _ => format!("osu/{name}"),
    };
    let mut draft = Draft::new(LogFormat::Osu, &kernel, line);
    match kernel.as_str() {
        "pingpong" | "bandwidth" | "bibandwidth" => draft.set(Key::RANKS, 2),
        "reduce-scatter" => draft.set(Key::Param("size_is"), "total"),
        _ => {}
    }
    // Before it had an option for the datatype, OSU printed none and used these.
    let datatype = if name.contains("reduce") {
        "MPI_FLOAT"
    } else {
        "MPI_CHAR"
    };
    draft.set_condition("datatype", datatype);
    if let Some(device) = fields.name("device") {
        draft.set_condition("device", device.as_str());
        // A collective only names the device. Other tests go on to say where each buffer is.
        set_memory(&mut draft, "D-D");
    }
    let version = fields
        .name("version")
        .map_or("", |version| version.as_str());
    draft.set_tool("OSU", version);
    Some(draft)
}

/// Notes the conditions and parameters that a comment states.
pub fn read_comment(comment: &str, draft: &mut Draft) {
    for (start, condition) in CONDITIONS {
        let Some(value) = comment.strip_prefix(start) else {
            continue;
        };
        if condition == "buffers" {
            let locations = buffer_locations(value);
            set_memory(draft, &locations);
            draft.set_condition(condition, locations);
        } else {
            draft.set_condition(condition, value.trim_matches([' ', '.']));
        }
    }
    let last_word = comment.split(' ').next_back();
    for (call, key, value) in WINDOWS {
        if last_word == Some(call) {
            draft.set(key, value);
        }
    }
    if let Some(pairs) = bracketed_number(comment, "[ pairs:")
        && let Some(ranks) = pairs.checked_mul(2)
    {
        draft.set(Key::RANKS, ranks);
    }
    if let Some(window) = bracketed_number(comment, "[ window size:") {
        draft.set(Key::Param("window"), window);
    }
}

/// The number between `start` and the next `]`, as in `[ pairs: 4 ]`.
fn bracketed_number(comment: &str, start: &str) -> Option<u32> {
    let (_, rest) = comment.split_once(start)?;
    let number = rest.split(']').next()?;
    number.trim().parse().ok()
}

/// Says where the buffers are, in the letters of OSU's own arguments:
/// `DEVICE (D) and Receive Buffer on HOST (H)` gives `D-H`.
fn buffer_locations(text: &str) -> String {
    let after_brackets = text.split('(').skip(1);
    let letters: Vec<&str> = after_brackets
        .filter_map(|rest| rest.split(')').next())
        .collect();
    if letters.is_empty() {
        slug(text)
    } else {
        letters.join("-")
    }
}

/// Sets the key `memory` from locations such as `D-H`. The key is left out if it has no word for
/// the device or for one of the letters.
fn set_memory(draft: &mut Draft, locations: &str) {
    let device = draft.output.conditions.get("device").map(String::as_str);
    if let Some((first, second)) = locations.split_once('-')
        && let Some(first) = memory_kind(first, device)
        && let Some(second) = memory_kind(second, device)
    {
        draft.set(Key::MEMORY, MemoryEnds([first, second]).to_string());
    } else {
        draft.output.cell.keys.remove(Key::MEMORY);
    }
}

fn memory_kind(letters: &str, device: Option<&str>) -> Option<MemoryKind> {
    match (letters, device) {
        ("H", _) => Some(MemoryKind::Host),
        ("D", Some("CUDA")) => Some(MemoryKind::Cuda),
        ("D", Some("ROCM")) => Some(MemoryKind::Rocm),
        ("D", Some("MANAGED")) => Some(MemoryKind::CudaManaged),
        ("M" | "MD" | "MH", Some("CUDA" | "MANAGED")) => Some(MemoryKind::CudaManaged),
        _ => None,
    }
}
