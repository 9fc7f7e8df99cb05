//! The compute kernels.
