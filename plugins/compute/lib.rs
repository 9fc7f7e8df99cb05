//! The bundled plugin `compute`: kernels that measure the scheduler and the memory, and need no
//! network.
#![forbid(unsafe_code)]

mod spin;
mod stream;
mod task_farm;

use mpitrial::sdk::Param;

const MEMORY: Param = Param::bytes(
    c"memory",
    c"how much each thread's work writes to, in random order",
    4096,
    [8, 32 << 30],
);

mpitrial::plugin!(
    "compute",
    env!("CARGO_PKG_VERSION"),
    [task_farm::TaskFarm, spin::Spin, stream::Stream]
);
