//! Collective operations on slices of bytes, which MPI takes as elements of a [`Datatype`].
//!
//! Each checks that its slices hold what MPI will touch and are aligned for their elements, and
//! panics if not. More elements than an `int` holds need MPI 4: see [`Comm::has_large_counts`].

use std::ffi::{c_int, c_void};

use mpi::ffi;

use super::comm::count;
use super::optional::call_address;
use super::{Comm, Error, Result, optional_function, source, target};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Datatype {
    Byte,
    /// 32 bits.
    Int,
    /// 64 bits.
    Long,
    Float,
    Double,
}

impl Datatype {
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Datatype::Byte => 1,
            Datatype::Int | Datatype::Float => 4,
            Datatype::Long | Datatype::Double => 8,
        }
    }

    #[inline]
    pub(super) fn raw(self) -> ffi::MPI_Datatype {
        // SAFETY: constants.
        unsafe {
            match self {
                Datatype::Byte => ffi::RSMPI_UINT8_T,
                Datatype::Int => ffi::RSMPI_INT32_T,
                Datatype::Long => ffi::RSMPI_INT64_T,
                Datatype::Float => ffi::RSMPI_FLOAT,
                Datatype::Double => ffi::RSMPI_DOUBLE,
            }
        }
    }

    #[inline]
    fn source(self, data: &[u8]) -> *const c_void {
        self.assert_aligned(data);
        source(data)
    }

    #[inline]
    fn target(self, data: &mut [u8]) -> *mut c_void {
        self.assert_aligned(data);
        target(data)
    }

    /// MPI reads elements as such, and its sums use vector instructions that may fault otherwise.
    #[inline]
    fn assert_aligned(self, data: &[u8]) {
        let aligned = data.as_ptr().addr() & (self.bytes() - 1) == 0;
        assert!(
            aligned || data.is_empty(),
            "a buffer is not aligned for its elements"
        );
    }

    /// How many whole elements the slice holds.
    #[inline]
    fn count(self, data: &[u8]) -> usize {
        data.len() >> self.bytes().trailing_zeros()
    }

    /// The value of a parameter whose choices are among `byte|int|long|float|double`.
    pub fn named(name: &str) -> Datatype {
        match name {
            "int" => Datatype::Int,
            "long" => Datatype::Long,
            "float" => Datatype::Float,
            "double" => Datatype::Double,
            _ => Datatype::Byte,
        }
    }
}

/// How many elements there are for each rank, in blocks that follow one another.
#[derive(Debug, Clone)]
pub struct Counts {
    counts: Vec<c_int>,
    offsets: Vec<c_int>,
    total: usize,
}

impl Counts {
    /// Panics if an MPI count cannot hold their sum.
    pub fn new(elements: impl IntoIterator<Item = usize>) -> Counts {
        let mut all = Counts {
            counts: Vec::new(),
            offsets: Vec::new(),
            total: 0,
        };
        for elements in elements {
            all.offsets.push(count(all.total));
            all.counts.push(count(elements));
            all.total = count(all.total + elements) as usize;
        }
        all
    }

    #[inline]
    fn fit(&self, comm: Comm, datatype: Datatype, data: &[u8]) -> bool {
        self.counts.len() == comm.ranks && data.len() == self.total * datatype.bytes()
    }

    /// The counts and offsets for MPI, if `own` is this rank's block and `all`, where it is needed, every rank's.
    #[inline]
    fn lists(
        &self,
        comm: Comm,
        datatype: Datatype,
        own: &[u8],
        all: Option<&[u8]>,
    ) -> [*const c_int; 2] {
        let own_fits = self.counts.len() == comm.ranks
            && self.counts[comm.rank] as usize == datatype.count(own);
        assert!(
            own_fits && all.is_none_or(|all| self.fit(comm, datatype, all)),
            "{MISFIT}"
        );
        [self.counts.as_ptr(), self.offsets.as_ptr()]
    }
}

/// Calls a function in which `$n` is a count, or its large-count twin if an `int` does not hold that.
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

#[cold]
fn large(name: &str) -> *mut c_void {
    optional_function(name).unwrap_or_else(|error| panic!("more than an MPI count holds: {error}"))
}

impl Comm {
    /// Whether the collectives without [`Counts`] take more than 2^31 - 1 elements.
    pub fn has_large_counts(self) -> bool {
        optional_function("MPI_Allreduce_c").is_ok()
    }

    /// The greatest of each value over the ranks.
    pub fn max<const N: usize>(self, own: [f64; N]) -> [f64; N] {
        let mut all = own;
        let (from, into, raw) = (source(&own), target(&mut all), Datatype::Double.raw());
        // SAFETY: both arrays have `N` elements.
        unsafe { ffi::MPI_Allreduce(from, into, count(N), raw, ffi::RSMPI_MAX, self.raw) };
        all
    }

    /// Skips on all ranks if one has an error. For `setup`, before a collective call that a rank which
    /// skips alone would leave the others waiting in.
    pub fn agree<T>(self, own: Result<T>) -> Result<T> {
        let [culprit] = self.max([if own.is_err() { self.rank as f64 } else { -1.0 }]);
        if culprit < 0.0 {
            return own;
        }
        let mut reason = own
            .as_ref()
            .err()
            .map(Error::to_string)
            .unwrap_or_default()
            .into_bytes();
        reason.resize(1000, b' ');
        self.broadcast(Datatype::Byte, &mut reason, culprit as u32);
        own?;
        Err(Error::skip(String::from_utf8_lossy(&reason).trim_end()))
    }

    #[inline]
    pub fn barrier(self) {
        // SAFETY: it touches no memory of ours.
        unsafe { ffi::MPI_Barrier(self.raw) };
    }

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

    /// Only the root needs `all`.
    #[inline]
    pub fn scatter(self, datatype: Datatype, all: &[u8], own: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || all.len() == own.len() * self.ranks,
            "{MISFIT}"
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

    /// Only the root needs `all`.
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

    /// Only the root needs `all`.
    #[inline]
    pub fn gather(self, datatype: Datatype, own: &[u8], all: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || all.len() == own.len() * self.ranks,
            "{MISFIT}"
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

    /// Only the root needs `all`.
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

    #[inline]
    pub fn all_gather(self, datatype: Datatype, own: &[u8], all: &mut [u8]) {
        assert!(all.len() == own.len() * self.ranks, "{MISFIT}");
        let (n, raw, own, all) = (
            datatype.count(own),
            datatype.raw(),
            datatype.source(own),
            datatype.target(all),
        );
        // SAFETY: there is a block for each rank.
        unsafe { counted!(n, MPI_Allgather(own, n, raw, all, n, raw, self.raw)) }
    }

    #[inline]
    pub fn all_gather_v(self, datatype: Datatype, own: &[u8], all: &mut [u8], blocks: &Counts) {
        let [counts, offsets] = blocks.lists(self, datatype, own, Some(all));
        let (n, raw) = (blocks.counts[self.rank], datatype.raw());
        let (own, all) = (datatype.source(own), datatype.target(all));
        // SAFETY: the slices hold what the lists say.
        unsafe { ffi::MPI_Allgatherv(own, n, raw, all, counts, offsets, raw, self.raw) };
    }

    /// With blocks of `elements`.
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
            "{MISFIT}"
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
            "{MISFIT}"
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

    /// With `MPI_SUM`. Only the root needs `sum`.
    #[inline]
    pub fn reduce(self, datatype: Datatype, own: &[u8], sum: &mut [u8], root: u32) {
        assert!(
            self.rank != root as usize || sum.len() == own.len(),
            "{MISFIT}"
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

    /// With `MPI_SUM`.
    #[inline]
    pub fn all_reduce(self, datatype: Datatype, own: &[u8], sum: &mut [u8]) {
        assert!(sum.len() == own.len(), "{MISFIT}");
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

    /// With `MPI_SUM`, over the ranks up to this one.
    #[inline]
    pub fn scan(self, datatype: Datatype, own: &[u8], sum: &mut [u8]) {
        assert!(sum.len() == own.len(), "{MISFIT}");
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

    /// With `MPI_SUM`: each rank gets the sum of the blocks that are meant for it.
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

pub(super) const MISFIT: &str = "a buffer does not have the length that the collective needs";

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(8))]
    struct Aligned([u8; 16]);

    #[test]
    fn a_buffer_that_is_not_aligned_for_its_elements_is_refused() {
        let memory = Aligned([0; 16]);
        let accepts = |datatype: Datatype, start: usize| {
            std::panic::catch_unwind(|| datatype.source(&memory.0[start..])).is_ok()
        };
        assert!(
            accepts(Datatype::Byte, 1)
                && accepts(Datatype::Float, 4)
                && accepts(Datatype::Double, 8)
        );
        assert!(!accepts(Datatype::Int, 2) && !accepts(Datatype::Double, 4));
    }

    #[test]
    fn empty_buffers_are_neither_in_place_nor_aliases_of_each_other() {
        let (from, into) = (
            Datatype::Double.source(&[]),
            Datatype::Double.target(&mut Vec::new()),
        );
        assert!(from.addr() > 4096 && into.addr() > 4096 && from != into);
    }
}
