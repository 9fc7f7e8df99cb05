//! Telling a copy of a launch from a repeat of it, so that each launch counts once.
//!
//! Two launches that each print `0.15` agree by chance, and leaving one out would bend the result. So
//! equal tables are copies only if they agree in too many digits for chance.

use std::collections::HashMap;

use crate::files::hash;
use crate::model::Launch;

/// Beyond the first two of each number, which repeats often share.
const TELLING_DIGITS: usize = 6;

/// One table, as far as it tells launches apart.
#[derive(Debug, Clone, Copy)]
pub struct Fingerprint {
    digest: u128,
    digits: usize,
}

impl Fingerprint {
    /// `parts` spell out what was measured, and the launch.
    pub fn of(launch: &Launch, parts: [&[u8]; 2]) -> Fingerprint {
        let values = launch
            .sizes
            .iter()
            .rev()
            .filter_map(|size| size.series.first()?.samples.first());
        let digits = |value: &f64| {
            let printed = format!("{value:e}");
            printed
                .bytes()
                .take_while(|&byte| byte != b'e')
                .filter(u8::is_ascii_digit)
                .skip(2)
                .take(4)
                .count()
        };
        Fingerprint {
            digest: u128::from_str_radix(&hash(parts)[..32], 16).expect("a hash is hexadecimal"),
            digits: values.take(32).map(digits).sum(),
        }
    }
}

/// A file's tables that an earlier file has too.
#[derive(Debug, Default)]
pub struct Repeated {
    /// The first such file, from 0.
    pub of: usize,
    /// The places among the file's tables of those that are copies.
    pub copies: Vec<usize>,
    /// How many others there are, too short to tell.
    pub doubtful: usize,
}

#[derive(Default)]
pub struct Copies {
    /// By a table's kind and digest, the file that had it first.
    seen: HashMap<(usize, u128), usize>,
    files: usize,
    kept: Vec<Fingerprint>,
}

impl Copies {
    /// Takes the next file's tables, each with its kind. Within one file, every table is a launch.
    pub fn check(&mut self, tables: &[(usize, Fingerprint)]) -> Option<Repeated> {
        let earlier =
            |(kind, table): &(usize, Fingerprint)| self.seen.get(&(*kind, table.digest)).copied();
        let is_whole_copy = tables.iter().all(|table| earlier(table).is_some())
            && is_telling(tables.iter().map(|table| table.1));
        let mut repeated: Option<Repeated> = None;
        let mut kept = Vec::new();
        for (place, table) in tables.iter().enumerate() {
            if let Some(of) = earlier(table) {
                let repeated = repeated.get_or_insert(Repeated {
                    of,
                    ..Repeated::default()
                });
                if is_whole_copy || is_telling([table.1]) {
                    repeated.copies.push(place);
                    continue;
                }
                repeated.doubtful += 1;
            }
            kept.push(table);
        }
        for &(kind, table) in kept {
            self.seen.entry((kind, table.digest)).or_insert(self.files);
            self.kept.push(table);
        }
        self.files += 1;
        repeated
    }

    /// The same for the same tables in any order. Where they are too short to tell, `origin` decides too.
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

fn is_telling(tables: impl IntoIterator<Item = Fingerprint>) -> bool {
    tables.into_iter().map(|table| table.digits).sum::<usize>() >= TELLING_DIGITS
}
