//! Datatypes that describe the same bytes in different ways, and reduction operations for any of them.

use std::ffi::{c_int, c_void};

use mpi::ffi;

use super::data::compose;
use crate::model::Datatypes;

/// What a buffer holds wherever the library has no business writing.
const FILLER: u8 = 0xa5;
/// So many bytes of filler follow the data.
const MARGIN: usize = 64;

/// A datatype, and where it puts its bytes in a buffer.
pub struct Layout {
    pub datatype: ffi::MPI_Datatype,
    /// The bytes of data in one element.
    size: usize,
    /// The distance from one element to the next.
    extent: usize,
    is_derived: bool,
}

impl Layout {
    /// A layout for blocks of so many bytes. With mixed datatypes, `variant` picks one of them.
    pub fn new(datatypes: Datatypes, block: usize, variant: usize) -> Layout {
        let word = [8, 4]
            .into_iter()
            .find(|word| block.is_multiple_of(*word))
            .unwrap_or(1);
        match (datatypes, variant % 3) {
            (Datatypes::Predefined, _) => Layout::predefined(word),
            (Datatypes::OneElement, _) | (Datatypes::Mixed, 0) => Layout::derived(block, block),
            (Datatypes::Mixed, 1) => Layout::predefined(1),
            (Datatypes::Gaps | Datatypes::Mixed, _) => Layout::derived(word, 2 * word),
        }
    }

    fn predefined(size: usize) -> Layout {
        // SAFETY: these are constants.
        let datatype = unsafe {
            match size {
                8 => ffi::RSMPI_UINT64_T,
                4 => ffi::RSMPI_UINT32_T,
                _ => ffi::RSMPI_UINT8_T,
            }
        };
        Layout {
            datatype,
            size,
            extent: size,
            is_derived: false,
        }
    }

    fn derived(size: usize, extent: usize) -> Layout {
        // SAFETY: both handles are writable, and the inner datatype may be freed once it has been used.
        let datatype = unsafe {
            let mut contiguous = ffi::RSMPI_DATATYPE_NULL;
            let mut resized = ffi::RSMPI_DATATYPE_NULL;
            ffi::MPI_Type_contiguous(size as c_int, ffi::RSMPI_UINT8_T, &mut contiguous);
            ffi::MPI_Type_create_resized(contiguous, 0, extent as ffi::MPI_Aint, &mut resized);
            ffi::MPI_Type_commit(&mut resized);
            ffi::MPI_Type_free(&mut contiguous);
            resized
        };
        Layout {
            datatype,
            size,
            extent,
            is_derived: true,
        }
    }

    /// The elements that hold so many bytes.
    pub fn count(&self, bytes: usize) -> c_int {
        (bytes / self.size) as c_int
    }

    /// The length of the part of a buffer that holds so many bytes.
    pub fn span(&self, bytes: usize) -> usize {
        bytes / self.size * self.extent
    }

    /// A buffer with room for `capacity` bytes of data, which holds `data` from the byte `start` on.
    pub fn buffer(&self, capacity: usize, start: usize, data: &[u8]) -> Vec<u8> {
        let mut buffer = vec![FILLER; self.span(capacity) + MARGIN];
        let slots = buffer[self.span(start)..].chunks_mut(self.extent);
        for (slot, element) in slots.zip(data.chunks(self.size)) {
            slot[..self.size].copy_from_slice(element);
        }
        buffer
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: the datatype is ours, and no call that uses it is under way.
            unsafe { ffi::MPI_Type_free(&mut self.datatype) };
        }
    }
}

/// A reduction operation: exclusive or, or else [`compose`], which is not commutative.
pub struct Operation {
    pub handle: ffi::MPI_Op,
    /// Whether the handle came from `MPI_Op_create`, and so must be freed.
    is_ours: bool,
}

impl Operation {
    pub fn new(layout: &Layout, not_commutative: bool) -> Operation {
        // Predefined operations take only predefined datatypes.
        let is_ours = not_commutative || layout.is_derived;
        // SAFETY: the functions have the type that MPI asks for, and the handle is writable.
        unsafe {
            let mut handle = ffi::RSMPI_BXOR;
            if not_commutative {
                ffi::MPI_Op_create(Some(combine::<false>), 0, &mut handle);
            } else if is_ours {
                ffi::MPI_Op_create(Some(combine::<true>), 1, &mut handle);
            }
            Operation { handle, is_ours }
        }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: the operation is ours, and no call that uses it is under way.
            unsafe { ffi::MPI_Op_free(&mut self.handle) };
        }
    }
}

/// The function of a user-defined operation, which combines two buffers byte by byte.
unsafe extern "C" fn combine<const COMMUTES: bool>(
    from: *mut c_void,
    into: *mut c_void,
    count: *mut c_int,
    datatype: *mut ffi::MPI_Datatype,
) {
    let from = from.cast::<u8>();
    let into = into.cast::<u8>();
    let mut size = 0;
    let mut lower_bound = 0;
    let mut extent = 0;
    // SAFETY: MPI passes two arrays of `count` elements of a `Layout`, whose data begin each element.
    unsafe {
        ffi::MPI_Type_size(*datatype, &mut size);
        ffi::MPI_Type_get_extent(*datatype, &mut lower_bound, &mut extent);
        for element in 0..*count as usize {
            let start = element * extent as usize;
            for index in start..start + size as usize {
                let first = *from.add(index);
                let second = *into.add(index);
                *into.add(index) = if COMMUTES {
                    first ^ second
                } else {
                    compose(first, second)
                };
            }
        }
    }
}
