//! Which ranks talk to each other.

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

/// A rank's side of its pair.
#[derive(Clone, Copy)]
pub struct Pair {
    pub peer: u32,
    pub link: Link,
    pub leads: bool,
}

impl Pair {
    /// None for a rank that is in no pair. Collective.
    pub fn of(context: &Context) -> Result<Option<Pair>> {
        let (rank, ranks, root) = (
            context.rank(),
            context.ranks(),
            context.integer::<u32>(&ROOT),
        );
        if root >= ranks {
            return Err(Error::skip(format!(
                "params.root is {root}, but the last rank is {}",
                ranks - 1
            )));
        }
        let side = |peer, leads| {
            context.set_leads(leads);
            Pair {
                peer,
                link: context.comm().link(peer),
                leads,
            }
        };
        let peer = match context.text(&PEER) {
            "halves" => {
                let half = ranks / 2;
                return Ok((rank < 2 * half).then(|| side((rank + half) % (2 * half), rank < half)));
            }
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
        Ok([(root, peer), (peer, root)]
            .iter()
            .find(|ends| ends.0 == rank)
            .map(|ends| side(ends.1, rank == root)))
    }

    /// To whom this side sends and from whom it receives, if only the leader sends.
    pub fn one_way(self) -> (Option<u32>, Option<u32>) {
        if self.leads {
            (Some(self.peer), None)
        } else {
            (None, Some(self.peer))
        }
    }

    /// Only the leader is timed: its iteration ends when both sides are done.
    pub fn instance<K: Kernel>(self, kernel: K) -> Instance<K> {
        if self.leads {
            Instance::timed(kernel)
        } else {
            Instance::serving(kernel)
        }
    }
}

/// For a kernel with the parameters of [`Cache`] and [`Layout`].
pub fn buffers(context: &Context, to: Option<u32>, from: Option<u32>) -> Result<Buffers> {
    Buffers::laid_out(
        context,
        Cache::chosen(context),
        Layout::chosen(context)?,
        to,
        from,
    )
}

#[derive(Clone, Copy)]
struct Extremes {
    slowest: u32,
    fastest: u32,
}

/// Found once in a launch, so that all sizes of a sweep have the same peer. The root tries one rank
/// at a time, while the others sleep.
fn extremes(context: &Context, root: u32) -> Extremes {
    static FOUND: OnceLock<Extremes> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let (comm, mut found) = (context.comm(), [[0; 4]; 2]);
        if context.rank() == root {
            let others = || (0..context.ranks()).filter(|&rank| rank != root);
            let mut trips: Vec<(f64, u32)> = others()
                .map(|rank| (round_trip(context, rank), rank))
                .collect();
            trips.sort_by(|a, b| a.0.total_cmp(&b.0));
            found = [trips[trips.len() - 1].1, trips[0].1].map(u32::to_le_bytes);
            others().for_each(|rank| comm.link(rank).send(found.as_flattened()));
        } else {
            echo(comm.link(root));
            comm.link(root).receive_asleep(found.as_flattened_mut());
        }
        let [slowest, fastest] = found.map(u32::from_le_bytes);
        Extremes { slowest, fastest }
    })
}

const TRIPS: usize = 32;

/// The shortest of several: the first ones set up the connection, and any may be interrupted.
fn round_trip(context: &Context, peer: u32) -> f64 {
    let (link, mut data) = (context.comm().link(peer), [0; 8]);
    link.send(&[]);
    let trip = |_| {
        let start = context.now();
        link.send(&data);
        link.receive(&mut data);
        context.now() - start
    };
    (0..TRIPS).map(trip).fold(f64::INFINITY, f64::min)
}

fn echo(link: Link) {
    let mut data = [0; 8];
    link.receive_asleep(&mut []);
    for _ in 0..TRIPS {
        link.receive(&mut data);
        link.send(&data);
    }
}
