//! Cleaning up after a runner that was killed outright.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// In the environment of all that the guard is to end, with the scratch folder as its value.
const MARK: &str = "MPITRIAL_GUARD";

/// Each line of input is empty, or the process group to end and whether it is an MPI job. The input ends
/// when the runner does. A job first gets a second to finish starting: ended during `MPI_Init`, it would
/// leave shared-memory files that it had not yet unlinked.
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
    pub fn new() -> io::Result<Guard> {
        // Shared-memory files go here, so it must be in memory where that is possible.
        let mut builder = tempfile::Builder::new();
        let builder = builder
            .prefix("mpitrial-")
            .permissions(Permissions::from_mode(0o700));
        let scratch = builder
            .tempdir_in("/dev/shm")
            .or_else(|_| builder.tempdir())?;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, "guard"])
            .arg(scratch.path())
            .arg(MARK)
            .process_group(0);
        let shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Guard { shell, scratch })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Whatever this command starts is ended if the runner is killed.
    pub fn mark(&self, command: &mut Command) {
        command.env(MARK, self.scratch());
    }

    /// Names the process group to end if the runner is killed, or none.
    pub fn watch(&self, group: Option<u32>) {
        self.tell(&group.map_or(String::new(), |group| group.to_string()));
    }

    /// The same for the group of an MPI job, which is given time to finish starting.
    pub(super) fn watch_job(&self, group: u32) {
        self.tell(&format!("{group} job"));
    }

    fn tell(&self, line: &str) {
        if let Some(mut input) = self.shell.stdin.as_ref() {
            // Without its guard the run is no less right.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Ends all that it has marked, as it would after the runner's death.
    pub fn end_marked(mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.wait();
    }

    /// Removes the files that an ended launch left behind.
    pub fn sweep(&self) {
        for entry in std::fs::read_dir(self.scratch())
            .into_iter()
            .flatten()
            .flatten()
        {
            let _ = std::fs::remove_file(entry.path())
                .or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
