//! Which line of a failed launch's output is most likely to say why.

use crate::text::secrets::{Scope, mask};

/// What the machine lacked. Whatever failed or crashed afterwards only follows from it.
const LACKS: [&str; 6] = [
    "mpitrial: ",
    "No space left",
    "Not enough memory",
    "not enough space",
    "Cannot allocate memory",
    "error while loading shared libraries",
];
const SIGNALS: [&str; 4] = [
    "exited on signal",
    "Signal: ",
    "EXIT STRING",
    "Caught signal",
];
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
const LONGEST: usize = 300;

/// Why a launch ended too early. `programs` are an existing program's standard output and standard error, which
/// are empty for a worker.
pub fn cause(log: &str, programs: &[String; 2]) -> Option<String> {
    let statements = statements(log);
    let [out, err] = programs.each_ref().map(|text| own_lines(text).last());
    let found = lack_or_signal(&statements)
        .or_else(|| {
            [err, out]
                .into_iter()
                .flatten()
                .find(|line| complains(line))
        })
        .or_else(|| first_error(&programs[1]))
        .or_else(|| first_error(&programs[0]))
        .or_else(|| first_with(&statements, &NO_CONNECTION))
        .or(err.or(out))
        .or_else(|| first_with(&statements, &["rror", "RROR", "not found"]))
        .or_else(|| statements.first().map(String::as_str));
    found.map(shortened)
}

/// Why a launch hung, from what it printed before its deadline. A job that is merely slow prints too, so only a
/// known fault counts, or a complaint on standard error.
pub fn cause_of_hang(out: &str, err: &str) -> Option<String> {
    let complaints = statements(err);
    let all = [complaints.clone(), statements(out)].concat();
    let found = lack_or_signal(&all)
        .or_else(|| first_with(&all, &NO_CONNECTION))
        .or_else(|| {
            complaints
                .iter()
                .map(String::as_str)
                .find(|line| complains(line))
        });
    found.map(shortened)
}

fn lack_or_signal(statements: &[String]) -> Option<&str> {
    first_with(statements, &LACKS)
        .or_else(|| first_with(statements, &TOO_MANY_FILES))
        .or_else(|| first_with(statements, &SIGNALS))
}

/// The first statement that has the earliest of these signs.
fn first_with<'s>(statements: &'s [String], signs: &[&str]) -> Option<&'s str> {
    for sign in signs {
        if let Some(statement) = statements.iter().find(|statement| statement.contains(sign)) {
            return Some(statement);
        }
    }
    None
}

fn first_error(output: &str) -> Option<&str> {
    own_lines(output).find(|line| line.to_lowercase().contains("error"))
}

fn complains(line: &str) -> bool {
    let line = line.to_lowercase();
    COMPLAINTS.iter().any(|word| line.contains(word))
}

/// Secrets are masked first, since a part of one might not be recognised afterwards.
fn shortened(statement: &str) -> String {
    mask(statement, Scope::Text).chars().take(LONGEST).collect()
}

/// The lines of a log. Open MPI wraps its messages inside boxes, so there the lines of a sentence are joined, and
/// a line that ends in a colon is joined to the next.
fn statements(log: &str) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    let mut is_in_box = false;
    let mut is_unfinished = false;
    for raw_line in log.lines() {
        let line = raw_line.trim();
        if is_rule(line) {
            is_in_box = !is_in_box;
            is_unfinished = false;
            continue;
        }
        if !is_news(line) {
            is_unfinished &= statements.last().is_some_and(|last| last.ends_with(':'));
            continue;
        }
        match statements.last_mut() {
            Some(last) if is_unfinished && last.len() < LONGEST => {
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

/// Whether it is the line that opens or closes one of Open MPI's boxes.
fn is_rule(line: &str) -> bool {
    line.len() == 74 && line.bytes().all(|byte| byte == b'-')
}

/// Open MPI also prints these two when all is well.
fn is_news(line: &str) -> bool {
    let is_noise = line.contains("base_help_aggregate") || line.contains("Warning: setpgid");
    line.contains(char::is_alphanumeric) && !is_noise
}

/// Without what launchers add when a rank fails: Open MPI's boxes between rules, and Hydra's banner.
fn own_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_box = false;
    text.lines().map(str::trim).filter(move |line| {
        is_in_box ^= is_rule(line);
        let banners = [
            "=  ",
            "YOUR APPLICATION",
            "This typically refers",
            "Please see the FAQ",
            "[proxy:",
            "[mpiexec@",
        ];
        let is_launchers = banners.iter().any(|start| line.starts_with(start))
            || line.contains("called MPI_Abort")
            || line.contains("more process");
        !is_in_box && !is_launchers && is_news(line)
    })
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
