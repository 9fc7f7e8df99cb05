//! The bundled plugin `threads`: kernels that show what threads cost, in MPI and in the machine
//! beneath it.
#![deny(unsafe_code)]

mod counter;
mod message_rate;

mpitrial::plugin!(
    "threads",
    env!("CARGO_PKG_VERSION"),
    [message_rate::MessageRate, counter::Counter]
);
