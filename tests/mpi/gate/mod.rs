//! Verdicts on real launches.

mod live;
mod references;
mod state;
