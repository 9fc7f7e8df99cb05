//! Which CPU each thread is on, looked up every millisecond by one more thread in each rank.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Reasons, trimmed};
use crate::base::machine::Scheduler;
use crate::base::system::{self, ThreadLocator, Unobserved};
use crate::model::{Stay, Timeline};
use crate::worker::measure::Session;
use crate::worker::rank::Rank;

const PERIOD: Duration = Duration::from_millis(1);

/// The thread that looks up the CPUs.
struct Poller {
    /// The thread stops when this is dropped.
    stop: Sender<()>,
    /// It returns each watched thread's stays.
    thread: JoinHandle<Vec<Vec<Stay>>>,
}

/// A running poller, or the reason why there is none.
pub struct Tracker(Result<Poller, Unobserved>);

impl Tracker {
    /// Starts to follow each of the session's threads.
    pub fn start(rank: &Rank, session: &Session) -> Tracker {
        session.pool.on_all(|thread| thread.watch.make_locator());
        let cpus = rank.launcher_cpus();
        let began = Instant::now();
        let locators: Result<Vec<_>, _> = session
            .pool
            .each()
            .filter_map(|mut thread| thread.watch.locator.take())
            .collect();
        Tracker(locators.and_then(|locators| Poller::start(locators, cpus, began)))
    }

    /// Stops the poller, and returns a timeline for each thread.
    pub fn stop(self, rank: &Rank, reasons: &mut Reasons) -> Vec<Timeline> {
        let Some(poller) = reasons.keep("timeline", self.0) else {
            return Vec::new();
        };
        drop(poller.stop);
        let all_stays = poller.thread.join().unwrap_or_default();
        let mut timelines = Vec::new();
        for (thread, stays) in (0..).zip(all_stays) {
            timelines.push(Timeline {
                rank: rank.world.rank as u32,
                thread,
                stays,
            });
        }
        timelines
    }
}

impl Poller {
    /// The poller may run on any of `cpus`, and counts time from `began`.
    fn start(
        locators: Vec<ThreadLocator>,
        cpus: Vec<u32>,
        began: Instant,
    ) -> Result<Poller, Unobserved> {
        let (stop, stopped) = channel();
        let spawned = std::thread::Builder::new().spawn(move || {
            place_poller(&cpus);
            poll_until_stopped(&locators, &stopped, began)
        });
        let thread =
            spawned.map_err(|error| Unobserved::because("cannot start a thread", error))?;
        Ok(Poller { stop, thread })
    }
}

/// Lets the calling thread take a free CPU if there is one. It keeps a real-time policy, without which it
/// would starve, and sheds any other.
fn place_poller(cpus: &[u32]) {
    let _ = system::bind(cpus);
    let Ok(policy) = system::policy(Scheduler::Other) else {
        return;
    };
    let is_real_time = policy.starts_with("fifo") || policy.starts_with("rr");
    if !is_real_time {
        let _ = system::set_policy(Scheduler::Other);
    }
}

/// Polls once in each period, and a last time when the sender of `stopped` is dropped.
fn poll_until_stopped(
    locators: &[ThreadLocator],
    stopped: &Receiver<()>,
    began: Instant,
) -> Vec<Vec<Stay>> {
    let mut stays = vec![Vec::new(); locators.len()];
    poll(locators, &mut stays, 0.0);
    loop {
        let is_last = stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
        let now = trimmed(began.elapsed().as_secs_f64());
        poll(locators, &mut stays, now);
        if is_last {
            return stays;
        }
    }
}

/// Extends each thread's last stay until `now`, or begins a new one if the thread has moved.
fn poll(locators: &[ThreadLocator], stays: &mut [Vec<Stay>], now: f64) {
    for (locator, stays) in locators.iter().zip(stays) {
        let Some(cpu) = locator.cpu() else { continue };
        match stays.last_mut() {
            Some(last) if last.cpu == cpu => last.end = now,
            // The thread moved at some time since the last poll.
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
