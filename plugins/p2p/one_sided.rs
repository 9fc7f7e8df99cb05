//! The one-sided kernels, such as `put` and `fetch-and-op`. An iteration is one epoch between a
//! pair of ranks: a number of operations, and the synchronisation that completes them.

use std::ffi::CStr;
use std::marker::PhantomData;

use mpitrial::sdk::*;

use crate::pair::{DISTANCE, PEER, Pair, ROOT};

const WINDOW: Param = Param::integer(
    c"window",
    c"the operations in one epoch, each to a place of its own: 1 for latency, many for bandwidth",
    1,
    [1, 65536],
);

const SYNC: Param = Param::choice(
    c"sync",
    c"what completes an epoch: a flush under a lock that is not timed, a lock and an unlock, a fence, or \
      post, start, complete and wait",
    c"flush",
    c"flush|flush-local|lock|lock-all|fence|pscw",
);

const WINDOW_KIND: Param = Param::choice(
    c"window_kind",
    c"MPI_Win_allocate, used from the start of a page or from its base; MPI_Win_create; or MPI_Win_create_dynamic",
    c"allocate",
    c"allocate|allocate-unaligned|create|dynamic",
);

const TARGET: Param = Param::choice(
    c"target",
    c"a passive target waits inside MPI, or computes and calls MPI only after each stretch of `work`",
    c"wait",
    c"wait|compute",
);

const WORK: Param = Param::duration(
    c"work",
    c"of a target that computes, between two calls of MPI",
    1e-3,
    [0.0, 60.0],
);

const BOTH_WAYS: Param = Param::flag(c"both_ways", c"both ranks access each other at once", false);

const ELEMENTS: &CStr = c"the elements; int has 32 bits and long 64";
const DATATYPE: Param = Param::choice(
    c"datatype",
    ELEMENTS,
    c"byte",
    c"byte|int|long|float|double",
);
const NUMBERS: Param = Param::choice(c"datatype", ELEMENTS, c"long", c"int|long|float|double");

const TRANSFER_PARAMS: &[Param] = &[
    WINDOW,
    SYNC,
    WINDOW_KIND,
    TARGET,
    WORK,
    BOTH_WAYS,
    ROOT,
    PEER,
    DISTANCE,
    DATATYPE,
];
const ACCUMULATE_PARAMS: &[Param] = &[
    WINDOW,
    SYNC,
    WINDOW_KIND,
    TARGET,
    WORK,
    BOTH_WAYS,
    ROOT,
    PEER,
    DISTANCE,
    NUMBERS,
];
const ATOMIC_PARAMS: &[Param] = &[
    WINDOW,
    SYNC,
    WINDOW_KIND,
    TARGET,
    WORK,
    BOTH_WAYS,
    ROOT,
    PEER,
    DISTANCE,
];

const METRICS: &[Metric] = &[
    Metric::time(c"the origin's time for an epoch, over its number of operations"),
    Metric::bandwidth(c"the size over the time, summed over origins"),
    Metric::rate(c"operations in a second, summed over origins"),
];

/// What sets one of the one-sided kernels apart from the others.
pub trait Kind: 'static {
    const ACCESS: Access;
    const ABOUT: About;
}

macro_rules! kinds {
    ($($access:ident: $name:literal, $summary:literal, $sizes:literal, $params:ident;)*) => {$(
        pub struct $access;

        impl Kind for $access {
            const ACCESS: Access = Access::$access;
            const ABOUT: About = About::new($name, $summary, METRICS).sizes($sizes).params($params);
        }
    )*};
}

kinds! {
    Put: c"put", c"MPI_Put", c"1..4MiB *2", TRANSFER_PARAMS;
    Get: c"get", c"MPI_Get", c"1..4MiB *2", TRANSFER_PARAMS;
    Accumulate: c"accumulate", c"MPI_Accumulate with MPI_SUM", c"8..1MiB *2", ACCUMULATE_PARAMS;
    GetAccumulate: c"get-accumulate", c"MPI_Get_accumulate with MPI_SUM", c"8..1MiB *2", ACCUMULATE_PARAMS;
    FetchAndOp: c"fetch-and-op", c"MPI_Fetch_and_op with MPI_SUM, on an integer of 1, 4 or 8 bytes", c"4", ATOMIC_PARAMS;
    CompareAndSwap: c"compare-and-swap", c"MPI_Compare_and_swap, on an integer of 1, 4 or 8 bytes", c"4", ATOMIC_PARAMS;
}

/// The kernel for the operation `K`.
pub struct OneSided<K> {
    side: Side,
    kind: PhantomData<K>,
}

impl<K: Kind> Kernel for OneSided<K> {
    const ABOUT: About = K::ABOUT
        .traffic(Traffic::OneSided)
        .buffers(BufferSource::Anywhere)
        .min_ranks(2)
        .default_ranks(2)
        .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let Some(pair) = Pair::of(context)? else {
            return Ok(Instance::idle());
        };
        let side = Side::new(context, pair, K::ACCESS)?;
        let epoch = side.epoch;
        let turns = if side.takes_turns() { 2 } else { 1 };
        let steps = epoch.operations * turns;
        let kernel = OneSided {
            side,
            kind: PhantomData,
        };
        if !(pair.leads || epoch.both_ways) {
            return Ok(Instance::serving(kernel).steps(steps));
        }
        let bytes = steps * epoch.elements * epoch.datatype.bytes();
        Ok(Instance::timed(kernel)
            .steps(steps)
            .operations(steps)
            .bytes(bytes))
    }

    fn reset(&mut self, _: &Context) -> Result {
        self.side.rma.open();
        Ok(())
    }

    fn run(&mut self, context: &Context, iterations: u64) -> Result {
        self.side.run(context, iterations);
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.side.verify(context)
    }
}

/// One rank's side of a pair.
struct Side {
    rma: Rma,
    epoch: Epoch,
    pair: Pair,
    /// The seconds for which a passive target computes between calls of MPI, or `None` if it waits
    /// inside MPI.
    work: Option<f64>,
    /// The data of this rank's operations.
    own_pattern: Pattern,
    /// The data of the peer's operations.
    peer_pattern: Pattern,
    /// The epochs that each origin has done since the buffers were filled.
    epochs: u64,
}

impl Side {
    fn new(context: &Context, pair: Pair, access: Access) -> Result<Side> {
        let epoch = epoch(context, access)?;
        let work = if context.text(&TARGET) == "compute" {
            Some(context.real(&WORK))
        } else {
            None
        };
        if work.is_some() && (epoch.both_ways || epoch.synchronisation.is_active()) {
            return Err(Error::skip(
                "only a passive target can compute: not with fence, pscw or both_ways",
            ));
        }
        let kind = match context.text(&WINDOW_KIND) {
            "allocate-unaligned" => WindowKind::AllocateUnaligned,
            "create" => WindowKind::Create,
            "dynamic" => WindowKind::Dynamic,
            _ => WindowKind::Allocate,
        };
        let rank = context.rank();
        let mut side = Side {
            rma: Rma::new(context, pair.link, kind, epoch)?,
            epoch,
            pair,
            work,
            own_pattern: Pattern::new(context, rank, pair.peer),
            peer_pattern: Pattern::new(context, pair.peer, rank),
            epochs: 0,
        };
        side.fill(1);
        Ok(side)
    }

    /// Whether the ranks take turns as the origin. They do under active synchronisation, as in
    /// OSU's tests, so that an epoch ends at its target before the next begins.
    fn takes_turns(&self) -> bool {
        self.epoch.synchronisation.is_active() && !self.epoch.both_ways
    }

    fn run(&mut self, context: &Context, epochs: u64) {
        self.epochs += epochs;
        let Pair { link, leads, .. } = self.pair;
        if self.takes_turns() {
            for turn in 0..2 * epochs {
                if turn.is_multiple_of(2) == leads {
                    self.rma.access(1)
                } else {
                    self.rma.serve()
                }
            }
        } else if self.epoch.both_ways {
            self.rma.access(epochs);
            // The peer may still need this rank inside MPI.
            link.send_receive(&[], link, &mut []);
        } else if leads {
            self.rma.access(epochs);
            link.send(&[]);
        } else {
            if let Some(seconds) = self.work {
                compute_until_told(context, link, seconds);
            }
            link.receive(&mut []);
        }
    }

    /// The data after `pattern` has been added up `factor` times. Puts and gets move plain bytes,
    /// so for them this is `pattern` itself.
    fn scaled(&self, pattern: Pattern, factor: u32) -> Pattern {
        match self.epoch.access {
            Access::Put | Access::Get => pattern,
            // A single byte wraps around as the lowest byte of a longer number does.
            _ if self.epoch.datatype == Datatype::Byte => pattern.numbers(Datatype::Long, factor),
            _ => pattern.numbers(self.epoch.datatype, factor),
        }
    }

    /// Fills all buffers anew. A compare-and-swap will replace the target's value by `swap_factor`
    /// times that value. With 1, every swap of a loop succeeds.
    fn fill(&mut self, swap_factor: u32) {
        let own = self.scaled(self.own_pattern, 1);
        let peers = self.scaled(self.peer_pattern, 1);
        let access = self.epoch.access;
        let operand = if access == Access::CompareAndSwap {
            self.scaled(own, swap_factor)
        } else {
            own
        };
        let fill_exposed = if access == Access::Put {
            Pattern::poison
        } else {
            Pattern::write
        };
        self.rma
            .write(RmaBuffer::Exposed, |data| fill_exposed(peers, data));
        self.rma
            .write(RmaBuffer::Operand, |data| operand.write(data));
        self.rma.write(RmaBuffer::Compare, |data| own.write(data));
        self.rma.write(RmaBuffer::Fetched, |data| own.poison(data));
        self.epochs = 0;
    }

    /// Fails unless the target holds `target_factor` times the origin's pattern, and the origin has
    /// fetched `fetched_factor` times its pattern.
    fn check(&mut self, target_factor: u32, fetched_factor: u32) -> Result {
        let own = self.scaled(self.own_pattern, fetched_factor);
        let peers = self.scaled(self.peer_pattern, target_factor);
        let both_are_origins = self.epoch.both_ways || self.takes_turns();
        if self.pair.leads || both_are_origins {
            self.rma.read(RmaBuffer::Fetched, |data| own.check(data))?;
        }
        if !self.pair.leads || both_are_origins {
            self.rma
                .read(RmaBuffer::Exposed, |data| peers.check(data))?;
        }
        Ok(())
    }

    /// Checks the result of the timed epochs, and then of one more epoch on new data.
    fn verify(&mut self, context: &Context) -> Result {
        self.rma.close();
        // Sums with a factor from this limit up are not exact, and cannot be checked.
        let exact_limit = match self.epoch.datatype {
            Datatype::Float | Datatype::Double => 1 << 18,
            _ => u64::from(u32::MAX),
        };
        if matches!(
            self.epoch.access,
            Access::Put | Access::Get | Access::CompareAndSwap
        ) {
            self.check(1, 1)?;
        } else if self.epochs < exact_limit - 1 {
            self.check(self.epochs as u32 + 1, self.epochs as u32)?;
        }
        self.own_pattern = self.own_pattern.renewed();
        self.peer_pattern = self.peer_pattern.renewed();
        self.fill(2);
        self.rma.open();
        self.run(context, 1);
        self.rma.close();
        self.check(2, 1)
    }
}

/// The epoch that the size and the parameters ask for.
fn epoch(context: &Context, access: Access) -> Result<Epoch> {
    let size = usize::try_from(context.size())?;
    let operations = context.integer(&WINDOW);
    let both_ways = context.flag(&BOTH_WAYS);
    let datatype = match (access, size) {
        (Access::FetchAndOp | Access::CompareAndSwap, 1) if operations == 1 => Datatype::Byte,
        (Access::FetchAndOp | Access::CompareAndSwap, 4) => Datatype::Int,
        (Access::FetchAndOp | Access::CompareAndSwap, 8) => Datatype::Long,
        (Access::FetchAndOp | Access::CompareAndSwap, _) => {
            return Err(Error::skip(
                "the operation is on one integer: of 4 or 8 bytes, or of 1 if params.window is 1",
            ));
        }
        _ => Datatype::named(context.text(&DATATYPE)),
    };
    let elements = size.div_ceil(datatype.bytes());
    if !size.is_multiple_of(datatype.bytes()) {
        context.note(&format!(
            "rounded up to {} bytes, for whole elements",
            elements * datatype.bytes()
        ));
    }
    let synchronisation = match context.text(&SYNC) {
        "flush-local" => Synchronisation::FlushLocal,
        "lock" => Synchronisation::Lock,
        "lock-all" => Synchronisation::LockAll,
        "fence" => Synchronisation::Fence,
        "pscw" => Synchronisation::Pscw,
        _ => Synchronisation::Flush,
    };
    Ok(Epoch {
        access,
        synchronisation,
        datatype,
        elements,
        operations,
        both_ways,
    })
}

/// Stays out of MPI for `seconds` at a time, until the origin's message has come.
fn compute_until_told(context: &Context, origin: Link, seconds: f64) {
    loop {
        let end = context.now() + seconds;
        while context.now() < end {}
        if origin.probe() {
            return;
        }
    }
}
