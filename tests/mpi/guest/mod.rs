//! Tests in emulated guests, for what this machine lacks: RDMA, several sockets, and other kernels.

mod faults;
mod numa;
mod rdma;
mod rig;
mod schedulers;
