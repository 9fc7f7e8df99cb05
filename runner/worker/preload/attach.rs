//! `libattach.so`, which is preloaded into a program. It intercepts only the start and the end of MPI.
//!
//! It links no MPI: one that it brought would take the place of the program's. Once the program's own has
//! started, and is of the right family, it loads `libobserver.so`. Fortran bindings may call `PMPI_`
//! functions directly, so both names are taken. `worker/exec.rs` sets the variables that it reads.

mod loader;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use loader::symbol;

/// One of the two names may lead to the other.
static IS_STARTING: AtomicBool = AtomicBool::new(false);
static END: Mutex<Option<extern "C" fn()>> = Mutex::new(None);

type Arguments = *mut *mut *mut c_char;

/// The launcher's end of standard output, unless a wrapper has closed the copy that we were left.
fn records() -> Option<c_int> {
    let variable = std::env::var("MPITRIAL_RECORDS").ok()?;
    let (descriptor, inode) = variable.split_once(' ')?;
    let descriptor = descriptor.parse().ok()?;
    // SAFETY: all zeros is a valid `stat`, and the call only fills it in.
    let file = unsafe {
        let mut file: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor, &mut file) == 0).then_some(file)
    };
    (file?.st_ino.to_string() == inode).then_some(descriptor)
}

/// Whether the program's MPI is of the cell's family. One of the other family ends the program, since its
/// ranks would run as separate jobs.
fn is_our_family() -> bool {
    let (Ok(ours), Some((file, library))) = (std::env::var("MPITRIAL_FAMILY"), loader::mpi_library()) else {
        return false;
    };
    let marks = [(c"ompi_mpi_comm_world", "Open MPI"), (c"MPIR_Dup_fn", "MPICH")];
    let Some((_, family)) = marks.into_iter().find(|(mark, _)| symbol(library, mark).is_some()) else {
        return false;
    };
    if family == ours {
        return true;
    }
    let file = file.replace(|c: char| c.is_control() || c == '"' || c == '\\', "?");
    let reason = format!(
        "the program is built for {family} (it loads {file}), so it cannot run under an MPI of the {ours} family"
    );
    let (descriptor, text) = match records() {
        Some(records) => (records, format!("\n@mpitrial:{{\"failed\":{{\"reason\":\"{reason}\"}}}}\n")),
        None => (libc::STDERR_FILENO, format!("mpitrial: {reason}\n")),
    };
    // SAFETY: the text has the stated length.
    unsafe {
        libc::write(descriptor, text.as_ptr().cast(), text.len());
        libc::_exit(1)
    }
}

fn observe() -> Option<()> {
    let (records, file) = (records()?, CString::new(std::env::var("MPITRIAL_OBSERVER").ok()?).ok()?);
    // SAFETY: the file is the kit's, whose two functions have these types.
    unsafe {
        let observer = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        if observer.is_null() {
            eprintln!(
                "mpitrial cannot observe the program: {}",
                CStr::from_ptr(libc::dlerror()).to_string_lossy()
            );
            return None;
        }
        let begin = transmute::<*mut c_void, extern "C" fn(c_int)>(symbol(observer, c"mpitrial_begin")?);
        *END.lock().ok()? =
            Some(transmute::<*mut c_void, extern "C" fn()>(symbol(observer, c"mpitrial_end")?));
        begin(records);
    }
    Some(())
}

fn start(initialise: impl FnOnce() -> c_int) -> c_int {
    let is_observed = !IS_STARTING.swap(true, Ordering::SeqCst) && is_our_family();
    let error = initialise();
    if is_observed && error == 0 {
        observe();
    }
    error
}

macro_rules! intercept {
    ($init:ident $init_name:literal, $init_thread:ident $init_thread_name:literal, $finalize:ident $finalize_name:literal) => {
        #[unsafe(no_mangle)]
        extern "C" fn $init(count: *mut c_int, arguments: Arguments) -> c_int {
            type Init = extern "C" fn(*mut c_int, Arguments) -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Init>(loader::next($init_name)) };
            start(|| next(count, arguments))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $init_thread(
            count: *mut c_int,
            arguments: Arguments,
            level: c_int,
            given: *mut c_int,
        ) -> c_int {
            type Init = extern "C" fn(*mut c_int, Arguments, c_int, *mut c_int) -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Init>(loader::next($init_thread_name)) };
            start(|| next(count, arguments, level, given))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $finalize() -> c_int {
            let end = END.lock().ok().and_then(|mut end| end.take());
            if let Some(end) = end {
                end();
            }
            type Finalize = extern "C" fn() -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Finalize>(loader::next($finalize_name)) };
            next()
        }
    };
}

intercept!(MPI_Init c"MPI_Init", MPI_Init_thread c"MPI_Init_thread", MPI_Finalize c"MPI_Finalize");
intercept!(PMPI_Init c"PMPI_Init", PMPI_Init_thread c"PMPI_Init_thread", PMPI_Finalize c"PMPI_Finalize");
