//! The run folder: what was planned (`run.json`), what each launch gave (`launches.jsonl`), and
//! bulky extras in `side/` and `logs/`. Everything else is derived from these.
//!
//! Secrets are masked in all that is written, and again in all that is read, since a run may have been stored by a
//! process that did not know them.

pub mod masking;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};
use serde::{Deserialize, Serialize};

use crate::files::{FILE_MODE, cannot, create_folders, hash, write_whole};
use crate::model::{Attachments, FORMAT, Fault, Header, Launch};
use crate::text::secrets::{Scope, mask, mask_output};
use crate::text::units::plural;

pub const HEADER_FILE: &str = "run.json";
const LAUNCHES_FILE: &str = "launches.jsonl";

#[derive(Debug, Clone, Default)]
pub struct Run {
    pub folder: PathBuf,
    pub header: Header,
    /// In the order in which they finished.
    pub launches: Vec<Launch>,
    /// What the reader had to pass over, for the user.
    pub warnings: Vec<String>,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Run> {
        Run::open_keeping(folder, |_, launch| launch)
    }

    /// Holds only what `keep` leaves of each launch, so that the whole run is never in memory.
    pub fn open_keeping(folder: &Path, keep: impl FnMut(&Header, Launch) -> Launch) -> Result<Run> {
        Ok(read(folder, keep)?.0)
    }

    /// See [`Launch::excuses`].
    pub fn excuse_last_if(&mut self, excuses: bool) {
        if let Some(last) = self.launches.last_mut()
            && excuses
            && matches!(last.fault, Some(Fault::Crash | Fault::Timeout))
        {
            last.fault = Some(Fault::Machine);
        }
    }

    pub fn side(&self, launch: &Launch) -> Result<Attachments> {
        if !launch.side {
            return Ok(Attachments::default());
        }
        let path = side_path(&self.folder, launch);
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
    length: u64,
}

impl Store {
    /// Refuses a folder that holds a run. A header without an id is stored with a new one.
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
        let mut store = Store::lock(folder, &read_header(folder)?.id)?;
        let (run, whole) = read(folder, |_, launch| launch)?;
        let path = folder.join(LAUNCHES_FILE);
        store
            .launches
            .set_len(whole)
            .map_err(cannot("repair", &path))?;
        store.length = whole;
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

    pub fn write_header(&self, header: &Header) -> Result<()> {
        let mut header = header.clone();
        masking::mask_header(&mut header);
        write_whole(&self.folder.join(HEADER_FILE), &masking::to_json(&header)?)
    }

    /// Call it before [`Store::append`], and set [`Launch::side`].
    pub fn write_side(&self, launch: &Launch, side: &Attachments) -> Result<()> {
        write_whole(&side_path(&self.folder, launch), &masking::to_json(side)?)
    }

    pub fn write_log(&self, launch: &Launch, text: &str) -> Result<()> {
        write_whole(
            &self.folder.join("logs").join(stem(launch) + ".log"),
            mask(text, Scope::Text).as_bytes(),
        )
    }

    /// Returns once the launches are on disk. If they do not fit, the file is left as it was.
    pub fn append(&mut self, launches: &[Launch]) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            run: &'a str,
            #[serde(flatten)]
            launch: &'a Launch,
        }

        let mut lines = Vec::new();
        for launch in launches {
            let mut launch = launch.clone();
            masking::mask_launch(&mut launch);
            lines.extend(masking::to_json(&Line {
                run: &self.id,
                launch: &launch,
            })?);
            lines.push(b'\n');
        }
        let mut write = || {
            if self.length > 0 && !ends_in_newline(&self.folder.join(LAUNCHES_FILE), self.length)? {
                lines.insert(0, b'\n');
            }
            self.launches.write_all(&lines)?;
            self.launches.sync_data()
        };
        if let Err(error) = write() {
            // If this fails too, readers pass over the torn line.
            let _ = self.launches.set_len(self.length);
            return Err(cannot("write", &self.folder.join(LAUNCHES_FILE))(error));
        }
        self.length += lines.len() as u64;
        Ok(())
    }
}

/// Whether a runner is writing to the run. Never, on a file system without locks.
pub fn is_locked(folder: &Path) -> bool {
    let file = File::open(folder.join(LAUNCHES_FILE));
    file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn new_id() -> String {
    use std::hash::BuildHasher;
    // The standard library seeds this from the operating system.
    format!(
        "{:016x}",
        std::hash::RandomState::new().hash_one(std::time::SystemTime::now())
    )
}

fn ends_in_newline(path: &Path, length: u64) -> io::Result<bool> {
    let mut last = [0];
    std::os::unix::fs::FileExt::read_exact_at(&File::open(path)?, &mut last, length - 1)?;
    Ok(last == *b"\n")
}

fn stem(launch: &Launch) -> String {
    let again = if launch.attempt > 0 {
        format!("-try{}", launch.attempt + 1)
    } else {
        String::new()
    };
    format!("cell{}-round{}{again}", launch.cell, launch.round)
}

fn side_path(folder: &Path, launch: &Launch) -> PathBuf {
    folder.join("side").join(stem(launch) + ".json")
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn read_header(folder: &Path) -> Result<Header> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }

    let path = folder.join(HEADER_FILE);
    if !path.exists() {
        let lack = if folder.exists() {
            format!("it has no {HEADER_FILE}")
        } else {
            "it does not exist".into()
        };
        bail!("{} is not a run folder: {lack}", folder.display());
    }
    let bytes = fs::read(&path).map_err(cannot("read", &path))?;
    let damaged = |error: serde_json::Error| miette!("{}: {error}", path.display());
    let Version { format } = serde_json::from_slice(without_bom(&bytes)).map_err(damaged)?;
    if !(1..=FORMAT).contains(&format) {
        bail!(
            help = "upgrade mpitrial",
            "{} has format {format}, and this mpitrial reads formats 1 to {FORMAT}",
            path.display()
        );
    }
    let mut header: Header = serde_json::from_slice(without_bom(&bytes)).map_err(damaged)?;
    if header.id.is_empty() {
        // Format 1 has none. These stay as they are when a run is resumed or shrunk to a baseline.
        let facts = header
            .provenance
            .iter()
            .filter(|(key, _)| !key.starts_with("resumed."));
        let lasting = (
            &header.name,
            &header.started,
            header.seed,
            &header.labels,
            Vec::from_iter(facts),
        );
        header.id = hash([serde_json::json!(lasting).to_string()])[..16].to_owned();
    }
    if let Some(cell) = header
        .cells
        .iter()
        .position(|cell| header.kernel_of(cell).is_none())
    {
        bail!(
            "{}: the kernel of cell {cell} is not described",
            path.display()
        );
    }
    if header
        .health
        .as_ref()
        .is_some_and(|health| !health.fits(header.cells.len()))
    {
        bail!(
            "{}: `health` names a host or a cell that the run lacks",
            path.display()
        );
    }
    masking::mask_header(&mut header);
    masking::mask_all_fields(&mut header)?;
    Ok(header)
}

/// Parsing leaves room for four in each list, which in a run of many small launches is a third of its memory.
fn tight(mut launch: Launch) -> Launch {
    // Shrinking in place would leave holes that the next launch's lists do not fit into.
    fn moved<T>(list: &mut Vec<T>) {
        let mut exact = Vec::with_capacity(list.len());
        exact.append(list);
        *list = exact;
    }
    launch
        .sizes
        .iter_mut()
        .for_each(|measurement| moved(&mut measurement.series));
    launch.run = String::new();
    moved(&mut launch.sizes);
    moved(&mut launch.evidence);
    launch
}

fn is_of(header: &Header, launch: &Launch) -> bool {
    launch.run == header.id || (header.format == 1 && launch.run.is_empty())
}

/// The run, and the length of the undamaged part of its launches.
fn read(folder: &Path, mut keep: impl FnMut(&Header, Launch) -> Launch) -> Result<(Run, u64)> {
    let mut run = Run {
        folder: folder.to_owned(),
        header: read_header(folder)?,
        ..Run::default()
    };
    let path = folder.join(LAUNCHES_FILE);
    let mut reader =
        BufReader::with_capacity(1 << 16, File::open(&path).map_err(cannot("read", &path))?);
    let (mut line, mut whole) = (Vec::new(), 0);
    let (mut seen, mut strays) = (HashSet::new(), Vec::new());
    for number in 1.. {
        line.clear();
        if reader
            .read_until(b'\n', &mut line)
            .map_err(cannot("read", &path))?
            == 0
        {
            break;
        }
        let place = || format!("{}:{number}", path.display());
        match serde_json::from_slice::<Launch>(&mask_output(without_bom(&line))) {
            Ok(launch) if !is_of(&run.header, &launch) => strays.push(number),
            Ok(launch) if launch.cell >= run.header.cells.len() || launch.round == 0 => {
                bail!(
                    "{}: the run has no cell {} in round {}",
                    place(),
                    launch.cell,
                    launch.round
                )
            }
            Ok(launch) if !seen.insert((launch.cell, launch.round, launch.attempt)) => {
                strays.push(number)
            }
            Ok(mut launch) => {
                masking::mask_launch(&mut launch);
                run.excuse_last_if(launch.excuses);
                run.launches.push(tight(keep(&run.header, launch)));
            }
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) if !line.ends_with(b"\n") => {
                run.warnings.push(format!(
                    "{}: the last line is torn, so its launch is left out",
                    place()
                ));
                break;
            }
            Err(error) => bail!("{}: not a launch: {error}", place()),
        }
        whole += line.len() as u64;
    }
    if let Some(first) = strays.first() {
        let (path, lines) = (path.display(), plural(strays.len(), "line"));
        run.warnings.push(format!(
            "{path}:{first}: left out {lines} of another run, or repeating a launch"
        ));
    }
    Ok((run, whole))
}
