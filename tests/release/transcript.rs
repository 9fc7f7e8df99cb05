//! The files of `printed/`: `$ COMMAND`, its output, `! ` before each line of standard error, `[exit N]`.

use std::fs;
use std::path::Path;

#[derive(Debug, Default)]
pub struct Case {
    pub command: String,
    pub stdout: String,
    pub stderr: String,
    pub code: Option<i32>,
}

pub fn read(path: &Path) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for line in fs::read_to_string(path).unwrap().lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            cases.push(Case {
                command: command.to_owned(),
                ..Case::default()
            });
            continue;
        }
        let case = cases
            .last_mut()
            .expect("a transcript begins with a command");
        if let Some(code) = line.strip_prefix("[exit ") {
            case.code = code.trim_end_matches(']').parse().ok();
        } else if let Some(line) = line.strip_prefix("! ") {
            case.stderr += &format!("{line}\n");
        } else if case.code.is_none() {
            case.stdout += &format!("{line}\n");
        }
    }
    cases
}

pub fn write(path: &Path, cases: &[Case]) {
    let mut text = String::new();
    for case in cases {
        text += &format!("$ {}\n", case.command);
        text.extend(case.stdout.lines().map(|line| format!("{line}\n")));
        text.extend(case.stderr.lines().map(|line| format!("! {line}\n")));
        text += &format!("[exit {}]\n\n", case.code.expect("no command is killed"));
    }
    fs::write(path, text.trim_end().to_owned() + "\n").unwrap();
}
