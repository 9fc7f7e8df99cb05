//! `mpitrial health` on real launches.

mod real;
