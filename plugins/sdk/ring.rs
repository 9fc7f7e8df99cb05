//! Memory for messages, as a ring of slots: either one slot that stays in the cache, or so many
//! that none does.

use std::ffi::c_int;
use std::sync::Arc;

use mpi::ffi;

use super::comm::{byte, count};
use super::layout::DerivedType;
use super::{Memory, Result};

/// Slots are aligned to two cache lines, since many processors fetch lines in pairs.
const SLOT_ALIGNMENT: usize = 128;

/// Equal slots of memory that messages use in turn. [`Buffers`](super::Buffers) has one ring for
/// each direction. The first slot begins a page, and all slots have been written to.
#[derive(Debug)]
pub struct Ring {
    memory: Memory,
    /// How a message lies in a slot, unless it is a plain count of bytes.
    pub(super) derived: Option<Arc<DerivedType>>,
    shape: Shape,
    /// Where the next slot begins, counted from the first.
    next: usize,
    /// How many slots have been handed out since `rewind`.
    turns: u64,
}

/// The sizes of a ring and the order of its slots.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    /// The bytes in one slot.
    bytes: usize,
    slots: usize,
    /// The bytes that all slots cover.
    span: usize,
    /// The bytes from one slot to the one that is used next.
    jump: usize,
}

impl Shape {
    /// A shape whose slots have `bytes` each and together cover at least `span` bytes. It has a
    /// single slot if `span` is 0. Returns `None` if the size overflows.
    pub(super) fn new(bytes: usize, span: usize) -> Option<Shape> {
        let stride = bytes.max(1).checked_next_multiple_of(SLOT_ALIGNMENT)?;
        let slots = if span == 0 || bytes == 0 {
            1
        } else {
            span.div_ceil(stride).max(2)
        };
        // A prefetcher would foresee neighbours. A jump of the golden ratio stays far from the
        // slots that were used lately, and reaches all if it has no factor in common with their
        // number.
        let golden_jump = (slots as f64 * 0.618) as usize;
        let jump = (golden_jump..slots).find(|&jump| gcd(jump, slots) == 1)?;
        let span = slots.checked_mul(stride)?;
        if span >= usize::MAX / 4 {
            return None;
        }
        Some(Shape {
            bytes,
            slots,
            span,
            jump: jump * stride,
        })
    }

    /// The bytes that a ring of this shape needs.
    pub(super) fn memory(self) -> usize {
        self.span
    }

    /// The offset of the slot that is used after the slot at `offset`.
    #[inline]
    fn after(self, offset: usize) -> usize {
        let next = offset + self.jump;
        if next >= self.span {
            next - self.span
        } else {
            next
        }
    }

    /// Where each slot begins, in the order of use.
    fn offsets(self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), move |&offset| Some(self.after(offset))).take(self.slots)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Ring {
    pub(super) fn new(shape: Shape, memory: Memory) -> Ring {
        assert!(memory.bytes() >= shape.span);
        Ring {
            memory,
            derived: None,
            shape,
            next: 0,
            turns: 0,
        }
    }

    /// The bytes in one slot.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.shape.bytes
    }

    /// Returns the slot for the next message, and moves on to the following one.
    ///
    /// Panics if the memory may be on a device. A kernel whose buffers may be
    /// [anywhere](super::BufferSource::Anywhere) gives the ring itself to a method such as
    /// [`Link::send_next`](super::Link::send_next), or uses [`Ring::slot_for_mpi`].
    #[inline]
    pub fn slot(&mut self) -> &mut [u8] {
        self.memory.assert_on_host();
        // SAFETY: the memory is the host's.
        unsafe { self.slot_for_mpi() }
    }

    /// Like [`slot`](Ring::slot), but also for memory on a device.
    ///
    /// # Safety
    /// If the slot may be on a device, the caller must only hand it to MPI, and not read or write
    /// it.
    #[inline]
    pub unsafe fn slot_for_mpi(&mut self) -> &mut [u8] {
        // SAFETY: a slot lies within the memory, which is borrowed for as long.
        unsafe { std::slice::from_raw_parts_mut(self.next_address(), self.shape.bytes) }
    }

    #[inline]
    pub(super) fn next_address(&mut self) -> *mut u8 {
        let address = self.memory.address().wrapping_add(self.next);
        self.next = self.shape.after(self.next);
        self.turns += 1;
        address
    }

    /// The count and the datatype that describe a slot to MPI.
    #[inline]
    pub(super) fn message(&self) -> (c_int, ffi::MPI_Datatype) {
        match &self.derived {
            Some(derived) => (1, derived.raw),
            None => (count(self.shape.bytes), byte()),
        }
    }

    /// Gives each item the address of the next slot.
    #[inline]
    pub(super) fn for_slots<T>(&mut self, items: &mut [T], mut post: impl FnMut(&mut T, *mut u8)) {
        let first = self.memory.address();
        self.turns += items.len() as u64;
        // A call to MPI_PROC_NULL takes a few nanoseconds, so even the jump would show.
        if self.shape.slots == 1 {
            return items.iter_mut().for_each(|item| post(item, first));
        }
        for item in items {
            post(item, first.wrapping_add(self.next));
            self.next = self.shape.after(self.next);
        }
    }

    /// Writes every slot and starts again from the first, which has then been out of the cache
    /// longest.
    pub(super) fn rewind(&mut self, mut write: impl FnMut(&mut [u8])) {
        // All slots are written at once, since a cold ring on a device would otherwise take a
        // million copies.
        let shape = self.shape;
        self.memory.write(0..shape.span, |all| {
            for offset in shape.offsets() {
                write(&mut all[offset..][..shape.bytes]);
            }
        });
        self.next = 0;
        self.turns = 0;
    }

    /// Checks the slots that were handed out since `rewind`, and the first one in any case.
    pub(super) fn check_used(&self, mut check: impl FnMut(&[u8]) -> Result) -> Result {
        let used = usize::try_from(self.turns).unwrap_or(usize::MAX).max(1);
        self.memory.read(0..self.shape.span, |all| {
            for offset in self.shape.offsets().take(used) {
                check(&all[offset..][..self.shape.bytes])?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::memory::{next_page, page_size};
    use super::*;

    fn ring(shape: Shape) -> Ring {
        let bytes = shape.memory();
        let allocation = vec![0; bytes + page_size()].leak();
        // SAFETY: the allocation is never freed, and has a page to spare.
        let memory = unsafe { Memory::within(next_page(allocation.as_mut_ptr()), bytes) };
        Ring::new(shape, memory)
    }

    #[test]
    fn a_warm_ring_is_one_slot_at_the_start_of_a_page() {
        let mut ring = ring(Shape::new(100, 0).unwrap());
        let addresses = [(); 3].map(|()| ring.slot().as_ptr().addr());
        assert_eq!(addresses, [addresses[0]; 3]);
        assert_eq!(addresses[0] % page_size(), 0);
    }

    #[test]
    fn a_cold_ring_covers_its_span_before_any_slot_comes_again() {
        for (bytes, span) in [
            (1, 1 << 16),
            (129, 100_000),
            (5000, 20_000),
            (70_000, 1 << 16),
        ] {
            let shape = Shape::new(bytes, span).unwrap();
            let mut ring = ring(shape);
            let starts: BTreeSet<usize> = (0..shape.slots)
                .map(|_| ring.slot().as_ptr().addr())
                .collect();
            assert!(starts.len() == shape.slots && shape.slots >= 2 && shape.span >= span);
            assert!(
                starts
                    .iter()
                    .zip(starts.iter().skip(1))
                    .all(|(a, b)| b - a >= bytes)
            );
            let mut used = 0;
            ring.check_used(|_| {
                used += 1;
                Ok(())
            })
            .unwrap();
            assert_eq!(used, shape.slots);
        }
    }

    #[test]
    fn a_size_near_the_end_of_the_address_space_has_no_shape() {
        assert!(Shape::new(usize::MAX - 1, 0).is_none() && Shape::new(usize::MAX / 2, 1).is_none());
    }
}
