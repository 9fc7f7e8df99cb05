//! Makes room for the descriptors of hundreds of children, whose soft limit is often 1,024.
//!
//! Children must inherit the user's limit, since launchers that call `select` break above it. Setting it
//! back in each child would take a real `fork`, whose cost grows with the runner and would be part of a
//! program's times. So the limit is raised only for the moment of moving a descriptor above it.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

/// Descriptors below this number stay where they are. A serial run has no others.
const FIRST_MOVED: RawFd = 32;
/// The limit is raised no further than this, since each start of a child copies the table of descriptors.
const MAX_RAISED_LIMIT: rlim_t = 16_384;
/// How many descriptors are kept for everything but children.
const RESERVED: rlim_t = 256;
/// A child takes two pipes, both ends of a socket, and perhaps a file as its input.
const PER_CHILD: rlim_t = 5;

/// How many children there are descriptors for.
pub fn max_children() -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return 1;
    };
    let usable = raised_limit(soft, hard).saturating_sub(RESERVED);
    (usable / PER_CHILD).max(1) as usize
}

fn raised_limit(soft: rlim_t, hard: rlim_t) -> rlim_t {
    soft.max(hard.min(MAX_RAISED_LIMIT))
}

/// Gives a descriptor a number above the soft limit, if many are open and the hard limit allows it.
/// No child may be started meanwhile.
pub(super) fn move_above_limit(descriptor: OwnedFd) -> OwnedFd {
    if descriptor.as_raw_fd() < FIRST_MOVED {
        return descriptor;
    }
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return descriptor;
    };
    let raised = raised_limit(soft, hard);
    if raised == soft || setrlimit(Resource::RLIMIT_NOFILE, raised, hard).is_err() {
        return descriptor;
    }
    let copy = fcntl(&descriptor, FcntlArg::F_DUPFD_CLOEXEC(soft as RawFd));
    // Lowering a soft limit cannot fail.
    let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
    match copy {
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(copy) => unsafe { OwnedFd::from_raw_fd(copy) },
        Err(_) => descriptor,
    }
}
