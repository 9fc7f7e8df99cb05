//! Memory on huge pages or on chosen NUMA nodes, for the `memory` axis. The kernel is also asked
//! what size the pages really have, which is evidence for that axis.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

use super::numa::{allowed_nodes, room_on_node, set_range_policy};
use super::{number_in, page_size, parse_address_range, read};
use crate::base::machine::{MemoryPolicy, PolicyMode, describe_nodes};
use crate::base::system::{Refused, Unobserved};

/// Memory in a mapping of its own.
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
        if let Some(pages) = Pages::reserved_huge(bytes) {
            return Ok(pages);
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

    /// Maps reserved huge pages, and takes them at once. A mapping alone promises nothing: if a
    /// cpuset, a policy or a control group withholds a page, touching it raises SIGBUS.
    fn reserved_huge(bytes: usize) -> Option<Pages> {
        let kib = number_in("/proc/meminfo", "Hugepagesize").ok()?;
        let length = bytes.next_multiple_of(kib as usize * 1024);
        let pages = Pages::map(length, MapFlags::MAP_HUGETLB | MapFlags::MAP_POPULATE).ok()?;
        if pages.is_resident() {
            Some(pages)
        } else {
            None
        }
    }

    /// Whether all pages of the mapping are in memory.
    fn is_resident(&self) -> bool {
        let mut flags = vec![0u8; self.count()];
        // SAFETY: the range is the mapping, and there is a flag for each of its pages.
        let result =
            unsafe { libc::mincore(self.mapping.as_ptr(), self.length, flags.as_mut_ptr()) };
        result == 0 && flags.iter().all(|flag| flag & 1 != 0)
    }

    /// Maps memory that is bound to one NUMA node. `sharers` is the number of ranks that may each
    /// be taking as much at the same moment.
    pub fn on_node(bytes: usize, node: u32, sharers: usize) -> Result<Pages, Refused> {
        check_node(node, bytes, sharers)?;
        let policy = MemoryPolicy {
            mode: PolicyMode::Bind,
            nodes: vec![node],
        };
        Pages::with_policy(bytes, &policy)
    }

    /// Maps small pages that go to each of the nodes in turn. `sharers` is as for [`Pages::on_node`].
    pub fn interleaved(bytes: usize, nodes: &[u32], sharers: usize) -> Result<Pages, Refused> {
        for &node in nodes {
            check_node(node, bytes.div_ceil(nodes.len()), sharers)?;
        }
        let policy = MemoryPolicy {
            mode: PolicyMode::Interleave,
            nodes: nodes.to_vec(),
        };
        let pages = Pages::with_policy(bytes, &policy)?;
        // A huge page would put megabytes in a row on one node. The call fails only on a kernel that
        // has no such pages.
        // SAFETY: the range is the mapping.
        let _ = unsafe { madvise(pages.mapping, bytes, MmapAdvise::MADV_NOHUGEPAGE) };
        Ok(pages)
    }

    fn with_policy(bytes: usize, policy: &MemoryPolicy) -> Result<Pages, Refused> {
        let pages = Pages::map(bytes, MapFlags::empty())?;
        // SAFETY: the range is the mapping.
        unsafe { set_range_policy(pages.start, bytes, policy)? };
        Ok(pages)
    }

    /// The number of small pages that the mapping spans.
    pub fn count(&self) -> usize {
        self.length.div_ceil(page_size())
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
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        let _ = unsafe { munmap(self.mapping, self.length) };
    }
}

/// Checks that we may use a NUMA node, and that `sharers` ranks can each take `bytes` from it, within
/// four fifths of its room. Touching more pages than the node has room for would get a process killed.
fn check_node(node: u32, bytes: usize, sharers: usize) -> Result<(), Refused> {
    let Some(room) = room_on_node(node) else {
        return Err(Refused(format!("there is no NUMA node {node}")));
    };
    if let Ok(allowed) = allowed_nodes()
        && !allowed.contains(&node)
    {
        return Err(Refused(format!(
            "memory may come only from {}: node {node} has none, or the cpuset forbids it",
            describe_nodes(allowed)
        )));
    }
    if bytes as u64 > room / 5 * 4 / sharers as u64 {
        return Err(Refused(format!(
            "NUMA node {node} has only {} MiB free for all ranks",
            room >> 20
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
