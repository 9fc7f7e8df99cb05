//! The paths that packets take through RDMA devices, and what is counted on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// No RDMA packet holds more bytes of a message than this.
pub const MAX_RDMA_PACKET_BYTES: u64 = 4096;

/// How an RDMA device delivers packets. `Display` gives the usual abbreviation.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum RdmaService {
    /// Reliable connections.
    Rc,
    /// Unreliable datagrams.
    Ud,
    /// Dynamic connections.
    Dc,
}

/// A way through an RDMA device, as far as it is known.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RdmaPath {
    pub device: String,
    pub port: Option<u32>,
    /// This is also `None` for a service of the driver's own, such as EFA's.
    pub service: Option<RdmaService>,
}

impl RdmaPath {
    /// A path of which only the device is known.
    pub fn through(device: &str) -> RdmaPath {
        RdmaPath {
            device: device.to_owned(),
            port: None,
            service: None,
        }
    }
}

impl fmt::Display for RdmaPath {
    /// Writes a path like `mlx5_0:1 (RC)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.device)?;
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        if let Some(service) = self.service {
            write!(f, " ({service})")?;
        }
        Ok(())
    }
}

/// What a host's RDMA devices have received for all programs together, by the devices' names.
/// A device that keeps no count is in neither map.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceCounts {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bytes: BTreeMap<String, u64>,
    /// Only devices that do not count bytes are here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packets: BTreeMap<String, u64>,
}

/// One of this process's queue pairs: the end of a connection, or a socket for datagrams, on an RDMA device.
#[derive(Debug, Clone, PartialEq)]
pub struct QueuePair {
    pub path: RdmaPath,
    /// The queue pair's number on its device.
    pub number: u32,
    /// The sequence number of the next packet that it will send. It rises by one for each packet
    /// that is sent, or read from the peer's memory.
    pub next_to_send: u32,
    /// The sequence number of the next packet that it expects. It stays 0 for datagrams.
    pub next_to_receive: u32,
}
