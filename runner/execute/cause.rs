//! Which line of a failed launch's output is most likely to say why.

/// What the machine lacked. Whatever failed or crashed afterwards only follows from it.
const LACKS: [&str; 7] = [
    "mpitrial: ",
    "No space left",
    "Not enough memory",
    "not enough space",
    "Cannot allocate memory",
    "Too many open files",
    "error while loading shared libraries",
];
const SIGNALS: [&str; 4] = ["exited on signal", "Signal: ", "EXIT STRING", "Caught signal"];
const COMPLAINTS: [&str; 7] = ["error", "fail", "fatal", "not found", "cannot", "invalid", "no such"];

/// `programs` are an existing program's standard output and standard error; empty for a worker.
pub fn cause<'t>(log: &'t str, programs: &'t [String; 2]) -> Option<&'t str> {
    let lines = || log.lines().map(str::trim).filter(|line| is_news(line));
    let first_with = |signs: &[&str]| signs.iter().find_map(|sign| lines().find(|line| line.contains(sign)));
    let [out, err] = programs.each_ref().map(|text| own_lines(text).last());
    let last_complaint = || {
        let complains = |line: &&str| COMPLAINTS.iter().any(|word| line.to_lowercase().contains(word));
        [err, out].into_iter().flatten().find(complains)
    };
    let first_error = || {
        programs
            .iter()
            .rev()
            .find_map(|text| own_lines(text).find(|line| line.to_lowercase().contains("error")))
    };
    first_with(&LACKS)
        .or_else(|| first_with(&SIGNALS))
        .or_else(last_complaint)
        .or_else(first_error)
        .or(err.or(out))
        .or_else(|| first_with(&["rror", "RROR", "not found"]))
        .or_else(|| lines().next())
}

fn is_news(line: &str) -> bool {
    line.contains(char::is_alphanumeric) && !line.contains("base_help_aggregate")
}

/// Without what launchers add when a rank fails: Open MPI's boxes between rules, and Hydra's banner.
fn own_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_box = false;
    text.lines().map(str::trim).filter(move |line| {
        is_in_box ^= line.len() == 74 && line.bytes().all(|byte| byte == b'-');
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
        assert_eq!(cause(log, &Default::default()), log.lines().last());
    }
}
