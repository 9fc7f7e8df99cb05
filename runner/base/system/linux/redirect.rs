//! Temporarily redirects the calls that loaded libraries make to a named function.
//!
//! A library calls an imported function through a slot in its global offset table. This module
//! finds those slots through the library's ELF relocations, and overwrites them.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::NonNull;

use nix::sys::mman::{ProtFlags, mprotect};

// These are the tags of the entries in an ELF object's dynamic section, as `<elf.h>` names them.
const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// An `Elf64_Rela`: the offset of a slot, a word whose upper half is a symbol's index, and an
/// addend.
type Relocation = [u64; 3];

/// While a redirection lives, calls of a function go to another one. Every page keeps its
/// protection, and dropping the redirection puts the original addresses back.
pub struct Redirection {
    name: &'static CStr,
    /// The address of the function that is called instead.
    to: usize,
    /// What each changed slot held before, by the slot's address.
    originals: BTreeMap<usize, usize>,
    is_complete: bool,
}

impl Redirection {
    /// Writes `to` wherever the loader has put, or would put, the function of this name.
    ///
    /// # Safety
    /// `to` has that function's type, and stays loaded.
    pub unsafe fn new(name: &'static CStr, to: *const c_void) -> Redirection {
        let mut redirection = Redirection {
            name,
            to: to.addr(),
            originals: BTreeMap::new(),
            is_complete: false,
        };
        if !cfg!(target_pointer_width = "64") {
            return redirection;
        }
        let Some(protections) = Protections::read() else {
            return redirection;
        };
        redirection.is_complete = true;
        for_each_slot(name, &mut |slot| {
            // Some linkers list a slot in both of an object's tables.
            if redirection.originals.contains_key(&slot) {
                return;
            }
            // SAFETY: the slot holds a function of this name, and the caller vouches for the new
            // one.
            match unsafe { protections.replace(slot, redirection.to) } {
                Some(original) => {
                    redirection.originals.insert(slot, original);
                }
                None => redirection.is_complete = false,
            }
        });
        redirection
    }

    /// Whether the calls of every loaded library are redirected.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

impl Drop for Redirection {
    fn drop(&mut self) {
        if self.originals.is_empty() {
            return;
        }
        let Some(protections) = Protections::read() else {
            return;
        };
        // The slots are looked up again, because a library may have been unloaded since.
        for_each_slot(self.name, &mut |slot| {
            let Some(&original) = self.originals.get(&slot) else {
                return;
            };
            // SAFETY: the slot is a loaded library's, and gets back what it held.
            unsafe {
                if (slot as *const usize).read_volatile() == self.to {
                    protections.replace(slot, original);
                }
            }
        });
    }
}

/// This process's mappings, each with its `PROT_` flags.
struct Protections(Vec<(Range<usize>, ProtFlags)>);

impl Protections {
    fn read() -> Option<Protections> {
        let mut mappings = Vec::new();
        for line in super::read("/proc/self/maps").ok()?.lines() {
            let mut fields = line.split(' ');
            let addresses = super::parse_address_range(fields.next()?)?;
            let mut protection = ProtFlags::PROT_NONE;
            for letter in fields.next()?.chars() {
                match letter {
                    'r' => protection |= ProtFlags::PROT_READ,
                    'w' => protection |= ProtFlags::PROT_WRITE,
                    'x' => protection |= ProtFlags::PROT_EXEC,
                    _ => {}
                }
            }
            mappings.push((addresses, protection));
        }
        Some(Protections(mappings))
    }

    /// Writes a slot, and returns what it held. A read-only page, as under RELRO, is writable only
    /// for that moment.
    ///
    /// # Safety
    /// `slot` is the address of a function pointer, and `value` is a function of its type.
    unsafe fn replace(&self, slot: usize, value: usize) -> Option<usize> {
        let &(_, protection) = self
            .0
            .iter()
            .find(|(addresses, _)| addresses.contains(&slot))?;
        let is_read_only = !protection.contains(ProtFlags::PROT_WRITE);
        let page_size = super::page_size();
        let page = NonNull::new((slot / page_size * page_size) as *mut c_void)?;
        // SAFETY: the page is mapped, and ends with the protection that it had.
        unsafe {
            if is_read_only {
                mprotect(page, page_size, protection | ProtFlags::PROT_WRITE).ok()?;
            }
            let original = (slot as *const usize).read_volatile();
            (slot as *mut usize).write_volatile(value);
            if is_read_only {
                let _ = mprotect(page, page_size, protection);
            }
            Some(original)
        }
    }
}

/// What [`for_each_slot`] passes to [`search_object`] through the loader.
struct Search<'a> {
    name: &'a CStr,
    visit: &'a mut dyn FnMut(usize),
}

/// Visits the address of each slot through which a loaded 64-bit object imports this name. No
/// object is unloaded meanwhile.
fn for_each_slot(name: &CStr, visit: &mut dyn FnMut(usize)) {
    let mut search = Search { name, visit };
    // SAFETY: `search_object` takes a `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(search_object), (&raw mut search).cast()) };
}

/// The callback of `dl_iterate_phdr`, which visits the slots of one loaded object. It returns 0, so
/// that the loader goes on to the next object.
unsafe extern "C" fn search_object(
    object: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: these are the tables of a loaded 64-bit object, which the loader has read in the same
    // way.
    unsafe {
        let object = &*object;
        let search = &mut *search.cast::<Search>();
        let base = object.dlpi_addr as usize;
        let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let Some(dynamic) = segments
            .iter()
            .find(|segment| segment.p_type == libc::PT_DYNAMIC)
        else {
            return 0;
        };
        let dynamic = DynamicSection {
            base,
            entries: (base + dynamic.p_vaddr as usize) as *const [usize; 2],
        };
        dynamic.visit_slots(search);
    }
    0
}

/// The dynamic section of a 64-bit object. Its methods may be called only while that object stays
/// loaded.
struct DynamicSection {
    /// The address at which the object is loaded.
    base: usize,
    /// Pairs of a tag and a value, which end with the tag `DT_NULL`.
    entries: *const [usize; 2],
}

impl DynamicSection {
    /// The value of the first entry with this tag.
    unsafe fn value(&self, wanted: usize) -> Option<usize> {
        let mut index = 0;
        loop {
            // SAFETY: the object is loaded, and no entry before this one ended the section.
            let [tag, value] = unsafe { *self.entries.add(index) };
            if tag == DT_NULL {
                return None;
            }
            if tag == wanted {
                return Some(value);
            }
            index += 1;
        }
    }

    /// The address of the table that the entry with this tag points to.
    unsafe fn address(&self, tag: usize) -> Option<usize> {
        // SAFETY: the object is loaded.
        let address = unsafe { self.value(tag) }?;
        // The loader has added the base to each address, unless the section is read-only.
        if address < self.base {
            Some(self.base + address)
        } else {
            Some(address)
        }
    }

    /// Visits each slot through which the object imports the name that is searched for.
    unsafe fn visit_slots(&self, search: &mut Search) {
        // SAFETY: these are the tables of a loaded object, which the loader has read in the same
        // way.
        unsafe {
            let Some(names) = self.address(DT_STRTAB) else {
                return;
            };
            let Some(symbols) = self.address(DT_SYMTAB) else {
                return;
            };
            for (table_tag, size_tag) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
                let Some(table) = self.address(table_tag) else {
                    continue;
                };
                let Some(bytes) = self.value(size_tag) else {
                    continue;
                };
                let count = bytes / size_of::<Relocation>();
                let relocations = std::slice::from_raw_parts(table as *const Relocation, count);
                for &[offset, info, _] in relocations {
                    let symbol_index = (info >> 32) as usize;
                    let symbol = &*(symbols as *const libc::Elf64_Sym).add(symbol_index);
                    let is_imported = symbol.st_name != 0 && symbol.st_shndx == 0;
                    if !is_imported {
                        continue;
                    }
                    let name = CStr::from_ptr((names + symbol.st_name as usize) as *const c_char);
                    if name == search.name {
                        (search.visit)(self.base + offset as usize);
                    }
                }
            }
        }
    }
}
