//! The buffers that kernels take from the worker, where the `memory` key puts them.
//!
//! The key names a kind of memory for each of the two ends of a transfer. Where a buffer really is gets
//! looked up when it is made and when it is given back, so never while anything is timed.

mod block;
mod gpu;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, OnceLock};

use self::block::Block;
use self::gpu::{Gpu, Vendor};
use super::comm::Comm;
use super::output::{OrFail, fail};
use super::placement;
use super::rank::Rank;
use crate::base::system::{self, Unobserved};
use crate::model::{BufferPlace, MemoryEnds, MemoryKind, Unavailable};
use crate::sdk::abi;

/// The memory that the cell asks for.
struct Choice {
    /// The value of the `memory` key, if the cell has it.
    ends: Option<MemoryEnds>,
    /// For each end, its device if it needs one, or why that cannot be opened.
    gpus: [Result<Option<Gpu>, Unavailable>; 2],
}

struct Buffers {
    /// The buffers that kernels hold, by their addresses, each with its end.
    live: BTreeMap<usize, (usize, Block)>,
    /// Every place in which a buffer has been found.
    seen: BTreeSet<BufferPlace>,
    /// Why the NUMA nodes of a buffer could not be looked up, if that has happened.
    lookup_fault: Option<Unobserved>,
}

static CHOICE: OnceLock<Choice> = OnceLock::new();
static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers {
    live: BTreeMap::new(),
    seen: BTreeSet::new(),
    lookup_fault: None,
});

fn choice() -> &'static Choice {
    CHOICE.get_or_init(|| Choice {
        ends: None,
        gpus: [Ok(None), Ok(None)],
    })
}

fn ends() -> MemoryEnds {
    choice().ends.unwrap_or_default()
}

fn buffers() -> MutexGuard<'static, Buffers> {
    BUFFERS.lock().expect("a panic ends the rank")
}

/// The rank's device for a kind of memory, if that needs one.
fn open_device(kind: MemoryKind, local_rank: usize) -> Result<Option<Gpu>, Unavailable> {
    match Vendor::of(kind) {
        Some(vendor) => Gpu::open(vendor, local_rank).map(Some),
        None => Ok(None),
    }
}

/// This rank's turn, when the ranks of its host take their devices.
fn turn() -> usize {
    placement::local_rank_from_environment().map_or(0, |(rank, _)| rank)
}

/// Sets the kinds of memory, and opens their devices. This comes before `MPI_Init`, where libraries look
/// for the rank's device.
pub fn choose(ends: Option<MemoryEnds>) {
    let local_rank = turn();
    let MemoryEnds(kinds) = ends.unwrap_or_default();
    CHOICE.get_or_init(|| Choice {
        ends,
        gpus: kinds.map(|kind| open_device(kind, local_rank)),
    });
}

/// Checks that every rank has its devices, and that MPI can use them. Collective.
pub fn agree_on_devices(rank: &Rank) -> Result<(), Unavailable> {
    if !ends().has_gpu() {
        return Ok(());
    }
    rank.world.agree(require_devices())?;
    rank.world.agree(require_turns(rank.host))?;
    rank.world.agree(require_mpi_support())
}

/// An error if this rank could not open a device that it needs.
fn require_devices() -> Result<(), Unavailable> {
    for gpu in &choice().gpus {
        if let Err(reason) = gpu {
            return Err(Unavailable(format!("{}: {reason}", system::host_name())));
        }
    }
    Ok(())
}

/// An error if this rank had a choice of devices, and the same turn as another rank of its host. Collective.
fn require_turns(host: Comm) -> Result<(), Unavailable> {
    let own_turn = turn() as u64;
    let turns = host.all_gather(&[own_turn]);
    let with_own_turn = turns.iter().filter(|&&turn| turn == own_turn).count();
    let mut gpus = choice().gpus.iter().flatten().flatten();
    if with_own_turn > 1 && gpus.any(|gpu| gpu.visible > 1) {
        return Err(Unavailable(format!(
            "{with_own_turn} ranks on {} would take the same one of its GPUs, since the launcher does not tell \
             them their places on the host; use another launcher, or let each rank see only its own GPU",
            system::host_name()
        )));
    }
    Ok(())
}

/// An error if the MPI library says that it cannot use the memory of either end.
fn require_mpi_support() -> Result<(), Unavailable> {
    let MemoryEnds(kinds) = ends();
    for vendor in kinds.into_iter().filter_map(Vendor::of) {
        vendor.ask_mpi()?;
    }
    Ok(())
}

/// Checks after `setup` that some rank holds a buffer of each kind. Collective. Otherwise the size would not
/// measure what its label says.
pub fn agree_on_use(world: Comm) -> Result<(), Unavailable> {
    let MemoryEnds(kinds) = ends();
    if ends().is_host() {
        return Ok(());
    }
    let is_used = |kind| {
        buffers()
            .live
            .values()
            .any(|&(pair_end, _)| kinds[pair_end] == kind)
    };
    let used_here = kinds.map(|kind| u8::from(is_used(kind)));
    let used_anywhere = world.max(&used_here);
    for (kind, used) in kinds.into_iter().zip(used_anywhere) {
        if used == 0 {
            return Err(Unavailable(format!(
                "the kernel took no buffer in {kind} memory from the worker"
            )));
        }
    }
    if kinds.contains(&MemoryKind::Interleave) {
        agree_on_interleaving(world)?;
    }
    Ok(())
}

/// Checks that some rank's buffer reaches all of its nodes. Collective. A smaller one is on whichever node its
/// address happens to give.
fn agree_on_interleaving(world: Comm) -> Result<(), Unavailable> {
    let MemoryEnds(kinds) = ends();
    let spans_nodes = buffers().live.values().any(|(pair_end, block)| {
        kinds[*pair_end] == MemoryKind::Interleave && !block.is_too_small_to_interleave()
    });
    if world.max(&[u8::from(spans_nodes)]) == [0] {
        let reason = "the buffers are too small to interleave: they have fewer pages than there are NUMA nodes";
        return Err(Unavailable(reason.to_owned()));
    }
    Ok(())
}

/// What the context calls `memory_kind`.
pub fn kind_for_kernels() -> u64 {
    let kind = match ends() {
        ends if ends.has_gpu() => abi::MEMORY_DEVICE,
        ends if ends.is_host() => abi::MEMORY_HOST,
        _ => abi::MEMORY_PLACED,
    };
    kind.into()
}

/// The bytes that this rank's buffers can take from the NUMA nodes to which it is confined. Returns
/// `None` if its buffers are not confined. Collective over `host`.
pub fn confined_room(host: Comm) -> Option<u64> {
    let MemoryEnds(kinds) = ends();
    if kinds.into_iter().any(MemoryKind::follows_policy) {
        nodes::share_of_confining_nodes(host)
    } else {
        None
    }
}

/// Where this rank's buffers have been seen. The list is empty unless the cell has the `memory` key.
pub fn places() -> Vec<BufferPlace> {
    if choice().ends.is_none() {
        return Vec::new();
    }
    buffers().seen.iter().cloned().collect()
}

/// The NUMA nodes on which this rank's buffers have been seen, or `None` if it had none in host memory.
pub fn buffer_nodes() -> Result<Option<Vec<u32>>, Unobserved> {
    let buffers = buffers();
    if let Some(fault) = &buffers.lookup_fault {
        return Err(fault.clone());
    }
    let mut nodes = BTreeSet::new();
    for place in &buffers.seen {
        nodes.extend(place.nodes.iter().copied());
    }
    if nodes.is_empty() {
        return Ok(None);
    }
    Ok(Some(Vec::from_iter(nodes)))
}

/// Looks up where a block is.
fn locate(pair_end: usize, block: &Block) -> BufferPlace {
    let spread = block.spread();
    let nodes = match &spread {
        Ok(spread) => spread.nodes(),
        Err(fault) => {
            buffers().lookup_fault = Some(fault.clone());
            Vec::new()
        }
    };
    let (kind, detail) = match block.locate(spread) {
        Ok((kind, detail)) => (Some(kind), detail),
        Err(Unobserved(reason)) => (None, reason),
    };
    BufferPlace {
        end: pair_end,
        kind,
        detail,
        nodes,
        gpu: block.gpu().and_then(|gpu| gpu.pci_address_of(block.start)),
    }
}

/// Allocates a buffer for one end of a pair of ranks. `pair_end` is 0 or 1.
pub fn allocate(pair_end: usize, bytes: u64, host_ranks: usize) -> Result<*mut u8, Unavailable> {
    let kind = ends().0[pair_end];
    let gpu = choice().gpus[pair_end]
        .as_ref()
        .map_err(Unavailable::clone)?;
    let length = bytes.try_into().unwrap_or(usize::MAX);
    let block = Block::new(kind, length, gpu.as_ref(), host_ranks)?;
    let place = locate(pair_end, &block);
    // Transparent huge pages can only be asked for, so the block may have got small pages.
    if kind == MemoryKind::Huge && place.kind == Some(MemoryKind::Host) {
        return Err(Unavailable(format!(
            "no huge pages for {bytes} bytes: reserve some, or enable transparent ones"
        )));
    }
    let start = block.start;
    let mut buffers = buffers();
    buffers.seen.insert(place);
    buffers.live.insert(start.addr(), (pair_end, block));
    Ok(start)
}

/// The context's `release`.
pub unsafe extern "C" fn release(buffer: *mut c_void) {
    let released = buffers().live.remove(&buffer.addr());
    match released {
        Some((pair_end, block)) => {
            let place = locate(pair_end, &block);
            buffers().seen.insert(place);
        }
        None if buffer.is_null() => {}
        None => fail("the kernel releases a buffer that `allocate` did not give it".to_owned()),
    }
}

/// The context's `copy`. At most one of the two buffers may be on a device.
pub unsafe extern "C" fn copy(to: *mut c_void, from: *const c_void, bytes: u64) {
    let to = to.cast::<u8>();
    let from = from.cast::<u8>();
    let bytes = bytes as usize;
    if bytes == 0 {
        return;
    }
    // SAFETY: by the kernel's promise, both have so many bytes.
    unsafe {
        match (device_of(to), device_of(from)) {
            (None, None) => from.copy_to(to, bytes),
            (Some((gpu, is_managed)), None) => {
                gpu.write(to, Some(from), bytes, is_managed).or_fail()
            }
            (None, Some((gpu, _))) => gpu.read(to, from, bytes).or_fail(),
            (Some(_), Some(_)) => {
                fail("the kernel calls `copy` between two buffers on a device".to_owned())
            }
        }
    }
}

/// The device that an address is on, and whether it is managed memory.
fn device_of(address: *const u8) -> Option<(&'static Gpu, bool)> {
    let buffers = buffers();
    let (start, (_, block)) = buffers.live.range(..=address.addr()).next_back()?;
    if address.addr() - start >= block.bytes {
        return None;
    }
    Some((block.gpu()?, block.is_managed()))
}
