//! The collectives that send from all ranks to all ranks: allgather and alltoall.

use mpitrial::sdk::*;

use crate::harness::{Collective, Plan, START, about};
use crate::shape::{DATATYPE, SIZE_IS, Shape, each_rank};

const PARAMS: &[Param] = &[DATATYPE, SIZE_IS, START, Cache::PARAM];

pub struct Allgather {
    pub datatype: Datatype,
}

impl Collective for Allgather {
    const ABOUT: About = about(c"allgather", c"MPI_Allgather", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::even(context)?;
        let call = Allgather {
            datatype: shape.datatype,
        };
        Ok(replication(context, shape, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_gather(self.datatype, outgoing, incoming);
    }
}

pub struct Allgatherv {
    datatype: Datatype,
    blocks: Counts,
}

impl Collective for Allgatherv {
    const ABOUT: About = about(c"allgatherv", c"MPI_Allgatherv", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        let call = Allgatherv {
            datatype: shape.datatype,
            blocks: shape.counts()?,
        };
        Ok(replication(context, shape, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_gather_v(self.datatype, outgoing, incoming, &self.blocks);
    }
}

/// The plan of an allgather: each rank gets every rank's block.
fn replication<C>(context: &Context, shape: Shape, call: C) -> Plan<C> {
    let block = |from| Block::new(context, shape.bytes(from), from, from);
    Plan {
        call,
        shape,
        sent: vec![block(context.rank())],
        expected: each_rank(context, block),
    }
}

pub struct Alltoall {
    pub datatype: Datatype,
    elements: usize,
}

impl Collective for Alltoall {
    const ABOUT: About = about(c"alltoall", c"MPI_Alltoall", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::even(context)?;
        let call = Alltoall {
            datatype: shape.datatype,
            elements: shape.elements(0),
        };
        Ok(transposition(context, shape, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_to_all(self.datatype, self.elements, outgoing, incoming);
    }
}

pub struct Alltoallv {
    datatype: Datatype,
    to: Counts,
    from: Counts,
}

impl Collective for Alltoallv {
    const ABOUT: About = about(c"alltoallv", c"MPI_Alltoallv", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        let ranks = 0..context.ranks();
        // Rank 0 gets a largest block from everyone, which may be more than the array.
        if shape.elements(0) * ranks.len() > i32::MAX as usize {
            return Err(Error::skip(
                "rank 0 would receive more elements than an MPI count holds",
            ));
        }
        let call = Alltoallv {
            datatype: shape.datatype,
            to: shape.counts()?,
            from: Counts::new(ranks.map(|_| shape.elements(context.rank()))),
        };
        Ok(transposition(context, shape, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_to_all_v(self.datatype, outgoing, &self.to, incoming, &self.from);
    }
}

/// The plan of an alltoall: each rank gets its own block of every rank's array.
fn transposition<C>(context: &Context, shape: Shape, call: C) -> Plan<C> {
    let rank = context.rank();
    let block = |from, to| Block::new(context, shape.bytes(to), from, to);
    let sent = each_rank(context, |to| block(rank, to));
    let expected = each_rank(context, |from| block(from, rank));
    Plan {
        call,
        shape,
        sent,
        expected,
    }
}
