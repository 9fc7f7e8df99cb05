//! Writing kernels in safe Rust.
