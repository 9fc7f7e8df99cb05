//! Loading a plugin, and choosing a job's kernel from it.

mod describe;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io::{ErrorKind, Read};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::family::FAMILY;
use super::output::{CrashReporter, Failure};
use crate::model::protocol::Job;
use crate::model::{KernelInfo, ParamInfo, ParamKind, PluginInfo, Value};
use crate::sdk::abi;

/// A loaded plugin.
pub struct Plugin {
    pub info: PluginInfo,
    kernels: Vec<Kernel>,
}

/// One of a plugin's kernels: what it declares, and its callbacks.
pub struct Kernel {
    pub info: KernelInfo,
    /// The callbacks, of which `setup` and `run` are never null.
    pub calls: abi::Kernel,
    /// Where each metric comes from, in the order of `info.metrics`.
    pub sources: Vec<MetricSource>,
    /// Every parameter's value, by the bytes of its name, once the kernel is chosen.
    pub arguments: BTreeMap<Vec<u8>, Argument>,
}

// SAFETY: the pointers in `calls` lead to constants of a library that is never unloaded.
unsafe impl Sync for Kernel {}

/// Where a metric's values come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MetricSource {
    /// The timed threads' times, combined in this way.
    Clock(Combine),
    /// The bytes that `setup` stated, divided by the time.
    Bytes,
    /// The operations that `setup` stated, divided by the time.
    Operations,
    /// What the kernel reports, combined in this way.
    Reported(Combine),
}

/// How several values of a metric in one sample become one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Combine {
    Max,
    Min,
    Mean,
    Sum,
}

/// A parameter's value, as the kernel gets it.
pub enum Argument {
    Integer(i64),
    Real(f64),
    Text(CString),
}

impl Plugin {
    /// Loads a plugin and checks what it declares. A crash meanwhile ends the rank with a record.
    pub fn load(path: &Path) -> Result<Plugin, Failure> {
        const CRASHES: [i32; 6] = [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGABRT,
            libc::SIGTRAP,
        ];
        let name = format!("plugin {}", path.display());
        let _guard = CrashReporter::on(
            &CRASHES,
            format!("{name} crashed while it was being loaded"),
        );
        let entry = open(path).map_err(|cause| Failure(format!("{name} {cause}")))?;
        // SAFETY: a library that defines this symbol promises to keep to the header.
        let plugin = unsafe { describe::plugin(entry) }
            .map_err(|cause| Failure(format!("{name}: {cause}")))?;
        match plugin.info.family {
            Some(family) if family != FAMILY => Err(Failure(format!(
                "{name} was built for another MPI: for {family}, and this is {FAMILY}. Build it with this MPI's mpicc"
            ))),
            _ => Ok(plugin),
        }
    }

    /// The job's kernel, with its arguments. An error says how the job does not fit the kernel.
    pub fn choose(self, job: &Job) -> Result<&'static Kernel, Failure> {
        let Some(mut kernel) = self
            .kernels
            .into_iter()
            .find(|kernel| kernel.info.name == job.kernel)
        else {
            let known: Vec<&str> = self
                .info
                .kernels
                .iter()
                .map(|kernel| kernel.name.as_str())
                .collect();
            let known = known.join(", ");
            let plugin = &self.info.name;
            return Err(Failure(format!(
                "plugin {plugin} has no kernel {:?}, only {known}",
                job.kernel
            )));
        };
        let info = &kernel.info;
        let setting = &job.setting;
        for name in job.params.keys() {
            if !info.params.iter().any(|param| param.name == *name) {
                return Err(Failure(format!(
                    "kernel {} has no parameter {name:?}",
                    info.name
                )));
            }
        }
        if setting.ranks < info.min_ranks || info.max_ranks.is_some_and(|most| setting.ranks > most)
        {
            return Err(Failure(format!(
                "kernel {} cannot run on {} ranks",
                info.name, setting.ranks
            )));
        }
        if setting.threads > 1 && info.threaded.is_none() {
            return Err(Failure(format!(
                "kernel {} does not support threads",
                info.name
            )));
        }
        for param in &info.params {
            let value = job.params.get(&param.name).unwrap_or(&param.default);
            let Some(argument) = argument(param, value) else {
                return Err(Failure(format!(
                    "{value} is no value for parameter {} of kernel {}",
                    param.name, info.name
                )));
            };
            kernel
                .arguments
                .insert(param.name.clone().into_bytes(), argument);
        }
        Ok(Box::leak(Box::new(kernel)))
    }
}

/// Loads a plugin's library, and finds its entry. The error is appended to the plugin's name.
fn open(path: &Path) -> Result<*const abi::Plugin, Failure> {
    // A bare name would be looked for among the system's libraries.
    let file = std::fs::canonicalize(path).map_err(|error| {
        Failure(format!(
            "cannot be found on {}: {error}",
            crate::base::system::host_name()
        ))
    })?;
    // SAFETY: this runs the plugin's initialisers, which is what a worker process is for.
    let library = unsafe { Library::open(Some(&file), RTLD_NOW | RTLD_LOCAL) };
    let library = library.map_err(|error| Failure(explain_load_error(&file, &error)))?;
    // SAFETY: only the symbol's address is taken.
    let entry = unsafe { library.get::<*const abi::Plugin>(abi::ENTRY) }.map(|symbol| *symbol);
    // Its callbacks and texts are used until the process ends.
    std::mem::forget(library);
    entry.map_err(|_| {
        Failure(
            "has no entry symbol `mpitrial_entry`; define it as mpitrial.h declares it".to_owned(),
        )
    })
}

/// Why a file could not be loaded, in words that follow the plugin's name.
fn explain_load_error(file: &Path, error: &libloading::Error) -> String {
    let detail = match std::error::Error::source(error) {
        Some(source) => source.to_string(),
        None => error.to_string(),
    };
    let mut magic = [0; 4];
    let read = std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut magic));
    if read.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        format!("cannot be read: {detail}")
    } else if magic != *b"\x7fELF" {
        "is not a shared library; build it with -shared -fPIC, or name it as `source`".to_owned()
    } else if detail.contains("undefined symbol") || !detail.starts_with(&*file.to_string_lossy()) {
        format!("has a missing dependency: {detail}. `ldd -r` lists what it needs")
    } else {
        format!("is not a shared library that this host can load: {detail}")
    }
}

/// The value as the kernel gets it, or `None` if it has the wrong type or is out of range.
fn argument(param: &ParamInfo, value: &Value) -> Option<Argument> {
    match (&param.kind, value) {
        (ParamKind::Bool, Value::Bool(flag)) => Some(Argument::Integer((*flag).into())),
        (ParamKind::Int { min, max } | ParamKind::Bytes { min, max }, Value::Int(integer)) => {
            let is_in_range = (min..=max).contains(&integer);
            is_in_range.then_some(Argument::Integer(*integer))
        }
        (ParamKind::Float { min, max } | ParamKind::Duration { min, max }, _) => {
            let real = value.as_number()?;
            let is_in_range = (*min..=*max).contains(&real);
            is_in_range.then_some(Argument::Real(real))
        }
        (ParamKind::Choice { choices }, Value::Text(text)) if !choices.contains(text) => None,
        (ParamKind::Choice { .. } | ParamKind::Text, Value::Text(text)) => {
            CString::new(text.as_str()).ok().map(Argument::Text)
        }
        _ => None,
    }
}
