//! The one way in which messages get their memory, and in which the host fills and checks it. All else
//! in the SDK only hands its address to MPI.

use std::ops::Range;

use super::{Context, Error, Result};

pub(super) const PAGE: usize = 4096;

/// Memory for messages. It begins a page, and all of it has been written to.
#[derive(Debug)]
pub struct Memory {
    start: *mut u8,
    bytes: usize,
    /// Empty if the memory is someone else's.
    _allocation: Vec<u8>,
}

// SAFETY: it is the only way to its bytes, as a `Vec` is.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Skips the size if memory is short.
    pub fn new(context: &Context, bytes: usize) -> Result<Memory> {
        context.needs_memory(bytes as u64)?;
        Memory::on_host(bytes)
    }

    pub(super) fn on_host(bytes: usize) -> Result<Memory> {
        let (mut allocation, padded) = (Vec::<u8>::new(), bytes.saturating_add(PAGE));
        allocation
            .try_reserve_exact(padded)
            .map_err(|_| Error::skip(format!("cannot allocate {padded} bytes of memory")))?;
        allocation.resize(padded, 0);
        Ok(Memory { start: next_page(allocation.as_mut_ptr()), bytes, _allocation: allocation })
    }

    /// # Safety
    /// `bytes` and one more page at `start` are host memory that outlives the value, and only it uses them.
    pub(super) unsafe fn within(start: *mut u8, bytes: usize) -> Memory {
        let start = next_page(start);
        // SAFETY: by the caller's promise.
        unsafe { start.write_bytes(0, bytes) };
        Memory { start, bytes, _allocation: Vec::new() }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// For MPI calls.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.start
    }

    /// `fill` must write every byte of its slice, and may not rely on what is in it.
    pub fn write(&mut self, range: Range<usize>, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the bytes are ours, and borrowed for the call.
        fill(&mut unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }[range]);
    }

    pub fn read<T>(&self, range: Range<usize>, look: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: as in `write`.
        look(&unsafe { std::slice::from_raw_parts(self.start, self.bytes) }[range])
    }
}

fn next_page(address: *mut u8) -> *mut u8 {
    address.wrapping_add(address.addr().wrapping_neg() % PAGE)
}
