//! The choices that describe one-sided communication to an [`Rma`](super::Rma).

use super::Datatype;

/// A one-sided operation. Those that add use `MPI_SUM`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// `MPI_Put`.
    Put,
    /// `MPI_Get`.
    Get,
    /// `MPI_Accumulate`.
    Accumulate,
    /// `MPI_Get_accumulate`.
    GetAccumulate,
    /// `MPI_Fetch_and_op`, on one element.
    FetchAndOp,
    /// `MPI_Compare_and_swap`, on one integer.
    CompareAndSwap,
}

/// The calls that begin and complete an epoch of one-sided operations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Synchronisation {
    /// `MPI_Win_flush`, under a lock that is taken once.
    Flush,
    /// `MPI_Win_flush_local`, under a lock that is taken once.
    FlushLocal,
    /// A shared `MPI_Win_lock`, and `MPI_Win_unlock`.
    Lock,
    /// `MPI_Win_lock_all` and `MPI_Win_unlock_all`.
    LockAll,
    /// `MPI_Win_fence`, at both ends.
    Fence,
    /// `MPI_Win_post` and `MPI_Win_wait` at the target; `MPI_Win_start` and `MPI_Win_complete` at
    /// the origin.
    Pscw,
}

impl Synchronisation {
    /// Whether the target takes part in each epoch.
    pub fn is_active(self) -> bool {
        matches!(self, Synchronisation::Fence | Synchronisation::Pscw)
    }
}

/// How an MPI window and its memory are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowKind {
    /// `MPI_Win_allocate`: the memory is the library's. It is used from the start of a page.
    Allocate,
    /// `MPI_Win_allocate`, but the memory is used from its base, wherever in a page the library has
    /// put that.
    AllocateUnaligned,
    /// `MPI_Win_create`.
    Create,
    /// `MPI_Win_create_dynamic` and `MPI_Win_attach`.
    Dynamic,
}

impl WindowKind {
    pub(super) fn has_library_memory(self) -> bool {
        matches!(self, WindowKind::Allocate | WindowKind::AllocateUnaligned)
    }
}

/// The operations in one epoch, and how they are completed. Both ends must give the same.
#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    /// The one-sided operation.
    pub access: Access,
    /// The calls that begin and complete the epoch.
    pub synchronisation: Synchronisation,
    /// The type of the elements.
    pub datatype: Datatype,
    /// The number of elements in one operation. It must be 1 for `FetchAndOp` and `CompareAndSwap`.
    pub elements: usize,
    /// The number of operations. Each has a place of its own in every buffer, one after the other.
    pub operations: usize,
    /// Whether both ranks access each other in the same epoch.
    pub both_ways: bool,
}
