//! Tells the user what a long wait for other hosts is for.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::site::kit::say;

/// The wait before the first message. Hosts that work answer well within it.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
/// The wait between later messages.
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
        // Closing the channel ends the thread.
        drop(sender);
        result
    })
}
