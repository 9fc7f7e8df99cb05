//! The kernel `barrier`, and the check that it shares with `ibarrier`.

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

/// Checks that `barrier` holds ranks back. Rank 0 enters it late, and the other ranks send rank 0 a
/// message when they have left it. No such message may arrive before rank 0 has entered.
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
    for rank in 1..context.ranks() {
        comm.link(rank).receive(&mut []);
    }
    Ok(())
}
