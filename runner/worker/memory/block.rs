//! One buffer, of any kind of memory.

use std::alloc::Layout;
use std::ptr::null_mut;

use mpi::ffi;

use super::gpu::Gpu;
use crate::model::MemoryKind;
use crate::system::Pages;
use crate::worker::output::OrFail;

const PAGE: usize = 4096;

/// It begins a page, and has been written with zeros.
pub struct Block {
    pub start: *mut u8,
    pub bytes: usize,
    kind: MemoryKind,
    owner: Owner,
}

/// What gives the memory back, with the address that it gave.
enum Owner {
    Heap(*mut u8, Layout),
    Mpi(*mut u8),
    Pages(Pages),
    Gpu(*mut u8, &'static Gpu),
}

// SAFETY: no kind of memory belongs to a thread.
unsafe impl Send for Block {}

impl Block {
    /// `gpu` is there for the kinds that need one. An error is a reason to skip.
    pub fn new(
        kind: MemoryKind,
        bytes: usize,
        gpu: Option<&'static Gpu>,
        host_ranks: usize,
    ) -> Result<Block, String> {
        let (bytes, lack) = (bytes.max(1), || {
            format!("cannot allocate {bytes} bytes of {kind} memory")
        });
        let padded = bytes
            .checked_add(PAGE)
            .filter(|&padded| padded < usize::MAX / 4)
            .ok_or_else(lack)?;
        let owner = match (kind, gpu) {
            (_, Some(gpu)) => {
                let start = gpu.allocate(padded, kind == MemoryKind::CudaManaged, host_ranks);
                Owner::Gpu(start.map_err(|cause| format!("{}: {cause}", lack()))?, gpu)
            }
            (MemoryKind::Huge, _) => Owner::Pages(Pages::huge(bytes)?),
            (MemoryKind::Numa(node), _) => Owner::Pages(Pages::on_node(bytes, node, host_ranks)?),
            (MemoryKind::Mpi, _) => Owner::Mpi(from_mpi(padded).ok_or_else(lack)?),
            _ => {
                let layout = Layout::array::<u8>(padded).map_err(|_| lack())?;
                // SAFETY: the layout is not empty.
                let start =
                    Some(unsafe { std::alloc::alloc(layout) }).filter(|start| !start.is_null());
                Owner::Heap(start.ok_or_else(lack)?, layout)
            }
        };
        let (Owner::Heap(start, _)
        | Owner::Mpi(start)
        | Owner::Gpu(start, _)
        | Owner::Pages(Pages { start, .. })) = owner;
        let block = Block {
            start: start.wrapping_add(start.addr().wrapping_neg() % PAGE),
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
                    (0..bytes)
                        .step_by(PAGE)
                        .for_each(|at| block.start.add(at).write_volatile(0));
                }
            }
        }
        Ok(block)
    }

    pub fn is_managed(&self) -> bool {
        self.kind == MemoryKind::CudaManaged
    }

    pub fn gpu(&self) -> Option<&'static Gpu> {
        if let Owner::Gpu(_, gpu) = self.owner {
            Some(gpu)
        } else {
            None
        }
    }

    /// Where it is now, and that in words.
    pub fn locate(&self) -> Result<(MemoryKind, String), String> {
        Ok(match &self.owner {
            Owner::Heap(..) => (MemoryKind::Host, "the heap".to_owned()),
            Owner::Mpi(_) => (MemoryKind::Mpi, "memory from MPI_Alloc_mem".to_owned()),
            Owner::Gpu(_, gpu) => gpu.locate(self.start)?,
            Owner::Pages(pages) if self.kind == MemoryKind::Huge => match pages.huge_kind()? {
                Some(detail) => (MemoryKind::Huge, detail),
                None => (MemoryKind::Host, "small pages".to_owned()),
            },
            Owner::Pages(pages) => match Vec::from_iter(pages.nodes()?)[..] {
                [node] => (MemoryKind::Numa(node), format!("NUMA node {node}")),
                ref nodes => (MemoryKind::Host, format!("the NUMA nodes {nodes:?}")),
            },
        })
    }
}

/// MPI reports this call's errors through the world, or from version 4 on through `MPI_COMM_SELF`.
fn from_mpi(bytes: usize) -> Option<*mut u8> {
    let mut start = null_mut::<u8>();
    // SAFETY: MPI has started, and writes one address.
    unsafe {
        let handle = |handler| {
            ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, handler);
            ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, handler);
        };
        handle(ffi::RSMPI_ERRORS_RETURN);
        let error = ffi::MPI_Alloc_mem(
            bytes as ffi::MPI_Aint,
            ffi::RSMPI_INFO_NULL,
            (&raw mut start).cast(),
        );
        handle(ffi::RSMPI_ERRORS_ARE_FATAL);
        (error == 0 && !start.is_null()).then_some(start)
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
                Owner::Pages(_) => {}
            }
        }
    }
}
