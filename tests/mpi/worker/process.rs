//! What the runner and the worker may do to their own process, and to others.

use std::process::Command;
use std::time::Duration;

use mpitrial::base::process::Supervised;

use crate::support::{Outcome, needs};

#[test]
fn the_environment_is_not_changed_while_another_thread_may_read_it() {
    unsafe extern "C" {
        static mut environ: *const *const std::ffi::c_char;
    }
    // SAFETY: no test changes the environment. Setting a new variable would move the array.
    let array = || unsafe { environ }.addr();
    let before = array();
    std::thread::spawn(mpitrial::base::system::quick_topology)
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(array(), before);
}

/// Ends its child when it is asked to stop, and gives the child's id to a stranger.
const LAUNCHER: &str = r#"
setsid sleep 60 & child=$!
stop() {
    kill $child; wait $child
    echo $((child - 1)) > /proc/sys/kernel/ns_last_pid
    setsid sleep 60 > /dev/null 2>&1 & [ $! = $child ] || exit
    until [ "$(cat /proc/$child/comm)" = sleep ]; do :; done
    echo reused $child; exit
}
trap stop TERM
sleep 0.05; echo ready; wait
"#;

#[test]
fn a_process_that_got_the_id_of_an_ended_rank_is_not_killed() {
    // Ids can be chosen only in a namespace of our own, so the test starts itself again there.
    if std::process::id() != 1 {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args([
                "--user",
                "--map-root-user",
                "--pid",
                "--fork",
                "--mount-proc",
            ]);
            command
        };
        if Outcome::of(unshare().args(["sh", "-c", "echo 9 > /proc/sys/kernel/ns_last_pid"])).code
            != Some(0)
        {
            return needs::required("namespaces for process ids", None).unwrap_or_default();
        }
        let mut again = unshare();
        again
            .arg(std::env::current_exe().unwrap())
            .arg("got_the_id_of_an_ended_rank");
        Outcome::of(&mut again).exits(0).says("1 passed");
        return;
    }
    let launcher = Supervised::piped(
        Command::new("sh").args(["-c", LAUNCHER]),
        Duration::from_secs(60),
    );
    let mut output = String::new();
    let stop_at_once = |_, line: &[u8]| {
        output += &String::from_utf8_lossy(line);
        Some(Duration::ZERO)
    };
    launcher.unwrap().wait(stop_at_once).unwrap();
    let stranger = output.split_once("reused ").expect(&output).1.trim();
    std::thread::sleep(Duration::from_millis(100));
    let stat = std::fs::read_to_string(format!("/proc/{stranger}/stat")).unwrap();
    assert!(!stat.contains(") Z "), "{stat}");
}
