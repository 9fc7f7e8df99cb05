//! Changing which function the libraries that are loaded already call by a name.

use std::ffi::{CStr, c_char, c_int, c_void};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

struct Redirection<'a> {
    name: &'a CStr,
    to: usize,
    is_complete: bool,
}

/// Writes `to` wherever the loader has put, or would put, the function of this name. False if it could not.
///
/// # Safety
/// `to` has that function's type, and stays loaded.
pub unsafe fn redirect_calls(name: &CStr, to: *const c_void) -> bool {
    let mut redirection = Redirection { name, to: to.addr(), is_complete: cfg!(target_pointer_width = "64") };
    if redirection.is_complete {
        // SAFETY: `in_object` takes a `Redirection`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(in_object), (&raw mut redirection).cast()) };
    }
    redirection.is_complete
}

unsafe extern "C" fn in_object(object: *mut libc::dl_phdr_info, _: usize, redirection: *mut c_void) -> c_int {
    // SAFETY: these are the tables of a loaded 64-bit object, which the loader has read in the same way.
    unsafe {
        let (object, redirection) = (&*object, &mut *redirection.cast::<Redirection>());
        let base = object.dlpi_addr as usize;
        let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let Some(dynamic) = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC) else {
            return 0;
        };
        let entries = (base + dynamic.p_vaddr as usize) as *const [usize; 2];
        let entries = (0..).map(|index| *entries.add(index)).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries.clone().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        // The loader has added the base to them, unless the table is read-only.
        let address = |tag| value(tag).map(|address| if address < base { base + address } else { address });
        let (Some(names), Some(symbols)) = (address(DT_STRTAB), address(DT_SYMTAB)) else { return 0 };
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        for (table, bytes) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let (Some(table), Some(bytes)) = (address(table), value(bytes)) else { continue };
            for &[offset, info, _] in std::slice::from_raw_parts(table as *const [u64; 3], bytes / 24) {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add((info >> 32) as usize);
                let is_imported = symbol.st_name != 0 && symbol.st_shndx == 0;
                if !is_imported
                    || CStr::from_ptr((names + symbol.st_name as usize) as *const c_char) != redirection.name
                {
                    continue;
                }
                let slot = base + offset as usize;
                match libc::mprotect(
                    (slot / page * page) as *mut c_void,
                    page,
                    libc::PROT_READ | libc::PROT_WRITE,
                ) {
                    0 => (slot as *mut usize).write_volatile(redirection.to),
                    _ => redirection.is_complete = false,
                }
            }
        }
    }
    0
}
