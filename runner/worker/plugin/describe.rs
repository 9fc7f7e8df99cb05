//! Copying what a plugin declares out of its memory, and refusing what breaks the header's rules.
//!
//! The functions here are unsafe for one reason: every pointer that is not null must lead where the
//! header says.

use std::ffi::{CStr, c_char};

use super::{Combine, Kernel, MetricSource, Plugin, argument};
use crate::model::{
    Better, BufferSource, Family, KernelInfo, MetricInfo, ParamInfo, ParamKind, PluginInfo,
    ThreadLevel, Timing, TrafficKind, Value,
};
use crate::sdk::abi;
use crate::worker::output::Failure;

/// A longer array of kernels, parameters or metrics is taken for a wrong count.
const MAX_ITEMS: u32 = 4096;
/// No struct of the header is smaller.
const MIN_STRUCT_SIZE: usize = 16;

// The meanings of the header's constants, each at the index of its number.
const FAMILIES: [Option<Family>; 3] = [None, Some(Family::OpenMpi), Some(Family::Mpich)];
const LEVELS: [ThreadLevel; 4] = [
    ThreadLevel::Single,
    ThreadLevel::Funneled,
    ThreadLevel::Serialized,
    ThreadLevel::Multiple,
];
const TRAFFIC: [TrafficKind; 4] = [
    TrafficKind::Messages,
    TrafficKind::OneWay,
    TrafficKind::OneSided,
    TrafficKind::None,
];
const BUFFERS: [BufferSource; 3] = [
    BufferSource::Own,
    BufferSource::Addressable,
    BufferSource::Anywhere,
];
const TIMINGS: [Timing; 3] = [Timing::Batched, Timing::OneAtATime, Timing::SelfTimed];
const COMBINES: [Combine; 4] = [Combine::Max, Combine::Min, Combine::Mean, Combine::Sum];

/// Reads the plugin that an entry symbol describes.
pub unsafe fn plugin(entry: *const abi::Plugin) -> Result<Plugin, Failure> {
    // SAFETY: by the module's rule. The first two fields are the same in every version.
    unsafe {
        match entry.cast::<u32>().add(1).read_unaligned() {
            0 => {
                return Err(Failure(
                    "its interface_version is 0; set it to MPITRIAL_VERSION".to_owned(),
                ));
            }
            1..=abi::VERSION => {}
            newer => {
                return Err(Failure(format!(
                    "it needs the newer interface version {newer}, and this mpitrial has {}; upgrade mpitrial",
                    abi::VERSION
                )));
            }
        }
        let plugin = array(entry, 1, "mpitrial_entry")?[0];
        let declared = array(plugin.kernels, plugin.kernel_count, "kernels")?;
        let kernels = declared
            .into_iter()
            .map(|declared| kernel(declared))
            .collect::<Result<Vec<_>, _>>()?;
        if kernels.is_empty() {
            return Err(Failure("it has no kernels".to_owned()));
        }
        distinct("kernels", kernels.iter().map(|kernel| &kernel.info.name))?;
        let info = PluginInfo {
            name: text(plugin.name)?
                .filter(|name| !name.is_empty())
                .ok_or_else(|| Failure("it has no name".to_owned()))?,
            version: text(plugin.version)?.unwrap_or_default(),
            family: constant("family", plugin.family, FAMILIES)?,
            kernels: kernels.iter().map(|kernel| kernel.info.clone()).collect(),
        };
        Ok(Plugin { info, kernels })
    }
}

/// Reads one kernel. An error names the kernel.
unsafe fn kernel(calls: abi::Kernel) -> Result<Kernel, Failure> {
    // SAFETY: by the module's rule.
    let name = unsafe { name("kernel", calls.name) }?;
    // SAFETY: as above.
    let kernel = unsafe { named_kernel(&name, calls) };
    kernel.map_err(|cause| Failure(format!("kernel {name}: {cause}")))
}

/// Reads all of a kernel but its name.
unsafe fn named_kernel(name: &str, calls: abi::Kernel) -> Result<Kernel, Failure> {
    // SAFETY: by the module's rule.
    unsafe {
        let params = array(calls.params, calls.param_count, "params")?;
        let metrics = array(calls.metrics, calls.metric_count, "metrics")?;
        let (metrics, sources) = metrics
            .into_iter()
            .map(|declared| metric(declared))
            .collect::<Result<_, _>>()?;
        let threaded = constant("threaded_level", calls.threaded_level, LEVELS)?;
        let info = KernelInfo {
            name: name.to_owned(),
            summary: text(calls.summary)?.unwrap_or_default(),
            timing: constant("timing", calls.timing, TIMINGS)?,
            params: params
                .into_iter()
                .map(|declared| param(declared))
                .collect::<Result<_, _>>()?,
            metrics,
            min_ranks: calls.min_ranks.max(1),
            max_ranks: unless_zero(calls.max_ranks),
            default_ranks: unless_zero(calls.default_ranks),
            thread_level: constant("thread_level", calls.thread_level, LEVELS)?,
            threaded: (threaded > ThreadLevel::Single).then_some(threaded),
            default_sizes: text(calls.default_sizes)?,
            calibrates: calls.calibrate.is_some(),
            traffic: constant("traffic", calls.traffic, TRAFFIC)?,
            buffers: constant("buffers", calls.buffers, BUFFERS)?,
        };
        let kernel = Kernel {
            info,
            calls,
            sources,
            arguments: Default::default(),
        };
        check_consistency(&kernel)?;
        Ok(kernel)
    }
}

/// The header writes 0 for a number that is not given.
fn unless_zero(number: u32) -> Option<u32> {
    if number == 0 { None } else { Some(number) }
}

/// An error if a kernel's declarations are incomplete, or contradict each other.
fn check_consistency(kernel: &Kernel) -> Result<(), Failure> {
    let info = &kernel.info;
    distinct("parameters", info.params.iter().map(|param| &param.name))?;
    distinct("metrics", info.metrics.iter().map(|metric| &metric.name))?;
    if kernel.calls.setup.is_none() || kernel.calls.run.is_none() {
        return Err(Failure("`setup` and `run` are required".to_owned()));
    }
    if info.metrics.is_empty() {
        return Err(Failure("it has no metric".to_owned()));
    }
    let mut has_time = false;
    let mut needs_time = false;
    for (metric, source) in info.metrics.iter().zip(&kernel.sources) {
        let is_time = metric.name == "time";
        if *source == MetricSource::Clock(Combine::Max) && !(is_time && metric.unit == "s") {
            return Err(Failure(
                "a metric from the clock must be named \"time\", with the unit \"s\"".to_owned(),
            ));
        }
        match source {
            MetricSource::Bytes | MetricSource::Operations => needs_time = true,
            MetricSource::Clock(_) | MetricSource::Reported(_) => has_time |= is_time,
        }
    }
    if needs_time && !has_time {
        return Err(Failure(
            "a metric from bytes or operations needs a metric named \"time\"".to_owned(),
        ));
    }
    let ranks = info.min_ranks..=info.max_ranks.unwrap_or(u32::MAX);
    if !ranks.contains(&info.default_ranks.unwrap_or(info.min_ranks)) {
        return Err(Failure(
            "min_ranks, default_ranks and max_ranks are out of order".to_owned(),
        ));
    }
    Ok(())
}

unsafe fn metric(metric: abi::Metric) -> Result<(MetricInfo, MetricSource), Failure> {
    let combine = constant("combine", metric.combine, COMBINES)?;
    let sources = [
        MetricSource::Clock(Combine::Max),
        MetricSource::Bytes,
        MetricSource::Operations,
        MetricSource::Reported(combine),
        MetricSource::Clock(Combine::Mean),
        MetricSource::Clock(Combine::Min),
    ];
    // SAFETY: by the module's rule.
    let info = unsafe {
        MetricInfo {
            name: name("metric", metric.name)?,
            unit: text(metric.unit)?.unwrap_or_default(),
            better: constant("better", metric.better, [Better::Lower, Better::Higher])?,
            definition: text(metric.definition)?.unwrap_or_default(),
        }
    };
    Ok((info, constant("source", metric.source, sources)?))
}

unsafe fn param(param: abi::Param) -> Result<ParamInfo, Failure> {
    // SAFETY: by the module's rule.
    let name = unsafe { name("parameter", param.name) }?;
    // SAFETY: as above.
    let (kind, default) = unsafe { kind_and_default(&name, &param) }?;
    // SAFETY: as above.
    let summary = unsafe { text(param.summary) }?.unwrap_or_default();
    let info = ParamInfo {
        name,
        summary,
        kind,
        default,
    };
    match argument(&info, &info.default) {
        Some(_) => Ok(info),
        None => Err(Failure(format!(
            "the default of parameter {}, {}, is not among its values",
            info.name, info.default
        ))),
    }
}

/// Reads the fields that go with a parameter's type. The texts that go with other types are not read.
unsafe fn kind_and_default(name: &str, param: &abi::Param) -> Result<(ParamKind, Value), Failure> {
    match param.r#type {
        abi::PARAM_BOOL => Ok((ParamKind::Bool, Value::Bool(param.integer_default != 0))),
        abi::PARAM_INT | abi::PARAM_BYTES => {
            let min = param.integer_min;
            let max = param.integer_max;
            let kind = match param.r#type {
                abi::PARAM_INT => ParamKind::Int { min, max },
                _ => ParamKind::Bytes { min, max },
            };
            Ok((kind, Value::Int(param.integer_default)))
        }
        abi::PARAM_FLOAT | abi::PARAM_DURATION => {
            let min = param.real_min;
            let max = param.real_max;
            if !min.is_finite() || !max.is_finite() {
                return Err(Failure(format!(
                    "the range of parameter {name} is not finite"
                )));
            }
            let kind = match param.r#type {
                abi::PARAM_FLOAT => ParamKind::Float { min, max },
                _ => ParamKind::Duration { min, max },
            };
            Ok((kind, Value::Float(param.real_default)))
        }
        abi::PARAM_CHOICE => {
            // SAFETY: by the module's rule.
            let list = unsafe { text(param.choices) }?.unwrap_or_default();
            let choices = list.split('|').map(str::to_owned).collect();
            // SAFETY: as above.
            let default = unsafe { text(param.text_default) }?.unwrap_or_default();
            Ok((ParamKind::Choice { choices }, default.into()))
        }
        abi::PARAM_TEXT => {
            // SAFETY: by the module's rule.
            let default = unsafe { text(param.text_default) }?.unwrap_or_default();
            Ok((ParamKind::Text, default.into()))
        }
        other => Err(unknown("type", other)),
    }
}

/// Copies structs that begin with their own size. Fields that they lack are zero, which `T` must allow.
unsafe fn array<T: Copy>(first: *const T, count: u32, what: &str) -> Result<Vec<T>, Failure> {
    if count == 0 {
        return Ok(Vec::new());
    }
    if first.is_null() || count > MAX_ITEMS {
        return Err(Failure(format!(
            "`{what}` is NULL, or its count of {count} is wrong"
        )));
    }
    // SAFETY: by the module's rule, `count` structs lie there, as far apart as the first says.
    unsafe {
        let stride = first.cast::<u32>().read_unaligned() as usize;
        let mut items = Vec::new();
        for index in 0..count as usize {
            let from = first.cast::<u8>().add(index * stride);
            if stride < MIN_STRUCT_SIZE
                || !stride.is_multiple_of(align_of::<T>())
                || from.cast::<u32>().read_unaligned() as usize != stride
            {
                return Err(Failure(format!(
                    "struct_size is wrong in `{what}`; set it to the struct's sizeof"
                )));
            }
            let mut item = std::mem::zeroed::<T>();
            from.copy_to_nonoverlapping((&raw mut item).cast(), stride.min(size_of::<T>()));
            items.push(item);
        }
        Ok(items)
    }
}

/// Copies a text. A null pointer gives `None`.
unsafe fn text(pointer: *const c_char) -> Result<Option<String>, Failure> {
    if pointer.is_null() {
        return Ok(None);
    }
    // SAFETY: by the module's rule, a text ends in NUL.
    let text = unsafe { CStr::from_ptr(pointer) };
    match text.to_str() {
        Ok(text) => Ok(Some(text.to_owned())),
        Err(_) => Err(Failure(format!("the text {text:?} is not UTF-8"))),
    }
}

/// Copies and checks the name `of` a kernel, a metric or a parameter.
unsafe fn name(of: &str, pointer: *const c_char) -> Result<String, Failure> {
    // SAFETY: by the module's rule.
    let name = unsafe { text(pointer) }?.unwrap_or_default();
    let is_allowed = |char: char| char.is_ascii_alphanumeric() || "-_".contains(char);
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(Failure(format!(
            "the name of {of} {name:?} is not made of letters, digits, '-' and '_'"
        )));
    }
    Ok(name)
}

/// The meaning of a field's number. The header numbers each kind of constant from 0.
fn constant<T: Copy, const N: usize>(
    field: &str,
    number: u32,
    meanings: [T; N],
) -> Result<T, Failure> {
    meanings
        .get(number as usize)
        .copied()
        .ok_or_else(|| unknown(field, number))
}

fn unknown(field: &str, number: u32) -> Failure {
    Failure(format!(
        "this mpitrial does not know the value {number} for `{field}`; a newer one may"
    ))
}

/// An error if a name occurs twice.
fn distinct<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Failure> {
    let mut seen = std::collections::BTreeSet::new();
    for name in names {
        if !seen.insert(name) {
            return Err(Failure(format!("two {what} are named {name:?}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_that_an_older_plugin_lacks_are_zero() {
        // Two structs of 16 bytes, in a header whose struct has since grown to 24.
        let declared: [[u32; 4]; 2] = [[16, 1, 2, 3], [16, 4, 5, 6]];
        // SAFETY: both structs lie there, and zero is a valid number.
        let read = unsafe { array::<[u32; 6]>(declared.as_ptr().cast(), 2, "kernels") };
        assert_eq!(read.unwrap(), [[16, 1, 2, 3, 0, 0], [16, 4, 5, 6, 0, 0]]);
    }
}
