//! Copying what a plugin declares out of its memory, and refusing what breaks the header's rules.
//!
//! The functions here are unsafe for one reason: every pointer that is not null must lead where the
//! header says.

use std::ffi::{CStr, c_char};

use super::{Combine, Kernel, Plugin, Source, argument};
use crate::model::{
    Better, BufferSource, Family, KernelInfo, MetricInfo, ParamInfo, ParamKind, PluginInfo,
    ThreadLevel, Timing, TrafficKind, Value,
};
use crate::sdk::abi;

const MOST_ITEMS: u32 = 4096;

pub unsafe fn plugin(entry: *const abi::Plugin) -> Result<Plugin, String> {
    // SAFETY: by the module's rule. The first two fields are the same in every version.
    unsafe {
        match entry.cast::<u32>().add(1).read_unaligned() {
            0 => return Err("its interface_version is 0; set it to MPITRIAL_VERSION".to_owned()),
            1..=abi::VERSION => {}
            newer => {
                return Err(format!(
                    "it needs the newer interface version {newer}, and this mpitrial has {}; upgrade mpitrial",
                    abi::VERSION
                ));
            }
        }
        let plugin = array(entry, 1, "mpitrial_entry")?[0];
        let declared = array(plugin.kernels, plugin.kernel_count, "kernels")?;
        let kernels = declared
            .into_iter()
            .map(|declared| kernel(declared))
            .collect::<Result<Vec<_>, _>>()?;
        if kernels.is_empty() {
            return Err("it has no kernels".to_owned());
        }
        distinct("kernels", kernels.iter().map(|kernel| &kernel.info.name))?;
        let info = PluginInfo {
            name: text(plugin.name)?
                .filter(|name| !name.is_empty())
                .ok_or("it has no name")?,
            version: text(plugin.version)?.unwrap_or_default(),
            family: constant(
                "family",
                plugin.family,
                [None, Some(Family::OpenMpi), Some(Family::Mpich)],
            )?,
            kernels: kernels.iter().map(|kernel| kernel.info.clone()).collect(),
        };
        Ok(Plugin { info, kernels })
    }
}

unsafe fn kernel(calls: abi::Kernel) -> Result<Kernel, String> {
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
    // SAFETY: by the module's rule.
    let name = unsafe { name("kernel", calls.name) }?;
    // SAFETY: as above.
    let describe = || unsafe {
        let params = array(calls.params, calls.param_count, "params")?;
        let metrics = array(calls.metrics, calls.metric_count, "metrics")?;
        let (metrics, sources) = metrics
            .into_iter()
            .map(|declared| metric(declared))
            .collect::<Result<_, _>>()?;
        let threaded = constant("threaded_level", calls.threaded_level, LEVELS)?;
        let info = KernelInfo {
            name: name.clone(),
            summary: text(calls.summary)?.unwrap_or_default(),
            timing: constant("timing", calls.timing, TIMINGS)?,
            params: params
                .into_iter()
                .map(|declared| param(declared))
                .collect::<Result<_, _>>()?,
            metrics,
            min_ranks: calls.min_ranks.max(1),
            max_ranks: (calls.max_ranks > 0).then_some(calls.max_ranks),
            default_ranks: (calls.default_ranks > 0).then_some(calls.default_ranks),
            thread_level: constant("thread_level", calls.thread_level, LEVELS)?,
            threaded: (threaded > ThreadLevel::Single).then_some(threaded),
            default_sizes: text(calls.default_sizes)?,
            calibrates: calls.calibrate.is_some(),
            traffic: constant("traffic", calls.traffic, TRAFFIC)?,
            buffers: constant("buffers", calls.buffers, BUFFERS)?,
        };
        consistent(Kernel {
            info,
            calls,
            sources,
            arguments: Default::default(),
        })
    };
    describe().map_err(|cause| format!("kernel {name}: {cause}"))
}

fn consistent(kernel: Kernel) -> Result<Kernel, String> {
    let info = &kernel.info;
    distinct("parameters", info.params.iter().map(|param| &param.name))?;
    distinct("metrics", info.metrics.iter().map(|metric| &metric.name))?;
    let is_derived = |source: &Source| matches!(source, Source::Bytes | Source::Operations);
    let metrics = || info.metrics.iter().zip(&kernel.sources);
    let has_time = metrics().any(|(metric, source)| metric.name == "time" && !is_derived(source));
    let ranks = info.min_ranks..=info.max_ranks.unwrap_or(u32::MAX);
    let fault = if kernel.calls.setup.is_none() || kernel.calls.run.is_none() {
        "`setup` and `run` are required"
    } else if info.metrics.is_empty() {
        "it has no metric"
    } else if metrics().any(|(metric, source)| {
        *source == Source::Clock(Combine::Max) && (&*metric.name, &*metric.unit) != ("time", "s")
    }) {
        "a metric from the clock must be named \"time\", with the unit \"s\""
    } else if !has_time && kernel.sources.iter().any(is_derived) {
        "a metric from bytes or operations needs a metric named \"time\""
    } else if !ranks.contains(&info.default_ranks.unwrap_or(info.min_ranks)) {
        "min_ranks, default_ranks and max_ranks are out of order"
    } else {
        return Ok(kernel);
    };
    Err(fault.to_owned())
}

unsafe fn metric(metric: abi::Metric) -> Result<(MetricInfo, Source), String> {
    let combine = constant(
        "combine",
        metric.combine,
        [Combine::Max, Combine::Min, Combine::Mean, Combine::Sum],
    )?;
    let [slowest, mean, fastest] = [Combine::Max, Combine::Mean, Combine::Min].map(Source::Clock);
    let sources = [
        slowest,
        Source::Bytes,
        Source::Operations,
        Source::Reported(combine),
        mean,
        fastest,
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

unsafe fn param(param: abi::Param) -> Result<ParamInfo, String> {
    // SAFETY: by the module's rule. Texts of other types are not read.
    let words = |pointer| unsafe { text(pointer) }.map(Option::unwrap_or_default);
    // SAFETY: as above.
    let name = unsafe { name("parameter", param.name) }?;
    let (integer, real) = (
        Value::Int(param.integer_default),
        Value::Float(param.real_default),
    );
    let (min, max, low, high) = (
        param.integer_min,
        param.integer_max,
        param.real_min,
        param.real_max,
    );
    let (kind, default) = match param.r#type {
        abi::PARAM_BOOL => (ParamKind::Bool, Value::Bool(param.integer_default != 0)),
        abi::PARAM_INT => (ParamKind::Int { min, max }, integer),
        abi::PARAM_BYTES => (ParamKind::Bytes { min, max }, integer),
        abi::PARAM_FLOAT | abi::PARAM_DURATION if !(low.is_finite() && high.is_finite()) => {
            return Err(format!("the range of parameter {name} is not finite"));
        }
        abi::PARAM_FLOAT => (
            ParamKind::Float {
                min: low,
                max: high,
            },
            real,
        ),
        abi::PARAM_DURATION => (
            ParamKind::Duration {
                min: low,
                max: high,
            },
            real,
        ),
        abi::PARAM_CHOICE => {
            let choices = words(param.choices)?
                .split('|')
                .map(str::to_owned)
                .collect();
            (
                ParamKind::Choice { choices },
                words(param.text_default)?.into(),
            )
        }
        abi::PARAM_TEXT => (ParamKind::Text, words(param.text_default)?.into()),
        other => return Err(unknown("type", other)),
    };
    let info = ParamInfo {
        name,
        summary: words(param.summary)?,
        kind,
        default,
    };
    match argument(&info, &info.default) {
        Some(_) => Ok(info),
        None => Err(format!(
            "the default of parameter {}, {}, is not among its values",
            info.name, info.default
        )),
    }
}

/// Copies structs that begin with their own size. Fields that they lack are zero, which `T` must allow.
unsafe fn array<T: Copy>(first: *const T, count: u32, what: &str) -> Result<Vec<T>, String> {
    if count == 0 {
        return Ok(Vec::new());
    }
    if first.is_null() || count > MOST_ITEMS {
        return Err(format!(
            "`{what}` is NULL, or its count of {count} is wrong"
        ));
    }
    // SAFETY: by the module's rule, `count` structs lie there, as far apart as the first says.
    unsafe {
        let stride = first.cast::<u32>().read_unaligned() as usize;
        let copy = |index: usize| {
            let (from, mut item) = (
                first.cast::<u8>().add(index * stride),
                std::mem::zeroed::<T>(),
            );
            if stride < 16
                || !stride.is_multiple_of(align_of::<T>())
                || from.cast::<u32>().read_unaligned() as usize != stride
            {
                return Err(format!(
                    "struct_size is wrong in `{what}`; set it to the struct's sizeof"
                ));
            }
            from.copy_to_nonoverlapping((&raw mut item).cast(), stride.min(size_of::<T>()));
            Ok(item)
        };
        (0..count as usize).map(copy).collect()
    }
}

unsafe fn text(pointer: *const c_char) -> Result<Option<String>, String> {
    // SAFETY: by the module's rule, a text ends in NUL.
    let Some(text) = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }) else {
        return Ok(None);
    };
    text.to_str()
        .map(|text| Some(text.to_owned()))
        .map_err(|_| format!("the text {text:?} is not UTF-8"))
}

unsafe fn name(of: &str, pointer: *const c_char) -> Result<String, String> {
    // SAFETY: by the module's rule.
    let name = unsafe { text(pointer) }?.unwrap_or_default();
    if name.is_empty()
        || !name
            .chars()
            .all(|char| char.is_ascii_alphanumeric() || "-_".contains(char))
    {
        return Err(format!(
            "the name of {of} {name:?} is not made of letters, digits, '-' and '_'"
        ));
    }
    Ok(name)
}

/// The header numbers each kind of constant from 0.
fn constant<T: Copy, const N: usize>(
    field: &str,
    number: u32,
    meanings: [T; N],
) -> Result<T, String> {
    meanings
        .get(number as usize)
        .copied()
        .ok_or_else(|| unknown(field, number))
}

fn unknown(field: &str, number: u32) -> String {
    format!("this mpitrial does not know the value {number} for `{field}`; a newer one may")
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = std::collections::BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("two {what} are named {name:?}")),
        None => Ok(()),
    }
}
