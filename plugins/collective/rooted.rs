//! The collectives that move data from one rank to all, or from all to one: broadcast, scatter and
//! gather.

use mpitrial::sdk::*;

use crate::harness::{Collective, Plan, START_APART, about};
use crate::shape::{DATATYPE, ROOT, SIZE_IS, Shape, each_rank, root};

pub struct Bcast {
    pub datatype: Datatype,
    pub root: u32,
    is_root: bool,
}

impl Collective for Bcast {
    const ABOUT: About = about(
        c"bcast",
        c"MPI_Bcast",
        &[DATATYPE, ROOT, START_APART, Cache::PARAM],
    )
    .timing(Timing::OneAtATime);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::whole(context)?;
        let root = root(context)?;
        let is_root = context.rank() == root;
        let data = vec![Block::new(context, shape.size, root, root)];
        let (sent, expected) = if is_root {
            (data, Vec::new())
        } else {
            (Vec::new(), data)
        };
        Ok(Plan {
            call: Bcast {
                datatype: shape.datatype,
                root,
                is_root,
            },
            shape,
            sent,
            expected,
        })
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.broadcast(
            self.datatype,
            if self.is_root { outgoing } else { incoming },
            self.root,
        );
    }

    fn bus_share(_: f64) -> f64 {
        1.0
    }
}

const PARAMS: &[Param] = &[DATATYPE, SIZE_IS, ROOT, START_APART, Cache::PARAM];

/// The scratch memory of a scatter or gather. A rank in a tree holds the blocks of all ranks below
/// it, and a root other than 0 may hold all blocks a second time.
const SUBTREE: f64 = 1.0;

pub struct Scatter {
    datatype: Datatype,
    root: u32,
}

impl Collective for Scatter {
    const ABOUT: About = about(c"scatter", c"MPI_Scatter", PARAMS).timing(Timing::OneAtATime);
    const SCRATCH: f64 = SUBTREE;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::even(context)?;
        let root = root(context)?;
        let call = Scatter {
            datatype: shape.datatype,
            root,
        };
        Ok(from_root(context, shape, root, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.scatter(self.datatype, outgoing, incoming, self.root);
    }
}

pub struct Scatterv {
    datatype: Datatype,
    root: u32,
    blocks: Counts,
}

impl Collective for Scatterv {
    const ABOUT: About = about(c"scatterv", c"MPI_Scatterv", PARAMS).timing(Timing::OneAtATime);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        let root = root(context)?;
        let call = Scatterv {
            datatype: shape.datatype,
            root,
            blocks: shape.counts()?,
        };
        Ok(from_root(context, shape, root, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.scatter_v(self.datatype, outgoing, &self.blocks, incoming, self.root);
    }
}

/// The plan of a scatter: each rank gets its own block of the root's array.
fn from_root<C>(context: &Context, shape: Shape, root: u32, call: C) -> Plan<C> {
    let block = |to| Block::new(context, shape.bytes(to), root, to);
    let sent = if context.rank() == root {
        each_rank(context, block)
    } else {
        Vec::new()
    };
    Plan {
        call,
        shape,
        sent,
        expected: vec![block(context.rank())],
    }
}

pub struct Gather {
    datatype: Datatype,
    root: u32,
}

impl Collective for Gather {
    const ABOUT: About = about(c"gather", c"MPI_Gather", PARAMS).timing(Timing::OneAtATime);
    const SCRATCH: f64 = SUBTREE;

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::even(context)?;
        let root = root(context)?;
        let call = Gather {
            datatype: shape.datatype,
            root,
        };
        Ok(to_root(context, shape, root, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.gather(self.datatype, outgoing, incoming, self.root);
    }
}

pub struct Gatherv {
    datatype: Datatype,
    root: u32,
    blocks: Counts,
}

impl Collective for Gatherv {
    const ABOUT: About = about(c"gatherv", c"MPI_Gatherv", PARAMS).timing(Timing::OneAtATime);

    fn plan(context: &Context) -> Result<Plan<Self>> {
        let shape = Shape::uneven(context)?;
        let root = root(context)?;
        let call = Gatherv {
            datatype: shape.datatype,
            root,
            blocks: shape.counts()?,
        };
        Ok(to_root(context, shape, root, call))
    }

    #[inline]
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]) {
        comm.gather_v(self.datatype, outgoing, incoming, &self.blocks, self.root);
    }
}

/// The plan of a gather: the root gets every rank's block.
fn to_root<C>(context: &Context, shape: Shape, root: u32, call: C) -> Plan<C> {
    let block = |from| Block::new(context, shape.bytes(from), from, root);
    let expected = if context.rank() == root {
        each_rank(context, block)
    } else {
        Vec::new()
    };
    Plan {
        call,
        shape,
        sent: vec![block(context.rank())],
        expected,
    }
}
