//! What `doctor` says of RDMA: the devices that cannot be used, and the limit on locked memory.

use super::{Line, line};
use crate::analysis::grouped;
use crate::base::machine::HostInfo;
use crate::base::text::units::{abbreviated_list, size};
use crate::model::axes::RdmaFault;

const LOCKED_MEMORY: &str = "ulimit -l";

fn with_remedy(fault: &RdmaFault) -> String {
    format!("{fault}: {}", fault.remedy())
}

/// Why a card is of no use for RDMA, if it is an RDMA device and has a fault.
pub fn fault_of_card(host: &HostInfo, card: &str) -> Option<String> {
    let mut devices = host.verbs_devices.iter();
    let device = devices.find(|device| device.name == card)?;
    Some(with_remedy(&RdmaFault::of_device(device)?))
}

/// How much memory a host lets a process lock, or why that is too little. Returns `None` for a host
/// without RDMA devices.
fn locked_memory(host: &HostInfo) -> Option<Result<String, String>> {
    let fact = host.facts.get("locked_memory")?;
    if let Some(fault) = RdmaFault::of_locked_memory(host) {
        return Some(Err(with_remedy(&fault)));
    }
    Some(Ok(host.locked_memory_limit().map_or(fact.clone(), size)))
}

/// The line for this shell's limit on locked memory, which need not be that of the ranks.
pub fn own_locked_memory(host: &HostInfo) -> Option<Line> {
    let found = locked_memory(host)?
        .map(|limit| format!("{limit} in this shell; `doctor --launch` checks the ranks' limit"));
    Some(line(LOCKED_MEMORY, found))
}

/// The devices and limits that the ranks have on their hosts. Hosts that are alike share a line.
pub fn of_hosts(hosts: &[HostInfo]) -> Vec<Line> {
    if hosts.iter().all(|host| host.rdma_devices.is_empty()) {
        return Vec::new();
    }
    let mut all = Vec::new();
    for host in hosts {
        for line in of_host(host) {
            all.push((&host.name, line));
        }
    }
    let mut lines = Vec::new();
    for alike in grouped(all, |(_, line)| line.clone()) {
        let names = abbreviated_list(alike.iter().map(|&(name, _)| name.clone()));
        let (_, Line { what, found }) = &alike[0];
        let found = match found {
            Ok(text) => Ok(format!("on {names}, {text}")),
            Err(text) => Err(format!("on {names}, {text}")),
        };
        lines.push(line(what, found));
    }
    lines
}

fn of_host(host: &HostInfo) -> Vec<Line> {
    if host.rdma_devices.is_empty() {
        return vec![line("RDMA", Err("there is no device".to_owned()))];
    }
    let mut lines = Vec::new();
    for device in &host.verbs_devices {
        let found = match fault_of_card(host, &device.name) {
            Some(fault) => Err(fault),
            None => Ok("no fault was found".to_owned()),
        };
        lines.push(line(&device.name, found));
    }
    if let Some(found) = locked_memory(host) {
        lines.push(line(LOCKED_MEMORY, found));
    }
    lines
}
