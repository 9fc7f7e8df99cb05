//! The kernel `task-farm`. Rank 0, the master, hands equal chunks of work to whichever of the other
//! ranks, the workers, is free.

use mpitrial::sdk::*;

use crate::MEMORY;

const CHUNKS: Param = Param::integer(
    c"chunks",
    c"how many are handed out in one sample",
    16,
    [1, 1 << 30],
);

const PER_CORE: Param = Param::flag(
    c"per_core",
    c"`chunks` is for each core of the master's host, to scale with the machine",
    false,
);

const WORK: Param = Param::duration(
    c"work",
    c"one chunk's work, as its time on an idle core",
    10e-3,
    [1e-6, 3600.0],
);

const MASTER: Param = Param::choice(
    c"master",
    c"whether the master, and a worker without a chunk, sleep between looks or wait in MPI_Recv",
    c"sleep",
    c"sleep|spin",
);

const TIME: Metric = Metric::reported(
    c"time",
    c"s",
    Better::Lower,
    Combine::Max,
    c"the makespan: from handing out the first chunk until the last result is back",
);

const EFFICIENCY: Metric = Metric::reported(
    c"efficiency",
    c"",
    Better::Higher,
    Combine::Min,
    c"the ideal makespan over the real one; ideally, chunks take their calibrated time and all cores of the hosts can be used",
);

const STEPS: Metric = Metric::reported(
    c"steps",
    c"",
    Better::Higher,
    Combine::Sum,
    c"the steps of work that the workers did together",
);

/// The message that ends a worker's sample. Any other message is a chunk: a number from 1 up, which
/// is the state that the chunk's work starts from.
const STOP: u64 = 0;

pub struct TaskFarm {
    comm: Comm,
    /// Whether a rank sleeps while it waits for a message.
    sleeps: bool,
    chunks: u64,
    chunk_steps: u64,
    /// The least possible makespan, in seconds.
    ideal: f64,
    /// In the master, the chunk that each rank got last.
    handed: Vec<u64>,
    /// In the master, the next chunk. Chunks are numbered on through all samples, so that no result
    /// fits twice.
    next: u64,
    /// A worker's work. The master has none.
    work: Option<Work>,
}

impl Kernel for TaskFarm {
    const ABOUT: About = About::new(
        c"task-farm",
        c"rank 0 hands equal chunks of calibrated work to the other ranks",
        &[TIME, EFFICIENCY, STEPS],
    )
    .timing(Timing::SelfTimed)
    .params(&[CHUNKS, PER_CORE, WORK, MEMORY, MASTER])
    .min_ranks(2)
    .calibrates();

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let scale = if context.flag(&PER_CORE) {
            context.host_cores().max(1)
        } else {
            1
        };
        let chunks = context.integer::<u64>(&CHUNKS) * u64::from(scale);
        let (chunk_steps, chunk_time) = Work::steps_for(context, context.real(&WORK))?;
        let ideal = chunk_time * ideal_turns(context, chunks);
        let mut farm = TaskFarm {
            comm: context.comm(),
            sleeps: context.text(&MASTER) == "sleep",
            chunks,
            chunk_steps,
            ideal,
            handed: Vec::new(),
            next: 1,
            work: None,
        };
        if context.rank() == 0 {
            farm.handed = vec![STOP; context.ranks() as usize];
        } else {
            farm.work = Some(Work::new(context, context.integer(&MEMORY))?);
        }
        Ok(Instance::timed(farm))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        let Some(work) = &mut self.work else {
            return self.hand_out(context);
        };
        let master = self.comm.link(0);
        let mut steps = 0;
        while let [chunk @ 1..=u64::MAX] = receive(master, self.sleeps) {
            let result = work.advance(chunk, self.chunk_steps);
            master.send(
                [context.rank().into(), result]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            );
            steps += self.chunk_steps;
        }
        context.report(&STEPS, steps as f64);
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        match &self.work {
            Some(work) => work.check(),
            None => Ok(()),
        }
    }

    fn calibrate(context: &Context) -> Result<u64> {
        Work::calibrate(context, context.integer(&MEMORY))
    }
}

impl TaskFarm {
    /// The master's part of a sample: it hands out all chunks, checks each result, and reports the
    /// makespan.
    fn hand_out(&mut self, context: &Context) -> Result {
        let workers = 1..context.ranks();
        let end = self.next + self.chunks;
        let start = context.now();
        workers
            .clone()
            .for_each(|worker| self.hand_next(worker as usize, end));
        for _ in 0..self.chunks {
            let [worker, result] = receive(self.comm.any_link(), self.sleeps);
            if self
                .handed
                .get(worker as usize)
                .map(|&chunk| Work::predict(chunk, self.chunk_steps))
                != Some(result)
            {
                return Err(Error::failed(format!(
                    "wrong data: a result from rank {worker} does not fit its chunk"
                )));
            }
            self.hand_next(worker as usize, end);
        }
        let time = context.now() - start;
        // The workers stop only now, since one that left early would spin in the next barrier and
        // take the CPU from those still at work.
        for worker in workers {
            self.comm.link(worker).send(&STOP.to_le_bytes());
        }
        context.report(&TIME, time);
        context.report(&EFFICIENCY, self.ideal / time);
        Ok(())
    }

    /// Sends the next chunk to `worker`, unless the sample's chunks, which stop before `end`, are
    /// all out.
    fn hand_next(&mut self, worker: usize, end: u64) {
        if self.next < end {
            self.comm.link(worker as u32).send(&self.next.to_le_bytes());
            self.handed[worker] = self.next;
            self.next += 1;
        }
    }
}

/// Receives a message of `N` numbers.
fn receive<const N: usize>(link: Link, asleep: bool) -> [u64; N] {
    let mut words = [[0; 8]; N];
    if asleep {
        link.receive_asleep(words.as_flattened_mut())
    } else {
        link.receive(words.as_flattened_mut())
    }
    words.map(u64::from_le_bytes)
}

/// The bytes of one number, aligned as a sum needs them.
#[repr(align(8))]
struct AlignedWord([u8; 8]);

/// The least makespan, in units of one chunk's time: no core can do more than its share, and no
/// worker splits a chunk. Collective.
fn ideal_turns(context: &Context, chunks: u64) -> f64 {
    let workers_here = context.host_ranks() - u32::from(context.host() == 0);
    // The lowest rank of each host counts the cores that the host's workers can use.
    let cores_here = if context.rank() == context.host() {
        workers_here.min(context.host_cores().max(1))
    } else {
        0
    };
    let own = AlignedWord(u64::from(cores_here).to_ne_bytes());
    let mut cores = AlignedWord([0; 8]);
    context
        .comm()
        .all_reduce(Datatype::Long, &own.0, &mut cores.0);
    let by_workers = chunks.div_ceil((context.ranks() - 1).into()) as f64;
    by_workers.max(chunks as f64 / u64::from_ne_bytes(cores.0) as f64)
}
