//! Describes a plugin's kernels, metrics and parameters in text, for `mpitrial kernels`.

use std::io::{self, Write};

use crate::base::text::units::{one_line, quantity, size};
use crate::model::{
    Better, KernelInfo, MetricInfo, ParamInfo, ParamKind, PluginInfo, ThreadLevel, Timing, Value,
};

/// Writes a line for the plugin, and a paragraph for each of its kernels.
pub fn write(plugin: &PluginInfo, out: &mut dyn Write) -> io::Result<()> {
    let mut title = format!("plugin {} {}", plugin.name, plugin.version);
    if let Some(family) = plugin.family {
        title += &format!(", for {family}");
    }
    writeln!(out, "{}\n", one_line(&title))?;
    for kernel in &plugin.kernels {
        writeln!(out, "{}: {}", kernel.name, one_line(&kernel.summary))?;
        writeln!(out, "  {}", one_line(&describe_needs(kernel)))?;
        for metric in &kernel.metrics {
            writeln!(out, "  {}", one_line(&describe_metric(metric)))?;
        }
        for param in &kernel.params {
            writeln!(out, "  {}", one_line(&describe_parameter(param)))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn describe_metric(metric: &MetricInfo) -> String {
    let unit = if metric.unit.is_empty() {
        String::new()
    } else {
        format!("{}, ", metric.unit)
    };
    let better = if metric.better == Better::Lower {
        "lower"
    } else {
        "higher"
    };
    format!(
        "metric {} ({unit}{better} is better): {}",
        metric.name, metric.definition
    )
}

/// How a kernel is timed, and which ranks, threads and sizes it takes.
fn describe_needs(kernel: &KernelInfo) -> String {
    let timing = match kernel.timing {
        Timing::Batched => "timed in batches",
        Timing::OneAtATime => "timed one at a time",
        Timing::SelfTimed => "self-timed",
    };
    let ranks = match (kernel.min_ranks, kernel.max_ranks) {
        (min, None) => format!("ranks: {min} or more"),
        (min, Some(max)) if min == max => format!("ranks: {min}"),
        (min, Some(max)) => format!("ranks: {min} to {max}"),
    };
    let mut facts = vec![timing.to_owned(), ranks];
    if kernel.thread_level > ThreadLevel::Single {
        facts.push(format!("thread level: {}", kernel.thread_level));
    }
    facts.push(match kernel.threaded {
        Some(level) => format!("threads: at level {level}"),
        None => "no threads".to_owned(),
    });
    facts.push(match &kernel.default_sizes {
        Some(sizes) => format!("sizes: {sizes}"),
        None => "no size".to_owned(),
    });
    if kernel.calibrates {
        facts.push("calibrated".to_owned());
    }
    facts.join("; ")
}

/// A parameter's name, default, allowed values and summary.
fn describe_parameter(param: &ParamInfo) -> String {
    let show = |value: &Value| show_value(&param.kind, value);
    let range = |min, max| format!("{} to {}", show(&min), show(&max));
    let values = match &param.kind {
        ParamKind::Bool => "true or false".to_owned(),
        ParamKind::Int { min, max } | ParamKind::Bytes { min, max } => {
            range(Value::Int(*min), Value::Int(*max))
        }
        ParamKind::Float { min, max } | ParamKind::Duration { min, max } => {
            range(Value::Float(*min), Value::Float(*max))
        }
        ParamKind::Choice { choices } => choices.join(", "),
        ParamKind::Text => "any text".to_owned(),
    };
    format!(
        "params.{} = {} ({values}): {}",
        param.name,
        show(&param.default),
        param.summary
    )
}

/// A parameter's value, with the unit that its kind has.
fn show_value(kind: &ParamKind, value: &Value) -> String {
    match (kind, value) {
        (ParamKind::Bytes { .. }, Value::Int(bytes @ 0..)) => size(*bytes as u64),
        (ParamKind::Duration { .. }, Value::Float(seconds)) => quantity(*seconds, "s"),
        (_, Value::Text(text)) => format!("{text:?}"),
        _ => value.to_string(),
    }
}
