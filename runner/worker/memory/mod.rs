//! The buffers that kernels take from the worker, where the `memory` key puts them.
//!
//! Each is looked up when it is made and when it is given back, so never while anything is timed.

mod block;
mod gpu;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, OnceLock};

use self::block::Block;
use self::gpu::{Gpu, Vendor};
use super::comm::Comm;
use super::output::{OrFail, fail};
use super::placement;
use super::rank::Rank;
use crate::model::{BufferPlace, MemoryEnds, MemoryKind};
use crate::sdk::abi;
use crate::system;

struct Choice {
    /// None if the cell does not have the key.
    ends: Option<MemoryEnds>,
    /// For each end, if it needs one.
    gpus: [Result<Option<Gpu>, String>; 2],
}

struct Buffers {
    /// By their addresses, each with its end.
    live: BTreeMap<usize, (usize, Block)>,
    seen: BTreeSet<BufferPlace>,
}

static CHOICE: OnceLock<Choice> = OnceLock::new();
static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers {
    live: BTreeMap::new(),
    seen: BTreeSet::new(),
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

/// Before `MPI_Init`, where libraries look for the rank's device.
pub fn choose(ends: Option<MemoryEnds>) {
    let local_rank = placement::local_rank_from_environment().map_or(0, |(rank, _)| rank);
    let open = |kind| {
        Vendor::of(kind)
            .map(|vendor| Gpu::open(vendor, local_rank))
            .transpose()
    };
    CHOICE.get_or_init(|| Choice {
        ends,
        gpus: ends.unwrap_or_default().0.map(open),
    });
}

/// Collective. An error is a reason to skip.
pub fn agree_on_devices(rank: &Rank) -> Result<(), String> {
    if !ends().has_gpu() {
        return Ok(());
    }
    let missing = choice().gpus.iter().find_map(|gpu| gpu.as_ref().err());
    rank.world.agree(missing.map_or(Ok(()), |reason| {
        Err(format!("{}: {reason}", system::host_name()))
    }))?;
    rank.world.agree(
        ends()
            .0
            .into_iter()
            .filter_map(Vendor::of)
            .try_for_each(Vendor::ask_mpi),
    )
}

/// Collective, after `setup`. An error is a reason to skip a size that would not measure what its label says.
pub fn agree_on_use(world: Comm) -> Result<(), String> {
    let MemoryEnds(kinds) = ends();
    if ends().is_host() {
        return Ok(());
    }
    let is_used = |kind| buffers().live.values().any(|&(end, _)| kinds[end] == kind);
    match world
        .max(&kinds.map(|kind| u8::from(is_used(kind))))
        .iter()
        .position(|&used| used == 0)
    {
        Some(end) => Err(format!(
            "the kernel took no buffer in {} memory from the worker",
            kinds[end]
        )),
        None => Ok(()),
    }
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

/// Where this rank's buffers have been seen.
pub fn places() -> Vec<BufferPlace> {
    buffers().seen.iter().cloned().collect()
}

fn locate(end: usize, block: &Block) -> Option<BufferPlace> {
    choice().ends?;
    Some(match block.locate() {
        Ok((kind, detail)) => BufferPlace {
            end,
            kind: Some(kind),
            detail,
        },
        Err(detail) => BufferPlace {
            end,
            kind: None,
            detail,
        },
    })
}

/// `end` is 0 or 1. An error is a reason to skip.
pub fn allocate(end: usize, bytes: u64, host_ranks: usize) -> Result<*mut u8, String> {
    let (kind, gpu) = (ends().0[end], choice().gpus[end].as_ref()?.as_ref());
    let block = Block::new(
        kind,
        bytes.try_into().unwrap_or(usize::MAX),
        gpu,
        host_ranks,
    )?;
    let place = locate(end, &block);
    // Transparent ones are only asked for.
    if kind == MemoryKind::Huge
        && place
            .as_ref()
            .is_some_and(|place| place.kind == Some(MemoryKind::Host))
    {
        return Err(format!(
            "no huge pages for {bytes} bytes: reserve some, or enable transparent ones"
        ));
    }
    let (mut buffers, start) = (buffers(), block.start);
    buffers.seen.extend(place);
    buffers.live.insert(start.addr(), (end, block));
    Ok(start)
}

pub unsafe extern "C" fn release(buffer: *mut c_void) {
    let mut buffers = buffers();
    match buffers.live.remove(&buffer.addr()) {
        Some((end, block)) => buffers.seen.extend(locate(end, &block)),
        None if buffer.is_null() => {}
        None => fail("the kernel releases a buffer that `allocate` did not give it".to_owned()),
    }
}

pub unsafe extern "C" fn copy(to: *mut c_void, from: *const c_void, bytes: u64) {
    let (to, from, bytes) = (to.cast::<u8>(), from.cast::<u8>(), bytes as usize);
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
    let gpu = block
        .gpu()
        .filter(|_| address.addr() - start < block.bytes)?;
    Some((gpu, block.is_managed()))
}
