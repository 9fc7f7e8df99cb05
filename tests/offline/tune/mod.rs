//! `mpitrial tune` against a fake executor.

mod safety;
mod search;
