//! Picks the line of a failed launch's output that is most likely to say why it failed.

use crate::base::text::secrets::{Scope, mask};
use crate::site::mpi;

/// Signs that the machine lacked something. Whatever failed or crashed afterwards only follows from it.
const LACKS: [&str; 6] = [
    "mpitrial: ",
    "No space left",
    "Not enough memory",
    "not enough space",
    "Cannot allocate memory",
    "error while loading shared libraries",
];
/// Signs that a rank died of a signal.
const SIGNALS: [&str; 4] = [
    "exited on signal",
    "Signal: ",
    "EXIT STRING",
    "Caught signal",
];
/// Words that make a line a complaint, in lower case.
const COMPLAINTS: [&str; 7] = [
    "error",
    "fail",
    "fatal",
    "not found",
    "cannot",
    "invalid",
    "no such",
];

/// How launchers and the C library say that a process may open no more files.
pub const TOO_MANY_FILES: [&str; 7] = [
    "Too many open files",
    "number of pipes",
    "number of files a process",
    "number of network connections",
    "SYS_LIMITS_PIPES",
    "SYS_LIMITS_FILES",
    "SYS_LIMITS_SOCKETS",
];

/// How Open MPI, UCX and MPICH say that one rank cannot connect to another. Those with an address come first.
pub const NO_CONNECTION: [&str; 8] = [
    "connect() to ",
    "UCX  ERROR   connect(",
    "failed to TCP connect",
    "accepted a TCP connection from what appears",
    "received unexpected process identifier",
    "received an unexpected process identifier",
    "Unable to connect to the peer",
    "Destination is unreachable",
];

/// The most characters of a log that a reason quotes.
const MAX_QUOTED_CHARS: usize = 300;

/// Why a launch ended too early. `program_output` is an existing program's standard output and
/// standard error, which are empty for a worker.
pub fn cause(log: &str, program_output: &[String; 2]) -> Option<String> {
    let statements = statements(log);
    let [stdout, stderr] = program_output;
    let last_out = program_lines(stdout).last();
    let last_err = program_lines(stderr).last();
    // The candidates are tried from the most telling to the least.
    let found = lack_or_signal(&statements)
        .or_else(|| last_err.filter(|line| complains(line)))
        .or_else(|| last_out.filter(|line| complains(line)))
        .or_else(|| first_error(stderr))
        .or_else(|| first_error(stdout))
        .or_else(|| first_with(&statements, &NO_CONNECTION))
        .or(last_err)
        .or(last_out)
        .or_else(|| first_with(&statements, &["rror", "RROR", "not found"]))
        .or_else(|| statements.first().map(String::as_str));
    found.map(shortened)
}

/// Why a launch hung, from what it printed before its deadline. A job that is merely slow prints too, so only a
/// known fault counts, or a complaint on standard error.
pub fn cause_of_hang(stdout: &str, stderr: &str) -> Option<String> {
    let on_stderr = statements(stderr);
    let all = [on_stderr.clone(), statements(stdout)].concat();
    let known_fault = lack_or_signal(&all).or_else(|| first_with(&all, &NO_CONNECTION));
    if let Some(fault) = known_fault {
        return Some(shortened(fault));
    }
    let complaint = on_stderr.iter().find(|line| complains(line))?;
    Some(shortened(complaint))
}

fn lack_or_signal(statements: &[String]) -> Option<&str> {
    first_with(statements, &LACKS)
        .or_else(|| first_with(statements, &TOO_MANY_FILES))
        .or_else(|| first_with(statements, &SIGNALS))
}

/// Tries the signs in their order, and returns the first statement that holds one.
fn first_with<'s>(statements: &'s [String], signs: &[&str]) -> Option<&'s str> {
    for sign in signs {
        if let Some(statement) = statements.iter().find(|statement| statement.contains(sign)) {
            return Some(statement);
        }
    }
    None
}

fn first_error(output: &str) -> Option<&str> {
    program_lines(output).find(|line| line.to_lowercase().contains("error"))
}

fn complains(line: &str) -> bool {
    let line = line.to_lowercase();
    COMPLAINTS.iter().any(|word| line.contains(word))
}

/// Cuts a statement for quoting. Secrets are masked first, since a part of one might not be
/// recognised afterwards.
fn shortened(statement: &str) -> String {
    let masked = mask(statement, Scope::Text);
    masked.chars().take(MAX_QUOTED_CHARS).collect()
}

/// The lines of a log. Open MPI wraps its messages inside boxes, so there the lines of a sentence are joined, and
/// a line that ends in a colon is joined to the next.
fn statements(log: &str) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    let mut is_in_box = false;
    let mut is_unfinished = false;
    for raw_line in log.lines() {
        let line = raw_line.trim();
        if is_box_border(line) {
            is_in_box = !is_in_box;
            is_unfinished = false;
            continue;
        }
        if !is_informative(line) {
            is_unfinished &= statements.last().is_some_and(|last| last.ends_with(':'));
            continue;
        }
        match statements.last_mut() {
            Some(last) if is_unfinished && last.len() < MAX_QUOTED_CHARS => {
                last.push(' ');
                last.push_str(line);
            }
            _ => statements.push(line.to_owned()),
        }
        // Indented lines are the rows of a table, such as `  Local host: n1`.
        let is_prose = !raw_line.starts_with(' ') && !line.ends_with(['.', '!']);
        is_unfinished = is_in_box && (is_prose || line.ends_with(':'));
    }
    statements
}

/// Whether a line opens or closes one of Open MPI's boxes.
fn is_box_border(line: &str) -> bool {
    const BOX_WIDTH: usize = 74;
    line.len() == BOX_WIDTH && line.bytes().all(|byte| byte == b'-')
}

/// Whether a line has words, and is neither of two that Open MPI also prints when all is well.
fn is_informative(line: &str) -> bool {
    let is_noise = line.contains("base_help_aggregate") || line.contains("Warning: setpgid");
    line.contains(char::is_alphanumeric) && !is_noise
}

/// The lines of a program's output, without what launchers add when a rank fails: Open MPI's
/// boxes, and Hydra's banner.
fn program_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_box = false;
    text.lines().map(str::trim).filter(move |line| {
        if is_box_border(line) {
            is_in_box = !is_in_box;
        }
        !is_in_box && !is_from_launcher(line) && is_informative(line)
    })
}

fn is_from_launcher(line: &str) -> bool {
    let mut banners = mpi::launchers().flat_map(|launcher| launcher.failure_banners());
    banners.any(|start| line.starts_with(start))
        || line.contains("called MPI_Abort")
        || line.contains("more process")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_room_comes_before_the_errors_that_follow_from_it() {
        let log = "Abort(1): Fatal error in internal_Init\nUCX ERROR Not enough memory to write 4096 bytes\n";
        assert_eq!(
            cause(log, &Default::default()).as_deref(),
            log.lines().last()
        );
    }

    #[test]
    fn a_sentence_in_a_box_is_quoted_beyond_its_colon() {
        let rule = "-".repeat(74);
        let log =
            format!("{rule}\nmpiexec met an\nerror:\n\n  no such device\n  Node: n1\n{rule}\nbye");
        assert_eq!(
            cause(&log, &Default::default()).unwrap(),
            "mpiexec met an error: no such device"
        );
    }

    #[test]
    fn the_progress_of_a_slow_program_is_no_cause_of_a_hang() {
        assert_eq!(
            cause_of_hang("step 7, error 1e-5", "reading the mesh"),
            None
        );
        assert_eq!(
            cause_of_hang("", "cannot lock the mesh").unwrap(),
            "cannot lock the mesh"
        );
    }
}
