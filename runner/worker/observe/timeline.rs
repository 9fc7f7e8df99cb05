//! Which CPU each thread is on, looked up every millisecond by one more thread in each rank.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Reasons, trimmed};
use crate::model::{Scheduler, Stay, Timeline};
use crate::system::{self, ThreadLocator};
use crate::worker::measure::Session;
use crate::worker::rank::Rank;

const PERIOD: Duration = Duration::from_millis(1);

/// Returns each watched thread's stays.
type Poller = JoinHandle<Vec<Vec<Stay>>>;

/// The poller stops when the sender is dropped.
pub struct Tracker(Result<(Sender<()>, Poller), String>);

impl Tracker {
    pub fn start(rank: &Rank, session: &Session) -> Tracker {
        session.pool.on_all(|thread| thread.watch.make_locator());
        let locators = session
            .pool
            .each()
            .filter_map(|mut thread| thread.watch.locator.take());
        let (cpus, began) = (rank.launcher_cpus(), Instant::now());
        Tracker(
            locators
                .collect::<Result<Vec<_>, _>>()
                .and_then(|locators| {
                    let (stop, stopped) = channel();
                    let track = move || {
                        // It takes a free CPU if there is one. It keeps a real-time policy, without which it would starve.
                        let _ = system::bind(&cpus);
                        if system::policy(Scheduler::Other).is_ok_and(|policy| {
                            !policy.starts_with("fifo") && !policy.starts_with("rr")
                        }) {
                            let _ = system::set_policy(Scheduler::Other);
                        }
                        let mut stays = vec![Vec::new(); locators.len()];
                        poll(&locators, &mut stays, 0.0);
                        loop {
                            let last =
                                stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
                            poll(
                                &locators,
                                &mut stays,
                                trimmed(began.elapsed().as_secs_f64()),
                            );
                            if last {
                                return stays;
                            }
                        }
                    };
                    let thread = std::thread::Builder::new().spawn(track);
                    Ok((
                        stop,
                        thread.map_err(|error| format!("cannot start a thread: {error}"))?,
                    ))
                }),
        )
    }

    pub fn stop(self, rank: &Rank, reasons: &mut Reasons) -> Vec<Timeline> {
        let Some((stop, thread)) = reasons.keep("timeline", self.0) else {
            return Vec::new();
        };
        drop(stop);
        let timeline = |(thread, stays)| Timeline {
            rank: rank.world.rank as u32,
            thread,
            stays,
        };
        (0..)
            .zip(thread.join().unwrap_or_default())
            .map(timeline)
            .collect()
    }
}

fn poll(locators: &[ThreadLocator], stays: &mut [Vec<Stay>], now: f64) {
    for (locator, stays) in locators.iter().zip(stays) {
        let Some(cpu) = locator.cpu() else { continue };
        match stays.last_mut() {
            Some(last) if last.cpu == cpu => last.end = now,
            // It moved at some time since the last poll.
            last => {
                let start = last.map_or(now, |last| last.end);
                stays.push(Stay {
                    cpu,
                    start,
                    end: now,
                });
            }
        }
    }
}
