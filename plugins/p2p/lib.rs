//! The bundled plugin `p2p`: kernels that send messages between pairs of ranks or use one-sided
//! operations, and one that measures the start of MPI. `pair` holds what most of them share.
#![forbid(unsafe_code)]

mod all_pairs;
mod bandwidth;
mod bisection;
mod isend;
mod links;
mod neighbours;
mod one_sided;
mod pair;
mod pingpong;
mod startup;

use one_sided::OneSided;

mpitrial::plugin!(
    "p2p",
    env!("CARGO_PKG_VERSION"),
    [
        pingpong::PingPong,
        bandwidth::Bandwidth,
        bandwidth::BiBandwidth,
        all_pairs::AllPairs,
        links::Links,
        neighbours::SendRecv,
        neighbours::Halo,
        bisection::Bisection,
        isend::Isend,
        OneSided<one_sided::Put>,
        OneSided<one_sided::Get>,
        OneSided<one_sided::Accumulate>,
        OneSided<one_sided::GetAccumulate>,
        OneSided<one_sided::FetchAndOp>,
        OneSided<one_sided::CompareAndSwap>,
        startup::Init,
    ]
);
