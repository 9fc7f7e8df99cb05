//! Plain data that describes a machine. `system` fills it in.
//!
//! These types are stored in run folders, which must open in every later release. So fields are only
//! ever added, with a default.

mod memory_policy;
mod rdma;
mod scheduler;
mod topology;
mod usage;
mod verbs;

pub use memory_policy::*;
pub use rdma::*;
pub use scheduler::*;
pub use topology::*;
pub use usage::*;
pub use verbs::*;
