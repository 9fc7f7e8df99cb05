//! The threads kernels.
