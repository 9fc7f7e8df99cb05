//! Reads and writes run folders.
//!
//! A folder holds what was planned (`run.json`), what each launch gave (`launches.jsonl`), and
//! bulky extras in `side/` and `logs/`. Everything else is derived from these.
//!
//! Secrets are masked in all that is written. They are masked again in all that is read, since a
//! run may have been stored by a process that did not know them.

pub mod fabric;
pub mod import;
pub mod masking;
mod read;

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use miette::{Result, bail, miette};
use serde::Serialize;

use crate::base::files::{FILE_MODE, cannot, create_folders, write_whole};
use crate::base::text::secrets::{Scope, mask, mask_output};
use crate::model::{Attachments, FORMAT, Fault, Header, Launch};
pub use read::read_header;
use read::read_run;

/// The file that makes a folder a run folder.
pub const HEADER_FILE: &str = "run.json";
const LAUNCHES_FILE: &str = "launches.jsonl";

/// A run in memory.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub folder: PathBuf,
    pub header: Header,
    /// The launches, in the order in which they finished.
    pub launches: Vec<Launch>,
    /// Messages for the user about lines that the reader had to pass over.
    pub warnings: Vec<String>,
    /// This is not stored. The run's mode sets it, from its own section of the header.
    pub ranking: Ranking,
}

/// The rules by which a run's cells compete for the best setting.
#[derive(Debug, Clone, Default)]
pub struct Ranking {
    /// The cells that are never named as the best, since their settings harm a legal program.
    pub barred_cells: BTreeSet<usize>,
    /// Whether gains are measured from the library's own choice, even if a comparison names another baseline.
    pub prefers_library_default: bool,
}

impl Run {
    /// Reads a whole run, without looking at its mode's section. Commands open runs through
    /// `modes::stored`, which does.
    pub fn open(folder: &Path) -> Result<Run> {
        Run::open_keeping(folder, |_, launch| launch)
    }

    /// Reads a run, but holds only what `keep` leaves of each launch, so that the whole run is never
    /// in memory.
    pub fn open_keeping(folder: &Path, keep: impl FnMut(&Header, Launch) -> Launch) -> Result<Run> {
        let (run, _) = read_run(folder, keep)?;
        Ok(run)
    }

    /// The most launches that ran at once.
    pub fn most_at_once(&self) -> u32 {
        let neighbours = self.launches.iter().map(|launch| launch.neighbours);
        neighbours.max().unwrap_or(0).saturating_add(1)
    }

    /// If `excuses` holds, blames the machine for a crash or a timeout of the last launch. See
    /// [`Launch::excuses`].
    pub fn excuse_last_if(&mut self, excuses: bool) {
        if excuses
            && let Some(last) = self.launches.last_mut()
            && matches!(last.fault, Some(Fault::Crash | Fault::Timeout))
        {
            last.fault = Some(Fault::Machine);
        }
    }

    /// Reads a launch's attachments from `side/`. They are empty if the launch has none.
    pub fn attachments(&self, launch: &Launch) -> Result<Attachments> {
        if !launch.has_attachments {
            return Ok(Attachments::default());
        }
        let path = attachments_path(&self.folder, launch);
        let bytes = fs::read(&path).map_err(cannot("read", &path))?;
        serde_json::from_slice(&mask_output(&bytes))
            .map_err(|error| miette!("{}: {error}", path.display()))
    }
}

/// A run folder that is open for writing. It is locked, so no other run can share it.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    id: String,
    launches: File,
    /// The length of the launches' file, in bytes, up to the end of its last whole launch.
    length: u64,
}

/// One line of the launches' file.
#[derive(Serialize)]
struct Line<'a> {
    run: &'a str,
    #[serde(flatten)]
    launch: &'a Launch,
}

impl Store {
    /// Starts a new run, unless the folder holds one. A header without an id is stored with a new one.
    pub fn create(folder: &Path, header: &Header) -> Result<Store> {
        Store::ensure_free(folder)?;
        create_folders(folder).map_err(cannot("create", folder))?;
        let id = if header.id.is_empty() {
            new_id()
        } else {
            header.id.clone()
        };
        let store = Store::lock(folder, &id)?;
        // Another run may have come and gone between the first look and the lock.
        Store::ensure_free(folder)?;
        store.write_header(&Header {
            format: FORMAT,
            id,
            ..header.clone()
        })?;
        Ok(store)
    }

    /// Fails if the folder holds a run already.
    pub fn ensure_free(folder: &Path) -> Result<()> {
        let has_launches =
            fs::metadata(folder.join(LAUNCHES_FILE)).is_ok_and(|file| file.len() > 0);
        if has_launches || folder.join(HEADER_FILE).exists() {
            let folder = folder.display();
            bail!(
                help = format!(
                    "choose another folder, or finish that run with `mpitrial run --resume {folder}`"
                ),
                "{folder} already holds a run"
            );
        }
        Ok(())
    }

    /// Opens a run to add launches to it. A torn last line is cut off.
    pub fn reopen(folder: &Path) -> Result<(Store, Run)> {
        let header = read_header(folder)?;
        let mut store = Store::lock(folder, &header.id)?;
        let (run, intact_length) = read_run(folder, |_, launch| launch)?;
        let path = folder.join(LAUNCHES_FILE);
        store
            .launches
            .set_len(intact_length)
            .map_err(cannot("repair", &path))?;
        store.length = intact_length;
        if run.header.parallel != header.parallel {
            store.write_header(&run.header)?;
        }
        Ok((store, run))
    }

    fn lock(folder: &Path, id: &str) -> Result<Store> {
        let path = folder.join(LAUNCHES_FILE);
        let launches = File::options()
            .create(true)
            .append(true)
            .mode(FILE_MODE)
            .open(&path)
            .map_err(cannot("write", &path))?;
        // Some cluster file systems have no locks; that is no reason to refuse the run.
        if let Err(TryLockError::WouldBlock) = launches.try_lock() {
            bail!("another mpitrial is writing to {}", folder.display());
        }
        Ok(Store {
            folder: folder.to_owned(),
            id: id.to_owned(),
            launches,
            length: 0,
        })
    }

    /// Removes a new run that could not be written whole.
    pub fn discard(&self) {
        for file in [HEADER_FILE, LAUNCHES_FILE] {
            let _ = fs::remove_file(self.folder.join(file));
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes `run.json`, or replaces it.
    pub fn write_header(&self, header: &Header) -> Result<()> {
        let mut header = header.clone();
        masking::mask_header(&mut header);
        write_whole(&self.folder.join(HEADER_FILE), &masking::to_json(&header)?)
    }

    /// Writes a launch's attachments. Call it before [`Store::append`], and set [`Launch::has_attachments`].
    pub fn write_attachments(&self, launch: &Launch, attachments: &Attachments) -> Result<()> {
        write_whole(
            &attachments_path(&self.folder, launch),
            &masking::to_json(attachments)?,
        )
    }

    /// Writes a launch's output to its file in `logs/`.
    pub fn write_log(&self, launch: &Launch, text: &str) -> Result<()> {
        let path = self.folder.join("logs").join(file_stem(launch) + ".log");
        write_whole(&path, mask(text, Scope::Text).as_bytes())
    }

    /// Adds launches, and returns once they are on disk. If they do not fit, the file is left as it
    /// was.
    pub fn append(&mut self, launches: &[Launch]) -> Result<()> {
        let mut lines = Vec::new();
        for launch in launches {
            let mut launch = launch.clone();
            masking::mask_launch(&mut launch);
            let line = Line {
                run: &self.id,
                launch: &launch,
            };
            lines.extend(masking::to_json(&line)?);
            lines.push(b'\n');
        }
        if let Err(error) = self.write_lines(lines) {
            // If this fails too, readers pass over the torn line.
            let _ = self.launches.set_len(self.length);
            return Err(cannot("write", &self.folder.join(LAUNCHES_FILE))(error));
        }
        Ok(())
    }

    /// Appends lines and syncs them, after ending the file's last line if it lacks its newline.
    fn write_lines(&mut self, mut lines: Vec<u8>) -> io::Result<()> {
        if self.length > 0 && !ends_in_newline(&self.folder.join(LAUNCHES_FILE), self.length)? {
            lines.insert(0, b'\n');
        }
        self.launches.write_all(&lines)?;
        self.launches.sync_data()?;
        self.length += lines.len() as u64;
        Ok(())
    }
}

/// Whether a runner is writing to the run. It is always false on a file system without locks.
pub fn is_locked(folder: &Path) -> bool {
    let Ok(file) = File::open(folder.join(LAUNCHES_FILE)) else {
        return false;
    };
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// A random id of 16 hexadecimal digits.
pub fn new_id() -> String {
    // The standard library seeds this hasher from the operating system.
    let random = RandomState::new().hash_one(SystemTime::now());
    format!("{random:016x}")
}

fn ends_in_newline(path: &Path, length: u64) -> io::Result<bool> {
    let mut last = [0];
    File::open(path)?.read_exact_at(&mut last, length - 1)?;
    Ok(last == *b"\n")
}

/// The name of a launch's files in `side/` and `logs/`, without the extension.
fn file_stem(launch: &Launch) -> String {
    let mut stem = format!("cell{}-round{}", launch.cell, launch.round);
    if launch.attempt > 0 {
        stem += &format!("-try{}", launch.attempt + 1);
    }
    stem
}

fn attachments_path(folder: &Path, launch: &Launch) -> PathBuf {
    folder.join("side").join(file_stem(launch) + ".json")
}
