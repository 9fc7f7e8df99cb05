//! The memory that a thread sends from and receives into, with a check that the right data arrived.

use std::sync::Arc;

use super::layout::DerivedType;
use super::pattern::wrong_data;
use super::ring::Shape;
use super::{Context, Error, Layout, Memory, Param, Pattern, Result, Ring};

/// The size of the largest cache, on a host that does not tell it.
const ASSUMED_CACHE_BYTES: u64 = 64 << 20;

/// Whether a message's memory is in the processor's cache when it is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    /// Every message uses the same buffer.
    Warm,
    /// Messages use many buffers in turn, which together are twice as large as the largest cache.
    Cold,
}

impl Cache {
    /// `params.cache`, for kernels that leave the choice to the suite.
    pub const PARAM: Param = Param::choice(
        c"cache",
        c"warm uses one buffer again and again; cold rotates through twice the largest cache",
        c"warm",
        c"warm|cold",
    );

    /// The suite's choice for [`Cache::PARAM`], which must be among the kernel's parameters.
    pub fn chosen(context: &Context) -> Cache {
        if context.text(&Cache::PARAM) == "cold" {
            Cache::Cold
        } else {
            Cache::Warm
        }
    }
}

/// A contiguous part of a buffer, such as the part that goes to one rank.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    /// The length of the block.
    pub bytes: usize,
    /// The data that the block holds.
    pub pattern: Pattern,
}

impl Block {
    /// A block of `bytes` that goes from the rank `from` to the rank `to`.
    pub fn new(context: &Context, bytes: usize, from: u32, to: u32) -> Block {
        Block {
            bytes,
            pattern: Pattern::new(context, from, to),
        }
    }
}

/// One thread's memory for sending and receiving.
///
/// The outgoing memory is filled with a [`Pattern`], and the incoming memory starts out wrong in
/// every byte. A kernel's `verify` should check the timed data, and then one more operation on new
/// data, which shows that the data was not left over from the first iteration:
///
/// ```text
/// self.buffers.check_and_renew()?;
/// self.run(context, 1)?;
/// self.buffers.check()
/// ```
#[derive(Debug)]
pub struct Buffers {
    /// The slots to send from.
    pub outgoing: Ring,
    /// The slots to receive into.
    pub incoming: Ring,
    sent: Vec<Block>,
    expected: Vec<Block>,
}

impl Buffers {
    /// Allocates and fills the buffers. An outgoing slot holds the `sent` blocks one after the
    /// other, and an incoming slot has room for the `expected` blocks. Skips the size if memory is
    /// short.
    pub fn new(
        context: &Context,
        cache: Cache,
        sent: impl IntoIterator<Item = Block>,
        expected: impl IntoIterator<Item = Block>,
    ) -> Result<Buffers> {
        Buffers::with_scratch(context, cache, sent, expected, 0)
    }

    /// Like [`new`](Buffers::new), but also skips unless there is room for the `scratch` bytes that
    /// MPI may allocate for the operation.
    pub fn with_scratch(
        context: &Context,
        cache: Cache,
        sent: impl IntoIterator<Item = Block>,
        expected: impl IntoIterator<Item = Block>,
        scratch: usize,
    ) -> Result<Buffers> {
        let sent = Vec::from_iter(sent);
        let expected = Vec::from_iter(expected);
        let span = match cache {
            Cache::Warm => 0,
            Cache::Cold => usize::try_from(2 * context.cache().unwrap_or(ASSUMED_CACHE_BYTES))?,
        };
        let outgoing = ring_shape(&sent, span)?;
        let incoming = ring_shape(&expected, span)?;
        let total_bytes = scratch.saturating_add(outgoing.memory() + incoming.memory());
        context.needs_memory(total_bytes as u64)?;
        let mut buffers = Buffers {
            outgoing: allocate_ring(context, outgoing)?,
            incoming: allocate_ring(context, incoming)?,
            sent,
            expected,
        };
        buffers.fill();
        Ok(buffers)
    }

    /// Buffers for messages of the context's size, which this rank sends to the rank `to` and
    /// receives from the rank `from`.
    pub fn between(context: &Context, cache: Cache, to: u32, from: u32) -> Result<Buffers> {
        let bytes = context.message_size()?;
        let rank = context.rank();
        Buffers::new(
            context,
            cache,
            [Block::new(context, bytes, rank, to)],
            [Block::new(context, bytes, from, rank)],
        )
    }

    /// Like [`between`](Buffers::between), but with any layout, and also for sizes that an MPI
    /// count cannot hold. Pass `None` for a direction that is not used.
    ///
    /// Give the rings to a [`Window`](super::Window), or to the methods of a link that take a ring,
    /// such as [`Link::send_next`](super::Link::send_next). Those apply the layout.
    pub fn laid_out(
        context: &Context,
        cache: Cache,
        layout: Layout,
        to: Option<u32>,
        from: Option<u32>,
    ) -> Result<Buffers> {
        let size = usize::try_from(context.size())?;
        let rank = context.rank();
        let sent = to.map(|to| Block::new(context, layout.extent(size), rank, to));
        let expected = from.map(|from| Block::new(context, layout.extent(size), from, rank));
        let mut buffers =
            Buffers::with_scratch(context, cache, sent, expected, layout.scratch(size))?;
        let derived = DerivedType::new(context, layout, size)?.map(Arc::new);
        if to.is_some() {
            buffers.outgoing.derived = derived.clone();
        }
        if from.is_some() {
            buffers.incoming.derived = derived;
        }
        Ok(buffers)
    }

    /// Fails unless every incoming slot that was used holds what is expected.
    pub fn check(&self) -> Result {
        self.incoming.check_used(|slot| self.check_slot(slot))
    }

    /// Fails unless an incoming slot holds the expected blocks.
    fn check_slot(&self, slot: &[u8]) -> Result {
        let mut rest = slot;
        for (index, block) in self.expected.iter().enumerate() {
            let (data, after) = rest.split_at(block.bytes);
            rest = after;
            let mismatch = match &self.incoming.derived {
                Some(derived) => derived.mismatch(block.pattern, data),
                None => block.pattern.mismatch(data),
            };
            if let Some((place, expected)) = mismatch {
                let block_index = if self.expected.len() > 1 {
                    Some(index)
                } else {
                    None
                };
                return Err(wrong_data(data, place, expected, block_index));
            }
        }
        Ok(())
    }

    /// Does a [`check`](Buffers::check), and then changes to new data, both to send and to expect.
    pub fn check_and_renew(&mut self) -> Result {
        self.check()?;
        for block in self.sent.iter_mut().chain(&mut self.expected) {
            block.pattern = block.pattern.renewed();
        }
        self.fill();
        Ok(())
    }

    /// Expects `pattern` in every block from now on, as when the sender changes. The incoming
    /// memory is made wrong again.
    pub fn expect(&mut self, pattern: Pattern) {
        for block in &mut self.expected {
            block.pattern = pattern;
        }
        write_blocks(&mut self.incoming, &self.expected, Pattern::poison);
    }

    fn fill(&mut self) {
        write_blocks(&mut self.outgoing, &self.sent, Pattern::write);
        write_blocks(&mut self.incoming, &self.expected, Pattern::poison);
    }
}

/// The shape of a ring that covers `span` bytes, and whose slots each hold all of `blocks`.
fn ring_shape(blocks: &[Block], span: usize) -> Result<Shape> {
    let mut bytes = 0_usize;
    for block in blocks {
        bytes = bytes.saturating_add(block.bytes);
    }
    Shape::new(bytes, span).ok_or_else(|| Error::skip("needs more memory than can be addressed"))
}

fn allocate_ring(context: &Context, shape: Shape) -> Result<Ring> {
    let memory = Memory::new(context, shape.memory())?;
    Ok(Ring::new(shape, memory))
}

/// Calls `write` for each block in every slot of the ring, and rewinds the ring.
fn write_blocks(ring: &mut Ring, blocks: &[Block], write: impl Fn(Pattern, &mut [u8])) {
    ring.rewind(|mut rest| {
        for block in blocks {
            let data;
            (data, rest) = rest.split_at_mut(block.bytes);
            write(block.pattern, data);
        }
    });
}
