//! The banner with which a launch of IMB begins, and what it implies for the tables under it.

use std::collections::BTreeMap;

use super::MEBI;
use super::row::Row;
use crate::model::Key;
use crate::store::import::kernel::Draft;
use crate::store::import::text::ctime;

/// The fields of the banner that are kept.
const FIELDS: [&str; 4] = [
    "Date",
    "Release",
    "MPI_Datatype",
    "MPI_Datatype for reductions",
];

/// What the banner of one launch says.
#[derive(Default)]
pub struct Banner {
    /// IMB's version, such as `4.1` or `2019 Update 6`.
    version: String,
    fields: BTreeMap<&'static str, String>,
}

impl Banner {
    pub fn new(version: &str) -> Banner {
        Banner {
            version: version.to_owned(),
            fields: BTreeMap::new(),
        }
    }

    /// Keeps the value of a comment `NAME : VALUE`, if it is one of the [`FIELDS`].
    pub fn read_comment(&mut self, comment: &str) {
        if let Some((name, value)) = comment.split_once(':')
            && let Some(name) = FIELDS.into_iter().find(|known| *known == name.trim())
        {
            self.fields.insert(name, value.trim().to_owned());
        }
    }

    /// The major version. It is 3 or 4 in old releases, and the year in later ones.
    fn major_version(&self) -> Option<u32> {
        self.version.split(['.', ' ']).next()?.parse().ok()
    }

    /// Gives a draft the parameters, conditions and provenance that follow from the banner.
    pub fn describe(&self, draft: &mut Draft) {
        if draft.kernel() == "reduce-scatter"
            && let Some(major) = self.major_version()
        {
            // From 2019 Update 1 on, each rank gets the size. Before, all ranks share it.
            let is_shared = major < 2019 || self.version == "2019";
            let size_is = if is_shared { "total" } else { "per-peer" };
            draft.set(Key::Param("size_is"), size_is);
        }
        let datatype_field = if draft.kernel().contains("reduce") {
            "MPI_Datatype for reductions"
        } else {
            "MPI_Datatype"
        };
        if let Some(datatype) = self.fields.get(datatype_field) {
            draft.set_condition("datatype", datatype);
        }
        draft.set_tool("IMB", &self.version);
        let output = &mut draft.output;
        if let Some(release) = self.fields.get("Release") {
            output.provenance.insert("host.kernel", release.clone());
        }
        output.date = self.fields.get("Date").and_then(|date| ctime(date));
    }

    /// The bytes of a megabyte in these rows. Up to version 4.1 it is 2^20, and from 2018 on 10^6.
    /// For 2017, and without a version, the numbers tell.
    pub fn megabyte(&self, rows: &[Row]) -> f64 {
        match self.major_version() {
            Some(..2017) => MEBI,
            Some(2017) | None if suggests_binary_megabyte(rows) => MEBI,
            _ => 1e6,
        }
    }
}

/// Whether the most exact row fits a megabyte of 2^20 bytes better than one of 10^6. With the right
/// unit, a row's bandwidth implies a whole number of messages in each operation.
fn suggests_binary_megabyte(rows: &[Row]) -> bool {
    let most_exact = rows
        .iter()
        .filter_map(implied_messages)
        .filter(|(messages, _)| messages.is_finite())
        .min_by(|(_, a), (_, b)| a.total_cmp(b));
    let Some((if_decimal, _)) = most_exact else {
        return false;
    };
    let if_binary = if_decimal * MEBI / 1e6;
    distance_to_whole(if_binary) < distance_to_whole(if_decimal)
}

/// The messages in one operation, if a megabyte is 10^6 bytes, and that figure's uncertainty.
fn implied_messages(row: &Row) -> Option<(f64, f64)> {
    let bandwidth = row.number("Mbytes/sec")?;
    let (per_second, uncertainty) = match row.number("Msg/sec") {
        Some(rate) => (rate.value(), rate.uncertainty()),
        None => {
            let time = row.slowest()?;
            (1.0 / time.scaled(-6), time.uncertainty())
        }
    };
    let messages = bandwidth.value() * 1e6 / (per_second * row.size as f64);
    Some((messages, uncertainty + bandwidth.uncertainty()))
}

fn distance_to_whole(number: f64) -> f64 {
    (number - number.round()).abs()
}
