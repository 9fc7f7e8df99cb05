//! Cleans up after a runner that was killed outright, and so could not end its children itself.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::children::OwnChild;
use crate::base::files::empty_folder;

/// The environment variable that marks every process which the guard is to end. Its value is the
/// scratch folder.
const MARK: &str = "MPITRIAL_GUARD";

/// What the guard's shell runs. Its arguments are the scratch folder and [`MARK`].
///
/// Each line of its input has `watch` or `forget`, then `job` or `command`, and then a process group.
/// The shell has a variable for each group that it watches. The input ends when the runner does. Jobs
/// first get a second to finish starting: if one were ended during `MPI_Init`, it would leave
/// shared-memory files that it had not yet unlinked.
const SCRIPT: &str = r#"
trap '' INT TERM HUP
while read -r verb kind group; do
    name=mpitrial_watches_${kind}_$group
    if [ "$verb" = watch ]; then eval "$name=yes"; else unset "$name"; fi
done
watched() {
    set | while IFS='=' read -r name _; do
        case $name in "mpitrial_watches_$1"_*) echo "${name##*_}" ;; esac
    done
}
signal() { for group in $2; do kill -s "$1" -- "-$group"; done; }
is_any_left() { for group in $1; do kill -s 0 -- "-$group" && return; done; false; }
await() { for _ in 1 2 3 4 5 6 7 8 9 10; do is_any_left "$1" && sleep 0.1; done; }
job_groups=$(watched job)
groups="$job_groups $(watched command)"
await "$job_groups"
signal TERM "$groups"
await "$groups"
signal KILL "$groups"
for file in $(grep -lsxzF "$2=$1" /proc/[0-9]*/environ); do
    id=${file#/proc/}
    kill -s KILL "${id%/*}"
done
rm -rf -- "$1"
"#;

/// A scratch folder, and a shell that waits for the runner's death to end all that it had started and
/// remove the folder. A parent-death signal alone would miss a launcher behind a wrapper script.
pub struct Guard {
    shell: OwnChild,
    scratch: TempDir,
}

/// A process group that is ended if the runner is killed before this is dropped.
#[must_use]
pub struct Watch<'a> {
    guard: &'a Guard,
    /// The kind and the group, as the shell reads them.
    words: String,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.guard.tell(&format!("forget {}", self.words));
    }
}

impl Guard {
    /// Makes the scratch folder and starts the shell.
    pub fn new() -> io::Result<Guard> {
        // Shared-memory files go into the folder, so it must be in memory where that is possible.
        let mut builder = tempfile::Builder::new();
        let builder = builder
            .prefix("mpitrial-")
            .permissions(Permissions::from_mode(0o700));
        let scratch = builder
            .tempdir_in("/dev/shm")
            .or_else(|_| builder.tempdir())?;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SCRIPT, "guard"])
            .arg(scratch.path())
            .arg(MARK)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let shell = OwnChild::spawn(&mut command)?;
        Ok(Guard { shell, scratch })
    }

    /// The scratch folder, which is removed with the guard.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Marks a command, so that it and whatever it starts are ended if the runner is killed.
    pub fn mark(&self, command: &mut Command) {
        command.env(MARK, self.scratch());
    }

    /// Names a process group to end if the runner is killed.
    pub fn watch(&self, group: u32) -> Watch<'_> {
        self.watch_as(format!("command {group}"))
    }

    /// Like [`Guard::watch`], for the group of an MPI job, which is given time to finish starting.
    pub fn watch_job(&self, group: u32) -> Watch<'_> {
        self.watch_as(format!("job {group}"))
    }

    fn watch_as(&self, words: String) -> Watch<'_> {
        self.tell(&format!("watch {words}"));
        Watch { guard: self, words }
    }

    /// Sends a line to the shell. A pipe keeps so short a line whole, whichever threads write at once.
    fn tell(&self, line: &str) {
        if let Some(mut input) = self.shell.process.stdin.as_ref() {
            // An error is ignored, since the results of a run do not depend on its guard.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Ends all marked processes now, as the guard would after the runner's death.
    pub fn end_marked(mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.process.wait();
    }

    /// Removes the files that an ended launch left in the scratch folder. Only launches on this host
    /// alone keep files there, and those never run side by side.
    pub fn sweep(&self) {
        empty_folder(self.scratch());
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.shell.process.kill();
        let _ = self.shell.process.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn all_groups_that_are_still_watched_are_ended_and_no_others() {
        let guard = Guard::new().unwrap();
        let cat = || OwnChild::spawn(Command::new("cat").stdin(Stdio::piped())).unwrap();
        let mut children = [cat(), cat(), cat(), cat()];
        let [job, forgotten, other_job, command] = children.each_ref().map(|one| one.process.id());
        let watches = [
            guard.watch_job(job),
            guard.watch_job(other_job),
            guard.watch(command),
        ];
        drop(guard.watch_job(forgotten));
        std::mem::forget(watches);
        guard.end_marked();
        let signals = children
            .each_mut()
            .map(|one| one.process.wait().unwrap().signal());
        let ended = Some(libc::SIGTERM);
        assert_eq!(signals, [ended, None, ended, ended]);
    }
}
