//! The RDMA devices that programs drive through verbs, as one user on one host finds them.

use serde::{Deserialize, Serialize};

/// An InfiniBand, RoCE, iWARP or EFA device.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VerbsDevice {
    pub name: String,
    pub ports: Vec<RdmaPort>,
    /// What keeps this user's programs from opening the device, if anything was found to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<VerbsObstacle>,
}

/// One port of an RDMA device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RdmaPort {
    pub number: u32,
    /// The kernel's word, such as `DOWN`, `INIT` or `ACTIVE`.
    pub state: String,
}

/// Why a program cannot open a device that the kernel has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerbsObstacle {
    /// The device has no file in `/dev/infiniband`.
    NoDeviceFile,
    /// That file may not be opened.
    NotPermitted,
    /// The system has no libibverbs, or no provider in it for this kind of device. An MPI may still
    /// bring its own.
    NoProvider,
}

impl RdmaPort {
    /// Whether the port carries traffic. `ACTIVE_DEFER` counts too, since it passes in a moment.
    pub fn is_active(&self) -> bool {
        self.state.starts_with("ACTIVE")
    }
}
