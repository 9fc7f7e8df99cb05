//! One buffer, of any kind of memory.

use std::alloc::Layout;
use std::ptr::null_mut;

use mpi::ffi;

use super::gpu::Gpu;
use super::nodes::Spread;
use crate::base::system::{self, Pages, Unobserved};
use crate::model::{MemoryKind, Unavailable};
use crate::worker::output::OrFail;

/// A buffer that begins at a page boundary, and has been filled with zeros.
pub struct Block {
    pub start: *mut u8,
    pub bytes: usize,
    kind: MemoryKind,
    owner: Owner,
}

/// Where the memory came from and must go back to, with the address that was given.
enum Owner {
    Heap(*mut u8, Layout),
    Mpi(*mut u8),
    Pages(Pages),
    /// Pages that go to each of these NUMA nodes in turn.
    Interleaved(Pages, Vec<u32>),
    Gpu(*mut u8, &'static Gpu),
}

// SAFETY: no kind of memory belongs to a thread.
unsafe impl Send for Block {}

impl Owner {
    /// Allocates enough memory that `bytes` fit after the first page boundary.
    fn allocate(
        kind: MemoryKind,
        bytes: usize,
        gpu: Option<&'static Gpu>,
        host_ranks: usize,
    ) -> Result<Owner, Unavailable> {
        let lack = || Unavailable(format!("cannot allocate {bytes} bytes of {kind} memory"));
        let length = bytes.max(1);
        let padded = length.saturating_add(system::page_size());
        if padded >= usize::MAX / 4 {
            return Err(lack());
        }
        if let Some(gpu) = gpu {
            let start = gpu.allocate(padded, kind == MemoryKind::CudaManaged, host_ranks);
            let start = start.map_err(|cause| Unavailable(format!("{}: {cause}", lack())))?;
            return Ok(Owner::Gpu(start, gpu));
        }
        match kind {
            MemoryKind::Huge => Ok(Owner::Pages(Pages::huge(length)?)),
            MemoryKind::Numa(node) => Ok(Owner::Pages(Pages::on_node(length, node, host_ranks)?)),
            MemoryKind::Interleave => {
                let nodes = system::interleaved_nodes()?;
                let pages = Pages::interleaved(length, &nodes, host_ranks)?;
                Ok(Owner::Interleaved(pages, nodes))
            }
            MemoryKind::Mpi => from_mpi(padded).map(Owner::Mpi).ok_or_else(lack),
            _ => {
                let layout = Layout::array::<u8>(padded).map_err(|_| lack())?;
                // SAFETY: the layout is not empty.
                let start = unsafe { std::alloc::alloc(layout) };
                if start.is_null() {
                    return Err(lack());
                }
                Ok(Owner::Heap(start, layout))
            }
        }
    }

    fn start(&self) -> *mut u8 {
        match self {
            Owner::Heap(start, _) | Owner::Mpi(start) | Owner::Gpu(start, _) => *start,
            Owner::Pages(pages) | Owner::Interleaved(pages, _) => pages.start,
        }
    }
}

impl Block {
    /// Allocates a buffer. `gpu` is given for the kinds that need one.
    pub fn new(
        kind: MemoryKind,
        bytes: usize,
        gpu: Option<&'static Gpu>,
        host_ranks: usize,
    ) -> Result<Block, Unavailable> {
        let owner = Owner::allocate(kind, bytes, gpu, host_ranks)?;
        let bytes = bytes.max(1);
        let start = owner.start();
        let to_page_boundary = start.addr().wrapping_neg() % system::page_size();
        let block = Block {
            start: start.wrapping_add(to_page_boundary),
            bytes,
            kind,
            owner,
        };
        // SAFETY: the bytes are the block's. A volatile write cannot become an allocation that is never touched.
        unsafe {
            match gpu {
                Some(gpu) => gpu.write(block.start, None, bytes, block.is_managed())?,
                None => {
                    block.start.write_bytes(0, bytes);
                    for offset in (0..bytes).step_by(system::page_size()) {
                        block.start.add(offset).write_volatile(0);
                    }
                }
            }
        }
        Ok(block)
    }

    pub fn is_managed(&self) -> bool {
        self.kind == MemoryKind::CudaManaged
    }

    /// The device that the block was allocated on, if any.
    pub fn gpu(&self) -> Option<&'static Gpu> {
        if let Owner::Gpu(_, gpu) = self.owner {
            Some(gpu)
        } else {
            None
        }
    }

    /// Whether the block is to be interleaved, but has fewer pages than there are nodes.
    pub fn is_too_small_to_interleave(&self) -> bool {
        matches!(&self.owner, Owner::Interleaved(pages, nodes) if pages.count() < nodes.len())
    }

    /// Looks up the NUMA nodes of the block's pages: of all if the cell chose the nodes, or else of a sample.
    pub fn spread(&self) -> Result<Spread, Unobserved> {
        if self.gpu().is_some() {
            return Ok(Spread::default());
        }
        match self.kind {
            MemoryKind::Numa(_) | MemoryKind::Interleave => Spread::of_all(self.start, self.bytes),
            _ => Spread::of_sample(self.start, self.bytes),
        }
    }

    /// The kind of memory that the block is in now, and a description of the place. `spread` is the
    /// result of [`Block::spread`].
    pub fn locate(
        &self,
        spread: Result<Spread, Unobserved>,
    ) -> Result<(MemoryKind, String), Unobserved> {
        let (kind, what) = match &self.owner {
            Owner::Heap(..) => (MemoryKind::Host, "the heap".to_owned()),
            Owner::Mpi(_) => (MemoryKind::Mpi, "memory from MPI_Alloc_mem".to_owned()),
            Owner::Gpu(_, gpu) => gpu
                .locate(self.start)
                .map_err(|error| Unobserved(error.to_string()))?,
            Owner::Pages(pages) if self.kind == MemoryKind::Huge => match pages.huge_kind()? {
                Some(detail) => (MemoryKind::Huge, detail),
                None => (MemoryKind::Host, "small pages".to_owned()),
            },
            Owner::Pages(_) => return Ok(spread?.judge_bound()),
            Owner::Interleaved(_, nodes) => return Ok(spread?.judge_interleaved(nodes)),
        };
        match spread {
            Ok(spread) => Ok((kind, spread.name_nodes_after(what))),
            Err(_) => Ok((kind, what)),
        }
    }
}

/// Sets the error handler through which `MPI_Alloc_mem` reports. That is the world's, or from MPI 4 on
/// that of `MPI_COMM_SELF`.
///
/// # Safety
/// MPI has started, and the handler is live.
unsafe fn set_error_handler(handler: ffi::MPI_Errhandler) {
    // SAFETY: by the caller's promise.
    unsafe {
        ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, handler);
        ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, handler);
    }
}

/// Memory from `MPI_Alloc_mem`, or `None` if the library has not so much.
fn from_mpi(bytes: usize) -> Option<*mut u8> {
    let mut start = null_mut::<u8>();
    // SAFETY: MPI has started, and writes one address.
    unsafe {
        set_error_handler(ffi::RSMPI_ERRORS_RETURN);
        let error = ffi::MPI_Alloc_mem(
            bytes as ffi::MPI_Aint,
            ffi::RSMPI_INFO_NULL,
            (&raw mut start).cast(),
        );
        set_error_handler(ffi::RSMPI_ERRORS_ARE_FATAL);
        if error != 0 || start.is_null() {
            None
        } else {
            Some(start)
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: each address goes back to where it came from, once.
        unsafe {
            match self.owner {
                Owner::Heap(start, layout) => std::alloc::dealloc(start, layout),
                Owner::Mpi(start) => _ = ffi::MPI_Free_mem(start.cast()),
                Owner::Gpu(start, gpu) => gpu.free(start).or_fail(),
                Owner::Pages(_) | Owner::Interleaved(..) => {}
            }
        }
    }
}
