//! Helps the assembler with tables that lack rows: a table may end before its repeats do, or its
//! job may die before the first row.

use std::collections::HashMap;

use super::assemble::Variant;
use super::{LogFormat, Output, Remark, nccl};
use crate::base::text::units::size;
use crate::model::{Key, Launch};

/// Where a table stands in the input, and which sizes it covers.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    /// The place of the table's file among those that were read, from 0.
    file: usize,
    line: usize,
    first_size: u64,
    last_size: u64,
    has_crashed: bool,
}

/// A warning about a table in one of the files.
#[derive(Debug)]
pub struct ShortTable {
    /// The place of the file among those that were read, from 0.
    pub file: usize,
    pub remark: Remark,
}

impl Extent {
    /// A table without rows has no extent. Nor has exported CSV, whose launches may rightly differ
    /// in their sizes.
    pub fn of(output: &Output, launch: &Launch, file: usize) -> Option<Extent> {
        if output.format == LogFormat::Csv {
            return None;
        }
        Some(Extent {
            file,
            line: output.line,
            first_size: launch.sizes.first()?.size,
            last_size: launch.sizes.last()?.size,
            has_crashed: launch.fault.is_some(),
        })
    }
}

/// Finds the tables that stop, with no abort message, before another table of their cell does.
/// `tables` pairs each table with the index of its cell.
///
/// Tables that begin at different sizes were asked for different ranges, so they are not compared.
pub fn short_tables(tables: &[(usize, Extent)]) -> Vec<ShortTable> {
    let mut largest_sizes: HashMap<(usize, u64), u64> = HashMap::new();
    for (cell, table) in tables {
        let largest = largest_sizes.entry((*cell, table.first_size)).or_default();
        *largest = table.last_size.max(*largest);
    }
    let mut short = Vec::new();
    for (cell, table) in tables {
        let largest = largest_sizes[&(*cell, table.first_size)];
        if table.last_size < largest && !table.has_crashed {
            let text = format!(
                "this table ends at {}, before its repeats do, at {}; the log does not say whether its job died",
                size(table.last_size),
                size(largest)
            );
            short.push(ShortTable {
                file: table.file,
                remark: Remark {
                    line: table.line,
                    text,
                },
            });
        }
    }
    short
}

/// For each variant, the index of the variant whose cell gets its launches. That is usually itself.
///
/// A job that died before its first row has not printed all that tells cells apart, such as its
/// datatype. It joins the nearest variant that agrees with what it did print, so that the crash
/// counts against that cell.
pub fn owners(variants: &[Variant]) -> Vec<usize> {
    (0..variants.len())
        .map(|index| owner(variants, index))
        .collect()
}

fn owner(variants: &[Variant], index: usize) -> usize {
    let variant = &variants[index];
    if !variant.is_table_without_rows() {
        return index;
    }
    let earlier = (0..index).rev();
    let later = index + 1..variants.len();
    for other_index in earlier.chain(later) {
        let other = &variants[other_index];
        if !other.sizes.is_empty() && could_be_repeat(&variant.output, &other.output) {
            return other_index;
        }
    }
    index
}

/// Whether all that a table without rows has printed agrees with another table.
fn could_be_repeat(without_rows: &Output, with_rows: &Output) -> bool {
    if without_rows.format != with_rows.format {
        return false;
    }
    for (key, value) in &without_rows.cell.keys {
        let is_unknown =
            Key::of(key) == Key::Kernel && without_rows.kernel.name == nccl::UNKNOWN_KERNEL;
        if !is_unknown && with_rows.cell.keys.get(key) != Some(value) {
            return false;
        }
    }
    without_rows
        .conditions
        .iter()
        .all(|(name, value)| with_rows.conditions.get(name) == Some(value))
}
