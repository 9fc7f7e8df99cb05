//! Interfaces, and the bytes that they and this process's sockets have carried.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::{FromRawFd, RawFd};

use super::{names_in, read};
use crate::model::{Interface, LOOPBACK};
use crate::system::posix::{Address, addresses, interface_names};
use crate::system::{Connection, Connections};

/// Through these a process reaches a network without the kernel.
const BYPASS_DEVICES: [&str; 5] = [
    "/dev/infiniband/",
    "/dev/hfi",
    "/dev/ipath",
    "/dev/cxi",
    "/dev/kgni",
];

pub(in crate::system) fn interfaces() -> Vec<Interface> {
    const INFINIBAND: &str = "32";
    let describe = |(name, loopback): (String, bool)| {
        let fact = |file: &str| read(format!("/sys/class/net/{name}/{file}")).ok();
        let megabits = fact("speed").and_then(|speed| speed.parse::<f64>().ok());
        let speed = megabits
            .filter(|&speed| speed > 0.0)
            .map(|speed| speed * 1e6 / 8.0);
        Interface {
            infiniband: fact("type").as_deref() == Some(INFINIBAND),
            speed,
            loopback,
            name,
        }
    };
    interface_names().into_iter().map(describe).collect()
}

/// The bytes that each interface has received.
pub fn interface_totals() -> Result<BTreeMap<String, u64>, String> {
    let received = |line: &str| {
        let (name, counts) = line.rsplit_once(':')?;
        Some((
            name.trim().to_owned(),
            counts.split_whitespace().next()?.parse().ok()?,
        ))
    };
    Ok(read("/proc/self/net/dev")?
        .lines()
        .filter_map(received)
        .collect())
}

pub fn connections() -> Result<Connections, String> {
    let descriptors = names_in("/proc/self/fd");
    if descriptors.is_empty() {
        return Err("/proc/self/fd cannot be read".to_owned());
    }
    let (mut found, mut own) = (Connections::default(), None);
    for name in descriptors {
        let (Ok(descriptor), Ok(target)) = (
            name.parse(),
            std::fs::read_link(format!("/proc/self/fd/{name}")),
        ) else {
            continue;
        };
        let target = target.to_string_lossy();
        found.device_open |= BYPASS_DEVICES
            .iter()
            .any(|device| target.starts_with(device));
        let inode = target
            .strip_prefix("socket:[")
            .and_then(|rest| rest.trim_end_matches(']').parse().ok());
        let Some(inode) = inode else { continue };
        let option = |name| socket_option::<c_int>(descriptor, libc::SOL_SOCKET, name);
        match (option(libc::SO_DOMAIN), option(libc::SO_PROTOCOL)) {
            (None | Some(libc::AF_UNIX | libc::AF_NETLINK), _) => {}
            (Some(libc::AF_INET | libc::AF_INET6), Some(libc::IPPROTO_TCP)) => {
                if let Some(interface) = interface_of(descriptor, own.get_or_insert_with(addresses))
                {
                    found.sockets.push((descriptor, interface.clone()));
                    found.tcp.insert(
                        inode,
                        (interface, acknowledged_and_received(descriptor)?[1]),
                    );
                }
            }
            _ => found.uncounted_sockets = true,
        }
    }
    Ok(found)
}

/// What this process has written to each of its TCP connections, whether or not it has left yet.
pub fn bytes_written() -> BTreeMap<Connection, u64> {
    let written = |name: String| {
        let socket: RawFd = name.parse().ok()?;
        // `tcpi_bytes_acked` is at byte 120 of `struct tcp_info`.
        let acknowledged =
            || Some(socket_option::<[u64; 17]>(socket, libc::IPPROTO_TCP, libc::TCP_INFO)?[15]);
        loop {
            let (before, mut queued) = (acknowledged()?, 0 as c_int);
            // SAFETY: the request writes one `int`. The stream is only asked for its addresses, and never closed.
            let stream = unsafe {
                libc::ioctl(socket, libc::TIOCOUTQ, &mut queued);
                ManuallyDrop::new(TcpStream::from_raw_fd(socket))
            };
            if acknowledged()? == before {
                return Some((
                    (stream.local_addr().ok()?, stream.peer_addr().ok()?),
                    before + queued as u64,
                ));
            }
        }
    };
    names_in("/proc/self/fd")
        .into_iter()
        .filter_map(written)
        .collect()
}

/// `T` must be plain numbers. None unless the kernel filled all of it.
fn socket_option<T: Default>(socket: RawFd, level: c_int, name: c_int) -> Option<T> {
    let (mut value, mut length) = (T::default(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the value's size is passed along.
    let result =
        unsafe { libc::getsockopt(socket, level, name, (&raw mut value).cast(), &mut length) };
    (result == 0 && length as usize == size_of::<T>()).then_some(value)
}

fn acknowledged_and_received(socket: RawFd) -> Result<[u64; 2], String> {
    // They are at bytes 120 and 128 of `struct tcp_info`, which libc defines only in part.
    let info = socket_option::<[u64; 17]>(socket, libc::IPPROTO_TCP, libc::TCP_INFO);
    info.map(|info| [info[15], info[16]])
        .ok_or_else(|| "this kernel does not count a socket's bytes".to_owned())
}

/// The bytes that this process has written to a TCP socket, and those that the socket has received.
pub fn socket_totals(socket: RawFd) -> Result<[u64; 2], String> {
    loop {
        let ([before, _], mut queued) = (acknowledged_and_received(socket)?, 0 as c_int);
        // SAFETY: this request writes one integer: the bytes that are not yet acknowledged.
        unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut queued) };
        let [acknowledged, received] = acknowledged_and_received(socket)?;
        if acknowledged == before {
            return Ok([acknowledged + queued as u64, received]);
        }
    }
}

/// None for a socket that is not connected.
fn interface_of(socket: RawFd, own: &[Address]) -> Option<String> {
    // SAFETY: the stream is only asked for its addresses, and never closed.
    let stream = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(socket) });
    let (here, peer) = (
        stream.local_addr().ok()?.ip().to_canonical(),
        stream.peer_addr().ok()?.ip().to_canonical(),
    );
    // Between two addresses of one host, packets take loopback whichever interfaces have them.
    if peer.is_loopback() || own.iter().any(|address| address.ip == peer) {
        return Some(LOOPBACK.to_owned());
    }
    Some(
        own.iter()
            .find(|address| address.ip == here)
            .map_or(here.to_string(), |address| address.interface.clone()),
    )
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
