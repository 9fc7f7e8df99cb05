//! Files that we keep open inside someone else's program, such as hardware counters and the
//! kernel's log. That program knows nothing of our descriptors, so each is checked before it is
//! used.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};

use crate::base::system::Unobserved;

/// The lowest descriptor that we use. It is high, so that the program gets the same descriptors as
/// it would without us.
const FIRST_DESCRIPTOR: i32 = 100;

/// An open file whose descriptor the program may close, and then reuse for a file of its own.
/// Once that has happened, the descriptor is neither read nor closed.
pub(super) struct HeldFile {
    file: ManuallyDrop<File>,
    identity: Identity,
}

/// What tells our file from another that has taken its descriptor.
#[derive(PartialEq)]
struct Identity {
    device: u64,
    inode: u64,
    /// Counters, event descriptors and timers share one inode, and differ only in their names.
    name: Option<PathBuf>,
}

impl Identity {
    fn of(file: &File) -> io::Result<Identity> {
        let status = file.metadata()?;
        let name = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        Ok(Identity {
            device: status.dev(),
            inode: status.ino(),
            name,
        })
    }
}

impl HeldFile {
    /// Moves the file to a high descriptor if it can, and notes the file's identity.
    pub fn new(mut file: File) -> io::Result<HeldFile> {
        if let Ok(copy) = fcntl(&file, FcntlArg::F_DUPFD_CLOEXEC(FIRST_DESCRIPTOR)) {
            // SAFETY: the descriptor is new, and nobody else's.
            file = unsafe { File::from_raw_fd(copy) };
        }
        let identity = Identity::of(&file)?;
        Ok(HeldFile {
            file: ManuallyDrop::new(file),
            identity,
        })
    }

    /// The file, provided that its descriptor still refers to it.
    pub fn get(&self) -> Result<&File, Unobserved> {
        match Identity::of(&self.file) {
            Ok(identity) if identity == self.identity => Ok(&self.file),
            _ => Err(Unobserved(
                "the program closed the descriptor that this was to be read from".to_owned(),
            )),
        }
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_that_has_taken_our_number_is_neither_used_nor_closed() {
        let held = HeldFile::new(File::open("/dev/zero").unwrap()).unwrap();
        let number = held.get().unwrap().as_raw_fd();
        let programs_file = tempfile::tempfile().unwrap();
        // SAFETY: the number is this test's, and `held` gives it up.
        let mut reused =
            unsafe { File::from_raw_fd(libc::dup2(programs_file.as_raw_fd(), number)) };
        assert!(held.get().is_err());
        drop(held);
        reused.write_all(b"still open").unwrap();
    }
}
