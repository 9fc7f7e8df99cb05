//! CUDA's driver and ROCm's HIP runtime. They are opened at run time, so that a kit runs without them.
//!
//! The two have the same calls under other names. A device's address is an integer in one and a pointer
//! in the other, which a 64-bit machine passes alike.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::base::system;
use crate::model::{MemoryKind, Unavailable};

/// The first version of ROCm that took on CUDA's numbers for the types of memory.
const ROCM_6: c_int = 60_000_000;

/// The attribute of an address that gives the number of its device.
const DEVICE_ORDINAL: c_int = 9;

/// What a GPU's library has refused to do. While buffers are being allocated this skips the cell, and
/// afterwards it is a failure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GpuError(String);

impl From<GpuError> for Unavailable {
    fn from(error: GpuError) -> Unavailable {
        Unavailable(error.0)
    }
}

/// Whose library drives a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Cuda,
    Rocm,
}

/// One device, with its library.
pub struct Gpu {
    vendor: Vendor,
    library: Library,
    ordinal: c_int,
    /// How many devices this rank can see.
    pub visible: usize,
    /// CUDA's handles of the device and of its primary context.
    device: c_int,
    context: usize,
}

/// Calls the function with CUDA's or HIP's name. The arguments must have exactly its parameters' types.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($gpu:expr, $name:literal $(, $argument:expr)*) => { call!($gpu, [$name, $name] $(, $argument)*) };
    ($gpu:expr, [$cuda:literal, $hip:literal] $(, $argument:expr)*) => {{
        let name = if $gpu.vendor == Vendor::Cuda { $cuda } else { $hip };
        match $gpu.library.get::<unsafe extern "C" fn($(call!(@type $argument)),*) -> c_int>(name.as_bytes()) {
            Ok(function) => $gpu.outcome(name, function($($argument),*)),
            Err(_) => Err(GpuError(format!("the GPU's library has no {name}"))),
        }
    }};
}

impl Vendor {
    /// The vendor whose device a kind of memory needs, if any.
    pub fn of(kind: MemoryKind) -> Option<Vendor> {
        match kind {
            MemoryKind::Cuda | MemoryKind::CudaManaged => Some(Vendor::Cuda),
            MemoryKind::Rocm => Some(Vendor::Rocm),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        if self == Vendor::Cuda { "CUDA" } else { "ROCm" }
    }

    fn load(self) -> Result<Library, Unavailable> {
        let files: &[&str] = match self {
            Vendor::Cuda => &["libcuda.so.1"],
            Vendor::Rocm => &[
                "libamdhip64.so",
                "libamdhip64.so.7",
                "libamdhip64.so.6",
                "libamdhip64.so.5",
            ],
        };
        // A version that the MPI has loaded comes first: another would not know its memory.
        let library = open_first(files, libc::RTLD_NOLOAD).or_else(|| open_first(files, 0));
        library.ok_or_else(|| {
            Unavailable(format!(
                "there is no {} device: {} cannot be loaded",
                self.name(),
                files[0]
            ))
        })
    }

    /// An error if the MPI library, once started, says that it cannot use such memory. Not all say.
    pub fn ask_mpi(self) -> Result<(), Unavailable> {
        match self.query_support() {
            Some((query, 0)) => Err(Unavailable(format!(
                "this MPI is not {}-aware, as {query} says",
                self.name()
            ))),
            _ => Ok(()),
        }
    }

    /// Calls the first of the queries for GPU support that the MPI library has. Returns the query's name
    /// and its answer, which is 0 for no.
    fn query_support(self) -> Option<(&'static str, c_int)> {
        type VendorQuery = unsafe extern "C" fn() -> c_int;
        type GeneralQuery = unsafe extern "C" fn(c_int, *mut c_int) -> c_int;
        const GENERAL_QUERY: &str = "MPIX_GPU_query_support";
        let (queries, kind): (&[&str], c_int) = match self {
            Vendor::Cuda => (&["MPIX_Query_cuda_support"], 0),
            Vendor::Rocm => (&["MPIX_Query_rocm_support", "MPIX_Query_hip_support"], 2),
        };
        let process = Library::this();
        // SAFETY: these are the signatures in Open MPI's and MPICH's headers, as `kind` is MPICH's number.
        unsafe {
            for &name in queries {
                if let Ok(query) = process.get::<VendorQuery>(name.as_bytes()) {
                    return Some((name, query()));
                }
            }
            let query = process.get::<GeneralQuery>(GENERAL_QUERY.as_bytes()).ok()?;
            let mut answer = 0;
            if query(kind, &mut answer) != 0 {
                return None;
            }
            Some((GENERAL_QUERY, answer))
        }
    }
}

/// The first of a vendor's library files that can be opened with these further flags.
fn open_first(files: &[&str], flags: c_int) -> Option<Library> {
    for &file in files {
        // SAFETY: these are the vendor's libraries, and they are never unloaded.
        let opened = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL | flags) };
        if let Ok(library) = opened {
            return Some(library);
        }
    }
    None
}

impl Gpu {
    /// Opens this rank's device. The ranks of a host take its devices in turn.
    pub fn open(vendor: Vendor, local_rank: usize) -> Result<Gpu, Unavailable> {
        let mut gpu = Gpu {
            vendor,
            library: vendor.load()?,
            ordinal: 0,
            visible: 0,
            device: 0,
            context: 0,
        };
        let missing =
            |cause: GpuError| Unavailable(format!("there is no {} device: {cause}", vendor.name()));
        let mut count: c_int = 0;
        // SAFETY: each call has the vendor's signature, and writes only one value of ours.
        unsafe {
            call!(gpu, ["cuInit", "hipInit"], 0 as c_uint).map_err(missing)?;
            call!(
                gpu,
                ["cuDeviceGetCount", "hipGetDeviceCount"],
                &raw mut count
            )
            .map_err(missing)?;
            if count < 1 {
                return Err(missing(GpuError("the driver lists none".to_owned())));
            }
            gpu.visible = count as usize;
            gpu.ordinal = (local_rank % gpu.visible) as c_int;
            if vendor == Vendor::Cuda {
                let mut device: c_int = 0;
                let mut context: usize = 0;
                call!(gpu, "cuDeviceGet", &raw mut device, gpu.ordinal)?;
                call!(gpu, "cuDevicePrimaryCtxRetain", &raw mut context, device)?;
                gpu.device = device;
                gpu.context = context;
            }
        }
        gpu.enter()?;
        Ok(gpu)
    }

    /// Turns a function's return code into a result that names the error.
    fn outcome(&self, function: &str, code: c_int) -> Result<(), GpuError> {
        type CudaName = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        type HipName = unsafe extern "C" fn(c_int) -> *const c_char;
        if code == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: both have the vendor's signature, and give a constant text or null.
        let name = unsafe {
            if let (Vendor::Cuda, Ok(ask)) =
                (self.vendor, self.library.get::<CudaName>(b"cuGetErrorName"))
            {
                ask(code, &mut name);
            } else if let Ok(ask) = self.library.get::<HipName>(b"hipGetErrorName") {
                name = ask(code);
            }
            if name.is_null() {
                c"an unknown error"
            } else {
                CStr::from_ptr(name)
            }
        };
        Err(GpuError(format!(
            "{function} gave {} ({code})",
            name.to_string_lossy()
        )))
    }

    /// Makes this GPU the calling thread's device, also for that thread's MPI calls.
    fn enter(&self) -> Result<(), GpuError> {
        // SAFETY: both handles are the library's.
        unsafe {
            match self.vendor {
                Vendor::Cuda => call!(self, "cuCtxSetCurrent", self.context),
                Vendor::Rocm => call!(self, "hipSetDevice", self.ordinal),
            }
        }
    }

    /// Allocates device memory or managed memory. So many `sharers` may be allocating as much at the same moment.
    pub fn allocate(
        &self,
        bytes: usize,
        is_managed: bool,
        sharers: usize,
    ) -> Result<*mut u8, GpuError> {
        const ATTACH_GLOBAL: c_uint = 1;
        self.enter()?;
        let mut start = null_mut::<u8>();
        let mut free = 0_usize;
        let mut total = 0_usize;
        // SAFETY: each call has the vendor's signature, and writes only values of ours.
        unsafe {
            if !is_managed {
                call!(self, ["cuMemAlloc_v2", "hipMalloc"], &raw mut start, bytes)?;
                return Ok(start);
            }
            // The driver would grant more than the device has, and then page.
            call!(self, "cuMemGetInfo_v2", &raw mut free, &raw mut total)?;
            if bytes > free / sharers {
                return Err(GpuError(format!(
                    "the GPU has only {} MiB free for each rank",
                    (free / sharers) >> 20
                )));
            }
            call!(
                self,
                "cuMemAllocManaged",
                &raw mut start,
                bytes,
                ATTACH_GLOBAL
            )?;
        }
        Ok(start)
    }

    /// # Safety
    /// `start` came from `allocate`, and is not used again.
    pub unsafe fn free(&self, start: *mut u8) -> Result<(), GpuError> {
        self.enter()?;
        // SAFETY: by the caller's promise.
        unsafe { call!(self, ["cuMemFree_v2", "hipFree"], start) }
    }

    /// Copies from the host, or writes zeros. Managed memory is then on the device, where that can be asked for.
    ///
    /// # Safety
    /// `to` has `bytes` on the device, and `from` as many on the host.
    pub unsafe fn write(
        &self,
        to: *mut u8,
        from: Option<*const u8>,
        bytes: usize,
        is_managed: bool,
    ) -> Result<(), GpuError> {
        self.enter()?;
        // SAFETY: by the caller's promise.
        unsafe {
            match from {
                Some(from) => call!(self, ["cuMemcpyHtoD_v2", "hipMemcpyHtoD"], to, from, bytes)?,
                None => call!(self, ["cuMemsetD8_v2", "hipMemsetD8"], to, 0_u8, bytes)?,
            }
            if is_managed {
                let _ = call!(
                    self,
                    "cuMemPrefetchAsync",
                    to,
                    bytes,
                    self.device,
                    null_mut::<c_void>()
                );
            }
            // All three may return before the data is there, and MPI does not wait for them.
            call!(self, ["cuCtxSynchronize", "hipDeviceSynchronize"])
        }
    }

    /// Copies from the device to the host.
    ///
    /// # Safety
    /// `to` has `bytes` on the host, and `from` as many on the device.
    pub unsafe fn read(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<(), GpuError> {
        self.enter()?;
        // SAFETY: by the caller's promise.
        unsafe { call!(self, ["cuMemcpyDtoH_v2", "hipMemcpyDtoH"], to, from, bytes) }
    }

    /// One of the driver's attributes of an address. It must be one that has at most 32 bits.
    fn pointer_attribute(&self, attribute: c_int, address: *mut u8) -> Result<c_uint, GpuError> {
        let mut value: c_uint = 0;
        // SAFETY: each attribute that we ask for has at most 32 bits, and the address is only looked up.
        unsafe {
            call!(
                self,
                ["cuPointerGetAttribute", "hipPointerGetAttribute"],
                &raw mut value,
                attribute,
                address
            )?;
        }
        Ok(value)
    }

    /// The kind of memory that the driver takes an address for, and a description of the place.
    pub fn locate(&self, address: *mut u8) -> Result<(MemoryKind, String), GpuError> {
        const MEMORY_TYPE: c_int = 2;
        const IS_MANAGED: c_int = 8;
        self.enter()?;
        let attribute = |attribute| self.pointer_attribute(attribute, address);
        let mut version: c_int = c_int::MAX;
        if self.vendor == Vendor::Rocm {
            // SAFETY: it writes one integer.
            unsafe { call!(self, "hipRuntimeGetVersion", &raw mut version) }?;
        }
        let device_type = if version < ROCM_6 { 1 } else { 2 };
        let (kind, what) = match self.vendor {
            Vendor::Cuda if attribute(IS_MANAGED)? != 0 => {
                (MemoryKind::CudaManaged, "managed memory")
            }
            _ if attribute(MEMORY_TYPE)? != device_type => {
                return Ok((MemoryKind::Host, "host memory".to_owned()));
            }
            Vendor::Cuda => (MemoryKind::Cuda, "memory"),
            Vendor::Rocm => (MemoryKind::Rocm, "memory"),
        };
        let ordinal = attribute(DEVICE_ORDINAL)?;
        let mut detail = format!("{what} of {} device {ordinal}", self.vendor.name());
        if let Some(pci_address) = self.pci_address_of(address) {
            detail += &format!(" at {pci_address}");
        }
        Ok((kind, detail))
    }

    /// The PCI address of the device that holds some memory, like `0000:3b:00.0`, if the driver tells it.
    pub fn pci_address_of(&self, memory: *mut u8) -> Option<String> {
        self.enter().ok()?;
        let ordinal = self.pointer_attribute(DEVICE_ORDINAL, memory).ok()? as c_int;
        let mut device = ordinal;
        let mut text = [0 as c_char; 32];
        // The last byte is left out, so that the text always ends.
        let room = text.len() as c_int - 1;
        // SAFETY: each call has the vendor's signature, and writes only values of ours.
        unsafe {
            if self.vendor == Vendor::Cuda {
                call!(self, "cuDeviceGet", &raw mut device, ordinal).ok()?;
            }
            call!(
                self,
                ["cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId"],
                text.as_mut_ptr(),
                room,
                device
            )
            .ok()?;
        }
        let address = system::text_of(&text).to_lowercase();
        if address.is_empty() {
            None
        } else {
            Some(address)
        }
    }
}
