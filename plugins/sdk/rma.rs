//! One-sided communication between two ranks.
//!
//! An [`Rma`] owns the window and all memory that its operations touch, and completes them before
//! each method returns. That makes it safe, and leaves nothing but MPI calls in its loops.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi;

use super::comm::OwnedComm;
use super::memory::{next_page, page_size};
use super::optional::skip_on_error;
use super::{
    Access, Context, Datatype, Epoch, Error, Link, Memory, Result, Synchronisation, WindowKind,
};

/// One of an [`Rma`]'s buffers. A buffer that the epoch's operation does not use is empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RmaBuffer {
    /// The memory that the peer accesses.
    Exposed,
    /// The data that is put, added or swapped in.
    Operand,
    /// The value that `CompareAndSwap` expects at the target.
    Compare,
    /// The data that is fetched from the target.
    Fetched,
}

/// An MPI window between two ranks, with all the memory that its operations touch.
///
/// Fill the buffers with [`write`](Rma::write), and [`open`](Rma::open) the window at both ends.
/// The origin then calls [`access`](Rma::access), and the target [`serve`](Rma::serve). After
/// [`close`](Rma::close), check the buffers with [`read`](Rma::read).
pub struct Rma {
    raw: ffi::MPI_Win,
    epoch: Epoch,
    kind: WindowKind,
    /// The buffers, in the order of [`RmaBuffer`].
    buffers: [Memory; 4],
    peer: c_int,
    peer_group: ffi::MPI_Group,
    /// Where the peer's exposed memory begins in its window.
    displacement: ffi::MPI_Aint,
    is_open: bool,
    comm: OwnedComm,
}

const SHARED: c_int = ffi::MPI_LOCK_SHARED as c_int;

impl Rma {
    /// Allocates the buffers and creates the window. This is collective over the link's two ends,
    /// and so is dropping the value.
    ///
    /// Both ends skip if one cannot have its memory or window, and both fail unless they give the
    /// same kind and epoch.
    pub fn new(context: &Context, link: Link, kind: WindowKind, epoch: Epoch) -> Result<Rma> {
        let owned = OwnedComm::pair(link);
        let comm = owned.0;
        // Each end writes into the other's window as far as its own epoch reaches.
        comm.require_same(&format!("a window of the kind {kind:?} with {epoch:?}"))?;
        let (bytes, mut buffers) = comm.agree(allocate(context, kind, epoch))?;
        let exposed = &mut buffers[RmaBuffer::Exposed as usize];
        // SAFETY: the window is freed before its memory.
        let (raw, own_displacement) = unsafe { create_window(&owned, kind, bytes, exposed) }?;

        let mut displacements = [[0; 8]; 2];
        comm.all_gather(
            Datatype::Byte,
            &own_displacement.to_le_bytes(),
            displacements.as_flattened_mut(),
        );
        let peer = comm.rank as c_int ^ 1;
        Ok(Rma {
            raw,
            epoch,
            kind,
            buffers,
            peer,
            peer_group: comm.group(&[peer]),
            displacement: u64::from_le_bytes(displacements[peer as usize]) as ffi::MPI_Aint,
            is_open: false,
            comm: owned,
        })
    }

    /// Lets `fill` write a whole buffer, as [`Memory::write`] does. Panics while the window is
    /// open.
    pub fn write(&mut self, buffer: RmaBuffer, fill: impl FnOnce(&mut [u8])) {
        self.locally(buffer, |memory| memory.write(0..memory.bytes(), fill));
    }

    /// Lets `look` read a whole buffer, as [`Memory::read`] does. Panics while the window is open.
    pub fn read<T>(&mut self, buffer: RmaBuffer, look: impl FnOnce(&[u8]) -> T) -> T {
        self.locally(buffer, |memory| memory.read(0..memory.bytes(), look))
    }

    /// Calls `touch` with a buffer, under a lock on this rank's own window. The lock makes the
    /// window's public and private copies agree, where a library keeps two.
    fn locally<T>(&mut self, buffer: RmaBuffer, touch: impl FnOnce(&mut Memory) -> T) -> T {
        assert!(!self.is_open, "the peer may be using the window");
        // SAFETY: the window is live, and no epoch is open.
        unsafe { ffi::MPI_Win_lock(ffi::MPI_LOCK_EXCLUSIVE as c_int, self.peer ^ 1, 0, self.raw) };
        let result = touch(&mut self.buffers[buffer as usize]);
        // SAFETY: as above.
        unsafe { ffi::MPI_Win_unlock(self.peer ^ 1, self.raw) };
        result
    }

    /// Opens the window for epochs. Both ends must call this. It does nothing if the window is open
    /// already.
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

    /// Closes the window, which completes all epochs at both ends. Both ends must call this. It
    /// does nothing if the window is not open.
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

    /// Does the target's part in one of the peer's epochs. A passive target has no part, so then
    /// nothing happens. Panics unless the window is open.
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

    /// Does `epochs` epochs as the origin. Panics unless the window is open.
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
        // SAFETY: `allocate` gave each operation a place in the buffers that it uses, at both ends,
        // and `repeat` completes it before they are given back.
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

    /// Does `epochs` epochs with their synchronisation. `operation` gets its offset in the buffers.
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
        // A put within a host takes a few nanoseconds, so each kind has a loop of its own, without
        // a branch.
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

/// Creates a window of `bytes` at both ends of `pair`. If the library allocates the memory, that
/// replaces `exposed`. Returns the window, and the displacement of the exposed memory in it.
///
/// # Safety
/// The window must be freed before `exposed` is dropped, and `exposed` not be used after that.
unsafe fn create_window(
    pair: &OwnedComm,
    kind: WindowKind,
    bytes: usize,
    exposed: &mut Memory,
) -> Result<(ffi::MPI_Win, u64)> {
    let comm = pair.0;
    let length = bytes as ffi::MPI_Aint;
    let mut base = exposed.address();
    // SAFETY: the caller keeps the memory alive. What the library allocates has a page to spare.
    unsafe {
        let mut raw = ffi::RSMPI_WIN_NULL;
        let info = ffi::RSMPI_INFO_NULL;
        let code = pair.returning_errors(|| match kind {
            WindowKind::Allocate | WindowKind::AllocateUnaligned => {
                let page = page_size();
                let padded = (bytes + page).next_multiple_of(page) as ffi::MPI_Aint;
                ffi::MPI_Win_allocate(padded, 1, info, comm.raw, (&raw mut base).cast(), &mut raw)
            }
            WindowKind::Create => {
                ffi::MPI_Win_create(base.cast(), length, 1, info, comm.raw, &mut raw)
            }
            WindowKind::Dynamic => ffi::MPI_Win_create_dynamic(info, comm.raw, &mut raw),
        });
        // A window that only one end got is left alone: freeing it would wait for the other.
        comm.agree(skip_on_error("such a window", code))?;
        match kind {
            WindowKind::Allocate => *exposed = Memory::within(next_page(base), bytes),
            WindowKind::AllocateUnaligned => *exposed = Memory::within(base, bytes),
            WindowKind::Create => {}
            WindowKind::Dynamic => {
                ffi::MPI_Win_attach(raw, base.cast(), length.max(1));
                // Displacements in a dynamic window are absolute addresses.
                base = null_mut();
            }
        }
        let displacement = exposed.address().addr() - base.addr();
        Ok((raw, displacement as u64))
    }
}

/// Returns the bytes of an epoch, and the buffers in the order of [`RmaBuffer`]. The exposed buffer
/// is still empty if the library is to allocate it.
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
    let has_operand = access != Access::Get;
    let compares = access == Access::CompareAndSwap;
    let fetches = !matches!(access, Access::Put | Access::Accumulate);
    // A target may copy what it is to add, and what it is to send back.
    let scratch_copies = if matches!(access, Access::Put | Access::Get) {
        0
    } else {
        2
    };
    let buffer_count = 1 + u64::from(has_operand) + u64::from(compares) + u64::from(fetches);
    context.needs_memory((bytes as u64).saturating_mul(buffer_count + scratch_copies))?;
    let memory = |is_used: bool| Memory::new(context, if is_used { bytes } else { 0 });
    let buffers = [
        memory(!kind.has_library_memory())?,
        memory(has_operand)?,
        memory(compares)?,
        memory(fetches)?,
    ];
    Ok((bytes, buffers))
}
