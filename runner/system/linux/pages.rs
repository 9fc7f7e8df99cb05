//! Memory on huge pages or on one NUMA node, and what the kernel says of it.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_ulong, c_void};
use std::io::Error;
use std::ptr::null_mut;

use super::{number_in, read};

/// A mapping of its own, which has not been touched yet.
pub struct Pages {
    pub start: *mut u8,
    mapping: *mut c_void,
    length: usize,
}

impl Pages {
    fn map(length: usize, flags: c_int) -> Result<Pages, String> {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags,
        );
        // SAFETY: the kernel chooses the address.
        let mapping = unsafe { libc::mmap(null_mut(), length, access, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(format!(
                "cannot map {length} bytes: {}",
                Error::last_os_error()
            ));
        }
        Ok(Pages {
            start: mapping.cast(),
            mapping,
            length,
        })
    }

    /// Reserved huge pages if enough are free, or else transparent ones, which the kernel may not grant.
    pub fn huge(bytes: usize) -> Result<Pages, String> {
        if let Ok(kib) = number_in("/proc/meminfo", "Hugepagesize")
            && let Ok(pages) = Pages::map(
                bytes.next_multiple_of(kib as usize * 1024),
                libc::MAP_HUGETLB,
            )
        {
            return Ok(pages);
        }
        let size = read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").ok();
        let size: usize = size
            .and_then(|size| size.parse().ok())
            .ok_or("this host has no huge pages")?;
        let length = bytes.next_multiple_of(size);
        // The margins also keep the kernel from counting it together with a neighbour.
        let mut pages = Pages::map(length + 2 * size, 0)?;
        pages.start = pages.start.wrapping_add(size - pages.start.addr() % size);
        // SAFETY: the range is within the mapping.
        if unsafe { libc::madvise(pages.start.cast(), length, libc::MADV_HUGEPAGE) } != 0 {
            return Err(format!(
                "cannot ask for transparent huge pages: {}",
                Error::last_os_error()
            ));
        }
        Ok(pages)
    }

    /// `sharers` may be taking as much at the same moment.
    pub fn on_node(bytes: usize, node: u32, sharers: usize) -> Result<Pages, String> {
        const MPOL_BIND: c_ulong = 2;
        let meminfo = format!("/sys/devices/system/node/node{node}/meminfo");
        let kib = |name| number_in(&meminfo, &format!("Node {node} {name}"));
        let free = kib("MemFree").map_err(|_| format!("there is no NUMA node {node}"))?;
        // Beyond this, touching the pages would get a process killed.
        let room = free + kib("Active(file)").unwrap_or(0) + kib("Inactive(file)").unwrap_or(0);
        if bytes as u64 / 1024 > room / 5 * 4 / sharers as u64 {
            return Err(format!(
                "NUMA node {node} has only {} MiB free for all ranks",
                room / 1024
            ));
        }
        let pages = Pages::map(bytes, 0)?;
        let mut mask = vec![0 as c_ulong; (node / c_ulong::BITS) as usize + 1];
        mask[(node / c_ulong::BITS) as usize] = 1 << (node % c_ulong::BITS);
        let bits = mask.len() * c_ulong::BITS as usize + 1;
        // SAFETY: the range is the mapping. The kernel reads one bit less of the mask than it is told.
        if unsafe {
            libc::syscall(
                libc::SYS_mbind,
                pages.start,
                bytes,
                MPOL_BIND,
                mask.as_ptr(),
                bits,
                0,
            )
        } != 0
        {
            return Err(format!(
                "cannot bind memory to NUMA node {node}: {}",
                Error::last_os_error()
            ));
        }
        Ok(pages)
    }

    /// Which huge pages all of it is on; none if some of it is on small ones.
    pub fn huge_kind(&self) -> Result<Option<String>, String> {
        let (smaps, start) = (read("/proc/self/smaps")?, self.start.addr());
        let holds_start = |line: &str| {
            let (from, to) = line.split(' ').next()?.split_once('-')?;
            Some(
                (usize::from_str_radix(from, 16).ok()?..usize::from_str_radix(to, 16).ok()?)
                    .contains(&start),
            )
        };
        let entry = smaps
            .lines()
            .skip_while(|line| holds_start(line) != Some(true));
        let kib = |name: &str| {
            let value = entry
                .clone()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value
                .and_then(|value| value.parse::<usize>().ok())
                .ok_or(format!("smaps has no {name}"))
        };
        let page = kib("KernelPageSize:")?;
        if page * 1024 > page_size() {
            return Ok(Some(format!("reserved huge pages of {page} KiB")));
        }
        Ok((kib("AnonHugePages:")? == kib("Size:")?).then(|| "transparent huge pages".to_owned()))
    }

    /// The NUMA nodes that its pages are on.
    pub fn nodes(&self) -> Result<BTreeSet<u32>, String> {
        let pages = Vec::from_iter(
            (0..self.length)
                .step_by(page_size())
                .map(|at| self.mapping.addr() + at),
        );
        let mut nodes = vec![0 as c_int; pages.len()];
        let (count, stay) = (pages.len(), null_mut::<c_int>());
        // SAFETY: both lists have `count` entries. Without target nodes the call moves nothing.
        if unsafe {
            libc::syscall(
                libc::SYS_move_pages,
                0,
                count,
                pages.as_ptr(),
                stay,
                nodes.as_mut_ptr(),
                0,
            )
        } < 0
        {
            return Err(format!("move_pages: {}", Error::last_os_error()));
        }
        nodes
            .into_iter()
            .map(|node| {
                node.try_into()
                    .map_err(|_| "a page was not in memory".to_owned())
            })
            .collect()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.mapping, self.length) };
    }
}

fn page_size() -> usize {
    // SAFETY: the call takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
