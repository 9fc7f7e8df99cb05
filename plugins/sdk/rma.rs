//! One-sided communication between two ranks.
//!
//! An [`Rma`] owns the window and all memory that its operations touch, and completes them before each
//! method returns. That makes it safe, and leaves nothing but MPI calls in its loops.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi;

use super::comm::OwnedComm;
use super::memory::{PAGE, next_page};
use super::optional::skip_on_error;
use super::{Context, Datatype, Error, Link, Memory, Result};

/// Sums are with `MPI_SUM`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Put,
    Get,
    Accumulate,
    GetAccumulate,
    /// Of one element.
    FetchAndOp,
    /// Of one integer.
    CompareAndSwap,
}

/// What surrounds or ends an epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Synchronisation {
    /// `MPI_Win_flush`, under a lock that is taken once.
    Flush,
    /// `MPI_Win_flush_local`, likewise.
    FlushLocal,
    /// A shared `MPI_Win_lock`, and `MPI_Win_unlock`.
    Lock,
    LockAll,
    Fence,
    /// Post, start, complete and wait.
    Pscw,
}

impl Synchronisation {
    /// Whether the target takes part in each epoch.
    pub fn is_active(self) -> bool {
        matches!(self, Synchronisation::Fence | Synchronisation::Pscw)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowKind {
    /// `MPI_Win_allocate`: the memory is the library's. It is used from the start of a page.
    Allocate,
    /// The same, but it is used from its base, wherever in a page the library has put that.
    AllocateUnaligned,
    /// `MPI_Win_create`.
    Create,
    /// `MPI_Win_create_dynamic` and `MPI_Win_attach`.
    Dynamic,
}

impl WindowKind {
    fn has_library_memory(self) -> bool {
        matches!(self, WindowKind::Allocate | WindowKind::AllocateUnaligned)
    }
}

/// What an epoch is. The same at both ends.
#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    pub access: Access,
    pub synchronisation: Synchronisation,
    pub datatype: Datatype,
    /// In one operation.
    pub elements: usize,
    /// Each has a place of its own in every buffer, one after the other.
    pub operations: usize,
    /// Whether both ranks access each other in the same epoch.
    pub both_ways: bool,
}

/// One of an [`Rma`]'s buffers. Those that its operation does not use are empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RmaBuffer {
    /// What the peer accesses.
    Exposed,
    /// What is put, added or swapped in.
    Operand,
    /// What `CompareAndSwap` looks for.
    Compare,
    /// What is fetched.
    Fetched,
}

pub struct Rma {
    raw: ffi::MPI_Win,
    epoch: Epoch,
    kind: WindowKind,
    /// In the order of [`RmaBuffer`].
    buffers: [Memory; 4],
    peer: c_int,
    peer_group: ffi::MPI_Group,
    /// Of the peer's exposed memory in its window.
    displacement: ffi::MPI_Aint,
    is_open: bool,
    comm: OwnedComm,
}

const SHARED: c_int = ffi::MPI_LOCK_SHARED as c_int;

impl Rma {
    /// Collective over the link's two ends, as dropping it is. Both skip if one cannot have its memory or window,
    /// and both fail unless they give the same kind and epoch.
    pub fn new(context: &Context, link: Link, kind: WindowKind, epoch: Epoch) -> Result<Rma> {
        let owned = OwnedComm::pair(link);
        let comm = owned.0;
        // Each end writes into the other's window as far as its own epoch reaches.
        comm.require_same(&format!("a window of the kind {kind:?} with {epoch:?}"))?;
        let (bytes, mut buffers) = comm.agree(allocate(context, kind, epoch))?;
        // SAFETY: the window is freed before its memory. What the library allocates has a page to spare.
        unsafe {
            let (mut raw, info, mut start) = (
                ffi::RSMPI_WIN_NULL,
                ffi::RSMPI_INFO_NULL,
                buffers[0].address(),
            );
            let length = bytes as ffi::MPI_Aint;
            let code = owned.returning_errors(|| match kind {
                WindowKind::Allocate | WindowKind::AllocateUnaligned => {
                    let padded = (bytes + PAGE).next_multiple_of(PAGE) as ffi::MPI_Aint;
                    ffi::MPI_Win_allocate(
                        padded,
                        1,
                        info,
                        comm.raw,
                        (&raw mut start).cast(),
                        &mut raw,
                    )
                }
                WindowKind::Create => {
                    ffi::MPI_Win_create(start.cast(), length, 1, info, comm.raw, &mut raw)
                }
                WindowKind::Dynamic => ffi::MPI_Win_create_dynamic(info, comm.raw, &mut raw),
            });
            // A window that only one end got is left alone: freeing it would wait for the other.
            comm.agree(skip_on_error("such a window", code))?;
            if kind == WindowKind::Allocate {
                buffers[0] = Memory::within(next_page(start), bytes);
            } else if kind == WindowKind::AllocateUnaligned {
                buffers[0] = Memory::within(start, bytes);
            } else if kind == WindowKind::Dynamic {
                ffi::MPI_Win_attach(raw, start.cast(), length.max(1));
                start = null_mut();
            }
            let (own, mut both) = (
                (buffers[0].address().addr() - start.addr()) as u64,
                [[0; 8]; 2],
            );
            comm.all_gather(Datatype::Byte, &own.to_le_bytes(), both.as_flattened_mut());
            let peer = comm.rank as c_int ^ 1;
            let (peer_group, displacement) = (
                comm.group(&[peer]),
                u64::from_le_bytes(both[peer as usize]) as _,
            );
            Ok(Rma {
                raw,
                epoch,
                kind,
                buffers,
                peer,
                peer_group,
                displacement,
                is_open: false,
                comm: owned,
            })
        }
    }

    /// As [`Memory::write`], for a whole buffer. Not between `open` and `close`.
    pub fn write(&mut self, buffer: RmaBuffer, fill: impl FnOnce(&mut [u8])) {
        self.locally(buffer, |memory| memory.write(0..memory.bytes(), fill));
    }

    /// As [`Memory::read`], likewise.
    pub fn read<T>(&mut self, buffer: RmaBuffer, look: impl FnOnce(&[u8]) -> T) -> T {
        self.locally(buffer, |memory| memory.read(0..memory.bytes(), look))
    }

    /// The lock makes the window's public and private copies agree, where a library keeps two.
    fn locally<T>(&mut self, buffer: RmaBuffer, touch: impl FnOnce(&mut Memory) -> T) -> T {
        assert!(!self.is_open, "the peer may be using the window");
        // SAFETY: the window is live, and no epoch is open.
        unsafe { ffi::MPI_Win_lock(ffi::MPI_LOCK_EXCLUSIVE as c_int, self.peer ^ 1, 0, self.raw) };
        let result = touch(&mut self.buffers[buffer as usize]);
        // SAFETY: as above.
        unsafe { ffi::MPI_Win_unlock(self.peer ^ 1, self.raw) };
        result
    }

    /// Both ends call this before their epochs. It does nothing if the window is open already.
    pub fn open(&mut self) {
        if std::mem::replace(&mut self.is_open, true) {
            return;
        }
        self.comm.0.barrier();
        // SAFETY: the window is live.
        unsafe {
            match self.epoch.synchronisation {
                Synchronisation::Flush | Synchronisation::FlushLocal => {
                    ffi::MPI_Win_lock(SHARED, self.peer, 0, self.raw)
                }
                Synchronisation::Fence => ffi::MPI_Win_fence(0, self.raw),
                _ => 0,
            }
        };
    }

    /// Both ends call this after their epochs, all of which are then complete everywhere.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_open, false) {
            return;
        }
        // SAFETY: the window is live.
        unsafe {
            match self.epoch.synchronisation {
                Synchronisation::Flush | Synchronisation::FlushLocal => {
                    ffi::MPI_Win_unlock(self.peer, self.raw)
                }
                Synchronisation::Fence => {
                    ffi::MPI_Win_fence(ffi::MPI_MODE_NOSUCCEED as c_int, self.raw)
                }
                _ => 0,
            }
        };
        self.comm.0.barrier();
    }

    /// The target's part in one epoch of the peer's, if it has one.
    pub fn serve(&mut self) {
        assert!(self.is_open, "the window is not open");
        // SAFETY: the window and the group are live.
        unsafe {
            if self.epoch.synchronisation == Synchronisation::Fence {
                ffi::MPI_Win_fence(0, self.raw);
            } else if self.epoch.synchronisation == Synchronisation::Pscw {
                ffi::MPI_Win_post(self.peer_group, 0, self.raw);
                ffi::MPI_Win_wait(self.raw);
            }
        }
    }

    /// So many epochs as the origin.
    pub fn access(&mut self, epochs: u64) {
        assert!(self.is_open, "the window is not open");
        let (n, kind, peer, win) = (
            self.epoch.elements as c_int,
            self.epoch.datatype.raw(),
            self.peer,
            self.raw,
        );
        let [_, operand, compare, fetched] = self
            .buffers
            .each_ref()
            .map(|memory| memory.address().cast::<c_void>());
        let base = self.displacement;
        // SAFETY: `allocate` gave each operation a place in the buffers that it uses, at both ends, and `repeat`
        // completes it before they are given back.
        unsafe {
            let (sum, there) = (ffi::RSMPI_SUM, move |at: usize| base + at as ffi::MPI_Aint);
            match self.epoch.access {
                Access::Put => self.repeat(epochs, move |at| {
                    ffi::MPI_Put(operand.add(at), n, kind, peer, there(at), n, kind, win)
                }),
                Access::Get => self.repeat(epochs, move |at| {
                    ffi::MPI_Get(fetched.add(at), n, kind, peer, there(at), n, kind, win)
                }),
                Access::Accumulate => self.repeat(epochs, move |at| {
                    ffi::MPI_Accumulate(
                        operand.add(at),
                        n,
                        kind,
                        peer,
                        there(at),
                        n,
                        kind,
                        sum,
                        win,
                    )
                }),
                Access::GetAccumulate => self.repeat(epochs, move |at| {
                    let (from, into) = (operand.add(at), fetched.add(at));
                    ffi::MPI_Get_accumulate(
                        from,
                        n,
                        kind,
                        into,
                        n,
                        kind,
                        peer,
                        there(at),
                        n,
                        kind,
                        sum,
                        win,
                    )
                }),
                Access::FetchAndOp => self.repeat(epochs, move |at| {
                    ffi::MPI_Fetch_and_op(
                        operand.add(at),
                        fetched.add(at),
                        kind,
                        peer,
                        there(at),
                        sum,
                        win,
                    )
                }),
                Access::CompareAndSwap => self.repeat(epochs, move |at| {
                    let (from, expected, into) =
                        (operand.add(at), compare.add(at), fetched.add(at));
                    ffi::MPI_Compare_and_swap(from, expected, into, kind, peer, there(at), win)
                }),
            }
        }
    }

    /// `operation` gets its offset in the buffers.
    #[inline]
    fn repeat(&mut self, epochs: u64, operation: impl Fn(usize) -> c_int) {
        let Epoch {
            synchronisation,
            datatype,
            elements,
            operations,
            both_ways,
            ..
        } = self.epoch;
        let (bytes, peer, group, win) = (
            elements * datatype.bytes(),
            self.peer,
            self.peer_group,
            self.raw,
        );
        // A put within a host takes a few nanoseconds, so each kind has a loop of its own, without a branch.
        macro_rules! epochs {
            ([$($before:expr),*], [$($after:expr),*]) => {
                for _ in 0..epochs {
                    $($before;)*
                    (0..operations).for_each(|index| _ = operation(index * bytes));
                    $($after;)*
                }
            };
        }
        // SAFETY: the window and the group are live.
        unsafe {
            match synchronisation {
                Synchronisation::Flush if operations == 1 => {
                    for _ in 0..epochs {
                        operation(0);
                        ffi::MPI_Win_flush(peer, win);
                    }
                }
                Synchronisation::Flush => epochs!([], [ffi::MPI_Win_flush(peer, win)]),
                Synchronisation::FlushLocal => {
                    epochs!([], [ffi::MPI_Win_flush_local(peer, win)]);
                    ffi::MPI_Win_flush(peer, win);
                }
                Synchronisation::Lock => {
                    epochs!(
                        [ffi::MPI_Win_lock(SHARED, peer, 0, win)],
                        [ffi::MPI_Win_unlock(peer, win)]
                    )
                }
                Synchronisation::LockAll => {
                    epochs!(
                        [ffi::MPI_Win_lock_all(0, win)],
                        [ffi::MPI_Win_unlock_all(win)]
                    )
                }
                Synchronisation::Fence => epochs!([], [ffi::MPI_Win_fence(0, win)]),
                Synchronisation::Pscw if both_ways => epochs!(
                    [
                        ffi::MPI_Win_post(group, 0, win),
                        ffi::MPI_Win_start(group, 0, win)
                    ],
                    [ffi::MPI_Win_complete(win), ffi::MPI_Win_wait(win)]
                ),
                Synchronisation::Pscw => {
                    epochs!(
                        [ffi::MPI_Win_start(group, 0, win)],
                        [ffi::MPI_Win_complete(win)]
                    )
                }
            }
        }
    }
}

impl Drop for Rma {
    fn drop(&mut self) {
        self.close();
        // SAFETY: all three are ours, and no epoch is open.
        unsafe {
            if self.kind == WindowKind::Dynamic {
                ffi::MPI_Win_detach(self.raw, self.buffers[0].address().cast());
            }
            ffi::MPI_Win_free(&mut self.raw);
            ffi::MPI_Group_free(&mut self.peer_group);
        }
    }
}

/// The bytes of an epoch, and the buffers. The exposed one is still empty if the library is to allocate it.
fn allocate(context: &Context, kind: WindowKind, epoch: Epoch) -> Result<(usize, [Memory; 4])> {
    let Epoch {
        access,
        datatype,
        elements,
        operations,
        ..
    } = epoch;
    assert!(elements == 1 || !matches!(access, Access::FetchAndOp | Access::CompareAndSwap));
    if kind.has_library_memory() && context.places_memory() {
        return Err(Error::skip(
            "MPI_Win_allocate chooses its own memory: set params.window_kind to create or dynamic",
        ));
    }
    if c_int::try_from(elements).is_err() {
        return Err(Error::skip(format!(
            "{elements} elements are more than an MPI count holds"
        )));
    }
    let bytes = (elements * datatype.bytes()).saturating_mul(operations);
    let fetches = !matches!(access, Access::Put | Access::Accumulate);
    let used = [
        access != Access::Get,
        access == Access::CompareAndSwap,
        fetches,
    ];
    // A target may copy what it is to add, and what it is to send back.
    let scratch = if matches!(access, Access::Put | Access::Get) {
        0
    } else {
        2
    };
    context.needs_memory(
        (bytes as u64).saturating_mul(1 + scratch + used.map(u64::from).iter().sum::<u64>()),
    )?;
    let memory = |is_used: bool| Memory::new(context, if is_used { bytes } else { 0 });
    Ok((
        bytes,
        [
            memory(!kind.has_library_memory())?,
            memory(used[0])?,
            memory(used[1])?,
            memory(used[2])?,
        ],
    ))
}
