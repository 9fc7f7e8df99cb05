//! `mpitrial health` on real launches.

mod command;
mod real;
