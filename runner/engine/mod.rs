//! Makes launches. `execute` makes one, with its evidence, and `drive` is the loop that asks drivers
//! for the next.

pub mod drive;
pub mod execute;
