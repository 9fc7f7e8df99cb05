//! A plugin's description, for people.

use std::io::{self, Write};

use crate::model::{
    Better, KernelInfo, ParamInfo, ParamKind, PluginInfo, ThreadLevel, Timing, Value,
};
use crate::text::units::{one_line, quantity, size};

pub fn write(plugin: &PluginInfo, out: &mut dyn Write) -> io::Result<()> {
    let family = plugin
        .family
        .map(|family| format!(", for {family}"))
        .unwrap_or_default();
    writeln!(
        out,
        "{}\n",
        one_line(&format!(
            "plugin {} {}{family}",
            plugin.name, plugin.version
        ))
    )?;
    for kernel in &plugin.kernels {
        writeln!(
            out,
            "{}: {}\n  {}",
            kernel.name,
            one_line(&kernel.summary),
            one_line(&needs(kernel))
        )?;
        for metric in &kernel.metrics {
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
            let line = format!(
                "metric {} ({unit}{better} is better): {}",
                metric.name, metric.definition
            );
            writeln!(out, "  {}", one_line(&line))?;
        }
        for param in &kernel.params {
            writeln!(out, "  {}", one_line(&parameter(param)))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn needs(kernel: &KernelInfo) -> String {
    let timing = match kernel.timing {
        Timing::Batched => "timed in batches",
        Timing::OneAtATime => "timed one at a time",
        Timing::SelfTimed => "self-timed",
    };
    let ranks = match (kernel.min_ranks, kernel.max_ranks) {
        (least, None) => format!("ranks: {least} or more"),
        (least, Some(most)) if least == most => format!("ranks: {least}"),
        (least, Some(most)) => format!("ranks: {least} to {most}"),
    };
    let facts = [
        Some(timing.to_owned()),
        Some(ranks),
        (kernel.thread_level > ThreadLevel::Single)
            .then(|| format!("thread level: {}", kernel.thread_level)),
        Some(kernel.threaded.map_or("no threads".to_owned(), |level| {
            format!("threads: at level {level}")
        })),
        Some(
            kernel
                .default_sizes
                .as_ref()
                .map_or("no size".to_owned(), |sizes| format!("sizes: {sizes}")),
        ),
        kernel.calibrates.then(|| "calibrated".to_owned()),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join("; ")
}

fn parameter(param: &ParamInfo) -> String {
    let show = |value: &Value| match (&param.kind, value) {
        (ParamKind::Bytes { .. }, Value::Int(bytes @ 0..)) => size(*bytes as u64),
        (ParamKind::Duration { .. }, Value::Float(seconds)) => quantity(*seconds, "s"),
        (_, Value::Text(text)) => format!("{text:?}"),
        _ => value.to_string(),
    };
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
