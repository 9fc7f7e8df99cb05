//! Turns the rows of one NetPIPE table into a draft. The output does not state the unit of its
//! rates or the number of pairs, so both are inferred from the numbers.

use super::{Layout, Mode, Row};
use crate::model::Key;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::{Draft, ImportedMetric};
use crate::store::import::{Contents, LogFormat};

const BINARY_MEGABIT: f64 = 1_048_576.0;
const DECIMAL_MEGABIT: f64 = 1e6;
const GIGABIT: f64 = 1e9;
const MAX_PAIRS: f64 = 1e6;

/// How to read the numbers of one table.
struct Units {
    /// The bit/s of one unit of the rate.
    rate: f64,
    /// How many pairs of ranks the rate adds up.
    pairs: f64,
    /// How many messages the printed size adds up.
    messages_in_size: u64,
}

/// Makes a draft of a table's rows, of which there must be one. It fails at the first row whose
/// numbers do not agree with each other, and gives the line of that row.
pub fn draft(rows: &[Row], contents: &mut Contents) -> Result<Draft, (usize, Damage)> {
    let Row { table, layout, .. } = rows[0];
    let mode = infer_mode(rows, contents);
    let units = infer_units(rows, mode);

    let (kernel, meaning) = mode.kernel_and_meaning();
    let version = if layout == Layout::File5 { "5" } else { "3" };
    let time = match (layout, mode) {
        (Layout::File5, Mode::PingPong) => ImportedMetric::ours("time"),
        (Layout::File5, _) => ImportedMetric::own("time", meaning),
        _ => ImportedMetric::own("time", format!("{meaning}, in the best of three trials")),
    };
    let mut draft = Draft::new(LogFormat::Netpipe, kernel, table);
    draft.set(Key::RANKS, 2 * units.pairs as u32);
    draft.set_tool("NetPIPE", version);
    for row in rows {
        if contradicts_unit(row, units.rate) {
            if contents.has_crashed(table) {
                continue;
            }
            let text = format!(
                "size, rate and time do not agree as they do in NetPIPE {version}'s output"
            );
            return Err((row.line, Damage::Conflict(text)));
        }
        let size = row.size / units.messages_in_size;
        draft.record_pingpong(size, &time, most_exact_seconds(row, units.rate));
    }
    Ok(draft)
}

/// The table's mode. It warns if the mode is guessed from the sizes, or is not known.
fn infer_mode(rows: &[Row], contents: &mut Contents) -> Mode {
    let first = &rows[0];
    let first_sizes = rows.iter().map(|row| row.size).take(4);
    if !first.is_from_console() && first_sizes.eq([2, 4, 6, 8]) {
        contents.warn(
            first.line,
            "the sizes start 2, 4, 6, 8, as in NetPIPE's bidirectional mode; taken as that",
        );
        return Mode::Bidirectional;
    }
    if first.mode == Mode::Unknown {
        contents.warn(
            first.line,
            "np.out does not say whether it is a ping-pong or a stream; say so with --netpipe-mode",
        );
    }
    first.mode
}

/// Infers the units from the row whose numbers are the most exact.
fn infer_units(rows: &[Row], mode: Mode) -> Units {
    let (implied, uncertainty) = rows
        .iter()
        .map(|row| (row.implied_unit(), row.uncertainty()))
        .filter(|(unit, _)| unit.is_normal())
        .min_by(|(_, a), (_, b)| a.total_cmp(b))
        .unwrap_or((GIGABIT, 0.0));
    // In the bidirectional mode the rate counts both messages. So does the size, but only in a file.
    let messages: u32 = if mode == Mode::Bidirectional { 2 } else { 1 };
    match rows[0].layout {
        Layout::Console3 => Units {
            rate: BINARY_MEGABIT / f64::from(messages),
            pairs: 1.0,
            messages_in_size: 1,
        },
        Layout::File3 => Units {
            rate: megabit(implied, uncertainty),
            pairs: 1.0,
            messages_in_size: messages.into(),
        },
        Layout::File5 => {
            // NetPIPE 5 adds up the rates of all pairs.
            let pairs = (GIGABIT / implied).round().clamp(1.0, MAX_PAIRS);
            Units {
                rate: GIGABIT / pairs,
                pairs,
                messages_in_size: messages.into(),
            }
        }
    }
}

/// The megabit of NetPIPE 3, which is decimal in some builds.
fn megabit(implied: f64, uncertainty: f64) -> f64 {
    let is_near_decimal = (0.99e6..1.01e6).contains(&implied);
    // Times with two digits can be rounded by as much as the two kinds of megabit differ.
    let excludes_binary = (implied / BINARY_MEGABIT - 1.0).abs() > uncertainty;
    if is_near_decimal && excludes_binary {
        DECIMAL_MEGABIT
    } else {
        BINARY_MEGABIT
    }
}

/// Whether a row's numbers imply another unit of the rate, by more than rounding can explain.
fn contradicts_unit(row: &Row, unit: f64) -> bool {
    let implied = row.implied_unit();
    let tolerance = 2.0 * row.uncertainty() + 1e-6;
    implied.is_normal() && (implied / unit).ln().abs() > tolerance
}

/// A row's time, computed from its rate if that is more exact. At small sizes NetPIPE 3's time has
/// two digits, and its rate many.
fn most_exact_seconds(row: &Row, unit: f64) -> f64 {
    if row.rate.uncertainty() < row.time.uncertainty() {
        8.0 * row.size as f64 / (row.rate.value() * unit)
    } else {
        row.seconds()
    }
}
