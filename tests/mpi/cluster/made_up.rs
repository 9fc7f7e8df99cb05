//! Hosts that do not exist, behind a stand-in for the launcher.

use mpitrial::base::system::host_info;
use mpitrial::model::protocol::Record;

use crate::support::Sandbox;

/// Writes the stand-in, and returns the `[launch]` table of a suite in the folder `suite`.
///
/// It answers each probe for all of so many hosts. In place of any other job it runs the shell text `job`,
/// in the folder `suite` and with the job's hosts in `$1`.
pub fn launch_table(sandbox: &Sandbox, hosts: usize, job: &str) -> String {
    let names: Vec<String> = (1..=hosts).map(|number| format!("m{number}")).collect();
    let mut info = host_info().unwrap();
    let mut answers = String::new();
    for name in &names {
        info.name = name.clone();
        answers += &Record::Host(info.clone()).framed().unwrap();
    }
    let answers = sandbox.write("answers", answers);
    let script = format!(
        "case $* in *mpitrial-here*) exec cat '{}' ;; esac\n{job}",
        answers.display()
    );
    let launcher = sandbox.script("launcher", &script);
    format!(
        "[launch]\nparallel = true\nhosts = {names:?}\nlauncher = [{launcher:?}, '{{hosts}}']\n"
    )
}
