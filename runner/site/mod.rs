//! What differs between clusters: hosts, batch systems, launchers, MPIs, and the kits built for them.

pub mod batch;
pub mod hosts;
pub mod identity;
pub mod kit;
pub mod launcher;
pub mod mpi;
pub mod survey;
pub mod tables;
