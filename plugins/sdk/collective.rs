//! Collective operations on slices of bytes, which MPI takes as elements of a [`Datatype`].
//!
//! Each checks that its slices hold what MPI will touch and are aligned for their elements, and
//! panics if not. More elements than an `int` holds need MPI 4: see [`Comm::has_large_counts`].

use std::ffi::{c_int, c_void};

use mpi::ffi;

use super::comm::count;
use super::datatype::WRONG_LENGTH;
use super::optional::call_address;
use super::{Comm, Counts, Datatype, Error, Result, optional_function, source, target};

/// [`Comm::agree`] cuts or pads a reason to this length.
const REASON_BYTES: usize = 1000;

/// Calls a function in which `$n` is a count, or its large-count twin if an `int` does not hold
/// that.
macro_rules! counted {
    ($n:ident, $function:ident($($argument:expr),*)) => {
        if let Ok($n) = c_int::try_from($n) {
            ffi::$function($($argument),*);
        } else {
            let $n = $n as ffi::MPI_Count;
            call_address!(large(concat!(stringify!($function), "_c")) $(, $argument)*);
        }
    };
}

/// Looks up the large-count form of a function, and panics if the library lacks it.
#[cold]
fn large(name: &str) -> *mut c_void {
    optional_function(name).unwrap_or_else(|error| panic!("more than an MPI count holds: {error}"))
}

/// Makes exactly [`REASON_BYTES`] of a reason. A long one is cut between two characters.
fn padded_reason(reason: &str) -> Vec<u8> {
    let mut end = reason.len().min(REASON_BYTES);
    while !reason.is_char_boundary(end) {
        end -= 1;
    }
    let mut bytes = reason.as_bytes()[..end].to_vec();
    bytes.resize(REASON_BYTES, b' ');
    bytes
}

impl Comm {
    /// Whether the collectives without [`Counts`] take more than 2^31 - 1 elements.
    pub fn has_large_counts(self) -> bool {
        optional_function("MPI_Allreduce_c").is_ok()
    }

    /// Returns the greatest of each value over all ranks, by `MPI_Allreduce`.
    pub fn max<const N: usize>(self, own: [f64; N]) -> [f64; N] {
        let mut all = own;
        let (from, into, raw) = (source(&own), target(&mut all), Datatype::Double.raw());
        // SAFETY: both arrays have `N` elements.
        unsafe { ffi::MPI_Allreduce(from, into, count(N), raw, ffi::RSMPI_MAX, self.raw) };
        all
    }

    /// Makes all ranks stop if any has an error. A rank with an error gets its own back, and the
    /// others get a skip with the reason of the highest such rank.
    ///
    /// Collective. Use it in `setup` before a collective call, in which a rank that skipped alone
    /// would leave the others waiting.
    pub fn agree<T>(self, own: Result<T>) -> Result<T> {
        let own_vote = if own.is_err() { self.rank as f64 } else { -1.0 };
        let [failed_rank] = self.max([own_vote]);
        if failed_rank < 0.0 {
            return own;
        }
        let mut reason = match &own {
            Ok(_) => padded_reason(""),
            Err(error) => padded_reason(&error.to_string()),
        };
        self.broadcast(Datatype::Byte, &mut reason, failed_rank as u32);
        own?;
        Err(Error::skip(String::from_utf8_lossy(&reason).trim_end()))
    }

    /// `MPI_Barrier`: waits until all ranks have called it.
    #[inline]
    pub fn barrier(self) {
        // SAFETY: it touches no memory of ours.
        unsafe { ffi::MPI_Barrier(self.raw) };
    }

    /// `MPI_Bcast`: copies the root's `data` into every other rank's `data`.
    #[inline]
    pub fn broadcast(self, datatype: Datatype, data: &mut [u8], root: u32) {
        let (n, data) = (datatype.count(data), datatype.target(data));
        // SAFETY: the count is the slice's.
        unsafe {
            counted!(
                n,
                MPI_Bcast(data, n, datatype.raw(), root as c_int, self.raw)
            )
        }
    }

    /// `MPI_Scatter`: each rank gets its block of the root's `all` in `own`. Only the root needs
    /// `all`; the others may pass an empty slice.
    #[inline]
    pub fn scatter(self, datatype: Datatype, all: &[u8], own: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || all.len() == own.len() * self.ranks,
            "{WRONG_LENGTH}"
        );
        let (n, raw, all, own) = (
            datatype.count(own),
            datatype.raw(),
            datatype.source(all),
            datatype.target(own),
        );
        // SAFETY: the root has a block for each rank.
        unsafe {
            counted!(
                n,
                MPI_Scatter(all, n, raw, own, n, raw, root as c_int, self.raw)
            )
        }
    }

    /// `MPI_Scatterv`: like [`scatter`](Comm::scatter), with the lengths in `blocks`.
    #[inline]
    pub fn scatter_v(
        self,
        datatype: Datatype,
        all: &[u8],
        blocks: &Counts,
        own: &mut [u8],
        root: u32,
    ) {
        let [counts, offsets] = blocks.lists(
            self,
            datatype,
            own,
            (self.rank == root as usize).then_some(all),
        );
        let (n, raw) = (blocks.counts[self.rank], datatype.raw());
        let (all, own) = (datatype.source(all), datatype.target(own));
        // SAFETY: the slices hold what the lists say.
        unsafe {
            ffi::MPI_Scatterv(
                all,
                counts,
                offsets,
                raw,
                own,
                n,
                raw,
                root as c_int,
                self.raw,
            )
        };
    }

    /// `MPI_Gather`: the root gets every rank's `own` in `all`. Only the root needs `all`; the
    /// others may pass an empty slice.
    #[inline]
    pub fn gather(self, datatype: Datatype, own: &[u8], all: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || all.len() == own.len() * self.ranks,
            "{WRONG_LENGTH}"
        );
        let (n, raw, own, all) = (
            datatype.count(own),
            datatype.raw(),
            datatype.source(own),
            datatype.target(all),
        );
        // SAFETY: the root has a block for each rank.
        unsafe {
            counted!(
                n,
                MPI_Gather(own, n, raw, all, n, raw, root as c_int, self.raw)
            )
        }
    }

    /// `MPI_Gatherv`: like [`gather`](Comm::gather), with the lengths in `blocks`.
    #[inline]
    pub fn gather_v(
        self,
        datatype: Datatype,
        own: &[u8],
        all: &mut [u8],
        blocks: &Counts,
        root: u32,
    ) {
        let [counts, offsets] = blocks.lists(
            self,
            datatype,
            own,
            (self.rank == root as usize).then_some(all),
        );
        let (n, raw) = (blocks.counts[self.rank], datatype.raw());
        let (own, all) = (datatype.source(own), datatype.target(all));
        // SAFETY: the slices hold what the lists say.
        unsafe {
            ffi::MPI_Gatherv(
                own,
                n,
                raw,
                all,
                counts,
                offsets,
                raw,
                root as c_int,
                self.raw,
            )
        };
    }

    /// `MPI_Allgather`: each rank gets every rank's `own` in `all`.
    #[inline]
    pub fn all_gather(self, datatype: Datatype, own: &[u8], all: &mut [u8]) {
        assert!(all.len() == own.len() * self.ranks, "{WRONG_LENGTH}");
        let (n, raw, own, all) = (
            datatype.count(own),
            datatype.raw(),
            datatype.source(own),
            datatype.target(all),
        );
        // SAFETY: there is a block for each rank.
        unsafe { counted!(n, MPI_Allgather(own, n, raw, all, n, raw, self.raw)) }
    }

    /// `MPI_Allgatherv`: like [`all_gather`](Comm::all_gather), with the lengths in `blocks`.
    #[inline]
    pub fn all_gather_v(self, datatype: Datatype, own: &[u8], all: &mut [u8], blocks: &Counts) {
        let [counts, offsets] = blocks.lists(self, datatype, own, Some(all));
        let (n, raw) = (blocks.counts[self.rank], datatype.raw());
        let (own, all) = (datatype.source(own), datatype.target(all));
        // SAFETY: the slices hold what the lists say.
        unsafe { ffi::MPI_Allgatherv(own, n, raw, all, counts, offsets, raw, self.raw) };
    }

    /// `MPI_Alltoall`: sends a block of `outgoing` to each rank, and receives a block of `incoming`
    /// from each. Every block has `elements` elements.
    #[inline]
    pub fn all_to_all(
        self,
        datatype: Datatype,
        elements: usize,
        outgoing: &[u8],
        incoming: &mut [u8],
    ) {
        let bytes = elements
            .saturating_mul(datatype.bytes())
            .saturating_mul(self.ranks);
        assert!(
            outgoing.len() == bytes && incoming.len() == bytes,
            "{WRONG_LENGTH}"
        );
        let (n, raw, from, into) = (
            elements,
            datatype.raw(),
            datatype.source(outgoing),
            datatype.target(incoming),
        );
        // SAFETY: both slices have a block for each rank.
        unsafe { counted!(n, MPI_Alltoall(from, n, raw, into, n, raw, self.raw)) }
    }

    /// `MPI_Alltoallv`: like [`all_to_all`](Comm::all_to_all), with the lengths of the outgoing
    /// blocks in `to` and of the incoming blocks in `from`.
    #[inline]
    pub fn all_to_all_v(
        self,
        datatype: Datatype,
        outgoing: &[u8],
        to: &Counts,
        incoming: &mut [u8],
        from: &Counts,
    ) {
        assert!(
            to.fit(self, datatype, outgoing) && from.fit(self, datatype, incoming),
            "{WRONG_LENGTH}"
        );
        let (out, m, out_at) = (
            datatype.source(outgoing),
            to.counts.as_ptr(),
            to.offsets.as_ptr(),
        );
        let (into, n, in_at) = (
            datatype.target(incoming),
            from.counts.as_ptr(),
            from.offsets.as_ptr(),
        );
        // SAFETY: there are counts for each rank, and the slices hold their blocks.
        unsafe {
            ffi::MPI_Alltoallv(
                out,
                m,
                out_at,
                datatype.raw(),
                into,
                n,
                in_at,
                datatype.raw(),
                self.raw,
            )
        };
    }

    /// `MPI_Reduce` with `MPI_SUM`: the root gets the sum of every rank's `own`. Only the root
    /// needs `sum`; the others may pass an empty slice.
    #[inline]
    pub fn reduce(self, datatype: Datatype, own: &[u8], sum: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || sum.len() == own.len(),
            "{WRONG_LENGTH}"
        );
        let (n, own, sum) = (
            datatype.count(own),
            datatype.source(own),
            datatype.target(sum),
        );
        // SAFETY: the root has room for the sum.
        unsafe {
            counted!(
                n,
                MPI_Reduce(
                    own,
                    sum,
                    n,
                    datatype.raw(),
                    ffi::RSMPI_SUM,
                    root as c_int,
                    self.raw
                )
            )
        }
    }

    /// `MPI_Allreduce` with `MPI_SUM`: each rank gets the sum of every rank's `own`.
    #[inline]
    pub fn all_reduce(self, datatype: Datatype, own: &[u8], sum: &mut [u8]) {
        assert!(sum.len() == own.len(), "{WRONG_LENGTH}");
        let (n, own, sum) = (
            datatype.count(own),
            datatype.source(own),
            datatype.target(sum),
        );
        // SAFETY: there is room for the sum.
        unsafe {
            counted!(
                n,
                MPI_Allreduce(own, sum, n, datatype.raw(), ffi::RSMPI_SUM, self.raw)
            )
        }
    }

    /// `MPI_Scan` with `MPI_SUM`: each rank gets the sum of `own` over the ranks up to and
    /// including itself.
    #[inline]
    pub fn scan(self, datatype: Datatype, own: &[u8], sum: &mut [u8]) {
        assert!(sum.len() == own.len(), "{WRONG_LENGTH}");
        let (n, own, sum) = (
            datatype.count(own),
            datatype.source(own),
            datatype.target(sum),
        );
        // SAFETY: there is room for the sum.
        unsafe {
            counted!(
                n,
                MPI_Scan(own, sum, n, datatype.raw(), ffi::RSMPI_SUM, self.raw)
            )
        }
    }

    /// `MPI_Reduce_scatter` with `MPI_SUM`: each rank gets the sum of the blocks of `all` that are
    /// meant for it.
    #[inline]
    pub fn reduce_scatter(self, datatype: Datatype, all: &[u8], blocks: &Counts, sum: &mut [u8]) {
        let [counts, _] = blocks.lists(self, datatype, sum, Some(all));
        let (all, sum) = (datatype.source(all), datatype.target(sum));
        // SAFETY: there are counts for each rank, `all` holds their blocks, and `sum` this rank's.
        unsafe {
            ffi::MPI_Reduce_scatter(all, sum, counts, datatype.raw(), ffi::RSMPI_SUM, self.raw)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reason_is_cut_between_characters() {
        let kept = "a".repeat(REASON_BYTES - 1);
        let sent = padded_reason(&format!("{kept}µs"));
        assert_eq!(String::from_utf8(sent).unwrap(), kept + " ");
    }
}
