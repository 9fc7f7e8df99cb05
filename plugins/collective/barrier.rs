//! The collective without data.

use std::time::Duration;

use mpitrial::sdk::*;

use crate::harness::{START, TIME, TIME_AVG, TIME_MIN, started};

pub struct Barrier(Comm);

impl Kernel for Barrier {
    const ABOUT: About = About::new(c"barrier", c"MPI_Barrier", &[TIME, TIME_AVG, TIME_MIN])
        .params(&[START])
        .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        Ok(started(context, Instance::timed(Barrier(context.comm()))))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        (0..iterations).for_each(|_| self.0.barrier());
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        check_barrier(context, || self.0.barrier())
    }
}

/// Rank 0 comes late to one more barrier. The others tell it when they have left, which none may have
/// done by then.
pub fn check_barrier(context: &Context, barrier: impl FnOnce()) -> Result {
    let comm = context.comm();
    if context.rank() != 0 {
        barrier();
        comm.link(0).send(&[]);
        return Ok(());
    }
    for _ in 0..10 {
        std::thread::sleep(Duration::from_micros(200));
        if comm.any_link().probe() {
            return Err(Error::failed(
                "wrong result: a rank left the barrier before rank 0 had entered it",
            ));
        }
    }
    barrier();
    (1..context.ranks()).for_each(|rank| comm.link(rank).receive(&mut []));
    Ok(())
}
