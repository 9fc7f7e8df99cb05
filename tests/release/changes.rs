//! Where today's build differs from the release on purpose.

/// Text that the release printed, and what stands for it today. Applied in this order.
pub const REWORDED: &[(&str, &str)] = &[];

/// Commands whose result was wrong in the release, each with a comment that names the test of the right one.
pub const CORRECTED: &[&str] = &[];
