//! How a host's CPUs spent their time.

use serde::{Deserialize, Serialize};

/// The step in which an operating system counts a CPU's idle time, in seconds.
pub const IDLE_TICK: f64 = 0.01;

/// One CPU over the measuring part of a launch. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuUsage {
    pub cpu: u32,
    pub idle_time: Option<f64>,
    pub stolen_time: Option<f64>,
}
