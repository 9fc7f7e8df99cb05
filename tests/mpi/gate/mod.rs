//! Verdicts on real launches.

mod live;
mod state;
