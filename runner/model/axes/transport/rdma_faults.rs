//! The usual faults of an RDMA site, as a probe of its hosts shows them.
//!
//! A fault that rules RDMA out skips the cells that need it. The others only explain a launch that
//! has failed or fallen back on TCP, since a wrapper may raise a limit and an MPI may bring its own
//! providers.

use std::collections::BTreeSet;

use super::{Route, Transport, layer};
use crate::base::machine::{HostInfo, RdmaPort, VerbsDevice, VerbsObstacle};
use crate::base::text::units::{abbreviated_list, size};
use crate::model::{Observation, Unavailable};

/// A lower limit on locked memory counts as a fault. UCX registers about 60 MiB for each device
/// before the first message, and then the buffers of large messages.
const MIN_LOCKED_BYTES: u64 = 1 << 30;

/// Something on one host that keeps ranks from using RDMA, or one device or port.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RdmaFault {
    #[error("port {port} of {device} is down")]
    PortDown { device: String, port: u32 },
    /// The link is up, but the port has not been configured.
    #[error("port {port} of {device} is in state {state}, not ACTIVE")]
    PortNotActive {
        device: String,
        port: u32,
        state: String,
    },
    #[error("{device} has no port {port}")]
    NoSuchPort { device: String, port: u32 },
    #[error("{0} has no file in /dev/infiniband")]
    NoDeviceFile(String),
    #[error("the file of {0} in /dev/infiniband may not be opened")]
    NotPermitted(String),
    #[error("rdma-core has no provider for {0}")]
    NoProvider(String),
    #[error("locked memory is limited to {}", size(*.0))]
    LowLockedMemory(u64),
}

impl RdmaFault {
    /// What to do about the fault.
    pub fn remedy(&self) -> &'static str {
        match self {
            RdmaFault::PortDown { .. } => "check the cable, the switch and the interface",
            RdmaFault::PortNotActive { .. } => "check that a subnet manager is running",
            RdmaFault::NoSuchPort { .. } => "`ibv_devinfo` lists the ports",
            RdmaFault::NoDeviceFile(_) => {
                "load the module ib_uverbs, or pass the folder to the container, as with `docker run --device=/dev/infiniband`"
            }
            RdmaFault::NotPermitted(_) => {
                "check its permissions, and the devices that the job or the container is allowed"
            }
            RdmaFault::NoProvider(_) => {
                "install libibverbs with its providers, which Debian has in `ibverbs-providers`"
            }
            RdmaFault::LowLockedMemory(_) => {
                "RDMA needs `ulimit -l unlimited` for the ranks, which get their limit from sshd, the batch system or the container"
            }
        }
    }

    /// The fault with its host and its remedy.
    pub fn on(&self, host: &str) -> String {
        describe(host, std::slice::from_ref(self))
    }

    /// Why a device is of no use. A device with one active port is of use.
    pub fn of_device(device: &VerbsDevice) -> Option<RdmaFault> {
        if let Some(fault) = ruling_out(device) {
            return Some(fault);
        }
        if device.obstacle == Some(VerbsObstacle::NoProvider) {
            return Some(RdmaFault::NoProvider(device.name.clone()));
        }
        None
    }

    /// The fault of a host whose ranks may lock too little memory.
    pub fn of_locked_memory(host: &HostInfo) -> Option<RdmaFault> {
        let limit = host.locked_memory_limit()?;
        (limit < MIN_LOCKED_BYTES).then_some(RdmaFault::LowLockedMemory(limit))
    }

    fn of_port(device: &VerbsDevice, port: &RdmaPort) -> Option<RdmaFault> {
        if port.is_active() {
            return None;
        }
        let device = device.name.clone();
        Some(match port.state.as_str() {
            "DOWN" => RdmaFault::PortDown {
                device,
                port: port.number,
            },
            state => RdmaFault::PortNotActive {
                device,
                port: port.number,
                state: state.to_owned(),
            },
        })
    }

    fn of_device_file(device: &VerbsDevice) -> Option<RdmaFault> {
        match device.obstacle? {
            VerbsObstacle::NoDeviceFile => Some(RdmaFault::NoDeviceFile(device.name.clone())),
            VerbsObstacle::NotPermitted => Some(RdmaFault::NotPermitted(device.name.clone())),
            VerbsObstacle::NoProvider => None,
        }
    }
}

/// Lists some faults of a host, with the remedy for the first. There must be at least one.
fn describe(host: &str, faults: &[RdmaFault]) -> String {
    let list = abbreviated_list(faults.iter().map(RdmaFault::to_string));
    format!("on {host}, {list}: {}", faults[0].remedy())
}

/// The fault that keeps any library from using a device.
fn ruling_out(device: &VerbsDevice) -> Option<RdmaFault> {
    if let Some(fault) = RdmaFault::of_device_file(device) {
        return Some(fault);
    }
    if device.ports.iter().any(RdmaPort::is_active) {
        return None;
    }
    RdmaFault::of_port(device, device.ports.first()?)
}

/// Describes the faults of a host, if each of its devices has one.
fn if_all_devices_have(
    host: &HostInfo,
    fault_of: fn(&VerbsDevice) -> Option<RdmaFault>,
) -> Option<String> {
    let faults: Option<Vec<RdmaFault>> = host.verbs_devices.iter().map(fault_of).collect();
    let faults = faults.filter(|faults| !faults.is_empty())?;
    Some(describe(&host.name, &faults))
}

/// Checks that every host has some RDMA device that is not ruled out.
pub(super) fn require_any_device(hosts: &[HostInfo]) -> Result<(), Unavailable> {
    super::require(hosts, "RDMA device", |host| !host.rdma_devices.is_empty())?;
    let fault = hosts
        .iter()
        .find_map(|host| if_all_devices_have(host, ruling_out));
    match fault {
        Some(fault) => Err(Unavailable(fault)),
        None => Ok(()),
    }
}

/// Checks that every host can use `DEVICE` or `DEVICE:PORT`. Libraries take a bare device for its
/// port 1, so the name is returned with a port if only another is active.
pub(super) fn require_device(hosts: &[HostInfo], name: &str) -> Result<String, Unavailable> {
    let (device, port) = match name.split_once(':') {
        Some((device, port)) => (device, Some(port)),
        None => (name, None),
    };
    super::require(hosts, &format!("RDMA device {device}"), |host| {
        host.rdma_devices.iter().any(|found| found == device)
    })?;
    if let Some(port) = port {
        // What is no number, such as the rest of a list for UCX, is left to the library.
        if let Ok(port) = port.parse() {
            require_port(hosts, device, port)?;
        }
        return Ok(name.to_owned());
    }
    let Err(first_port_fault) = require_port(hosts, device, 1) else {
        return Ok(name.to_owned());
    };
    let ports = device_named(&hosts[0], device).map_or(&[][..], |device| &device.ports);
    for port in ports {
        if require_port(hosts, device, port.number).is_ok() {
            return Ok(format!("{device}:{}", port.number));
        }
    }
    Err(first_port_fault)
}

fn require_port(hosts: &[HostInfo], device: &str, port: u32) -> Result<(), Unavailable> {
    for host in hosts {
        if let Some(device) = device_named(host, device)
            && let Some(fault) = ruling_out_port(device, port)
        {
            return Err(Unavailable(fault.on(&host.name)));
        }
    }
    Ok(())
}

/// The fault that keeps any library from using one port.
fn ruling_out_port(device: &VerbsDevice, number: u32) -> Option<RdmaFault> {
    if let Some(fault) = RdmaFault::of_device_file(device) {
        return Some(fault);
    }
    match device.ports.iter().find(|port| port.number == number) {
        Some(port) => RdmaFault::of_port(device, port),
        None if device.ports.is_empty() => None,
        None => Some(RdmaFault::NoSuchPort {
            device: device.name.clone(),
            port: number,
        }),
    }
}

fn device_named<'a>(host: &'a HostInfo, name: &str) -> Option<&'a VerbsDevice> {
    host.verbs_devices.iter().find(|device| device.name == name)
}

/// The fault that is likeliest to keep RDMA from working between these hosts, if they show any.
pub fn likely_rdma_fault(hosts: &[&HostInfo]) -> Option<String> {
    if hosts.iter().all(|host| host.rdma_devices.is_empty()) {
        return None;
    }
    for host in hosts {
        if host.rdma_devices.is_empty() {
            return Some(format!("{} has no RDMA device", host.name));
        }
        if let Some(faults) = if_all_devices_have(host, RdmaFault::of_device) {
            return Some(faults);
        }
        if let Some(fault) = RdmaFault::of_locked_memory(host) {
            return Some(fault.on(&host.name));
        }
    }
    fault_of_odd_device(hosts)
}

/// The fault of a device whose namesake works on another host. A device that works nowhere is
/// mostly a spare one without a cable.
fn fault_of_odd_device(hosts: &[&HostInfo]) -> Option<String> {
    let mut working = BTreeSet::new();
    for device in hosts.iter().flat_map(|host| &host.verbs_devices) {
        if RdmaFault::of_device(device).is_none() {
            working.insert(&device.name);
        }
    }
    for host in hosts {
        for device in &host.verbs_devices {
            if working.contains(&device.name)
                && let Some(fault) = RdmaFault::of_device(device)
            {
                return Some(fault.on(&host.name));
            }
        }
    }
    None
}

impl Transport {
    /// Whether the ranks of `host_count` hosts can reach each other only through verbs under this transport.
    pub fn needs_verbs(&self, host_count: usize) -> bool {
        let names = match self {
            Transport::Verbs(_) => return true,
            Transport::Ucx(Some(names)) | Transport::Ofi(Some(names)) => names.to_lowercase(),
            _ => return false,
        };
        let mut has_verbs = false;
        for name in names.split(',') {
            // What follows the first word names a variant, as in `rc_x`, `ud:aux` or `verbs;ofi_rxm`.
            match name.split([';', '_', ':']).next().unwrap_or(name) {
                "ib" | "rc" | "ud" | "dc" | "srd" | "verbs" | "efa" => has_verbs = true,
                kind if kind == "self" || layer::serves_gpu(kind) => {}
                // Shared memory is another way only if all ranks are on one host.
                kind if layer::uses_shared_memory(kind) && host_count > 1 => {}
                _ => return false,
            }
        }
        has_verbs
    }

    /// Describes a fallback on TCP, with its likely cause. There was one if the library was free to
    /// choose, and took TCP between hosts that have RDMA devices. `hosts` are those of the run.
    pub fn fallback_on_tcp(&self, observed: &Observation, hosts: &[HostInfo]) -> Option<String> {
        let was_free = matches!(
            self,
            Transport::Default | Transport::Ucx(None) | Transport::Ofi(None)
        );
        let between_hosts = observed
            .traffic
            .iter()
            .find(|traffic| traffic.between_hosts)?;
        let route = Route::of(between_hosts);
        if !was_free || !matches!(route, Route::Tcp(_) | Route::PartlyTcp(_)) {
            return None;
        }
        let names: BTreeSet<&String> = observed.ranks.iter().map(|rank| &rank.host).collect();
        let used = Vec::from_iter(hosts.iter().filter(|host| names.contains(&host.name)));
        let with_device = used.iter().find(|host| !host.rdma_devices.is_empty())?;
        let fact = format!(
            "the library chose {route} between hosts, although {} has the RDMA device {}",
            with_device.name, with_device.rdma_devices[0]
        );
        Some(match likely_rdma_fault(&used) {
            Some(fault) => format!("{fact}. The likely cause: {fault}"),
            None => fact,
        })
    }
}

#[cfg(test)]
mod tests;
