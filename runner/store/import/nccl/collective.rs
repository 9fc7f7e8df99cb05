//! Names the collective that a table of nccl-tests measures.
//!
//! Before 2025 the output does not name it, but the columns mostly tell.

use super::row::Row;
use crate::store::import::Contents;

/// Keeps only letters and digits, in lower case: `All_Reduce` gives `allreduce`.
pub fn normalize(text: &str) -> String {
    let plain: String = text.chars().filter(char::is_ascii_alphanumeric).collect();
    plain.to_ascii_lowercase()
}

/// The collective of a program, such as `allreduce` for `build/all_reduce_perf`.
pub fn of_program(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    normalize(name.split("_perf").next().unwrap_or(name))
}

/// The kernel under which a collective is stored.
pub fn kernel_name(collective: &str) -> String {
    let ours = match collective {
        "broadcast" => "bcast",
        "reducescatter" => "reduce-scatter",
        same => same,
    };
    format!("nccl/{ours}")
}

/// Tells the collective from a table's rows, of which there must be one, and from the file's name.
/// If several collectives fit, it warns at the table's `line`, and the name lists them all.
pub fn infer(rows: &[Row], file_name: &str, line: usize, contents: &mut Contents) -> String {
    let largest = rows
        .iter()
        .max_by_key(|row| row.size)
        .expect("there are rows");
    let candidates = candidates(largest, file_name);
    if let [only] = candidates {
        return (*only).to_owned();
    }
    let named: Vec<&str> = candidates
        .iter()
        .copied()
        .filter(|name| file_name.contains(name))
        .collect();
    if let [only] = named[..] {
        return only.to_owned();
    }
    let either = candidates.join(" or ");
    let warning = format!("this table may be of {either}; put the right one into the file's name");
    contents.warn(line, warning);
    candidates.join("-or-")
}

/// The collectives that could have printed this row.
fn candidates(row: &Row, file_name: &str) -> &'static [&'static str] {
    let reduces = row.case.operation.is_some();
    let has_root = row.case.root.is_some();
    // In some collectives `count` covers the whole buffer, and in others one rank's part of it.
    let counted_bytes = row.count.saturating_mul(element_bytes(&row.case.datatype));
    let counts_whole_buffer = counted_bytes == row.size;
    let works_in_place = works_in_place(row);
    let first = &row.halves[0];
    let has_bus_factor = first.algbw.value() != first.busbw.value();
    match (reduces, has_root, counts_whole_buffer) {
        (true, true, _) => &["reduce"],
        (true, false, false) => &["reducescatter"],
        (true, false, true) if works_in_place == Some(false) => &["sendrecv"],
        (true, false, true) if works_in_place == Some(true) || has_bus_factor => &["allreduce"],
        (true, false, true) => &["allreduce", "sendrecv"],
        (false, true, true) => &["broadcast"],
        (false, true, false) => &["gather", "scatter"],
        (false, false, true) => &["sendrecv"],
        (false, false, false) if file_name.contains("hypercube") => &["hypercube"],
        (false, false, false) if works_in_place == Some(true) => &["allgather"],
        (false, false, false) if works_in_place == Some(false) => &["alltoall"],
        (false, false, false) => &["allgather", "alltoall"],
    }
}

/// The size of one element. Most datatypes end in their number of bits, as `int8` does.
fn element_bytes(datatype: &str) -> u64 {
    match datatype {
        "half" => 2,
        "float" | "int" => 4,
        "double" => 8,
        _ => {
            let bits = datatype.trim_start_matches(|c: char| !c.is_ascii_digit());
            bits.parse::<u64>().map_or(1, |bits| bits / 8)
        }
    }
}

/// Whether the collective can work in place, if the row tells. A collective that cannot has only
/// its out-of-place half checked.
fn works_in_place(row: &Row) -> Option<bool> {
    if !row.halves.iter().any(|half| half.is_checked) {
        return None;
    }
    let in_place = row.halves.iter().find(|half| half.is_in_place)?;
    Some(in_place.is_checked)
}
