//! Messages that need a derived datatype: those with gaps, and those of more bytes than a count
//! holds.

use std::ffi::c_int;
use std::ops::Range;
use std::thread::{self, ThreadId};

use mpi::ffi;

use super::comm::byte;
use super::{Context, Error, Param, Pattern, Result};

/// A contiguous message that an MPI count cannot hold is described in blocks of this many bytes.
const CONTIGUOUS_BLOCK: usize = 1 << 30;

/// The bits in which the poison of a gap differs from the pattern.
const POISON_MASK: u8 = 0xff;

/// Where a message's bytes lie in its buffer, at both ends. The last block may be shorter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// The message is in one piece.
    Contiguous,
    /// A block lies at the start of each stride, as in MPI's vector types.
    Strided {
        /// The bytes in one block.
        block: usize,
        /// The bytes from one stride to the next, which must be at least `block`.
        stride: usize,
    },
    /// A block lies at an irregular place within each stride, as in MPI's indexed types.
    Indexed {
        /// The bytes in one block.
        block: usize,
        /// The bytes from one stride to the next, which must be at least `block`.
        stride: usize,
    },
}

impl Layout {
    /// `params.layout`, for kernels that leave the choice to the suite.
    pub const PARAM: Param = Param::choice(
        c"layout",
        c"a message is in one piece, or has a block in each stride: at its start, or at an irregular place",
        c"contiguous",
        c"contiguous|strided|indexed",
    );
    /// `params.block`, the bytes in one block.
    pub const BLOCK: Param = Param::bytes(
        c"block",
        c"of a strided or indexed layout",
        64,
        [1, 1 << 30],
    );
    /// `params.stride`, the bytes from one stride to the next.
    pub const STRIDE: Param = Param::bytes(
        c"stride",
        c"of a strided or indexed layout; 0 is twice the block",
        0,
        [0, 1 << 31],
    );

    /// The layout that the suite chose. [`Layout::PARAM`], [`Layout::BLOCK`] and [`Layout::STRIDE`]
    /// must be among the kernel's parameters. Skips if the stride is less than the block.
    pub fn chosen(context: &Context) -> Result<Layout> {
        let block = context.integer(&Layout::BLOCK);
        let stride = match context.integer(&Layout::STRIDE) {
            0 => 2 * block,
            stride => stride,
        };
        match context.text(&Layout::PARAM) {
            "contiguous" => Ok(Layout::Contiguous),
            _ if stride < block => Err(Error::skip(format!(
                "params.stride is {stride}, less than params.block, {block}"
            ))),
            "strided" => Ok(Layout::Strided { block, stride }),
            _ => Ok(Layout::Indexed { block, stride }),
        }
    }

    fn block_and_stride(self) -> (usize, usize) {
        match self {
            Layout::Contiguous => (CONTIGUOUS_BLOCK, CONTIGUOUS_BLOCK),
            Layout::Strided { block, stride } | Layout::Indexed { block, stride } => {
                assert!((1..=stride).contains(&block), "a block must fit its stride");
                (block, stride)
            }
        }
    }

    /// The bytes of a buffer for a message of this size.
    pub(super) fn extent(self, size: usize) -> usize {
        let (block, stride) = self.block_and_stride();
        if self == Layout::Contiguous {
            size
        } else {
            size.div_ceil(block).saturating_mul(stride)
        }
    }

    /// The bytes that a library may allocate for a message: a packed copy each way, and several
    /// copies of an indexed type's lists.
    pub(super) fn scratch(self, size: usize) -> usize {
        match self {
            Layout::Contiguous => 0,
            Layout::Strided { .. } => size.saturating_mul(2),
            Layout::Indexed { block, .. } => size.div_ceil(block).saturating_mul(2 * block + 128),
        }
    }

    /// The ranges of the buffer that hold a message of `size` bytes.
    fn blocks(self, size: usize) -> impl Iterator<Item = Range<usize>> {
        let (block, stride) = self.block_and_stride();
        (0..size.div_ceil(block)).map(move |index| {
            let mut start = index * stride;
            if matches!(self, Layout::Indexed { .. }) {
                // A block of whole words is shifted by whole words, as in an application's array.
                let word = if block.is_multiple_of(8) { 8 } else { 1 };
                let random = (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
                let positions = (stride - block) / word + 1;
                start += (random as usize % positions) * word;
            }
            start..start + block.min(size - index * block)
        })
    }
}

/// A committed datatype for one whole message.
#[derive(Debug)]
pub(super) struct DerivedType {
    pub raw: ffi::MPI_Datatype,
    layout: Layout,
    size: usize,
    /// The thread that made it, which is known to be allowed to call MPI.
    maker: ThreadId,
}

// SAFETY: a handle is only a name for something of MPI's, and only its maker frees it.
unsafe impl Send for DerivedType {}
// SAFETY: as above.
unsafe impl Sync for DerivedType {}

impl DerivedType {
    /// Makes the datatype for a message of `size` bytes, or returns `None` if a plain count of
    /// bytes describes the message. MPI 4's large counts would serve too, but most installed
    /// libraries lack them.
    pub fn new(context: &Context, layout: Layout, size: usize) -> Result<Option<DerivedType>> {
        let is_plain = layout == Layout::Contiguous && c_int::try_from(size).is_ok();
        if size == 0 || is_plain {
            return Ok(None);
        }
        let (block, stride) = layout.block_and_stride();
        if c_int::try_from(size.div_ceil(block)).is_err() || c_int::try_from(block).is_err() {
            return Err(Error::skip(
                "the message has more or larger blocks than an MPI count holds",
            ));
        }
        context.assert_may_call_mpi();
        let mut raw = match layout {
            Layout::Indexed { .. } => indexed_type(layout, size),
            Layout::Contiguous | Layout::Strided { .. } => vector_type(block, stride, size),
        };
        // SAFETY: the type has just been made.
        unsafe { ffi::MPI_Type_commit(&mut raw) };
        Ok(Some(DerivedType {
            raw,
            layout,
            size,
            maker: thread::current().id(),
        }))
    }

    /// Like [`Pattern::mismatch`], where the gaps must still hold their poison.
    pub fn mismatch(&self, pattern: Pattern, data: &[u8]) -> Option<(usize, u8)> {
        if self.layout == Layout::Contiguous {
            return pattern.mismatch(data);
        }
        let mut gap_start = 0;
        for block in self.layout.blocks(self.size) {
            if let Some(found) =
                first_wrong_byte(pattern, data, gap_start..block.start, POISON_MASK)
            {
                return Some(found);
            }
            gap_start = block.end;
            if let Some(found) = first_wrong_byte(pattern, data, block, 0) {
                return Some(found);
            }
        }
        first_wrong_byte(pattern, data, gap_start..data.len(), POISON_MASK)
    }
}

impl Drop for DerivedType {
    fn drop(&mut self) {
        // Buffers can be sent to a thread that may not call MPI. The type then stays until MPI
        // ends.
        if thread::current().id() == self.maker {
            // SAFETY: the type is ours.
            unsafe { ffi::MPI_Type_free(&mut self.raw) };
        }
    }
}

/// Makes an uncommitted type that lists every block. The caller has checked that the number and the
/// length of the blocks fit MPI counts, and that this thread may call MPI.
fn indexed_type(layout: Layout, size: usize) -> ffi::MPI_Datatype {
    let (lengths, starts): (Vec<_>, Vec<_>) = layout
        .blocks(size)
        .map(|block| (block.len() as c_int, block.start as ffi::MPI_Aint))
        .unzip();
    let blocks = starts.len() as c_int;
    // SAFETY: each array has as many items as its count says, and MPI copies them.
    unsafe {
        let mut raw = ffi::RSMPI_DATATYPE_NULL;
        ffi::MPI_Type_create_hindexed(blocks, lengths.as_ptr(), starts.as_ptr(), byte(), &mut raw);
        raw
    }
}

/// Makes an uncommitted type of evenly spaced blocks, of which the last may be shorter. The caller
/// has made the same checks as for [`indexed_type`].
fn vector_type(block: usize, stride: usize, size: usize) -> ffi::MPI_Datatype {
    let length = block as c_int;
    let whole_blocks = size / block;
    let rest = size % block;
    // SAFETY: each array has as many items as its count says, and MPI copies them.
    unsafe {
        let mut raw = ffi::RSMPI_DATATYPE_NULL;
        if stride == block {
            // Open MPI 4 multiplies the counts of a vector without gaps in an int.
            let mut one_block = ffi::RSMPI_DATATYPE_NULL;
            ffi::MPI_Type_contiguous(length, byte(), &mut one_block);
            ffi::MPI_Type_contiguous(whole_blocks as c_int, one_block, &mut raw);
            ffi::MPI_Type_free(&mut one_block);
        } else {
            ffi::MPI_Type_create_hvector(
                whole_blocks as c_int,
                length,
                stride as ffi::MPI_Aint,
                byte(),
                &mut raw,
            );
        }
        if rest > 0 {
            let lengths = [c_int::from(whole_blocks > 0), rest as c_int];
            let starts = [0, (whole_blocks * stride) as ffi::MPI_Aint];
            let mut types = [raw, byte()];
            ffi::MPI_Type_create_struct(
                2,
                lengths.as_ptr(),
                starts.as_ptr(),
                types.as_ptr(),
                &mut raw,
            );
            ffi::MPI_Type_free(&mut types[0]);
        }
        raw
    }
}

/// Finds the first of `places` at which `data` is not the pattern with the bits of `mask` flipped.
/// Returns the place and the byte that belongs there.
fn first_wrong_byte(
    pattern: Pattern,
    data: &[u8],
    places: Range<usize>,
    mask: u8,
) -> Option<(usize, u8)> {
    for place in places {
        let expected = pattern.byte(place) ^ mask;
        if data[place] != expected {
            return Some((place, expected));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_the_size_in_order_within_the_extent() {
        for (block, stride, size) in [
            (1, 2, 9),
            (8, 64, 1001),
            (64, 64, 640),
            (7, 100, 3),
            (64, 128, 0),
        ] {
            for layout in [
                Layout::Contiguous,
                Layout::Strided { block, stride },
                Layout::Indexed { block, stride },
            ] {
                let blocks = Vec::from_iter(layout.blocks(size));
                assert_eq!(blocks.iter().map(Range::len).sum::<usize>(), size);
                assert!(
                    blocks.windows(2).all(|pair| pair[0].end <= pair[1].start),
                    "{layout:?}"
                );
                assert!(
                    blocks.iter().all(|block| block.end <= layout.extent(size)),
                    "{layout:?}"
                );
            }
        }
    }

    #[test]
    fn an_indexed_layout_is_no_vector_in_disguise() {
        let starts = Vec::from_iter(
            Layout::Indexed {
                block: 64,
                stride: 128,
            }
            .blocks(640)
            .map(|block| block.start),
        );
        assert!(
            starts
                .windows(3)
                .any(|three| three[1] - three[0] != three[2] - three[1])
        );
    }
}
