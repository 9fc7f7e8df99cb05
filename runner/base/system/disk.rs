//! Copies files so that the disk is idle when a measurement begins.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// A larger copy is written back to the disk at once.
const MAX_UNSYNCED_BYTES: u64 = 1 << 20;

/// Copies a file with its time of modification. A large copy is on the disk when this returns, so that
/// writing it back does not fall into the time that is measured next.
pub fn copy_and_write_back(original: &Path, to: &Path) -> io::Result<()> {
    let bytes = fs::copy(original, to)?;
    let copy = File::open(to)?;
    copy.set_modified(original.metadata()?.modified()?)?;
    if bytes > MAX_UNSYNCED_BYTES {
        copy.sync_data()?;
    }
    Ok(())
}
