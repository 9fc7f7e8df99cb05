//! The collective kernels.
