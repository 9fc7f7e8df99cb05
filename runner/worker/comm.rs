//! The messages by which the worker's ranks coordinate, apart from the kernel's. MPI's default error
//! handler aborts, so no call here returns an error.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpi::ffi;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::{Failure, OrFail};
use crate::model::Unavailable;
use crate::sdk::{source, target};

/// A library may need several calls of `MPI_Test` to notice a message, so a waiting rank makes so many
/// between its sleeps.
const TESTS_PER_SLEEP: u64 = 16;
const MIN_SLEEP: Duration = Duration::from_micros(20);
const MAX_SLEEP: Duration = Duration::from_millis(2);

/// Types of which any bytes are a value, so that they can travel as bytes.
///
/// # Safety
/// No padding, no pointers, and no invalid bit patterns.
pub unsafe trait Plain: Copy + Default {}
// SAFETY: these are numbers.
unsafe impl Plain for u8 {}
// SAFETY: as above.
unsafe impl Plain for u64 {}
// SAFETY: as above.
unsafe impl Plain for i64 {}

/// A communicator, with this rank's place in it and its way of waiting.
#[derive(Clone, Copy)]
pub struct Comm {
    raw: ffi::MPI_Comm,
    pub rank: usize,
    pub size: usize,
    /// Whether to sleep while waiting, because a spinning wait would keep the CPU from the rank that is waited
    /// for. It must be the same on all ranks: blocking and non-blocking collectives do not match.
    pub sleeping_wait: bool,
}

/// Calls a collective, or its non-blocking twin if the communicator sleeps while it waits.
macro_rules! collective {
    ($comm:expr, $blocking:ident, $immediate:ident $(, $argument:expr)*) => {
        if $comm.sleeping_wait {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::$immediate($($argument,)* $comm.raw, &mut request);
            $comm.wait(request);
        } else {
            ffi::$blocking($($argument,)* $comm.raw);
        }
    };
}

fn byte() -> ffi::MPI_Datatype {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_UINT8_T }
}

/// The length of the items in bytes, as MPI takes it.
fn length<T>(items: &[T]) -> c_int {
    c_int::try_from(size_of_val(items))
        .map_err(|_| Failure("a message of the worker is over 2 GiB".to_owned()))
        .or_fail()
}

impl Comm {
    /// `MPI_COMM_WORLD`, which spins while it waits.
    ///
    /// # Safety
    /// MPI is initialised, and stays so while this or any communicator made from it is used. All of
    /// them are used only by the thread that initialised it.
    pub unsafe fn world() -> Comm {
        // SAFETY: a constant.
        Comm::new(unsafe { ffi::RSMPI_COMM_WORLD }, false)
    }

    fn new(raw: ffi::MPI_Comm, sleeping_wait: bool) -> Comm {
        let mut rank = 0;
        let mut size = 0;
        // SAFETY: `raw` is a live communicator.
        unsafe {
            ffi::MPI_Comm_rank(raw, &mut rank);
            ffi::MPI_Comm_size(raw, &mut size);
        }
        Comm {
            raw,
            rank: rank as usize,
            size: size as usize,
            sleeping_wait,
        }
    }

    /// The same communicator, with this way of waiting.
    pub fn sleeping_if(self, sleeping_wait: bool) -> Comm {
        Comm {
            sleeping_wait,
            ..self
        }
    }

    pub fn duplicate(&self) -> Comm {
        let mut raw = self.raw;
        // SAFETY: `raw` is writable.
        unsafe { ffi::MPI_Comm_dup(self.raw, &mut raw) };
        Comm::new(raw, self.sleeping_wait)
    }

    /// The ranks of the same colour, in their present order.
    pub fn split(&self, colour: usize) -> Comm {
        let mut raw = self.raw;
        // SAFETY: `raw` is writable.
        unsafe { ffi::MPI_Comm_split(self.raw, colour as c_int, 0, &mut raw) };
        Comm::new(raw, self.sleeping_wait)
    }

    /// Frees the communicator.
    ///
    /// # Safety
    /// It came from `split` or `duplicate`, and no copy of it is used again.
    pub unsafe fn free(mut self) {
        // SAFETY: by the caller's promise.
        unsafe { ffi::MPI_Comm_free(&mut self.raw) };
    }

    /// MPI's own handle.
    pub fn raw(&self) -> ffi::MPI_Comm {
        self.raw
    }

    /// The handle as an integer, which is how a kernel's context carries it.
    pub fn fortran_handle(&self) -> i32 {
        // SAFETY: the communicator is live.
        unsafe { ffi::RSMPI_Comm_c2f(self.raw) }
    }

    /// Returns when the request is complete, which frees it.
    fn wait(&self, mut request: ffi::MPI_Request) {
        let began = Instant::now();
        let mut done = 0;
        for attempt in 1u64.. {
            // SAFETY: the request is live until it tests as done.
            unsafe { ffi::MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE) };
            if done != 0 {
                return;
            }
            if self.sleeping_wait && attempt % TESTS_PER_SLEEP == 0 {
                // The sleeps grow with the wait, so that a long wait wakes rarely.
                std::thread::sleep((began.elapsed() / 8).clamp(MIN_SLEEP, MAX_SLEEP));
            }
        }
    }

    pub fn barrier(&self) {
        // SAFETY: the communicator is live.
        unsafe { collective!(self, MPI_Barrier, MPI_Ibarrier) }
    }

    pub fn broadcast<T: Plain>(&self, root: usize, items: &mut [T]) {
        // SAFETY: the buffer has the stated length, and outlives the operation.
        unsafe {
            collective!(
                self,
                MPI_Bcast,
                MPI_Ibcast,
                target(items),
                length(items),
                byte(),
                root as c_int
            )
        }
    }

    /// Fills `all`, on rank 0, with every rank's equally many items.
    pub fn gather<T: Plain>(&self, mine: &[T], all: &mut Vec<T>) {
        let total = if self.rank == 0 {
            mine.len() * self.size
        } else {
            0
        };
        all.resize(total, T::default());
        let from = source(mine);
        let into = target(all);
        let each = length(mine);
        // SAFETY: `all` has room for every rank's part where it is written; both outlive the operation.
        unsafe {
            collective!(
                self,
                MPI_Gather,
                MPI_Igather,
                from,
                each,
                byte(),
                into,
                each,
                byte(),
                0
            )
        }
    }

    /// Every rank's equally many items.
    pub fn all_gather<T: Plain>(&self, mine: &[T]) -> Vec<T> {
        let mut all = vec![T::default(); mine.len() * self.size];
        let from = source(mine);
        let into = target(&mut all);
        let each = length(mine);
        // SAFETY: `all` has room for every rank's part; both outlive the operation.
        unsafe {
            collective!(
                self,
                MPI_Allgather,
                MPI_Iallgather,
                from,
                each,
                byte(),
                into,
                each,
                byte()
            )
        }
        all
    }

    /// The greatest of each item over the ranks.
    pub fn max(&self, mine: &[u8]) -> Vec<u8> {
        let mut all = mine.to_vec();
        let from = source(mine);
        let into = target(&mut all);
        let items = length(mine);
        // SAFETY: both buffers have the stated length, and outlive the operation.
        unsafe {
            collective!(
                self,
                MPI_Allreduce,
                MPI_Iallreduce,
                from,
                into,
                items,
                byte(),
                ffi::RSMPI_MAX
            )
        }
        all
    }

    fn start_send<T: Plain>(&self, to: usize, items: &[T]) -> ffi::MPI_Request {
        // SAFETY: the buffer has the stated length, and each caller waits while it still borrows it.
        unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::MPI_Isend(
                source(items),
                length(items),
                byte(),
                to as c_int,
                0,
                self.raw,
                &mut request,
            );
            request
        }
    }

    pub fn send<T: Plain>(&self, to: usize, items: &[T]) {
        self.wait(self.start_send(to, items));
    }

    pub fn receive<T: Plain>(&self, from: usize, items: &mut [T]) {
        // SAFETY: the buffer has the stated length, and outlives the operation.
        unsafe {
            let buffer = target(items);
            let bytes = length(items);
            let from = from as c_int;
            if self.sleeping_wait {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                ffi::MPI_Irecv(buffer, bytes, byte(), from, 0, self.raw, &mut request);
                self.wait(request);
            } else {
                ffi::MPI_Recv(
                    buffer,
                    bytes,
                    byte(),
                    from,
                    0,
                    self.raw,
                    ffi::RSMPI_STATUS_IGNORE,
                );
            }
        }
    }

    /// Receives with little delay, yet does not keep a CPU for long from a sender that needs it.
    pub fn receive_promptly<T: Plain>(&self, from: usize, items: &mut [T]) {
        const SPINNING: Duration = Duration::from_millis(1);
        let began = Instant::now();
        let mut done = 0;
        // SAFETY: the buffer has the stated length, and the request is complete before this returns.
        unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::MPI_Irecv(
                target(items),
                length(items),
                byte(),
                from as c_int,
                0,
                self.raw,
                &mut request,
            );
            for attempt in 1u64.. {
                ffi::MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE);
                if done != 0 {
                    return;
                }
                if attempt % TESTS_PER_SLEEP == 0 && began.elapsed() > SPINNING {
                    std::thread::sleep(Duration::from_micros(1));
                }
            }
        }
    }

    /// Sends to one rank while it receives from another.
    pub fn exchange(&self, to: usize, outgoing: &[u8], from: usize, incoming: &mut [u8]) {
        let sending = self.start_send(to, outgoing);
        self.receive(from, incoming);
        self.wait(sending);
    }

    /// Whether any message has arrived that no receive has taken.
    pub fn has_message_waiting(&self) -> bool {
        let mut waiting = 0;
        // SAFETY: `waiting` is writable.
        unsafe {
            ffi::MPI_Iprobe(
                ffi::RSMPI_ANY_SOURCE,
                ffi::RSMPI_ANY_TAG,
                self.raw,
                &mut waiting,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
        waiting != 0
    }

    /// Sends a value of any length, as JSON.
    pub fn send_value(&self, to: usize, value: &impl Serialize) {
        let json = serde_json::to_vec(value).or_fail();
        self.send(to, &[json.len() as u64]);
        self.send(to, &json);
    }

    /// Receives what [`Comm::send_value`] sent.
    pub fn receive_value<T: DeserializeOwned>(&self, from: usize) -> T {
        let mut bytes = [0u64];
        self.receive(from, &mut bytes);
        let mut json = vec![0u8; bytes[0] as usize];
        self.receive(from, &mut json);
        let value = serde_json::from_slice(&json);
        value
            .map_err(|error| Failure(format!("a message between ranks is damaged: {error}")))
            .or_fail()
    }

    /// Gives every rank the text of `root`.
    pub fn share_text(&self, root: usize, text: &str) -> String {
        let mut bytes = [text.len() as u64];
        self.broadcast(root, &mut bytes);
        let mut text = text.as_bytes().to_vec();
        text.resize(bytes[0] as usize, 0);
        self.broadcast(root, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// The lowest rank on which a condition holds.
    pub fn first_where(&self, holds_here: bool) -> Option<usize> {
        let holds = self.all_gather(&[u8::from(holds_here)]);
        holds.iter().position(|&holds| holds != 0)
    }

    /// Gives every rank the error of the lowest rank that has one.
    pub fn agree<T>(&self, mine: Result<T, Unavailable>) -> Result<T, Unavailable> {
        let Some(root) = self.first_where(mine.is_err()) else {
            return mine;
        };
        let reason = mine.err().map(|error| error.0).unwrap_or_default();
        Err(Unavailable(self.share_text(root, &reason)))
    }

    /// Hands each rank's value to `take` on rank 0, in order. A rank sends only when it is asked,
    /// so rank 0 never holds more than one.
    pub fn collect<T: Serialize + DeserializeOwned>(&self, mine: T, mut take: impl FnMut(T)) {
        if self.rank > 0 {
            self.receive(0, &mut [0u8]);
            self.send_value(0, &mine);
            return;
        }
        take(mine);
        for rank in 1..self.size {
            self.send(rank, &[0u8]);
            take(self.receive_value(rank));
        }
    }
}
