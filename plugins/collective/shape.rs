//! Turns a size in bytes into the elements for each rank. Sizes are rounded up, so that every size
//! above 0 moves some data.

use std::ffi::CStr;

use mpitrial::sdk::*;

const ELEMENTS: &CStr = c"the elements; int has 32 bits and long 64";

pub const DATATYPE: Param = Param::choice(
    c"datatype",
    ELEMENTS,
    c"byte",
    c"byte|int|long|float|double",
);

/// The `datatype` of a reduction. It has no bytes, since sums of bytes overflow and MPI libraries
/// differ in what they then do.
pub const NUMBERS: Param = Param::choice(c"datatype", ELEMENTS, c"float", c"int|long|float|double");

pub const SIZE_IS: Param = Param::choice(
    c"size_is",
    c"whether the size is the block for each rank, or the whole array that is divided among them",
    c"per-peer",
    c"per-peer|total",
);

pub const ROOT: Param = Param::integer(c"root", c"the root's rank", 0, [0, i32::MAX as i64]);

/// The value of `params.root`. Skips if there is no such rank.
pub fn root(context: &Context) -> Result<u32> {
    let root = context.integer(&ROOT);
    let last = context.ranks() - 1;
    if root > last {
        return Err(Error::skip(format!(
            "params.root is {root}, but the last rank is {last}"
        )));
    }
    Ok(root)
}

/// Numbers of elements, after rounding up.
struct Elements {
    /// The elements that the measured size stands for.
    in_size: u128,
    /// The elements of the whole array.
    in_array: u128,
}

/// An array, and how it is cut into blocks.
#[derive(Clone, Copy)]
pub struct Shape {
    pub datatype: Datatype,
    elements: usize,
    blocks: usize,
    /// The measured size in bytes, after rounding up.
    pub size: usize,
}

impl Shape {
    /// One block of the whole size.
    pub fn whole(context: &Context) -> Result<Shape> {
        Shape::new(context, 1, |asked| Elements {
            in_size: asked,
            in_array: asked,
        })
    }

    /// Equal blocks, one for each rank.
    pub fn even(context: &Context) -> Result<Shape> {
        Shape::divided(context, context.ranks().into())
    }

    /// A block for each rank. Of a total that does not divide, the first ranks get one element
    /// more.
    pub fn uneven(context: &Context) -> Result<Shape> {
        Shape::divided(context, 1)
    }

    /// A block for each rank. If the size is the whole array, its elements are rounded up to a
    /// multiple of `multiple`.
    fn divided(context: &Context, multiple: u128) -> Result<Shape> {
        Shape::new(context, context.ranks(), |asked| {
            if context.text(&SIZE_IS) == "total" {
                let total = asked.next_multiple_of(multiple);
                Elements {
                    in_size: total,
                    in_array: total,
                }
            } else {
                Elements {
                    in_size: asked,
                    in_array: asked * u128::from(context.ranks()),
                }
            }
        })
    }

    /// An array of `blocks` blocks. `extend` gets the number of elements that the size asks for.
    fn new(context: &Context, blocks: u32, extend: impl Fn(u128) -> Elements) -> Result<Shape> {
        let datatype = Datatype::named(context.text(&DATATYPE));
        let asked = u128::from(context.size()).div_ceil(datatype.bytes() as u128);
        let Elements {
            in_size,
            in_array: elements,
        } = extend(asked);
        // Older libraries compute offsets into the whole array in an int, even where each count
        // fits one.
        if elements > i32::MAX as u128 && !context.comm().has_large_counts() {
            return Err(Error::skip(format!(
                "the array has {elements} elements, more than an MPI count holds, and this library has no \
                 large counts; a wider params.datatype needs fewer"
            )));
        }
        if elements * datatype.bytes() as u128 > isize::MAX as u128 {
            return Err(Error::skip("needs more memory than can be addressed"));
        }
        let size = in_size as usize * datatype.bytes();
        if size as u64 != context.size() {
            context.note(&format!("rounded up to {size} bytes, for whole elements"));
        }
        Ok(Shape {
            datatype,
            elements: elements as usize,
            blocks: blocks as usize,
            size,
        })
    }

    pub fn array_bytes(self) -> usize {
        self.elements * self.datatype.bytes()
    }

    /// The elements of each block. Skips if an MPI count cannot hold their sum.
    pub fn counts(self) -> Result<Counts> {
        if self.elements > i32::MAX as usize {
            return Err(Error::skip(format!(
                "the array has {} elements, more than an MPI count holds",
                self.elements
            )));
        }
        Ok(Counts::new(
            (0..self.blocks as u32).map(|block| self.elements(block)),
        ))
    }

    /// The elements in the block with this index.
    pub fn elements(self, block: u32) -> usize {
        self.elements / self.blocks + usize::from((block as usize) < self.elements % self.blocks)
    }

    /// The bytes in the block with this index.
    pub fn bytes(self, block: u32) -> usize {
        self.elements(block) * self.datatype.bytes()
    }
}

/// Makes one block for each rank.
pub fn each_rank(context: &Context, block: impl Fn(u32) -> Block) -> Vec<Block> {
    (0..context.ranks()).map(block).collect()
}
