//! Looks at mpitrial's own standard input. A measured program gets that input only if it is a file,
//! which each launch can read anew.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::suite::plan::Plan;

/// The file that standard input was redirected from, unless it has no name or was partly read, as by a
/// shell's `while read` loop.
pub fn redirected_file() -> Option<PathBuf> {
    let descriptor = io::stdin().as_fd().try_clone_to_owned().ok()?;
    let mut input = File::from(descriptor);
    let opened = input.metadata().ok()?;
    if !opened.is_file() || opened.len() == 0 || input.stream_position().ok()? != 0 {
        return None;
    }
    let path = std::fs::read_link("/proc/self/fd/0").ok()?;
    let named = path.metadata().ok()?;
    let is_same_file = named.dev() == opened.dev() && named.ino() == opened.ino();
    is_same_file.then_some(path)
}

/// A warning if standard input holds data that one of the plan's programs will not get.
pub fn unused_input_warning(plan: &Plan) -> Option<String> {
    if !has_unread_data() {
        return None;
    }
    let file = redirected_file();
    for program in plan.programs() {
        let plugin = program.plugin;
        let Some(own) = program.stdin() else {
            return Some(format!(
                "standard input is not passed on to {plugin}, since each launch must read it anew; \
                 redirect a file with `< FILE`, or name it as `stdin` in [plugin.{plugin}]"
            ));
        };
        if own.canonicalize().ok() != file || file.is_none() {
            return Some(format!(
                "standard input is not passed on to {plugin}, which reads {}",
                own.display()
            ));
        }
    }
    None
}

fn has_unread_data() -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request only writes one `int`.
    let is_known = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &mut bytes) } == 0;
    is_known && bytes > 0 && !io::stdin().is_terminal()
}
