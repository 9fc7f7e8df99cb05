//! What the ranks counted of their own messages. The evidence for a cell's `transport` is drawn from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::base::machine::{DeviceCounts, RdmaPath};

/// A test of which way messages take. After measuring, the ranks send each other a known number of
/// bytes, and this says where those bytes were counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    #[serde(skip_serializing_if = "is_default")]
    pub between_hosts: bool,
    /// Whether those hosts run on one kernel, as containers do, and so can share memory.
    #[serde(skip_serializing_if = "is_default")]
    pub one_kernel: bool,
    pub sent: u64,
    /// Received on the ranks' own TCP sockets, by the interface that has the socket's address.
    pub tcp: Option<BTreeMap<String, u64>>,
    /// Received by each interface, for any program.
    pub interfaces: Option<BTreeMap<String, u64>>,
    /// Whether a rank had a network socket that keeps no count, as one for UDP.
    #[serde(skip_serializing_if = "is_default")]
    pub uncounted_sockets: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: RdmaTraffic,
}

/// The bytes that were counted around one more iteration of the kernel, after a size's samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationTraffic {
    pub size: u64,
    /// The size, or less if the kernel says that an iteration moves less.
    pub payload: u64,
    /// Whether the ranks that took part were on several hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub between_hosts: bool,
    /// Written to the ranks' own TCP sockets, by interface.
    #[serde(skip_serializing_if = "is_default")]
    pub written: BTreeMap<String, u64>,
    /// Received on those sockets.
    #[serde(skip_serializing_if = "is_default")]
    pub received: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: RdmaTraffic,
}

/// What shows whether some messages went through RDMA devices, or others that bypass the kernel.
/// If no rank had such a device open, only the lanes are filled in, and only for a program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaTraffic {
    /// The devices that any rank had open.
    #[serde(skip_serializing_if = "is_default")]
    pub open_devices: BTreeSet<String>,
    /// What the hosts' devices received meanwhile, for any program. Around a kernel's operation they
    /// are read only if its payload is large enough to stand out.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: DeviceCounts,
    /// What they received in as long a time after the test messages, in which the ranks sent nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub at_rest: DeviceCounts,
    /// The packets of the ranks' own queue pairs, with one entry for each path, even an idle one.
    #[serde(skip_serializing_if = "is_default")]
    pub queue_pairs: Vec<QueuePairTraffic>,
    /// Whether a rank could not list its queue pairs.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted_queue_pairs: bool,
    /// The lanes that UCX chose for the test messages.
    #[serde(skip_serializing_if = "is_default")]
    pub lanes: BTreeSet<Lane>,
    /// The bytes of those test messages whose lanes are known.
    #[serde(skip_serializing_if = "is_default")]
    pub sent_on_lanes: u64,
}

/// The packets that the ranks' queue pairs on one path sent and received.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueuePairTraffic {
    pub path: RdmaPath,
    pub sent: u64,
    pub received: u64,
}

/// A transport and a device through which UCX may send data to a peer, in UCX's own words.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    /// Like `rc_mlx5` or `sysv`.
    pub transport: String,
    /// Like `mlx5_0:1` or `memory`.
    pub device: String,
    /// Whether short messages take this lane. The others are used only for long messages, or not at all.
    pub for_short_messages: bool,
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.transport, self.device)
    }
}
