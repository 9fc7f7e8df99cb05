//! Our own standard input, which a program's launches get if it is a file that each can read anew.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The file that standard input was redirected from, unless it has no name or was partly read, as by a
/// shell's `while read` loop.
pub fn redirected_file() -> Option<PathBuf> {
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let opened = input.metadata().ok()?;
    if !opened.is_file() || opened.len() == 0 || input.stream_position().ok()? != 0 {
        return None;
    }
    let path = std::fs::read_link("/proc/self/fd/0").ok()?;
    let named = path.metadata().ok()?;
    (named.dev() == opened.dev() && named.ino() == opened.ino()).then_some(path)
}
