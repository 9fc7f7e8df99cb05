//! The bundled plugin `collective`. `harness` makes a kernel of a blocking call, `nonblocking` of a
//! non-blocking one, and `shape` turns sizes into blocks. Each other module holds only calls and
//! the data that they must leave behind.
#![deny(unsafe_code)]

mod barrier;
mod exchange;
mod harness;
mod nonblocking;
mod reduction;
mod rooted;
mod shape;

use harness::Harness;
use nonblocking::NonBlocking;

mpitrial::plugin!(
    "collective",
    env!("CARGO_PKG_VERSION"),
    [
        barrier::Barrier,
        Harness<rooted::Bcast>,
        Harness<rooted::Scatter>,
        Harness<rooted::Gather>,
        Harness<exchange::Allgather>,
        Harness<exchange::Alltoall>,
        Harness<exchange::Alltoallv>,
        Harness<reduction::Reduce>,
        Harness<reduction::Allreduce>,
        Harness<reduction::ReduceScatter>,
        Harness<rooted::Scatterv>,
        Harness<rooted::Gatherv>,
        Harness<exchange::Allgatherv>,
        Harness<reduction::Scan>,
        NonBlocking<barrier::Barrier>,
        NonBlocking<rooted::Bcast>,
        NonBlocking<reduction::Reduce>,
        NonBlocking<reduction::Allreduce>,
        NonBlocking<exchange::Allgather>,
        NonBlocking<exchange::Alltoall>,
    ]
);
