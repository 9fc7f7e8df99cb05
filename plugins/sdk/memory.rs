//! Allocates the memory of messages, and lets the host fill and check it. The rest of the SDK only
//! hands its address to MPI, so the memory may be on a device.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use super::{Context, Error, Result, abi};

/// The size of an ordinary page of memory, in bytes. On Arm it may be 64 KiB.
pub(super) fn page_size() -> usize {
    // The SDK calls the C library itself, so that plugins need not depend on a crate for it.
    unsafe extern "C" {
        safe fn getpagesize() -> c_int;
    }
    getpagesize() as usize
}

/// Memory for messages, of the kind that the suite's `memory` asks for. It begins a page, and all
/// of it has been written to.
///
/// It may be on a GPU. [`write`](Memory::write) and [`read`](Memory::read) work for every kind.
#[derive(Debug)]
pub struct Memory {
    start: *mut u8,
    bytes: usize,
    /// Frees the memory, if the worker allocated it.
    release: Option<unsafe extern "C" fn(*mut c_void)>,
    /// Copies to and from the host, if the memory may be on a device.
    copy: Option<unsafe extern "C" fn(*mut c_void, *const c_void, u64)>,
}

// SAFETY: a `Memory` is the only way to its bytes, as a `Vec` is.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Allocates `bytes` of zeroed memory. Call it in `setup`. Skips the size if memory is short.
    pub fn new(context: &Context, bytes: usize) -> Result<Memory> {
        context.needs_memory(bytes as u64)?;
        let raw = context.raw();
        let mut start = null_mut();
        // SAFETY: the context is alive and this thread's, and a reason ends in NUL.
        unsafe {
            let reason = (raw.allocate)(raw, bytes as u64, context.end.get(), &mut start);
            if !reason.is_null() {
                return Err(Error::skip(CStr::from_ptr(reason).to_string_lossy()));
            }
        }
        let may_be_on_device = raw.memory_kind == u64::from(abi::MEMORY_DEVICE);
        Ok(Memory {
            start: start.cast(),
            bytes,
            release: Some(raw.release),
            copy: may_be_on_device.then_some(raw.copy),
        })
    }

    /// Zeroes and wraps memory that something else owns.
    ///
    /// # Safety
    /// `bytes` at `start` are host memory that outlives the value, and only it uses them.
    pub(super) unsafe fn within(start: *mut u8, bytes: usize) -> Memory {
        // SAFETY: by the caller's promise.
        unsafe { start.write_bytes(0, bytes) };
        Memory {
            start,
            bytes,
            release: None,
            copy: None,
        }
    }

    /// The length in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of the first byte, for MPI calls. It may be an address on a device.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.start
    }

    /// Lets `fill` write a range of the memory. `fill` must write every byte of its slice, and may
    /// not rely on what is in it. Panics if the range is out of bounds.
    pub fn write(&mut self, range: Range<usize>, fill: impl FnOnce(&mut [u8])) {
        if let Some(copy) = self.copy {
            let mut staged = self.stage(&range);
            fill(&mut staged);
            // SAFETY: the range is within the memory.
            return unsafe {
                copy(
                    self.start.add(range.start).cast(),
                    staged.as_ptr().cast(),
                    staged.len() as u64,
                )
            };
        }
        // SAFETY: the bytes are ours, and borrowed for the call.
        fill(&mut unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }[range]);
    }

    /// Lets `look` read a range of the memory, and returns its result. Memory on a device is copied
    /// to the host first. Panics if the range is out of bounds.
    pub fn read<T>(&self, range: Range<usize>, look: impl FnOnce(&[u8]) -> T) -> T {
        if let Some(copy) = self.copy {
            let mut staged = self.stage(&range);
            // SAFETY: the range is within the memory.
            unsafe {
                copy(
                    staged.as_mut_ptr().cast(),
                    self.start.add(range.start).cast(),
                    staged.len() as u64,
                )
            };
            return look(&staged);
        }
        // SAFETY: as in `write`.
        look(&unsafe { std::slice::from_raw_parts(self.start, self.bytes) }[range])
    }

    /// The memory as `f64`s, for a kernel that computes in it. Panics if it may be on a device.
    #[inline]
    pub fn doubles(&mut self) -> &mut [f64] {
        self.assert_on_host();
        // SAFETY: the bytes are ours, begin a page, and are borrowed for as long. Any bits are a
        // number.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.bytes / 8) }
    }

    #[inline]
    pub(super) fn assert_on_host(&self) {
        assert!(
            self.copy.is_none(),
            "the host cannot touch a device's memory"
        );
    }

    /// Allocates room on the host for a copy of `range`.
    fn stage(&self, range: &Range<usize>) -> Vec<u8> {
        assert!(
            range.start <= range.end && range.end <= self.bytes,
            "{range:?} is not within the memory"
        );
        vec![0; range.len()]
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the worker gave this address, and nothing uses it any more.
            unsafe { release(self.start.cast()) };
        }
    }
}

/// Rounds an address up to the start of a page.
pub(super) fn next_page(address: *mut u8) -> *mut u8 {
    address.wrapping_add(address.addr().wrapping_neg() % page_size())
}
