//! The p2p kernels.
