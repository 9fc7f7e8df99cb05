//! Input that is far larger than the memory it may take.

use std::os::unix::process::CommandExt;

use super::layouts::{IMB_3, OSU_3, SKAMPI};
use super::nccl::NCCL;
use super::*;

const MIB: usize = 1 << 20;

/// Imports `start` and then `text` over and over, with a cap on a resource, and gives the count of `text`.
fn import_capped(
    start: &str,
    text: &str,
    bytes: usize,
    (resource, cap): (i32, usize),
) -> (Outcome, usize) {
    let (sandbox, times) = (Sandbox::new(), bytes / text.len());
    sandbox.write("log", start.to_owned() + &text.repeat(times));
    let mut command = sandbox.command("import log --out out");
    let limit = libc::rlimit {
        rlim_cur: cap as _,
        rlim_max: cap as _,
    };
    // SAFETY: `setrlimit` may be called between fork and exec, and reads only `limit`.
    unsafe {
        command.pre_exec(move || match libc::setrlimit(resource as _, &limit) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let outcome = Outcome::of(&mut command);
    assert_eq!(sandbox.path("out").exists(), outcome.code == Some(0));
    (outcome, times)
}

fn assert_imports(bytes: usize, cap: (i32, usize)) {
    let rows = (0..23).map(|power| format!("{:<10}{:>20.2}\n", 1 << power, 1.5 + f64::from(power)));
    let table = format!(
        "# OSU MPI Latency Test v7.3\n# Size Latency (us)\n{}",
        String::from_iter(rows)
    );
    let (outcome, tables) = import_capped("", &table, bytes, cap);
    let summary = outcome.exits(0).stdout;
    let last = Vec::from_iter(summary.lines().last().unwrap().split_whitespace());
    assert_eq!(last, ["pingpong", "2", "23", &tables.to_string(), "0"]);
}

#[test]
#[ignore = "reads megabytes of text"]
fn tables_are_not_held_in_memory() {
    assert_imports(3 * MIB / 2, (libc::RLIMIT_DATA as _, 14 * MIB));
}

#[test]
#[ignore = "reads megabytes of text"]
fn other_text_is_not_held_in_memory_under_any_tools_heading() {
    let (cap, text) = ((libc::RLIMIT_DATA as _, 14 * MIB), "a".repeat(4000) + "\n");
    import_capped("", "no-newline,", 64 * MIB, (cap.0, 48 * MIB))
        .0
        .exits(2)
        .says("no rows");
    for start in [OSU_3, IMB_3, NCCL, SKAMPI] {
        let first_table = start
            .split("# All")
            .next()
            .unwrap()
            .split("# end")
            .next()
            .unwrap();
        import_capped(first_table, &text, 16 * MIB, cap).0.exits(0);
    }
}

#[test]
#[ignore = "reads megabytes of text"]
fn many_short_lines_of_other_text_are_refused_and_not_held_in_memory() {
    for text in ["not a benchmark's line\n", "1 2\n"] {
        let (outcome, _) = import_capped("", text, 2 * MIB, (libc::RLIMIT_DATA as _, 22 * MIB));
        outcome.exits(2).says("log:1: ");
    }
}
