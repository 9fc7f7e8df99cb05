//! This process's RDMA queue pairs, as `rdma resource show qp` lists them. Unlike a device's counters,
//! their sequence numbers rise only for our own packets.
//!
//! The kernel is asked through netlink, which needs no privilege. It does not list the queue pairs that
//! a library makes by talking to the firmware itself, as UCX does on recent Mellanox cards.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

use super::names_in;
use crate::base::machine::{QueuePair, RdmaPath, RdmaService};
use crate::base::system::Unobserved;

// These are the requests of `<rdma/rdma_netlink.h>`, each with `RDMA_NL_NLDEV` in its upper bits.
const LIST_DEVICES: u16 = 5 << 10 | 1;
const LIST_QUEUE_PAIRS: u16 = 5 << 10 | 10;

// These are the attributes of the answers, which that header names `RDMA_NLDEV_ATTR_...`.
const DEV_INDEX: u16 = 1;
const DEV_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const RES_QP: u16 = 19;
const RES_LQPN: u16 = 21;
const RES_RQ_PSN: u16 = 23;
const RES_SQ_PSN: u16 = 24;
const RES_TYPE: u16 = 26;
const RES_STATE: u16 = 27;
const RES_PID: u16 = 28;

// These are values of `RES_TYPE` and `RES_STATE`.
const TYPE_RC: u8 = 2;
const TYPE_UD: u8 = 4;
const STATE_READY_TO_SEND: u8 = 3;

const MESSAGE_HEADER_BYTES: usize = 16;
const ATTRIBUTE_HEADER_BYTES: usize = 4;

/// This process's queue pairs that are ready to send, on the devices that `is_wanted` accepts.
///
/// The kernel asks the card about each queue pair of every process, which takes time. So this gives up
/// once it has seen more than `limit`.
pub fn queue_pairs(
    is_wanted: impl Fn(&str) -> bool,
    limit: usize,
) -> Result<Vec<QueuePair>, Unobserved> {
    read_queue_pairs(&is_wanted, limit)
        .map_err(|error| Unobserved::because("cannot list the queue pairs", error))
}

fn read_queue_pairs(is_wanted: &dyn Fn(&str) -> bool, limit: usize) -> io::Result<Vec<QueuePair>> {
    let netlink = socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRDMA,
    )?;
    // The kernel names the thread that made a queue pair.
    let own_threads = names_in("/proc/self/task");
    let mut found = Vec::new();
    let mut seen = 0;
    for (index, device) in list_devices(&netlink)? {
        if !is_wanted(&device) {
            continue;
        }
        let request = encode_attribute(DEV_INDEX, index);
        dump(&netlink, LIST_QUEUE_PAIRS, &request, |answer| {
            let table = attribute(answer, RES_QP).unwrap_or_default();
            for (_, entry) in attributes(table) {
                seen += 1;
                let owner = number(entry, RES_PID);
                if owner.is_some_and(|thread| own_threads.contains(&thread.to_string())) {
                    found.extend(parse_queue_pair(&device, entry));
                }
            }
            if seen > limit {
                return Err(io::Error::other(format!("there are more than {limit}")));
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// The index and the name of each RDMA device.
fn list_devices(netlink: &OwnedFd) -> io::Result<Vec<(u32, String)>> {
    let mut devices = Vec::new();
    dump(netlink, LIST_DEVICES, &[], |answer| {
        if let Some(index) = number(answer, DEV_INDEX)
            && let Some(name) = attribute(answer, DEV_NAME)
        {
            let name = String::from_utf8_lossy(name);
            devices.push((index, name.trim_end_matches('\0').to_owned()));
        }
        Ok(())
    })?;
    Ok(devices)
}

/// Reads one entry of the table. Returns `None` unless the queue pair is ready to send, since its
/// sequence numbers mean nothing before.
fn parse_queue_pair(device: &str, entry: &[u8]) -> Option<QueuePair> {
    if attribute(entry, RES_STATE)? != [STATE_READY_TO_SEND] {
        return None;
    }
    let service = match attribute(entry, RES_TYPE)? {
        [TYPE_RC] => Some(RdmaService::Rc),
        [TYPE_UD] => Some(RdmaService::Ud),
        _ => None,
    };
    Some(QueuePair {
        path: RdmaPath {
            device: device.to_owned(),
            port: number(entry, PORT_INDEX),
            service,
        },
        number: number(entry, RES_LQPN)?,
        next_to_send: number(entry, RES_SQ_PSN)?,
        next_to_receive: number(entry, RES_RQ_PSN).unwrap_or(0),
    })
}

/// Asks the kernel for a list, and passes the attributes of each answer to `take`.
fn dump(
    netlink: &OwnedFd,
    command: u16,
    arguments: &[u8],
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let length = (MESSAGE_HEADER_BYTES + arguments.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = Vec::from(length.to_ne_bytes());
    request.extend(command.to_ne_bytes());
    request.extend(flags.to_ne_bytes());
    request.resize(MESSAGE_HEADER_BYTES, 0);
    request.extend(arguments);
    send(netlink.as_raw_fd(), &request, MsgFlags::empty())?;

    let mut buffer = vec![0; 64 << 10];
    loop {
        // The kernel writes each part of the list before the call that reads it, so this never has to wait.
        let received = recv(netlink.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
        let mut rest = &buffer[..received];
        while let Some((kind, body, after)) = split_message(rest) {
            if kind == libc::NLMSG_DONE || kind == libc::NLMSG_ERROR {
                return outcome_in(body);
            }
            take(body)?;
            rest = after;
        }
    }
}

/// Splits the first message off, into its kind, its body and the messages after it.
fn split_message(bytes: &[u8]) -> Option<(i32, &[u8], &[u8])> {
    let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
    let kind = u16::from_ne_bytes(*bytes.get(4..)?.first_chunk()?);
    let body = bytes.get(MESSAGE_HEADER_BYTES..length)?;
    let after = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some((kind.into(), body, after))
}

/// Reads the message that ends a list. It starts with 0, or with the negative number of an error.
fn outcome_in(body: &[u8]) -> io::Result<()> {
    match body.first_chunk().map(|code| i32::from_ne_bytes(*code)) {
        Some(code) if code < 0 => Err(io::Error::from_raw_os_error(-code)),
        _ => Ok(()),
    }
}

fn encode_attribute(kind: u16, value: u32) -> Vec<u8> {
    let length = (ATTRIBUTE_HEADER_BYTES + size_of::<u32>()) as u16;
    let mut bytes = Vec::from(length.to_ne_bytes());
    bytes.extend(kind.to_ne_bytes());
    bytes.extend(value.to_ne_bytes());
    bytes
}

/// The kind and the value of each attribute in these bytes.
fn attributes(mut bytes: &[u8]) -> Vec<(u16, &[u8])> {
    let mut attributes = Vec::new();
    while let Some(&[length_0, length_1, kind_0, kind_1]) = bytes.first_chunk() {
        let length = usize::from(u16::from_ne_bytes([length_0, length_1]));
        let kind = u16::from_ne_bytes([kind_0, kind_1]) & libc::NLA_TYPE_MASK as u16;
        let Some(value) = bytes.get(ATTRIBUTE_HEADER_BYTES..length) else {
            break;
        };
        attributes.push((kind, value));
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    attributes
}

fn attribute(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    let found = attributes(bytes)
        .into_iter()
        .find(|(kind, _)| *kind == wanted);
    found.map(|(_, value)| value)
}

fn number(bytes: &[u8], wanted: u16) -> Option<u32> {
    let value = attribute(bytes, wanted)?;
    Some(u32::from_ne_bytes(value.try_into().ok()?))
}
