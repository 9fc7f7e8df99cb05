//! The elements and the blocks that collectives see in a slice of bytes, with checks that a slice
//! holds them.

use std::ffi::{c_int, c_void};

use mpi::ffi;

use super::comm::count;
use super::{Comm, source, target};

/// The type of the elements that MPI sees in a slice of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Datatype {
    /// `MPI_UINT8_T`.
    Byte,
    /// `MPI_INT32_T`.
    Int,
    /// `MPI_INT64_T`.
    Long,
    /// `MPI_FLOAT`.
    Float,
    /// `MPI_DOUBLE`.
    Double,
}

impl Datatype {
    /// The size of one element.
    #[inline]
    pub const fn bytes(self) -> usize {
        // The sizes are in the order of the variants. A `match` would leave jumps in each timed loop.
        const SIZES: [usize; 5] = [1, 4, 8, 4, 8];
        SIZES[self as usize]
    }

    #[inline]
    pub(super) fn raw(self) -> ffi::MPI_Datatype {
        // SAFETY: constants.
        unsafe {
            match self {
                Datatype::Byte => ffi::RSMPI_UINT8_T,
                Datatype::Int => ffi::RSMPI_INT32_T,
                Datatype::Long => ffi::RSMPI_INT64_T,
                Datatype::Float => ffi::RSMPI_FLOAT,
                Datatype::Double => ffi::RSMPI_DOUBLE,
            }
        }
    }

    #[inline]
    pub(super) fn source(self, data: &[u8]) -> *const c_void {
        self.assert_aligned(data);
        source(data)
    }

    #[inline]
    pub(super) fn target(self, data: &mut [u8]) -> *mut c_void {
        self.assert_aligned(data);
        target(data)
    }

    /// MPI reads elements as such, and its sums use vector instructions that may fault otherwise.
    #[inline]
    fn assert_aligned(self, data: &[u8]) {
        let aligned = data.as_ptr().addr() & (self.bytes() - 1) == 0;
        assert!(
            aligned || data.is_empty(),
            "a buffer is not aligned for its elements"
        );
    }

    /// How many whole elements the slice holds.
    #[inline]
    pub(super) fn count(self, data: &[u8]) -> usize {
        data.len() >> self.bytes().trailing_zeros()
    }

    /// The datatype for a value of a parameter whose choices are among
    /// `byte|int|long|float|double`. Any other name gives `Byte`.
    pub fn named(name: &str) -> Datatype {
        match name {
            "int" => Datatype::Int,
            "long" => Datatype::Long,
            "float" => Datatype::Float,
            "double" => Datatype::Double,
            _ => Datatype::Byte,
        }
    }
}

/// The number of elements for each rank, for collectives whose blocks differ in length. The blocks
/// follow one another without gaps.
#[derive(Debug, Clone)]
pub struct Counts {
    pub(super) counts: Vec<c_int>,
    pub(super) offsets: Vec<c_int>,
    total: usize,
}

impl Counts {
    /// Takes the number of elements for each rank, in the order of the ranks. Panics if an MPI
    /// count cannot hold their sum.
    pub fn new(elements: impl IntoIterator<Item = usize>) -> Counts {
        let mut all = Counts {
            counts: Vec::new(),
            offsets: Vec::new(),
            total: 0,
        };
        for elements in elements {
            all.offsets.push(count(all.total));
            all.counts.push(count(elements));
            all.total = count(all.total + elements) as usize;
        }
        all
    }

    /// Whether there is a count for each rank, and `data` is as long as all blocks together.
    #[inline]
    pub(super) fn fit(&self, comm: Comm, datatype: Datatype, data: &[u8]) -> bool {
        self.counts.len() == comm.ranks && data.len() == self.total * datatype.bytes()
    }

    /// Returns the counts and the offsets for MPI. Panics unless `own` has the length of this
    /// rank's block, and `all`, if it is given, the length of all blocks.
    #[inline]
    pub(super) fn lists(
        &self,
        comm: Comm,
        datatype: Datatype,
        own: &[u8],
        all: Option<&[u8]>,
    ) -> [*const c_int; 2] {
        let own_fits = self.counts.len() == comm.ranks
            && self.counts[comm.rank] as usize == datatype.count(own);
        assert!(
            own_fits && all.is_none_or(|all| self.fit(comm, datatype, all)),
            "{WRONG_LENGTH}"
        );
        [self.counts.as_ptr(), self.offsets.as_ptr()]
    }
}

pub(super) const WRONG_LENGTH: &str = "a buffer does not have the length that the collective needs";

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(8))]
    struct Aligned([u8; 16]);

    #[test]
    fn each_datatype_has_the_size_of_its_elements() {
        assert_eq!(Datatype::Byte.bytes(), size_of::<u8>());
        assert_eq!(Datatype::Int.bytes(), size_of::<i32>());
        assert_eq!(Datatype::Long.bytes(), size_of::<i64>());
        assert_eq!(Datatype::Float.bytes(), size_of::<f32>());
        assert_eq!(Datatype::Double.bytes(), size_of::<f64>());
    }

    #[test]
    fn a_buffer_that_is_not_aligned_for_its_elements_is_refused() {
        let memory = Aligned([0; 16]);
        let accepts = |datatype: Datatype, start: usize| {
            std::panic::catch_unwind(|| datatype.source(&memory.0[start..])).is_ok()
        };
        assert!(
            accepts(Datatype::Byte, 1)
                && accepts(Datatype::Float, 4)
                && accepts(Datatype::Double, 8)
        );
        assert!(!accepts(Datatype::Int, 2) && !accepts(Datatype::Double, 4));
    }

    #[test]
    fn empty_buffers_are_neither_in_place_nor_aliases_of_each_other() {
        let (from, into) = (
            Datatype::Double.source(&[]),
            Datatype::Double.target(&mut Vec::new()),
        );
        assert!(from.addr() > 4096 && into.addr() > 4096 && from != into);
    }
}
