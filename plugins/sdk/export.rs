//! The C callbacks that [`plugin!`](crate::plugin) exports for each [`Kernel`]. They catch every
//! panic, so that none unwinds into the worker.

use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mpi::ffi::MPI_Comm;

use super::context::{Shared, c_text};
use super::{Context, Error, Kernel, Result, abi};

/// Makes this library a plugin, given its name, its version and its [`Kernel`] types. Use it once
/// in a library of the crate type `cdylib`:
///
/// `plugin!("acme", env!("CARGO_PKG_VERSION"), [Ring, Halo]);`
#[macro_export]
macro_rules! plugin {
    ($name:expr, $version:expr, [$($kernel:ty),+ $(,)?] $(,)?) => {
        #[unsafe(export_name = "mpitrial_entry")]
        static MPITRIAL_ENTRY: $crate::sdk::export::Entry = $crate::sdk::export::Entry::new(
            concat!($name, "\0"),
            concat!($version, "\0"),
            &[$($crate::sdk::export::Callbacks::of::<$kernel>()),+],
        );
    };
}

/// The value of a plugin's entry symbol.
#[repr(transparent)]
pub struct Entry(abi::Plugin);

// SAFETY: it points only to constants.
unsafe impl Sync for Entry {}

impl Entry {
    /// Describes a plugin. `name` and `version` must end in NUL, and hold no other NUL.
    pub const fn new(
        name: &'static str,
        version: &'static str,
        kernels: &'static [Callbacks],
    ) -> Entry {
        let (Ok(name), Ok(version)) = (
            CStr::from_bytes_with_nul(name.as_bytes()),
            CStr::from_bytes_with_nul(version.as_bytes()),
        ) else {
            panic!("a plugin's name and version may hold no NUL")
        };
        Entry(abi::Plugin {
            struct_size: size_of::<abi::Plugin>() as u32,
            interface_version: abi::VERSION,
            family: family_of(MPI_Comm),
            kernel_count: kernels.len() as u32,
            kernels: kernels.as_ptr().cast(),
            name: name.as_ptr(),
            version: version.as_ptr(),
        })
    }
}

/// The `mpi` crate does not say which MPI it was built for, but the type of a handle does.
trait Handle {
    const FAMILY: u32;
}

impl Handle for c_int {
    const FAMILY: u32 = abi::FAMILY_MPICH;
}

impl<T> Handle for *mut T {
    const FAMILY: u32 = abi::FAMILY_OPEN_MPI;
}

const fn family_of<H: Handle>(_constructor: fn(H) -> MPI_Comm) -> u32 {
    H::FAMILY
}

/// A kernel's description together with its C callbacks.
#[repr(transparent)]
pub struct Callbacks(abi::Kernel);

impl Callbacks {
    /// Describes the kernel `K` to the worker.
    pub const fn of<K: Kernel>() -> Callbacks {
        Callbacks(abi::Kernel {
            setup: Some(setup::<K>),
            run: Some(run::<K>),
            reset: Some(reset::<K>),
            verify: Some(verify::<K>),
            teardown: Some(teardown::<K>),
            calibrate: if K::ABOUT.calibrates {
                Some(calibrate::<K>)
            } else {
                None
            },
            ..K::ABOUT.kernel
        })
    }
}

/// One thread's state, which the worker passes to the callbacks. It has cache lines of its own,
/// since `run` writes to it while other threads write to their states.
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))] // The A64FX has lines of 256 bytes.
struct State<K> {
    /// An idle thread has no kernel.
    kernel: Option<K>,
    context: Context,
    raw: *const abi::Context,
}

/// Turns the outcome of `body`, a panic included, into a status and its reason.
///
/// # Safety
/// `raw` is this thread's living context.
#[inline]
unsafe fn guarded(raw: *const abi::Context, body: impl FnOnce() -> Result) -> abi::Status {
    let error = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return abi::OK,
        Ok(Err(error)) => error,
        Err(panic) => {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            Error::failed(format!(
                "the kernel panicked: {}",
                text.unwrap_or("no message")
            ))
        }
    };
    // SAFETY: the caller vouches for the context, and the worker copies the text.
    unsafe { ((*raw).explain)(raw, c_text(&error.reason).as_ptr()) };
    error.status
}

unsafe extern "C" fn setup<K: Kernel>(
    raw: *const abi::Context,
    out: *mut abi::Instance,
) -> abi::Status {
    // SAFETY: both pointers are valid, and the context stays so until `teardown` drops the state.
    // Threads take turns, so the slot is not raced for. Thread 0 puts a pointer into its own state
    // there, and that state is the last to go.
    unsafe {
        guarded(raw, || {
            let slot = (*raw).shared;
            let shared = match (*slot).cast::<Shared>().as_ref() {
                Some(shared) => Arc::clone(shared),
                None => Shared::default(),
            };
            let context = Context::new(raw, K::ABOUT.metrics, shared);
            let instance = K::setup(&context)?;
            let state = Box::into_raw(Box::new(State {
                kernel: instance.kernel,
                context,
                raw,
            }));
            if (*raw).thread == 0 {
                *slot = (&raw mut (*state).context.shared).cast();
            }
            *out = abi::Instance {
                struct_size: (*out).struct_size,
                state: state.cast(),
                ..instance.plan
            };
            Ok(())
        })
    }
}

/// Calls a method of the kernel in `state`, unless the thread is idle.
///
/// # Safety
/// `state` came from `setup::<K>` on this thread, and has not been torn down.
#[inline]
unsafe fn call<K>(
    state: *mut c_void,
    method: impl FnOnce(&mut K, &Context) -> Result,
) -> abi::Status {
    let state = state.cast::<State<K>>();
    // SAFETY: the caller vouches for the state, and only its own thread uses the kernel.
    unsafe {
        let (kernel, context) = (&mut (*state).kernel, &(*state).context);
        guarded((*state).raw, || {
            kernel
                .as_mut()
                .map_or(Ok(()), |kernel| method(kernel, context))
        })
    }
}

unsafe extern "C" fn run<K: Kernel>(state: *mut c_void, iterations: u64) -> abi::Status {
    // SAFETY: the worker passes what `setup` gave it.
    unsafe {
        call(state, |kernel: &mut K, context| {
            kernel.run(context, iterations)
        })
    }
}

unsafe extern "C" fn reset<K: Kernel>(state: *mut c_void) -> abi::Status {
    // SAFETY: as in `run`.
    unsafe { call(state, K::reset) }
}

unsafe extern "C" fn verify<K: Kernel>(state: *mut c_void) -> abi::Status {
    // SAFETY: as in `run`.
    unsafe { call(state, K::verify) }
}

unsafe extern "C" fn teardown<K: Kernel>(state: *mut c_void) -> abi::Status {
    // SAFETY: the worker passes what `setup` gave it, for the last time.
    unsafe {
        let state = Box::from_raw(state.cast::<State<K>>());
        guarded(state.raw, || {
            drop(state);
            Ok(())
        })
    }
}

unsafe extern "C" fn calibrate<K: Kernel>(raw: *const abi::Context, work: *mut u64) -> abi::Status {
    // SAFETY: both pointers are valid for this call, which the `Context` does not outlive.
    unsafe {
        guarded(raw, || {
            let context = Context::new(raw, K::ABOUT.metrics, Shared::default());
            *work = K::calibrate(&context)?;
            Ok(())
        })
    }
}
