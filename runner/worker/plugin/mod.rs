//! Loading a plugin, and choosing a job's kernel from it.

mod describe;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::library::FAMILY;
use super::output::CrashReporter;
use crate::model::{KernelInfo, ParamInfo, ParamKind, PluginInfo, Value};
use crate::protocol::Job;
use crate::sdk::abi;

pub struct Plugin {
    pub info: PluginInfo,
    kernels: Vec<Kernel>,
}

pub struct Kernel {
    pub info: KernelInfo,
    /// `setup` and `run` are there.
    pub calls: abi::Kernel,
    /// In the order of `info.metrics`.
    pub sources: Vec<Source>,
    /// Every parameter's value, by the bytes of its name, once the kernel is chosen.
    pub arguments: BTreeMap<Vec<u8>, Argument>,
}

// SAFETY: the pointers in `calls` lead to constants of a library that is never unloaded.
unsafe impl Sync for Kernel {}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    /// Of the timed threads' times.
    Clock(Combine),
    Bytes,
    Operations,
    Reported(Combine),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Combine {
    Max,
    Min,
    Mean,
    Sum,
}

pub enum Argument {
    Integer(i64),
    Real(f64),
    Text(CString),
}

impl Plugin {
    pub fn load(path: &Path) -> Result<Plugin, String> {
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
        let entry = open(path).map_err(|cause| format!("{name} {cause}"))?;
        // SAFETY: a library that defines this symbol promises to keep to the header.
        let plugin =
            unsafe { describe::plugin(entry) }.map_err(|cause| format!("{name}: {cause}"))?;
        match plugin.info.family {
            Some(family) if family != FAMILY => Err(format!(
                "{name} was built for another MPI: for {family}, and this is {FAMILY}. Build it with this MPI's mpicc"
            )),
            _ => Ok(plugin),
        }
    }

    pub fn choose(self, job: &Job) -> Result<&'static Kernel, String> {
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
            let (plugin, known) = (&self.info.name, known.join(", "));
            return Err(format!(
                "plugin {plugin} has no kernel {:?}, only {known}",
                job.kernel
            ));
        };
        let (info, setting) = (&kernel.info, &job.setting);
        if let Some(name) = job
            .params
            .keys()
            .find(|name| !info.params.iter().any(|param| param.name == **name))
        {
            return Err(format!("kernel {} has no parameter {name:?}", info.name));
        }
        if setting.ranks < info.min_ranks || info.max_ranks.is_some_and(|most| setting.ranks > most)
        {
            return Err(format!(
                "kernel {} cannot run on {} ranks",
                info.name, setting.ranks
            ));
        }
        if setting.threads > 1 && info.threaded.is_none() {
            return Err(format!("kernel {} does not support threads", info.name));
        }
        for param in &info.params {
            let value = job.params.get(&param.name).unwrap_or(&param.default);
            let argument = argument(param, value).ok_or_else(|| {
                format!(
                    "{value} is no value for parameter {} of kernel {}",
                    param.name, info.name
                )
            })?;
            kernel
                .arguments
                .insert(param.name.clone().into_bytes(), argument);
        }
        Ok(Box::leak(Box::new(kernel)))
    }
}

/// The error completes a sentence about the plugin.
fn open(path: &Path) -> Result<*const abi::Plugin, String> {
    // A bare name would be looked for among the system's libraries.
    let file = std::fs::canonicalize(path)
        .map_err(|error| format!("cannot be found on {}: {error}", crate::system::host_name()))?;
    // SAFETY: this runs the plugin's initialisers, which is what a worker process is for.
    let library =
        unsafe { Library::open(Some(&file), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let detail = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string);
            let mut magic = [0; 4];
            let read = std::fs::File::open(&file)
                .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic));
            if read.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
                format!("cannot be read: {detail}")
            } else if magic != *b"\x7fELF" {
                "is not a shared library; build it with -shared -fPIC, or name it as `source`"
                    .to_owned()
            } else if detail.contains("undefined symbol")
                || !detail.starts_with(&*file.to_string_lossy())
            {
                format!("has a missing dependency: {detail}. `ldd -r` lists what it needs")
            } else {
                format!("is not a shared library that this host can load: {detail}")
            }
        })?;
    // SAFETY: only the symbol's address is taken.
    let entry = unsafe { library.get::<*const abi::Plugin>(abi::ENTRY) }.map(|symbol| *symbol);
    // Its callbacks and texts are used until the process ends.
    std::mem::forget(library);
    entry.map_err(|_| {
        "has no entry symbol `mpitrial_entry`; define it as mpitrial.h declares it".to_owned()
    })
}

/// None if the value has the wrong type, or is out of range.
fn argument(param: &ParamInfo, value: &Value) -> Option<Argument> {
    match (&param.kind, value) {
        (ParamKind::Bool, Value::Bool(flag)) => Some(Argument::Integer((*flag).into())),
        (ParamKind::Int { min, max } | ParamKind::Bytes { min, max }, Value::Int(integer)) => (min
            ..=max)
            .contains(&integer)
            .then_some(Argument::Integer(*integer)),
        (ParamKind::Float { min, max } | ParamKind::Duration { min, max }, _) => value
            .as_number()
            .filter(|real| (min..=max).contains(&real))
            .map(Argument::Real),
        (ParamKind::Choice { choices }, Value::Text(text)) if !choices.contains(text) => None,
        (ParamKind::Choice { .. } | ParamKind::Text, Value::Text(text)) => {
            CString::new(text.as_str()).ok().map(Argument::Text)
        }
        _ => None,
    }
}
