//! Words and numbers as people type and read them: parsing and formatting of quantities, escaping,
//! suggestions for mistyped names, and the masking of secrets. The later layers all share it.

pub mod change;
pub mod escape;
mod problem;
pub mod quantity;
pub mod script;
pub mod secrets;
pub mod source;
mod suggest;
pub mod units;
pub mod variables;
mod wildcard;

pub use problem::{Problem, choose};
pub use suggest::{closest, one_of, suggest};
pub use wildcard::matches_wildcards;
