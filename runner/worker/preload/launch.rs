//! What `worker/exec.rs` has left in the program's environment for `libattach.so`.

use std::env;
use std::ffi::{CString, OsStr, OsString, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// What the worker has told this process about its launch.
pub struct Launch {
    /// The family of the cell's MPI, by its name.
    pub family: String,
    /// For each family, a symbol that only its library defines, and the family's name.
    pub family_marks: Vec<(CString, String)>,
    /// What comes before the major version in a version string, if the program must load the cell's
    /// major version.
    pub major_version_prefix: Option<String>,
    /// The path of the cell's MPI library.
    pub library: String,
    /// The first line of its version string.
    pub version: String,
    /// The path of `libobserver.so`.
    pub observer: CString,
    /// The JSON that is passed to the observer's `mpitrial_begin`.
    pub handover: CString,
    /// Our copy of the launcher's end of standard output, unless it has been closed.
    pub records: Option<c_int>,
    /// False for a process that got our variables but not our descriptor, such as a rank's helper.
    pub is_rank: bool,
}

impl Launch {
    /// Reads our variables and takes them out of the environment, so that whatever the program starts from now
    /// on runs as it would without us.
    pub fn take() -> Option<Launch> {
        if let Some(ours) = take_variable("MPITRIAL_PRELOADED") {
            remove_from_preload(&ours);
        }
        let family = take_variable("MPITRIAL_FAMILY");
        let marks = take_variable("MPITRIAL_FAMILY_MARKS");
        let prefix = take_variable("MPITRIAL_MAJOR_VERSION_PREFIX");
        let library = take_variable("MPITRIAL_RANK_LIBRARY");
        let version = take_variable("MPITRIAL_RANK_VERSION");
        let observer = take_variable("MPITRIAL_OBSERVER");
        let handover = take_variable("MPITRIAL_RANK");
        let records = take_variable("MPITRIAL_RECORDS")?.into_string().ok()?;

        let numbers: Vec<u64> = records
            .split(' ')
            .filter_map(|number| number.parse().ok())
            .collect();
        let [descriptor, device, inode, process] = numbers[..] else {
            return None;
        };
        let descriptor = descriptor as c_int;
        let is_intact = identity(descriptor) == Some((device, inode));
        Some(Launch {
            family: family?.into_string().ok()?,
            family_marks: parse_marks(marks?.to_str()?)?,
            major_version_prefix: prefix.and_then(|prefix| prefix.into_string().ok()),
            library: library?.into_string().ok()?,
            version: version?.into_string().ok()?,
            observer: CString::new(observer?.into_vec()).ok()?,
            handover: CString::new(handover?.into_vec()).ok()?,
            records: is_intact.then_some(descriptor),
            // The process that the launcher started is a rank whatever it has closed: the others will wait for it.
            is_rank: is_intact || process == u64::from(std::process::id()),
        })
    }
}

/// Reads a list of the form `symbol=name,symbol=name`.
fn parse_marks(list: &str) -> Option<Vec<(CString, String)>> {
    let mut marks = Vec::new();
    for entry in list.split(',') {
        let (symbol, family) = entry.split_once('=')?;
        marks.push((CString::new(symbol).ok()?, family.to_owned()));
    }
    Some(marks)
}

/// The device and the inode of an open file.
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    // SAFETY: all zeros is a valid `stat`, and the call only fills it in.
    unsafe {
        let mut file: libc::stat = std::mem::zeroed();
        if libc::fstat(descriptor, &mut file) != 0 {
            return None;
        }
        Some((file.st_dev as u64, file.st_ino as u64))
    }
}

fn take_variable(name: &str) -> Option<OsString> {
    let value = env::var_os(name)?;
    // SAFETY: this is inside `MPI_Init`, where MPI libraries change the environment too. Removing a variable
    // frees nothing that another thread could be reading.
    unsafe { env::remove_var(name) };
    Some(value)
}

/// Takes our libraries out of `LD_PRELOAD`. A wrapper may have added libraries of its own at either end,
/// and these stay.
fn remove_from_preload(ours: &OsStr) {
    let Some(preload) = env::var_os("LD_PRELOAD") else {
        return;
    };
    let ours = entries(ours);
    let mut kept = entries(&preload);
    kept.retain(|entry| !ours.contains(entry));
    // SAFETY: as in `take_variable`. The variable exists, so the list of variables is not moved.
    unsafe {
        if kept.is_empty() {
            env::remove_var("LD_PRELOAD");
        } else {
            env::set_var("LD_PRELOAD", OsStr::from_bytes(&kept.join(&b':')));
        }
    }
}

fn entries(list: &OsStr) -> Vec<&[u8]> {
    list.as_bytes().split(|&byte| byte == b':').collect()
}
