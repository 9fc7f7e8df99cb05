//! Memory on huge pages or on one NUMA node, for the `memory` axis. The kernel is also asked where
//! the pages really are, which is the evidence for that axis.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_ulong, c_void};
use std::io::Error;
use std::num::NonZeroUsize;
use std::ptr::{NonNull, null_mut};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

use super::{number_in, page_size, parse_address_range, read};
use crate::base::system::{Refused, Unobserved};

/// Memory in a mapping of its own. When it is handed out, it has not been touched yet.
pub struct Pages {
    /// Where the usable memory begins, which may be after the start of the mapping.
    pub start: *mut u8,
    mapping: NonNull<c_void>,
    length: usize,
}

impl Pages {
    fn map(length: usize, flags: MapFlags) -> Result<Pages, Refused> {
        let explain = |error| Refused::because(format!("cannot map {length} bytes"), error);
        let size = NonZeroUsize::new(length)
            .ok_or(Errno::EINVAL)
            .map_err(explain)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address.
        let mapping = unsafe { mmap_anonymous(None, size, access, MapFlags::MAP_PRIVATE | flags) };
        let mapping = mapping.map_err(explain)?;
        Ok(Pages {
            start: mapping.as_ptr().cast(),
            mapping,
            length,
        })
    }

    /// Maps reserved huge pages if enough are free. Otherwise it asks for transparent ones, which
    /// the kernel may not grant.
    pub fn huge(bytes: usize) -> Result<Pages, Refused> {
        if let Ok(kib) = number_in("/proc/meminfo", "Hugepagesize") {
            let length = bytes.next_multiple_of(kib as usize * 1024);
            if let Ok(pages) = Pages::map(length, MapFlags::MAP_HUGETLB) {
                return Ok(pages);
            }
        }
        let size = read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").ok();
        let size: usize = size
            .and_then(|size| size.parse().ok())
            .ok_or_else(|| Refused("this host has no huge pages".to_owned()))?;
        let length = bytes.next_multiple_of(size);
        // The margins leave room to align the start. They also keep the kernel from counting the
        // memory together with a neighbouring mapping.
        let mut pages = Pages::map(length + 2 * size, MapFlags::empty())?;
        let margin = size - pages.start.addr() % size;
        // SAFETY: the margin is within the mapping.
        let start = unsafe { pages.mapping.byte_add(margin) };
        pages.start = start.as_ptr().cast();
        // SAFETY: the range is within the mapping.
        let advised = unsafe { madvise(start, length, MmapAdvise::MADV_HUGEPAGE) };
        advised
            .map_err(|error| Refused::because("cannot ask for transparent huge pages", error))?;
        Ok(pages)
    }

    /// Maps memory that is bound to one NUMA node. `sharers` is the number of ranks that may each
    /// be taking as much at the same moment.
    pub fn on_node(bytes: usize, node: u32, sharers: usize) -> Result<Pages, Refused> {
        const MPOL_BIND: c_ulong = 2;
        check_room_on_node(bytes, node, sharers)?;
        let pages = Pages::map(bytes, MapFlags::empty())?;
        let word = (node / c_ulong::BITS) as usize;
        let mut mask: Vec<c_ulong> = vec![0; word + 1];
        mask[word] = 1 << (node % c_ulong::BITS);
        let bits = mask.len() * c_ulong::BITS as usize + 1;
        // SAFETY: the range is the mapping. The kernel reads one bit less of the mask than it is
        // told.
        let result = unsafe {
            libc::syscall(
                libc::SYS_mbind,
                pages.start,
                bytes,
                MPOL_BIND,
                mask.as_ptr(),
                bits,
                0,
            )
        };
        if result != 0 {
            return Err(Refused(format!(
                "cannot bind memory to NUMA node {node}: {}",
                Error::last_os_error()
            )));
        }
        Ok(pages)
    }

    /// Describes the kind of huge pages that all of the memory is on. Returns `None` if some of it
    /// is on small pages.
    pub fn huge_kind(&self) -> Result<Option<String>, Unobserved> {
        let smaps = read("/proc/self/smaps")?;
        let start = self.start.addr();
        let page_kib = smaps_kib(&smaps, start, "KernelPageSize:")?;
        if page_kib * 1024 > page_size() {
            return Ok(Some(format!("reserved huge pages of {page_kib} KiB")));
        }
        let huge_kib = smaps_kib(&smaps, start, "AnonHugePages:")?;
        let total_kib = smaps_kib(&smaps, start, "Size:")?;
        if huge_kib == total_kib {
            return Ok(Some("transparent huge pages".to_owned()));
        }
        Ok(None)
    }

    /// The NUMA nodes that the pages are on.
    pub fn nodes(&self) -> Result<BTreeSet<u32>, Unobserved> {
        let offsets = (0..self.length).step_by(page_size());
        let pages: Vec<usize> = offsets
            .map(|offset| self.mapping.addr().get() + offset)
            .collect();
        let mut statuses: Vec<c_int> = vec![0; pages.len()];
        let no_targets = null_mut::<c_int>();
        // SAFETY: both lists have an entry for each page. Without target nodes the call moves
        // nothing.
        let result = unsafe {
            libc::syscall(
                libc::SYS_move_pages,
                0,
                pages.len(),
                pages.as_ptr(),
                no_targets,
                statuses.as_mut_ptr(),
                0,
            )
        };
        if result < 0 {
            return Err(Unobserved::because("move_pages", Error::last_os_error()));
        }
        let mut nodes = BTreeSet::new();
        for status in statuses {
            // A status is the page's node, or a negative error number.
            let Ok(node) = u32::try_from(status) else {
                return Err(Unobserved("a page was not in memory".to_owned()));
            };
            nodes.insert(node);
        }
        Ok(nodes)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        let _ = unsafe { munmap(self.mapping, self.length) };
    }
}

/// Checks that `sharers` ranks can each take `bytes` from a NUMA node, within four fifths of its
/// free and cached memory. Touching more pages than the node has room for would get a process
/// killed.
fn check_room_on_node(bytes: usize, node: u32, sharers: usize) -> Result<(), Refused> {
    let meminfo = format!("/sys/devices/system/node/node{node}/meminfo");
    let kib = |name| number_in(&meminfo, &format!("Node {node} {name}"));
    let free_kib = kib("MemFree").map_err(|_| Refused(format!("there is no NUMA node {node}")))?;
    let cached_kib = kib("Active(file)").unwrap_or(0) + kib("Inactive(file)").unwrap_or(0);
    let room_kib = free_kib + cached_kib;
    let max_kib_each = room_kib / 5 * 4 / sharers as u64;
    if bytes as u64 / 1024 > max_kib_each {
        return Err(Refused(format!(
            "NUMA node {node} has only {} MiB free for all ranks",
            room_kib / 1024
        )));
    }
    Ok(())
}

/// Reads the field `name`, in KiB, of the mapping that holds `address` in the text of `smaps`.
fn smaps_kib(smaps: &str, address: usize, name: &str) -> Result<usize, Unobserved> {
    let mut entry = smaps
        .lines()
        .skip_while(|line| !is_header_for(line, address));
    let value = entry.find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value
        .and_then(|value| value.parse().ok())
        .ok_or_else(|| Unobserved(format!("smaps has no {name}")))
}

/// Whether a line of `smaps` begins the entry of the mapping that holds `address`.
fn is_header_for(line: &str, address: usize) -> bool {
    let range = line.split(' ').next().and_then(parse_address_range);
    range.is_some_and(|range| range.contains(&address))
}
