//! Network interfaces, and the bytes that they and this process's sockets have carried. These
//! counts are the evidence for which transport a launch used.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::{FromRawFd, RawFd};

use super::cards::CLASSES;
use super::rdma_counters::device_behind;
use super::{names_in, rdma_ports, read};
use crate::base::machine::{Interface, LOOPBACK};
use crate::base::system::posix::{Address, addresses, interface_names};
use crate::base::system::{Connection, Connections, Unobserved};

/// The counts of bytes that the kernel keeps for a TCP socket.
struct TcpCounts {
    acknowledged: u64,
    received: u64,
}

/// The interfaces that are up and have an address.
pub(in crate::base::system) fn interfaces() -> Vec<Interface> {
    let ports = rdma_ports::by_interface(CLASSES.as_ref());
    interface_names()
        .into_iter()
        .map(|(name, loopback)| describe_interface(name, loopback, &ports))
        .collect()
}

fn describe_interface(
    name: String,
    loopback: bool,
    ports: &rdma_ports::PortsByInterface,
) -> Interface {
    /// The hardware type `ARPHRD_INFINIBAND`.
    const INFINIBAND: &str = "32";
    let attribute = |file: &str| read(format!("/sys/class/net/{name}/{file}")).ok();
    let megabits = attribute("speed").and_then(|speed| speed.parse::<f64>().ok());
    let bytes_per_second = match megabits {
        Some(megabits) if megabits > 0.0 => Some(megabits * 1e6 / 8.0),
        _ => None,
    };
    Interface {
        infiniband: attribute("type").as_deref() == Some(INFINIBAND),
        speed: bytes_per_second,
        rdma_port: ports.get(&name).cloned(),
        loopback,
        name,
    }
}

/// The bytes that each interface has received.
pub fn interface_totals() -> Result<BTreeMap<String, u64>, Unobserved> {
    let table = read("/proc/self/net/dev")?;
    Ok(table.lines().filter_map(parse_received).collect())
}

/// Reads an interface's name and its received bytes from a line of `/proc/self/net/dev`.
fn parse_received(line: &str) -> Option<(String, u64)> {
    let (name, counts) = line.rsplit_once(':')?;
    let received = counts.split_whitespace().next()?.parse().ok()?;
    Some((name.trim().to_owned(), received))
}

/// Finds the sockets and network devices among this process's open descriptors.
pub fn connections() -> Result<Connections, Unobserved> {
    let descriptors = names_in("/proc/self/fd");
    if descriptors.is_empty() {
        return Err(Unobserved("/proc/self/fd cannot be read".to_owned()));
    }
    let mut found = Connections::default();
    // The host's addresses are looked up only if there is a TCP socket.
    let mut own_addresses = None;
    for name in descriptors {
        let Ok(target) = std::fs::read_link(format!("/proc/self/fd/{name}")) else {
            continue;
        };
        let Ok(descriptor) = name.parse() else {
            continue;
        };
        let target = target.to_string_lossy();
        found.devices.extend(device_behind(&target));
        let Some(inode) = socket_inode(&target) else {
            continue;
        };
        let domain = socket_option::<c_int>(descriptor, libc::SOL_SOCKET, libc::SO_DOMAIN);
        let protocol = socket_option::<c_int>(descriptor, libc::SOL_SOCKET, libc::SO_PROTOCOL);
        match (domain, protocol) {
            (None | Some(libc::AF_UNIX | libc::AF_NETLINK), _) => {}
            (Some(libc::AF_INET | libc::AF_INET6), Some(libc::IPPROTO_TCP)) => {
                let own_addresses = own_addresses.get_or_insert_with(addresses);
                if let Some(interface) = interface_of(descriptor, own_addresses) {
                    found.sockets.push((descriptor, interface.clone()));
                    let received = require_tcp_counts(descriptor)?.received;
                    found.tcp.insert(inode, (interface, received));
                }
            }
            _ => found.uncounted_sockets = true,
        }
    }
    Ok(found)
}

/// The inode in the target of a descriptor's link, if that is like `socket:[123]`.
fn socket_inode(target: &str) -> Option<u64> {
    let rest = target.strip_prefix("socket:[")?;
    rest.trim_end_matches(']').parse().ok()
}

/// The bytes that this process has written to each of its TCP connections, whether or not they have
/// left yet.
pub fn bytes_written() -> BTreeMap<Connection, u64> {
    names_in("/proc/self/fd")
        .into_iter()
        .filter_map(|name| written_to(name.parse().ok()?))
        .collect()
}

/// The connection of a descriptor, and the bytes written to it. Returns `None` unless the
/// descriptor is a connected TCP socket.
fn written_to(socket: RawFd) -> Option<(Connection, u64)> {
    // The reading is repeated if an acknowledgement moved bytes out of the queue meanwhile.
    loop {
        let acknowledged = tcp_counts(socket)?.acknowledged;
        let queued = unacknowledged_bytes(socket);
        if tcp_counts(socket)?.acknowledged == acknowledged {
            return Some((connection_of(socket)?, acknowledged + queued));
        }
    }
}

/// The bytes that this process has written to a TCP socket, and the bytes that the socket has
/// received.
pub fn socket_totals(socket: RawFd) -> Result<[u64; 2], Unobserved> {
    // The reading is repeated if an acknowledgement moved bytes out of the queue meanwhile.
    loop {
        let before = require_tcp_counts(socket)?;
        let queued = unacknowledged_bytes(socket);
        let after = require_tcp_counts(socket)?;
        if after.acknowledged == before.acknowledged {
            return Ok([after.acknowledged + queued, after.received]);
        }
    }
}

/// Reads an option of a socket. `T` must be plain numbers. Returns `None` unless the kernel filled
/// all of it.
fn socket_option<T: Default>(socket: RawFd, level: c_int, name: c_int) -> Option<T> {
    let mut value = T::default();
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the value's size is passed along.
    let result =
        unsafe { libc::getsockopt(socket, level, name, (&raw mut value).cast(), &mut length) };
    if result != 0 || length as usize != size_of::<T>() {
        return None;
    }
    Some(value)
}

/// Returns `None` if the descriptor is not a TCP socket, or if the kernel keeps no such counts.
fn tcp_counts(socket: RawFd) -> Option<TcpCounts> {
    // `tcpi_bytes_acked` and `tcpi_bytes_received` are at bytes 120 and 128 of `struct tcp_info`,
    // which libc defines only in part.
    let info = socket_option::<[u64; 17]>(socket, libc::IPPROTO_TCP, libc::TCP_INFO)?;
    Some(TcpCounts {
        acknowledged: info[15],
        received: info[16],
    })
}

/// Like [`tcp_counts`], for a descriptor that is known to be a TCP socket.
fn require_tcp_counts(socket: RawFd) -> Result<TcpCounts, Unobserved> {
    tcp_counts(socket)
        .ok_or_else(|| Unobserved("this kernel does not count a socket's bytes".to_owned()))
}

/// The bytes that have been written to a TCP socket, but that its peer has not yet acknowledged.
fn unacknowledged_bytes(socket: RawFd) -> u64 {
    let mut queued: c_int = 0;
    // SAFETY: this request writes one integer.
    unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut queued) };
    queued as u64
}

/// The two addresses of a TCP socket. Returns `None` if it is not connected.
fn connection_of(socket: RawFd) -> Option<Connection> {
    // SAFETY: the stream is only asked for its addresses, and never closed.
    let stream = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(socket) });
    Some((stream.local_addr().ok()?, stream.peer_addr().ok()?))
}

/// The interface that a TCP socket uses, or its local address if no interface has that address.
/// Returns `None` if the socket is not connected.
fn interface_of(socket: RawFd, own_addresses: &[Address]) -> Option<String> {
    let (local, peer) = connection_of(socket)?;
    let local = local.ip().to_canonical();
    let peer = peer.ip().to_canonical();
    // Between two addresses of one host, packets take loopback whichever interfaces have them.
    if peer.is_loopback() || own_addresses.iter().any(|address| address.ip == peer) {
        return Some(LOOPBACK.to_owned());
    }
    match own_addresses.iter().find(|address| address.ip == local) {
        Some(address) => Some(address.interface.clone()),
        None => Some(local.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_socket_counts_exactly_the_bytes_that_it_was_given_and_received() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut receiver = listener.accept().unwrap().0;
        let socket = std::os::fd::AsRawFd::as_raw_fd(&sender);
        let [before, _] = socket_totals(socket).unwrap();
        sender.write_all(&[7; 12_345]).unwrap();
        assert_eq!(socket_totals(socket), Ok([before + 12_345, 0]));
        receiver.read_exact(&mut [0; 12_345]).unwrap();
        assert!(
            connections()
                .unwrap()
                .tcp
                .values()
                .any(|socket| *socket == (LOOPBACK.to_owned(), 12_345))
        );
    }
}
