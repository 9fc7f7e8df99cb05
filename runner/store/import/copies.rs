//! Tells a copy of a launch from a repeat of it, so that each launch counts once.
//!
//! Two launches that each print `0.15` agree by chance, and leaving one out would bend the result. So
//! equal tables are copies only if they agree in too many digits for chance.

use std::collections::HashMap;

use crate::base::files::hash;
use crate::model::Launch;

/// Repeats often share this many leading digits of a number, so these digits tell nothing.
const SHARED_DIGITS: usize = 2;
/// The most digits that count in one number.
const MAX_DIGITS_PER_NUMBER: usize = 4;
/// The most numbers that count in one table, from its largest size down.
const MAX_NUMBERS: usize = 32;
/// Tables that agree in this many telling digits do not agree by chance.
const MIN_TELLING_DIGITS: usize = 6;

/// What is kept of a table to tell it from others.
#[derive(Debug, Clone, Copy)]
pub struct Fingerprint {
    digest: u128,
    telling_digits: usize,
}

impl Fingerprint {
    /// `parts` are two texts: what was measured, and the serialised launch.
    pub fn of(launch: &Launch, parts: [&[u8]; 2]) -> Fingerprint {
        let largest_first = launch.sizes.iter().rev();
        let values = largest_first.filter_map(|size| size.series.first()?.samples.first());
        Fingerprint {
            digest: u128::from_str_radix(&hash(parts)[..32], 16).expect("a hash is hexadecimal"),
            telling_digits: values.take(MAX_NUMBERS).copied().map(telling_digits).sum(),
        }
    }
}

/// How many digits of a number would be unlikely to recur in a repeat.
fn telling_digits(value: f64) -> usize {
    let printed = format!("{value:e}");
    let mantissa = printed.bytes().take_while(|&byte| byte != b'e');
    let digits = mantissa.filter(u8::is_ascii_digit).count();
    digits
        .saturating_sub(SHARED_DIGITS)
        .min(MAX_DIGITS_PER_NUMBER)
}

/// The tables of a file that an earlier file has too.
#[derive(Debug, Default)]
pub struct Repeated {
    /// The earlier file that has the first of these tables, counted from 0.
    pub of: usize,
    /// The indices, among the file's tables, of the copies.
    pub copies: Vec<usize>,
    /// How many more tables equal an earlier one, but have too few digits to be called copies.
    pub doubtful: usize,
}

/// Remembers the tables of all files so far.
#[derive(Default)]
pub struct Copies {
    /// The file that had a table first, by the table's variant and digest.
    seen: HashMap<(usize, u128), usize>,
    files: usize,
    /// The tables that are not copies.
    kept: Vec<Fingerprint>,
}

impl Copies {
    /// Takes the next file's tables, each with the index of its variant. Within one file, every
    /// table is a launch.
    pub fn check(&mut self, tables: &[(usize, Fingerprint)]) -> Option<Repeated> {
        let all_are_known = tables
            .iter()
            .all(|&(variant, table)| self.earlier_file(variant, table).is_some());
        let is_whole_copy = all_are_known && is_telling(tables.iter().map(|&(_, table)| table));
        let mut repeated: Option<Repeated> = None;
        let mut kept = Vec::new();
        for (index, &(variant, table)) in tables.iter().enumerate() {
            if let Some(file) = self.earlier_file(variant, table) {
                let repeated = repeated.get_or_insert(Repeated {
                    of: file,
                    ..Repeated::default()
                });
                if is_whole_copy || is_telling([table]) {
                    repeated.copies.push(index);
                    continue;
                }
                repeated.doubtful += 1;
            }
            kept.push((variant, table));
        }
        for (variant, table) in kept {
            self.seen
                .entry((variant, table.digest))
                .or_insert(self.files);
            self.kept.push(table);
        }
        self.files += 1;
        repeated
    }

    fn earlier_file(&self, variant: usize, table: Fingerprint) -> Option<usize> {
        self.seen.get(&(variant, table.digest)).copied()
    }

    /// An id for the run, which is the same for the same tables in any order. If the tables have
    /// too few digits to tell runs apart, the id depends on `origin` too.
    pub fn id(mut self, origin: &str) -> String {
        let origin = if is_telling(self.kept.iter().copied()) {
            ""
        } else {
            origin
        };
        self.kept.sort_unstable_by_key(|table| table.digest);
        let tables = hash(self.kept.iter().map(|table| table.digest.to_le_bytes()));
        hash([&tables, origin])[..16].to_owned()
    }
}

/// Whether these tables together have too many digits to equal others by chance.
fn is_telling(tables: impl IntoIterator<Item = Fingerprint>) -> bool {
    let digits: usize = tables.into_iter().map(|table| table.telling_digits).sum();
    digits >= MIN_TELLING_DIGITS
}
