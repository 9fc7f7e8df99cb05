//! The collectives that add up: reduce, allreduce, scan and reduce-scatter.
//!
//! Every rank gives the same small whole numbers times a weight of its own, so that the sum is
//! exact in any order, and wrong if a rank is left out or counted twice.

use mpitrial::sdk::*;

use crate::harness::{Collective, Plan, START, START_APART, about};
use crate::shape::{NUMBERS, ROOT, SIZE_IS, Shape, each_rank, root};

/// The default sizes of a reduction, which begin at one float.
pub const SIZES: &std::ffi::CStr = c"4..1MiB *2";

/// The scratch memory of a reduction: a rank may hold one partial sum, and another as it arrives.
const PARTIAL_SUMS: f64 = 2.0;

/// The sum of the contributions of `ranks` to the block with this index.
fn sum(context: &Context, shape: Shape, block: u32, ranks: impl IntoIterator<Item = u32>) -> Block {
    let weight = ranks.into_iter().map(|rank| 1 + rank % 3).sum();
    let pattern = Pattern::new(context, block, block).numbers(shape.datatype, weight);
    Block {
        bytes: shape.bytes(block),
        pattern,
    }
}

pub struct Reduce {
    pub datatype: Datatype,
    pub root: u32,
}

impl Collective for Reduce {
    const ABOUT: About = about(
        c"reduce",
        c"MPI_Reduce with MPI_SUM",
        &[NUMBERS, ROOT, START_APART, Cache::PARAM],
    )
    .sizes(SIZES)
    .timing(Timing::OneAtATime);
    const SCRATCH: f64 = PARTIAL_SUMS;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::whole(context)?;
        let root = root(context)?;
        let rank = context.rank();
        let sent = vec![sum(context, shape, 0, [rank])];
        let mut expected = Vec::new();
        if rank == root {
            expected.push(sum(context, shape, 0, 0..context.ranks()));
        }
        let call = Reduce {
            datatype: shape.datatype,
            root,
        };
        Ok(Plan {
            call,
            shape,
            sent,
            expected,
        })
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.reduce(self.datatype, outgoing, incoming, self.root);
    }

    fn bus_share(_: f64) -> f64 {
        1.0
    }
}

pub struct Allreduce {
    pub datatype: Datatype,
}

impl Collective for Allreduce {
    const ABOUT: About = about(
        c"allreduce",
        c"MPI_Allreduce with MPI_SUM",
        &[NUMBERS, START, Cache::PARAM],
    )
    .sizes(SIZES);
    const SCRATCH: f64 = PARTIAL_SUMS;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::whole(context)?;
        let sent = vec![sum(context, shape, 0, [context.rank()])];
        let expected = vec![sum(context, shape, 0, 0..context.ranks())];
        Ok(Plan {
            call: Allreduce {
                datatype: shape.datatype,
            },
            shape,
            sent,
            expected,
        })
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_reduce(self.datatype, outgoing, incoming);
    }

    fn bus_share(ranks: f64) -> f64 {
        2.0 * (ranks - 1.0) / ranks
    }
}

pub struct Scan {
    datatype: Datatype,
}

impl Collective for Scan {
    const ABOUT: About = about(
        c"scan",
        c"MPI_Scan with MPI_SUM",
        &[NUMBERS, START_APART, Cache::PARAM],
    )
    .sizes(SIZES)
    .timing(Timing::OneAtATime);
    const SCRATCH: f64 = PARTIAL_SUMS;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::whole(context)?;
        let rank = context.rank();
        let sent = vec![sum(context, shape, 0, [rank])];
        let expected = vec![sum(context, shape, 0, 0..=rank)];
        Ok(Plan {
            call: Scan {
                datatype: shape.datatype,
            },
            shape,
            sent,
            expected,
        })
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.scan(self.datatype, outgoing, incoming);
    }

    fn bus_share(_: f64) -> f64 {
        1.0
    }
}

pub struct ReduceScatter {
    datatype: Datatype,
    blocks: Counts,
}

impl Collective for ReduceScatter {
    const ABOUT: About = about(
        c"reduce-scatter",
        c"MPI_Reduce_scatter with MPI_SUM",
        &[NUMBERS, SIZE_IS, START, Cache::PARAM],
    )
    .sizes(SIZES);
    const SCRATCH: f64 = PARTIAL_SUMS;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        let rank = context.rank();
        let blocks = shape.counts()?;
        let sent = each_rank(context, |to| sum(context, shape, to, [rank]));
        let expected = vec![sum(context, shape, rank, 0..context.ranks())];
        Ok(Plan {
            call: ReduceScatter {
                datatype: shape.datatype,
                blocks,
            },
            shape,
            sent,
            expected,
        })
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.reduce_scatter(self.datatype, outgoing, &self.blocks, incoming);
    }
}
