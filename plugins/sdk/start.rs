//! Starting an operation on all ranks at an agreed moment.
//!
//! Ranks leave a barrier up to a latency apart, so a rank that is timed from there may find its
//! data waiting, or wait for a rank that has not begun. An agreed moment on synchronised clocks has
//! no such skew, but every rank must hear of it in time. The worker and self-timed kernels share
//! the rules for that. Times are in seconds.

use std::time::Duration;

use super::{Comm, Context};

/// A start is announced at least this long ahead.
const MIN_NOTICE: f64 = 5e-6;
/// How many of the latest announcements the notice is based on.
const REMEMBERED: usize = 8;
/// After so many retakes in a row the machine is too busy for a punctual start, and the delay
/// counts.
const MAX_RETAKES: u32 = 8;
/// A delay below this share of the measured time does not matter.
const NEGLIGIBLE_SHARE: f64 = 0.05;
/// A thread that is on its CPU sees the moment come within this time.
const CLOCK_JITTER: f64 = 1e-6;
/// An operation that takes this many times as long as the one before has stalled.
const STALL_FACTOR: f64 = 5.0;

/// One operation from an agreed moment. Each time is the greatest over the threads.
#[derive(Debug, Clone, Copy)]
pub struct TimedStart {
    /// From announcing the moment until the thread heard of it.
    pub delivery: f64,
    /// From the moment until the thread began.
    pub delay: f64,
    /// From the moment until the thread was done.
    pub duration: f64,
    /// Whether threads had to take turns on a CPU.
    pub is_crowded: bool,
}

/// What becomes of an operation's time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    /// The time counts as it was measured.
    Count,
    /// The start was late, but the operation stalled as well. A retake would lose the stall.
    CountWithoutDelay,
    /// The time holds a delay that the late start caused, so the operation is done again.
    Retake,
}

/// Chooses how far ahead a start is announced, and judges the starts that were late.
#[derive(Debug, Default)]
pub struct Starter {
    /// The delivery times of the latest announcements, in a ring.
    deliveries: [f64; REMEMBERED],
    announcements: usize,
    retakes: u32,
    /// Whether a thread of the previous start began late although it had heard in time.
    was_held_up: bool,
    last_duration: Option<f64>,
}

impl Starter {
    /// How long after its announcement the next start should be.
    pub fn notice(&self) -> f64 {
        let mut slowest = 0.0;
        let mut second_slowest = 0.0;
        for &delivery in &self.deliveries {
            second_slowest = delivery.min(slowest).max(second_slowest);
            slowest = delivery.max(slowest);
        }
        // One interruption must not lengthen the wait before all later operations.
        let expected = if self.announcements < 2 {
            slowest
        } else {
            second_slowest
        };
        MIN_NOTICE + 1.5 * expected
    }

    /// Learns from an announcement whose operation is not judged, as in a warm-up.
    pub fn record_delivery(&mut self, delivery: f64) {
        self.deliveries[self.announcements % REMEMBERED] = delivery;
        self.announcements += 1;
    }

    /// Judges a start that had the present [`notice`](Starter::notice).
    pub fn judge(&mut self, start: TimedStart) -> Ruling {
        let heard_late = start.delivery > self.notice();
        self.record_delivery(start.delivery);
        let is_delayed = start.delay > NEGLIGIBLE_SHARE * start.duration;
        let is_held_up = is_delayed && !heard_late && start.delay > CLOCK_JITTER;
        // Where threads keep waiting for a CPU, that wait is part of what an operation costs.
        let is_interrupted = is_held_up && !start.is_crowded && !self.was_held_up;
        self.was_held_up = is_held_up;

        let is_spoilt = is_interrupted || (is_delayed && heard_late);
        if !is_spoilt || self.retakes == MAX_RETAKES {
            self.retakes = 0;
            self.last_duration = Some(start.duration);
            return Ruling::Count;
        }
        if self
            .last_duration
            .is_some_and(|last| start.duration - start.delay > STALL_FACTOR * last)
        {
            self.retakes = 0;
            return Ruling::CountWithoutDelay;
        }
        self.retakes += 1;
        Ruling::Retake
    }
}

/// Waits for a part of the `remaining` seconds before a start. Call it in a loop until no time
/// remains.
#[inline]
pub fn idle_before_start(remaining: f64, shares_cpus: bool) {
    /// A thread may take this long to wake.
    const WAKING: f64 = 300e-6;
    if remaining > 2.0 * WAKING {
        // A rank that has not heard of the start yet may need this CPU.
        std::thread::sleep(Duration::from_secs_f64(remaining - WAKING));
    } else if shares_cpus {
        std::thread::yield_now();
    }
}

/// When a rank's part in one operation began and ended, in seconds on the [common
/// clock](Context::common_now).
#[derive(Debug, Clone, Copy)]
pub struct Span {
    /// The moment from which the operation is timed.
    pub start: f64,
    /// The moment at which this rank was done.
    pub end: f64,
}

/// Starts the operations of a self-timed kernel at agreed moments. The kernel's instance needs
/// [`Start::Timed`](super::Start::Timed).
#[derive(Debug, Default)]
pub struct CommonStart {
    /// All ranks feed it the same numbers, so they all come to the same decisions.
    starter: Starter,
}

impl CommonStart {
    /// Runs `operation` at the same moment on all ranks of `comm`, and returns this rank's span.
    /// Collective. If the start was late, the operation is run again, so it must be repeatable.
    pub fn time(&mut self, context: &Context, comm: Comm, mut operation: impl FnMut()) -> Span {
        let shares_cpus = context.shares_cpus();
        loop {
            let [announced] = comm.max([context.common_now()]);
            let moment = announced + self.starter.notice();
            let heard = context.common_now();
            let mut began = heard;
            while began < moment {
                idle_before_start(moment - began, shares_cpus);
                began = context.common_now();
            }
            operation();
            let end = context.common_now();

            let [delivery, delay, duration] =
                comm.max([heard - announced, began - moment, end - moment]);
            match self.starter.judge(TimedStart {
                delivery,
                delay,
                duration,
                is_crowded: shares_cpus,
            }) {
                Ruling::Retake => {}
                Ruling::CountWithoutDelay if end > moment + delay => {
                    return Span {
                        start: moment + delay,
                        end,
                    };
                }
                Ruling::Count | Ruling::CountWithoutDelay => return Span { start: moment, end },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUNCTUAL: TimedStart = TimedStart {
        delivery: 1e-3,
        delay: 0.0,
        duration: 1e-3,
        is_crowded: false,
    };

    fn practised() -> Starter {
        let mut starter = Starter::default();
        for _ in 0..REMEMBERED {
            assert_eq!(starter.judge(PUNCTUAL), Ruling::Count);
        }
        starter
    }

    #[test]
    fn one_late_announcement_is_retaken_and_only_a_second_lengthens_the_notice() {
        let mut starter = practised();
        let usual = starter.notice();
        let late = TimedStart {
            delivery: 10e-3,
            delay: 8.5e-3,
            duration: 9.5e-3,
            ..PUNCTUAL
        };
        assert_eq!(starter.judge(late), Ruling::Retake);
        assert_eq!(starter.notice(), usual);
        assert_eq!(starter.judge(late), Ruling::Retake);
        assert!(starter.notice() > 10e-3);
    }

    #[test]
    fn a_stall_is_kept_though_its_start_was_late() {
        let stalled = TimedStart {
            delivery: 10e-3,
            delay: 8.5e-3,
            duration: 59.5e-3,
            ..PUNCTUAL
        };
        assert_eq!(practised().judge(stalled), Ruling::CountWithoutDelay);
    }

    #[test]
    fn waiting_for_a_cpu_counts_where_it_is_usual() {
        let held_up = TimedStart {
            delay: 3e-3,
            duration: 4e-3,
            ..PUNCTUAL
        };
        assert_eq!(
            practised().judge(TimedStart {
                is_crowded: true,
                ..held_up
            }),
            Ruling::Count
        );
        let mut starter = practised();
        let rulings = [
            starter.judge(held_up),
            starter.judge(held_up),
            starter.judge(held_up),
        ];
        assert_eq!(rulings, [Ruling::Retake, Ruling::Count, Ruling::Count]);
    }

    #[test]
    fn retakes_end_though_every_announcement_is_late() {
        let mut starter = Starter::default();
        for retakes in 0..=MAX_RETAKES {
            let delay = starter.notice();
            let late = TimedStart {
                delivery: 2.0 * delay,
                delay,
                duration: delay,
                is_crowded: false,
            };
            assert_eq!(starter.judge(late) == Ruling::Count, retakes == MAX_RETAKES);
        }
    }
}
