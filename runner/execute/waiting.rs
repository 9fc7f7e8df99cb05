//! Telling the user what a long wait is for.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::kit::say;

/// Hosts that work answer well within this.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LATER_PAUSE: Duration = Duration::from_secs(10);

/// Does the work, and says `message` now and then for as long as it lasts.
///
/// It must not surround a launch that measures, since its thread wakes up meanwhile.
pub fn with_progress<T>(message: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    let (sender, receiver) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut pause = FIRST_PAUSE;
            while receiver.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                say(&message());
                pause = LATER_PAUSE;
            }
        });
        let result = work();
        drop(sender);
        result
    })
}
