//! Ranks on a periodic grid, each of which exchanges with two neighbours in each dimension.

use std::ffi::c_int;

use mpi::ffi;

use super::comm::{OwnedComm, byte, count};
use super::datatype::WRONG_LENGTH;
use super::window::wait;
use super::{Buffers, Comm};

/// A periodic Cartesian grid of all ranks, for halo exchanges.
///
/// The [`Buffers`] of an exchange need one block for each of the [`neighbours`](Grid::neighbours),
/// in both directions. An exchange panics if they have another length.
pub struct Grid {
    comm: OwnedComm,
    extents: Vec<c_int>,
    neighbours: Vec<c_int>,
    requests: Vec<ffi::MPI_Request>,
}

impl Grid {
    /// Arranges the ranks, in their order, in a grid that is as near a cube as their number allows.
    /// A dimension of one rank, which would only copy to itself, is left out.
    ///
    /// Collective. Panics with fewer than two ranks, or with no dimension.
    pub fn new(comm: Comm, dimensions: usize) -> Grid {
        assert!(
            comm.ranks > 1 && dimensions > 0,
            "a grid needs two ranks and a dimension"
        );
        let mut extents = vec![0; dimensions];
        let periodic = vec![1; dimensions];
        // SAFETY: each array has an item for each dimension, and the grid holds every rank.
        unsafe {
            ffi::MPI_Dims_create(count(comm.ranks), count(dimensions), extents.as_mut_ptr());
            extents.retain(|&extent| extent > 1);
            let dimensions = count(extents.len());
            let comm = OwnedComm::new(|raw| {
                ffi::MPI_Cart_create(
                    comm.raw,
                    dimensions,
                    extents.as_ptr(),
                    periodic.as_ptr(),
                    0,
                    raw,
                )
            });
            let mut neighbours = Vec::new();
            for dimension in 0..dimensions {
                let mut below = 0;
                let mut above = 0;
                ffi::MPI_Cart_shift(comm.0.raw, dimension, 1, &mut below, &mut above);
                neighbours.extend([below, above]);
            }
            Grid {
                requests: vec![ffi::RSMPI_REQUEST_NULL; 2 * neighbours.len()],
                comm,
                extents,
                neighbours,
            }
        }
    }

    /// The number of ranks along each dimension.
    pub fn extents(&self) -> impl Iterator<Item = u32> {
        self.extents.iter().map(|&extent| extent as u32)
    }

    /// The ranks of the lower and the upper neighbour in each dimension. The blocks in the buffers
    /// are in this order.
    pub fn neighbours(&self) -> impl Iterator<Item = u32> {
        self.neighbours.iter().map(|&rank| rank as u32)
    }

    /// Exchanges `bytes` with each neighbour by `MPI_Irecv` and `MPI_Isend`, and then calls
    /// `MPI_Waitall` once.
    #[inline]
    pub fn exchange(&mut self, bytes: usize, buffers: &mut Buffers) {
        let (n, comm, (from, into)) = (count(bytes), self.comm.0.raw, self.slots(bytes, buffers));
        let (sides, requests) = (self.neighbours.len(), self.requests.as_mut_ptr());
        // SAFETY: each block lies within its slot, there are two requests for each side, and they
        // are complete before this returns. The tag is the direction of travel, since both
        // neighbours in a dimension may be one rank.
        unsafe {
            for (side, &rank) in self.neighbours.iter().enumerate() {
                let (block, tag) = (into.add(side * bytes).cast(), side as c_int ^ 1);
                ffi::MPI_Irecv(block, n, byte(), rank, tag, comm, requests.add(side));
            }
            for (side, &rank) in self.neighbours.iter().enumerate() {
                let (block, tag) = (from.add(side * bytes).cast(), side as c_int);
                ffi::MPI_Isend(
                    block,
                    n,
                    byte(),
                    rank,
                    tag,
                    comm,
                    requests.add(sides + side),
                );
            }
        }
        wait(&mut self.requests);
    }

    /// Exchanges `bytes` with each neighbour by `MPI_Neighbor_alltoall`. Where both neighbours in a
    /// dimension are the same rank, libraries differ in which block is which.
    #[inline]
    pub fn all_to_all(&mut self, bytes: usize, buffers: &mut Buffers) {
        let (n, (from, into)) = (count(bytes), self.slots(bytes, buffers));
        // SAFETY: both slots have a block for each neighbour.
        unsafe {
            ffi::MPI_Neighbor_alltoall(
                from.cast(),
                n,
                byte(),
                into.cast(),
                n,
                byte(),
                self.comm.0.raw,
            )
        };
    }

    /// The addresses of the next outgoing and the next incoming slot.
    #[inline]
    fn slots(
        &self,
        bytes: usize,
        Buffers {
            outgoing, incoming, ..
        }: &mut Buffers,
    ) -> (*mut u8, *mut u8) {
        let all = bytes * self.neighbours.len();
        assert!(
            outgoing.bytes() == all && incoming.bytes() == all,
            "{WRONG_LENGTH}"
        );
        (outgoing.next_address(), incoming.next_address())
    }
}
