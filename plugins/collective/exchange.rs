//! From all ranks to all ranks.

use mpitrial::sdk::*;

use crate::harness::{Collective, Plan, START, about};
use crate::shape::{DATATYPE, SIZE_IS, Shape, each_rank};

const PARAMS: &[Param] = &[DATATYPE, SIZE_IS, START, Cache::PARAM];

pub struct Allgather(pub Datatype);

impl Collective for Allgather {
    const ABOUT: About = about(c"allgather", c"MPI_Allgather", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::even(context)?;
        Ok(replication(context, shape, Allgather(shape.datatype)))
    }

    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_gather(self.0, outgoing, incoming);
    }
}

pub struct Allgatherv(Datatype, Counts);

impl Collective for Allgatherv {
    const ABOUT: About = about(c"allgatherv", c"MPI_Allgatherv", PARAMS);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        Ok(replication(
            context,
            shape,
            Allgatherv(shape.datatype, shape.counts()?),
        ))
    }

    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_gather_v(self.0, outgoing, incoming, &self.1);
    }
}

/// Each rank gets every rank's block.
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
        Ok(transposition(
            context,
            shape,
            Alltoall {
                datatype: shape.datatype,
                elements: shape.elements(0),
            },
        ))
    }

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
        let (shape, ranks) = (Shape::uneven(context)?, 0..context.ranks());
        // Rank 0 gets a largest block from everyone, which may be more than the array.
        if shape.elements(0) * ranks.len() > i32::MAX as usize {
            return Err(Error::skip(
                "rank 0 would receive more elements than an MPI count holds",
            ));
        }
        let to = shape.counts()?;
        let from = Counts::new(ranks.map(|_| shape.elements(context.rank())));
        Ok(transposition(
            context,
            shape,
            Alltoallv {
                datatype: shape.datatype,
                to,
                from,
            },
        ))
    }

    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.all_to_all_v(self.datatype, outgoing, &self.to, incoming, &self.from);
    }
}

/// Each rank gets its own block of every rank's array.
fn transposition<C>(context: &Context, shape: Shape, call: C) -> Plan<C> {
    let rank = context.rank();
    let block = |from, to| Block::new(context, shape.bytes(to), from, to);
    let (sent, expected) = (
        each_rank(context, |to| block(rank, to)),
        each_rank(context, |from| block(from, rank)),
    );
    Plan {
        call,
        shape,
        sent,
        expected,
    }
}
