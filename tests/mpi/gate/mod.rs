//! Verdicts on real launches.

mod live;
