//! `mpitrial import` and its readers, on the output of real launches.

mod counterparts;
mod programs;
mod tools;
