//! Writing kernels in safe Rust.

pub mod abi;
