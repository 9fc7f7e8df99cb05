//! Carries what the commands of users' axes print to the run's log, with secrets masked.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::base::files::{FILE_MODE, create_folders};
use crate::base::process::Log;

/// The commands print to a file without a name, which a daemon that one of them leaves may keep open. What is new
/// in it is masked, and then added to the log.
pub struct HookOutput {
    log: PathBuf,
    unmasked: File,
}

impl HookOutput {
    /// Prepares to collect output for the log at this path.
    pub fn new(log: &Path) -> io::Result<HookOutput> {
        // An `after` command must run even if no file can be made.
        let unmasked = match tempfile::Builder::new().append(true).tempfile() {
            Ok(file) => file.into_file(),
            Err(_) => File::options().write(true).open("/dev/null")?,
        };
        Ok(HookOutput {
            log: log.to_owned(),
            unmasked,
        })
    }

    /// Writes a title to the log, and returns the file that the next command is to print to.
    pub fn begin(&mut self, title: &str) -> &File {
        self.collect();
        self.add_to_log(&format!("--- {title}"));
        &self.unmasked
    }

    /// Adds to the log what was printed since the last call, and returns it.
    pub fn collect(&mut self) -> Log {
        let mut printed = Log::default();
        let mut buffer = vec![0; 1 << 16];
        let end = self.unmasked.metadata().map_or(0, |file| file.len());
        let mut copied = 0;
        while copied < end
            && let Ok(length @ 1..) = self.unmasked.read_at(&mut buffer, copied)
        {
            printed.push(&buffer[..length]);
            copied += length as u64;
        }
        let _ = self.unmasked.set_len(0);
        let text = printed.text();
        if !text.is_empty() {
            self.add_to_log(&text);
        }
        printed
    }

    /// Appends a line to the log. Errors are ignored, since an `after` command must run even if
    /// the run's disk is full.
    fn add_to_log(&self, text: &str) {
        let _ = create_folders(self.log.parent().unwrap_or(Path::new("")));
        let opened = File::options()
            .create(true)
            .append(true)
            .mode(FILE_MODE)
            .open(&self.log);
        if let Ok(mut log) = opened {
            let _ = writeln!(log, "{text}");
        }
    }
}

impl Drop for HookOutput {
    fn drop(&mut self) {
        self.collect();
    }
}
