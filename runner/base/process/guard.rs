//! Cleans up after a runner that was killed outright, and so could not end its children itself.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// The environment variable that marks every process which the guard is to end. Its value is the
/// scratch folder.
const MARK: &str = "MPITRIAL_GUARD";

/// What the guard's shell runs. Its arguments are the scratch folder and [`MARK`].
///
/// Each line of its input is empty, or has the process group to end and whether that is an MPI job.
/// The last line counts, and the input ends when the runner does. A job first gets a second to
/// finish starting: if it were ended during `MPI_Init`, it would leave shared-memory files that it
/// had not yet unlinked.
const SCRIPT: &str = r#"
trap '' INT TERM HUP
while read -r first second; do group=$first kind=$second; done
await() { for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" && sleep 0.1; done; }
if [ -n "$group" ]; then
    if [ "$kind" = job ]; then await; fi
    kill -s TERM -- "-$group"
    await
    kill -s KILL -- "-$group"
fi
for file in $(grep -lsxzF "$2=$1" /proc/[0-9]*/environ); do
    id=${file#/proc/}
    kill -s KILL "${id%/*}"
done
rm -rf -- "$1"
"#;

/// A scratch folder, and a shell that waits for the runner's death to end all that it had started and
/// remove the folder. A parent-death signal alone would miss a launcher behind a wrapper script.
pub struct Guard {
    shell: Child,
    scratch: TempDir,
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
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "guard"])
            .arg(scratch.path())
            .arg(MARK)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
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

    /// Names the process group to end if the runner is killed, or none.
    pub fn watch(&self, group: Option<u32>) {
        match group {
            Some(group) => self.tell(&group.to_string()),
            None => self.tell(""),
        }
    }

    /// Like [`Guard::watch`], for the group of an MPI job, which is given time to finish starting.
    pub(super) fn watch_job(&self, group: u32) {
        self.tell(&format!("{group} job"));
    }

    /// Sends a line to the shell.
    fn tell(&self, line: &str) {
        if let Some(mut input) = self.shell.stdin.as_ref() {
            // An error is ignored, since the results of a run do not depend on its guard.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Ends all marked processes now, as the guard would after the runner's death.
    pub fn end_marked(mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.wait();
    }

    /// Removes the files that an ended launch left in the scratch folder.
    pub fn sweep(&self) {
        let Ok(entries) = std::fs::read_dir(self.scratch()) else {
            return;
        };
        for entry in entries.flatten() {
            let path = entry.path();
            if std::fs::remove_file(&path).is_err() {
                let _ = std::fs::remove_dir_all(&path);
            }
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
