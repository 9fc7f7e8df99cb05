//! Descriptors that are handed to a program, which may close them and reuse their numbers.
//!
//! The calls go to `libc`, since `nix` takes only descriptors that are known to be open.

use std::os::fd::RawFd;

use serde::{Deserialize, Serialize};

/// Copies get numbers from this one up, above those that scripts use.
const FIRST_NUMBER: RawFd = 100;
/// Where the search for another descriptor of the same file ends.
const LAST_NUMBER: RawFd = 1023;

/// A descriptor that outlasts `exec`, with the identity of its file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    pub number: RawFd,
    pub device: u64,
    pub inode: u64,
}

impl Inherited {
    /// Duplicates a descriptor for a program to inherit.
    pub fn copy_of(descriptor: RawFd) -> Option<Inherited> {
        // SAFETY: the call takes only numbers.
        Inherited::at(unsafe { libc::fcntl(descriptor, libc::F_DUPFD, FIRST_NUMBER) })
    }

    /// The file that a number stands for now, if it is open.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn at(number: RawFd) -> Option<Inherited> {
        // SAFETY: all zeros is a valid `stat`, and the call only fills it in.
        unsafe {
            let mut file: libc::stat = std::mem::zeroed();
            if libc::fstat(number, &mut file) != 0 {
                return None;
            }
            Some(Inherited {
                number,
                device: file.st_dev as u64,
                inode: file.st_ino as u64,
            })
        }
    }

    /// Whether the number still stands for our file.
    pub fn is_intact(self) -> bool {
        Inherited::at(self.number) == Some(self)
    }

    /// This descriptor if it is intact, or else one of the program's for the same file.
    pub fn find(self) -> Option<RawFd> {
        let mut candidates = [self.number]
            .into_iter()
            .chain(libc::STDOUT_FILENO..=LAST_NUMBER);
        candidates.find(|&number| Inherited { number, ..self }.is_intact())
    }

    /// Keeps the descriptor from the programs that this one starts.
    pub fn close_on_exec(self) {
        if self.is_intact() {
            // SAFETY: the call takes only numbers.
            unsafe { libc::fcntl(self.number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}
