//! What a thread sends and what it expects, with the check that the one arrived as the other.

use std::sync::Arc;

use super::layout::DerivedType;
use super::pattern::wrong_data;
use super::ring::Shape;
use super::{Context, Error, Layout, Memory, Param, Pattern, Result, Ring};

/// Stands in where the host does not say how large its cache is.
const LARGE_CACHE: u64 = 64 << 20;

/// Where a message's memory is when it is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    /// One buffer, again and again.
    Warm,
    /// Buffers in turn, which together are twice as large as the largest cache.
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

    /// The value of [`Cache::PARAM`].
    pub fn chosen(context: &Context) -> Cache {
        if context.text(&Cache::PARAM) == "cold" {
            Cache::Cold
        } else {
            Cache::Warm
        }
    }
}

/// A stretch of a buffer, such as what goes to one rank.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub bytes: usize,
    pub pattern: Pattern,
}

impl Block {
    /// Bytes that go from one rank to another.
    pub fn new(context: &Context, bytes: usize, from: u32, to: u32) -> Block {
        Block {
            bytes,
            pattern: Pattern::new(context, from, to),
        }
    }
}

/// One thread's memory for sending and receiving. What is to be received starts out wrong in every
/// byte. A kernel's `verify` looks at the timed data, and then at one more operation on new data,
/// which shows that they were not left over from the first iteration:
///
/// ```text
/// self.buffers.check_and_renew()?;
/// self.run(context, 1)?;
/// self.buffers.check()
/// ```
#[derive(Debug)]
pub struct Buffers {
    pub outgoing: Ring,
    pub incoming: Ring,
    sent: Vec<Block>,
    expected: Vec<Block>,
}

impl Buffers {
    /// A slot holds its blocks one after the other. Skips the size if memory is short.
    pub fn new(
        context: &Context,
        cache: Cache,
        sent: impl IntoIterator<Item = Block>,
        expected: impl IntoIterator<Item = Block>,
    ) -> Result<Buffers> {
        Buffers::with_scratch(context, cache, sent, expected, 0)
    }

    /// Like `new`, and also skips unless there is room for the `scratch` bytes that MPI may allocate for the operation.
    pub fn with_scratch(
        context: &Context,
        cache: Cache,
        sent: impl IntoIterator<Item = Block>,
        expected: impl IntoIterator<Item = Block>,
        scratch: usize,
    ) -> Result<Buffers> {
        let (sent, expected) = (Vec::from_iter(sent), Vec::from_iter(expected));
        let span = match cache {
            Cache::Warm => 0,
            Cache::Cold => usize::try_from(2 * context.cache().unwrap_or(LARGE_CACHE))?,
        };
        let shape = |blocks: &[Block]| {
            let bytes = blocks
                .iter()
                .fold(0_usize, |sum, block| sum.saturating_add(block.bytes));
            Shape::new(bytes, span)
                .ok_or_else(|| Error::skip("needs more memory than can be addressed"))
        };
        let (outgoing, incoming) = (shape(&sent)?, shape(&expected)?);
        context
            .needs_memory(scratch.saturating_add(outgoing.memory() + incoming.memory()) as u64)?;
        let ring = |shape: Shape| {
            Memory::new(context, shape.memory()).map(|memory| Ring::new(shape, memory))
        };
        let mut buffers = Buffers {
            outgoing: ring(outgoing)?,
            incoming: ring(incoming)?,
            sent,
            expected,
        };
        buffers.fill();
        Ok(buffers)
    }

    /// For messages of the context's size to one rank and from one rank.
    pub fn between(context: &Context, cache: Cache, to: u32, from: u32) -> Result<Buffers> {
        let (bytes, rank) = (context.message_size()?, context.rank());
        Buffers::new(
            context,
            cache,
            [Block::new(context, bytes, rank, to)],
            [Block::new(context, bytes, from, rank)],
        )
    }

    /// Like `between`, with any layout and size, and perhaps only one way. The rings are for [`Window`](super::Window),
    /// and for [`Link::send_next`](super::Link::send_next) and its like.
    pub fn laid_out(
        context: &Context,
        cache: Cache,
        layout: Layout,
        to: Option<u32>,
        from: Option<u32>,
    ) -> Result<Buffers> {
        let (size, rank) = (usize::try_from(context.size())?, context.rank());
        let sent = to.map(|to| Block::new(context, layout.extent(size), rank, to));
        let expected = from.map(|from| Block::new(context, layout.extent(size), from, rank));
        let mut buffers =
            Buffers::with_scratch(context, cache, sent, expected, layout.scratch(size))?;
        let derived = DerivedType::new(context, layout, size)?.map(Arc::new);
        buffers.outgoing.derived = to.and(derived.clone());
        buffers.incoming.derived = from.and(derived);
        Ok(buffers)
    }

    /// Fails unless every incoming slot that was used holds what is expected.
    pub fn check(&self) -> Result {
        self.incoming.check_used(|mut rest| {
            for (index, block) in self.expected.iter().enumerate() {
                let data;
                (data, rest) = rest.split_at(block.bytes);
                let mismatch = match &self.incoming.derived {
                    Some(derived) => derived.mismatch(block.pattern, data),
                    None => block.pattern.mismatch(data),
                };
                if let Some((place, expected)) = mismatch {
                    return Err(wrong_data(
                        data,
                        place,
                        expected,
                        (self.expected.len() > 1).then_some(index),
                    ));
                }
            }
            Ok(())
        })
    }

    /// After the check, moves on to new data, both to send and to expect.
    pub fn check_and_renew(&mut self) -> Result {
        self.check()?;
        for block in self.sent.iter_mut().chain(&mut self.expected) {
            block.pattern = block.pattern.renewed();
        }
        self.fill();
        Ok(())
    }

    /// From now on expects this pattern in every block, as from another rank.
    pub fn expect(&mut self, pattern: Pattern) {
        self.expected
            .iter_mut()
            .for_each(|block| block.pattern = pattern);
        write_blocks(&mut self.incoming, &self.expected, Pattern::poison);
    }

    fn fill(&mut self) {
        write_blocks(&mut self.outgoing, &self.sent, Pattern::write);
        write_blocks(&mut self.incoming, &self.expected, Pattern::poison);
    }
}

fn write_blocks(ring: &mut Ring, blocks: &[Block], write: impl Fn(Pattern, &mut [u8])) {
    ring.rewind(|mut rest| {
        for block in blocks {
            let data;
            (data, rest) = rest.split_at_mut(block.bytes);
            write(block.pattern, data);
        }
    });
}
