//! Cleaning up after a runner that was killed outright.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Each line of input is the process group to end, or empty. The input ends when the runner does.
/// The wait ends with the group, whose id may go to a stranger from then on.
const SCRIPT: &str = r#"
trap '' INT TERM HUP
while read -r line; do group=$line; done
if [ -n "$group" ]; then
    kill -s TERM -- "-$group"
    for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; kill -s 0 -- "-$group" || break; done
    kill -s KILL -- "-$group"
fi
rm -rf -- "$1"
"#;

/// A scratch folder, and a shell that waits for the runner's death to end the current launcher and
/// remove the folder. A parent-death signal alone would miss a launcher behind a wrapper script.
pub struct Guard {
    shell: Child,
    scratch: TempDir,
}

impl Guard {
    pub fn new() -> io::Result<Guard> {
        // Shared-memory files go here, so it must be in memory where that is possible.
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix("mpitrial-");
        let scratch = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir())?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "guard"]).arg(scratch.path()).process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Guard { shell, scratch })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn watch(&self, group: Option<u32>) {
        if let Some(mut input) = self.shell.stdin.as_ref() {
            let line = group.map_or("\n".to_owned(), |group| format!("{group}\n"));
            // Without its guard the run is no less right.
            let _ = input.write_all(line.as_bytes());
        }
    }

    /// Removes what an ended launch left behind.
    pub fn sweep(&self) {
        for entry in std::fs::read_dir(self.scratch()).into_iter().flatten().flatten() {
            let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
