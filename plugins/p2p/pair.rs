//! Chooses which two ranks a point-to-point kernel measures, from its parameters `root`, `peer` and
//! `distance`.

use std::sync::OnceLock;

use mpitrial::sdk::*;

pub const ROOT: Param = Param::integer(
    c"root",
    c"the rank that begins, and is timed",
    0,
    [0, i32::MAX as i64],
);

pub const PEER: Param = Param::choice(
    c"peer",
    c"the root's partner: the next rank at `distance`, the last one, or the one with the highest or \
      lowest latency; halves pairs each rank of the lower half with one of the upper, all at once",
    c"next",
    c"next|last|slowest|fastest|halves",
);

pub const DISTANCE: Param = Param::integer(
    c"distance",
    c"how many ranks after the root the next one is",
    1,
    [1, i32::MAX as i64],
);

/// One rank's side of the pair that it is in.
#[derive(Clone, Copy)]
pub struct Pair {
    /// The rank at the other end.
    pub peer: u32,
    pub link: Link,
    /// Whether this rank begins each exchange.
    pub leads: bool,
}

impl Pair {
    /// Finds this rank's pair, or returns `None` if it is in no pair. Collective.
    pub fn of(context: &Context) -> Result<Option<Pair>> {
        let rank = context.rank();
        let ranks = context.ranks();
        let root = context.integer::<u32>(&ROOT);
        if root >= ranks {
            return Err(Error::skip(format!(
                "params.root is {root}, but the last rank is {}",
                ranks - 1
            )));
        }
        let peer = match context.text(&PEER) {
            "halves" => return Ok(Pair::across_halves(context)),
            "last" => ranks - 1,
            "slowest" => extremes(context, root).slowest,
            "fastest" => extremes(context, root).fastest,
            _ => (root + context.integer::<u32>(&DISTANCE)) % ranks,
        };
        if peer == root {
            return Err(Error::skip(format!(
                "with {ranks} ranks, rank {root} would be its own peer"
            )));
        }
        if ranks > 2 {
            context.note(&format!("between rank {root} and rank {peer}"));
        }
        if rank == root {
            Ok(Some(Pair::new(context, peer, true)))
        } else if rank == peer {
            Ok(Some(Pair::new(context, root, false)))
        } else {
            Ok(None)
        }
    }

    /// Pairs each rank of the lower half, which leads, with one of the upper half. Of an odd number
    /// of ranks, the last is left out.
    fn across_halves(context: &Context) -> Option<Pair> {
        let rank = context.rank();
        let half = context.ranks() / 2;
        if rank >= 2 * half {
            return None;
        }
        let peer = (rank + half) % (2 * half);
        Some(Pair::new(context, peer, rank < half))
    }

    /// Also tells the context whether this rank leads, which decides the kind of its memory.
    fn new(context: &Context, peer: u32, leads: bool) -> Pair {
        context.set_leads(leads);
        Pair {
            peer,
            link: context.comm().link(peer),
            leads,
        }
    }

    /// The rank that this side sends to and the rank that it receives from, if only the leader
    /// sends.
    pub fn one_way(self) -> (Option<u32>, Option<u32>) {
        if self.leads {
            (Some(self.peer), None)
        } else {
            (None, Some(self.peer))
        }
    }

    /// Gives the kernel this side's role. Only the leader is timed, since its iteration ends when
    /// both sides are done.
    pub fn instance<K: Kernel>(self, kernel: K) -> Instance<K> {
        if self.leads {
            Instance::timed(kernel)
        } else {
            Instance::serving(kernel)
        }
    }
}

/// Allocates buffers for a kernel that has the parameters of [`Cache`] and [`Layout`].
pub fn buffers(context: &Context, to: Option<u32>, from: Option<u32>) -> Result<Buffers> {
    let cache = Cache::chosen(context);
    let layout = Layout::chosen(context)?;
    Buffers::laid_out(context, cache, layout, to, from)
}

/// The ranks with the highest and the lowest latency from the root.
#[derive(Clone, Copy)]
struct Extremes {
    slowest: u32,
    fastest: u32,
}

/// Returns the root's slowest and fastest peers. They are measured once in a launch, so that all
/// sizes of a sweep have the same peer.
fn extremes(context: &Context, root: u32) -> Extremes {
    static FOUND: OnceLock<Extremes> = OnceLock::new();
    *FOUND.get_or_init(|| {
        if context.rank() == root {
            measure_extremes(context)
        } else {
            await_extremes(context.comm().link(root))
        }
    })
}

/// The root's part: it times one rank at a time while the others sleep, and tells all the result.
fn measure_extremes(context: &Context) -> Extremes {
    let comm = context.comm();
    let others: Vec<u32> = (0..context.ranks())
        .filter(|&rank| rank != context.rank())
        .collect();
    let mut trips = Vec::new();
    for &rank in &others {
        trips.push((round_trip(context, rank), rank));
    }
    trips.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (_, slowest) = trips[trips.len() - 1];
    let (_, fastest) = trips[0];

    let message = [slowest.to_le_bytes(), fastest.to_le_bytes()];
    for &rank in &others {
        comm.link(rank).send(message.as_flattened());
    }
    Extremes { slowest, fastest }
}

/// The part of any other rank: it answers the root's round trips, and waits for the result.
fn await_extremes(root: Link) -> Extremes {
    echo(root);
    let mut message = [[0; 4]; 2];
    root.receive_asleep(message.as_flattened_mut());
    Extremes {
        slowest: u32::from_le_bytes(message[0]),
        fastest: u32::from_le_bytes(message[1]),
    }
}

/// The number of round trips that are timed with each peer.
const TRIPS: usize = 32;

/// Returns the shortest of several round trips, in seconds. The first trips set up the connection,
/// and any trip may be interrupted.
fn round_trip(context: &Context, peer: u32) -> f64 {
    let link = context.comm().link(peer);
    let mut data = [0; 8];
    // This message wakes the peer.
    link.send(&[]);
    let trip = |_| {
        let start = context.now();
        link.send(&data);
        link.receive(&mut data);
        context.now() - start
    };
    (0..TRIPS).map(trip).fold(f64::INFINITY, f64::min)
}

/// The peer's side of [`round_trip`].
fn echo(link: Link) {
    let mut data = [0; 8];
    link.receive_asleep(&mut []);
    for _ in 0..TRIPS {
        link.receive(&mut data);
        link.send(&data);
    }
}
