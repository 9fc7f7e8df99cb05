//! The two files through which a job reports to the command that waits for it: one for what it says,
//! and one for how its run ended. A batch system may forget a job's exit code at once, so none is asked.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use serde::{Deserialize, Serialize};

use crate::base::files::{cannot, write_whole};
use crate::model::Exit;
use crate::present::terminal::say;

/// How a job's run ended.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnd {
    /// The job met an error before its first launch, and has printed it.
    Refused,
    Launched {
        /// How many launches the run's folder holds.
        launches: usize,
        /// The exit code, if the run stopped early.
        stopped: Option<Exit>,
    },
}

impl RunEnd {
    /// Writes this into the file that [`JobFiles::create`] made. It is the last thing that a job does.
    pub fn record(self, file: &Path) -> Result<()> {
        // On a network file system, what the job has said must arrive before the news of its end.
        if let Ok(messages) = io::stderr().as_fd().try_clone_to_owned() {
            let _ = File::from(messages).sync_data();
        }
        let json = serde_json::to_vec(&self).into_diagnostic()?;
        let mut opened = File::options()
            .write(true)
            .open(file)
            .map_err(cannot("open", file))?;
        opened.write_all(&json).map_err(cannot("write", file))?;
        opened.sync_data().map_err(cannot("write", file))
    }
}

/// The waiting command's view of the files. It opens them anew for each look, since only that makes
/// NFS show what another host has written.
pub struct JobFiles {
    /// The job's standard error.
    pub messages: PathBuf,
    /// It is empty until the job writes a [`RunEnd`] into it.
    pub end: PathBuf,
    /// How many bytes of the messages have been passed on.
    passed_on: u64,
}

impl JobFiles {
    /// Makes both files, empty, with names that start with `stem`. They are not left to the job to
    /// make, because NFS remembers for up to a minute that a file did not exist.
    pub fn create(stem: &Path) -> Result<JobFiles> {
        let files = JobFiles {
            messages: stem.with_extension("log"),
            end: stem.with_extension("end"),
            passed_on: 0,
        };
        write_whole(&files.messages, b"")?;
        write_whole(&files.end, b"")?;
        Ok(files)
    }

    /// Passes on what the job has said since the last call, and returns how its run ended, if it has.
    pub fn follow(&mut self) -> Option<RunEnd> {
        // The end is read first, so that no message before it is missed.
        let json = std::fs::read(&self.end).unwrap_or_default();
        let unread = self.unread_messages().unwrap_or_default();
        for line in unread.split_inclusive(|&byte| byte == b'\n') {
            if let Some(text) = line.strip_suffix(b"\n") {
                say(String::from_utf8_lossy(text));
                self.passed_on += line.len() as u64;
            }
        }
        serde_json::from_slice(&json).ok()
    }

    fn unread_messages(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.messages)?;
        file.seek(SeekFrom::Start(self.passed_on))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
