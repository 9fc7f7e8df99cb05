//! `libattach.so`, which is preloaded into a program. It intercepts only the start and the end of MPI, and
//! the making of windows. No call that moves data passes through it.
//!
//! It links no MPI: one that it brought would take the place of the program's. Once the program's own has
//! started, and is of the right family, it loads `libobserver.so`. Fortran bindings may call `PMPI_`
//! functions directly, so both names are taken. They let exceptions pass, since an error handler or an
//! attribute's callback may throw one.

mod fit;
mod launch;
mod loader;
mod state;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use launch::Launch;
use loader::symbol;

/// Set by the first call that starts MPI, since a library's `MPI_Init` may call `PMPI_Init`, or the reverse.
static IS_STARTING: AtomicBool = AtomicBool::new(false);
static HAS_MADE_WINDOW: AtomicBool = AtomicBool::new(false);
/// The observer's `mpitrial_end`, from its loading until `MPI_Finalize`.
static END: Mutex<Option<End>> = Mutex::new(None);

/// The type of `argv` in `MPI_Init`.
type Arguments = *mut *mut *mut c_char;
type Begin = extern "C" fn(*const c_char);
type End = extern "C" fn(bool);

/// Loads `libobserver.so`, and has it begin.
fn observe(launch: &Launch) -> Option<()> {
    // SAFETY: the file is the kit's, whose two functions have these types.
    unsafe {
        let observer = libc::dlopen(launch.observer.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        if observer.is_null() {
            eprintln!(
                "mpitrial cannot observe the program: {}",
                CStr::from_ptr(libc::dlerror()).to_string_lossy()
            );
            return None;
        }
        let begin = transmute::<*mut c_void, Begin>(symbol(observer, c"mpitrial_begin")?);
        let end = transmute::<*mut c_void, End>(symbol(observer, c"mpitrial_end")?);
        *END.lock().ok()? = Some(end);
        begin(launch.handover.as_ptr());
    }
    Some(())
}

/// The launch, unless this process is not to be observed.
fn launch_to_observe() -> Option<Launch> {
    let launch = Launch::take()?;
    if fit::is_our_family(&launch) && launch.is_rank {
        Some(launch)
    } else {
        None
    }
}

/// Starts MPI through `initialise`, and then the observer.
fn start(initialise: impl FnOnce() -> c_int) -> c_int {
    if IS_STARTING.swap(true, Ordering::SeqCst) {
        return initialise();
    }
    let launch = state::preserved(launch_to_observe);
    let error = initialise();
    if let Some(launch) = launch
        && error == 0
    {
        state::preserved(|| observe(&launch));
    }
    error
}

/// Defines the functions that start and end MPI, under one of their two sets of names.
macro_rules! intercept {
    ($init:ident $init_name:literal, $init_thread:ident $init_thread_name:literal, $finalize:ident $finalize_name:literal) => {
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $init(count: *mut c_int, arguments: Arguments) -> c_int {
            type Init = extern "C-unwind" fn(*mut c_int, Arguments) -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Init>(loader::next($init_name)) };
            start(|| next(count, arguments))
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $init_thread(
            count: *mut c_int,
            arguments: Arguments,
            level: c_int,
            given: *mut c_int,
        ) -> c_int {
            type Init = extern "C-unwind" fn(*mut c_int, Arguments, c_int, *mut c_int) -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Init>(loader::next($init_thread_name)) };
            start(|| next(count, arguments, level, given))
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $finalize() -> c_int {
            let end = END.lock().ok().and_then(|mut end| end.take());
            if let Some(end) = end {
                state::preserved(move || end(HAS_MADE_WINDOW.load(Ordering::SeqCst)));
            }
            type Finalize = extern "C-unwind" fn() -> c_int;
            // SAFETY: the standard gives it this type.
            let next = unsafe { transmute::<*mut c_void, Finalize>(loader::next($finalize_name)) };
            next()
        }
    };
}

intercept!(MPI_Init c"MPI_Init", MPI_Init_thread c"MPI_Init_thread", MPI_Finalize c"MPI_Finalize");
intercept!(PMPI_Init c"PMPI_Init", PMPI_Init_thread c"PMPI_Init_thread", PMPI_Finalize c"PMPI_Finalize");

/// Defines functions that note that the program has made a window. Each of their arguments is an integer or a
/// pointer, and so is passed on as one word, whatever the family.
macro_rules! note_windows {
    ([$($name:ident)+] $arguments:tt) => {
        $(note_windows!($name $arguments);)+
    };
    ($name:ident ($($argument:ident)+)) => {
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($argument: usize),+) -> c_int {
            HAS_MADE_WINDOW.store(true, Ordering::SeqCst);
            let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
            type Make = extern "C-unwind" fn($($argument: usize),+) -> c_int;
            // SAFETY: the standard gives it so many arguments.
            let next = unsafe { transmute::<*mut c_void, Make>(loader::next(name.unwrap_or_default())) };
            next($($argument),+)
        }
    };
}

note_windows!([MPI_Win_create MPI_Win_allocate MPI_Win_allocate_shared] (a b c d e f));
note_windows!([PMPI_Win_create PMPI_Win_allocate PMPI_Win_allocate_shared] (a b c d e f));
note_windows!([MPI_Win_create_c MPI_Win_allocate_c MPI_Win_allocate_shared_c] (a b c d e f));
note_windows!([PMPI_Win_create_c PMPI_Win_allocate_c PMPI_Win_allocate_shared_c] (a b c d e f));
note_windows!([MPI_Win_create_dynamic PMPI_Win_create_dynamic] (a b c));
