//! Reads the heading of an exported CSV, and parses the fields of each row under it.

use std::collections::{BTreeMap, HashMap};
use std::str::{FromStr, SplitWhitespace};

use csv::StringRecord;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::key;
use crate::base::text::escape::unguard;
use crate::model::{Better, Key, MachineState, MetricInfo, Status, StoredCell};
use crate::store::import::damage::Damage;
use crate::store::import::kernel::bundled;
use crate::store::import::text::quoted;

/// The columns besides the cell's keys that are read, or that reveal a level that cannot be read.
const DATA_COLUMNS: &[&str] = &[
    "size",
    "metric",
    "unit",
    "round",
    "value",
    "median",
    "sample",
    "iterations",
    "status",
    "reason",
    "better",
    "definition",
    "statistic",
    "per_time",
    "work",
    "rounds",
    "max_rounds",
    "implied",
    "zips",
    "rank",
    "from_rank",
    "state_line",
    "state_work",
    "state_copy",
    "state_syscall",
    "state_cpus",
    "disturbing",
    "launch_mean",
    "from_site",
];

/// Where each column of a file is. Columns that are not known are passed over.
pub struct Columns {
    count: usize,
    /// The index and the name of each column that is a key of the cell.
    keys: Vec<(usize, String)>,
    /// The index of each of the [`DATA_COLUMNS`] that the file has.
    data: HashMap<String, usize>,
    /// A file with semicolons may have decimal commas, and then a point would set off thousands.
    /// In such a file, the first number with either mark decides.
    decimal_mark: Option<char>,
}

/// The fields of one row.
pub struct Row {
    pub cell: StoredCell,
    pub zips: Vec<Vec<String>>,
    pub size: Option<u64>,
    pub metric: Option<MetricInfo>,
    pub round: u32,
    pub sample: u64,
    pub value: Option<f64>,
    pub launch_mean: Option<f64>,
    pub per_time: Option<f64>,
    pub iterations: Option<u64>,
    pub state: MachineState,
    pub status: Status,
    pub reason: String,
}

impl Columns {
    /// Reads the heading. It fails unless the columns are those of a level that can be imported.
    pub fn new(heading: &StringRecord, delimiter: u8) -> Result<Columns, Damage> {
        let mut keys = Vec::new();
        let mut data = HashMap::new();
        for (index, field) in heading.iter().enumerate() {
            let name = column_name(field);
            if data.contains_key(&name) || keys.iter().any(|(_, key)| *key == name) {
                return Err(Damage::Heading(format!(
                    "two columns are called {}",
                    quoted(&name)
                )));
            }
            if DATA_COLUMNS.contains(&name.as_str()) {
                data.insert(name, index);
            } else if is_key(&name) {
                keys.push((index, name));
            }
        }
        let has = |name| data.contains_key(name);
        let has_values = has("median") || (has("value") && has("round"));
        let is_by_rank = has("rank") || has("from_rank");
        if !has("unit") || !has_values || is_by_rank {
            return Err(Damage::Heading(
                "these are not the columns of `export --level launch`, `sample` or `point`".into(),
            ));
        }
        let decimal_mark = if delimiter == b';' { None } else { Some('.') };
        Ok(Columns {
            count: heading.len(),
            keys,
            data,
            decimal_mark,
        })
    }

    /// The names of the cell's keys, in the order of the file.
    pub fn into_keys(self) -> Vec<String> {
        self.keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Whether the file is of the level point, and so has no values of single launches.
    pub fn has_medians_only(&self) -> bool {
        !self.data.contains_key("value")
    }

    /// Parses one row under the heading.
    pub fn row(&mut self, record: &StringRecord) -> Result<Row, Damage> {
        self.check_length(record)?;
        let value_column = if self.has_medians_only() {
            "median"
        } else {
            "value"
        };
        let value = self.number(record, value_column)?;
        let launch_mean = self.number(record, "launch_mean")?;
        let per_time = self.number(record, "per_time")?;
        let state = self.state(record)?;
        let status = self.status(record)?;
        if value.is_some() {
            self.check_value_is_identified(record)?;
        } else if status == Status::Ok {
            return Err(Damage::Row("the row is ok and has no value".into()));
        }
        let cell = self.cell(record)?;
        let size = self.whole(record, "size")?;
        let metric = match self.text(record, "metric") {
            Some(name) => Some(self.metric(record, name, &cell)?),
            None => None,
        };
        let mut zips = Vec::new();
        for zip in self.words(record, "zips") {
            zips.push(zip.split('+').map(str::to_owned).collect());
        }
        let reason = self.text(record, "reason").unwrap_or(status.name());
        Ok(Row {
            cell,
            zips,
            size,
            metric,
            round: self.whole(record, "round")?.unwrap_or(1),
            sample: self.whole(record, "sample")?.unwrap_or(0),
            value,
            launch_mean,
            per_time,
            iterations: self.whole(record, "iterations")?,
            state,
            status,
            reason: reason.to_owned(),
        })
    }

    /// A row must have a field for each column. Further fields must be empty.
    fn check_length(&self, record: &StringRecord) -> Result<(), Damage> {
        let mut surplus = record.iter().skip(self.count);
        let fault = if record.len() < self.count {
            "is cut off"
        } else if surplus.any(|field| !field.trim().is_empty()) {
            "is too long"
        } else {
            return Ok(());
        };
        Err(Damage::Row(format!(
            "the row {fault}: it has {} fields, and the heading {}",
            record.len(),
            self.count
        )))
    }

    /// A row with a value must say which size and metric it is of, and which round unless it is a
    /// median.
    fn check_value_is_identified(&self, record: &StringRecord) -> Result<(), Damage> {
        let required: &[&str] = if self.has_medians_only() {
            &["size", "metric"]
        } else {
            &["size", "metric", "round"]
        };
        for name in required {
            if self.text(record, name).is_none() {
                return Err(Damage::Row(format!("the row has a value and no {name}")));
            }
        }
        Ok(())
    }

    fn state(&mut self, record: &StringRecord) -> Result<MachineState, Damage> {
        // All probes are parsed before any error is returned, since each may settle the decimal mark.
        let probes =
            MachineState::NAMES.map(|probe| self.number(record, &format!("state_{probe}")));
        let cpus = self.whole(record, "state_cpus")?;
        let [line, work, copy, syscall] = probes;
        Ok(MachineState {
            cpus,
            ..MachineState::new([line?, work?, copy?, syscall?])
        })
    }

    fn status(&self, record: &StringRecord) -> Result<Status, Damage> {
        let name = self
            .text(record, "status")
            .unwrap_or("ok")
            .to_ascii_lowercase();
        name.parse()
            .map_err(|_| Damage::Field(format!("{} is not a status", quoted(&name))))
    }

    fn cell(&self, record: &StringRecord) -> Result<StoredCell, Damage> {
        let mut fields = Vec::new();
        for (index, name) in &self.keys {
            let field = record[*index].trim();
            if !field.is_empty() {
                fields.push((name, key::spelling(name, unguard(field))));
            }
        }
        let Some((_, kernel)) = fields
            .iter()
            .find(|(name, _)| Key::of(name) == Key::Kernel)
            .cloned()
        else {
            return Err(Damage::Row("the row names no kernel".into()));
        };
        let mut cell = StoredCell {
            defaulted_keys: self.words(record, "implied").map(str::to_owned).collect(),
            disturbing: self
                .words(record, "disturbing")
                .map(str::to_owned)
                .collect(),
            from_site: self.site_keys(record)?,
            statistic: self.choice(record, "statistic")?.unwrap_or_default(),
            rounds: self.whole(record, "rounds")?.unwrap_or(0),
            max_rounds: self.whole(record, "max_rounds")?,
            work: self.whole(record, "work")?,
            ..StoredCell::default()
        };
        for (name, field) in fields {
            let text = self.with_decimal_point(name, field);
            cell.keys
                .insert(name.clone(), key::value(&kernel, name, &text));
        }
        Ok(cell)
    }

    /// Replaces a decimal comma in the field of a key. Only parameters and the keys of `[measure]`
    /// can be fractions.
    fn with_decimal_point(&self, key: &str, field: String) -> String {
        let can_be_fraction = matches!(Key::of(key), Key::Param(_) | Key::Measure(_));
        if !can_be_fraction || self.decimal_mark == Some('.') {
            return field;
        }
        let with_point = field.replace(',', ".");
        if with_point.parse::<f64>().is_ok() {
            with_point
        } else {
            field
        }
    }

    /// Describes the row's metric. What the row does not say is taken from our kernel or the unit.
    fn metric(
        &self,
        record: &StringRecord,
        name: &str,
        cell: &StoredCell,
    ) -> Result<MetricInfo, Damage> {
        let ours = bundled_metric(&cell.keys.kernel().to_string(), name);
        let name = ours.map_or(name, |ours| &ours.name);
        let unit = self.text(record, "unit").unwrap_or_default();
        if let Some(ours) = ours
            && ours.unit != unit
        {
            return Err(Damage::Field(format!(
                "{name} must be in the base unit {:?}, not in {}",
                ours.unit,
                quoted(unit)
            )));
        }
        let better = match (self.choice(record, "better")?, ours) {
            (Some(stated), _) => stated,
            (None, Some(ours)) => ours.better,
            (None, None) if unit == "s" => Better::Lower,
            (None, None) if unit.ends_with("/s") => Better::Higher,
            (None, None) => {
                return Err(Damage::Heading(format!(
                    "{} needs a column `better`: lower or higher",
                    quoted(name)
                )));
            }
        };
        let our_definition = ours.map_or("", |ours| &ours.definition);
        let definition = self.text(record, "definition").unwrap_or(our_definition);
        Ok(MetricInfo {
            name: name.to_owned(),
            unit: unit.to_owned(),
            better,
            definition: definition.to_owned(),
        })
    }

    /// The field in a column, or `None` if it is empty or the file lacks the column.
    fn text<'a>(&self, record: &'a StringRecord, column: &str) -> Option<&'a str> {
        let index = *self.data.get(column)?;
        let field = record[index].trim();
        if field.is_empty() {
            None
        } else {
            Some(unguard(field))
        }
    }

    /// Reads the column `from_site`, which holds a JSON object.
    fn site_keys(&self, record: &StringRecord) -> Result<BTreeMap<String, String>, Damage> {
        let text = self.text(record, "from_site").unwrap_or("{}");
        serde_json::from_str(text).map_err(|_| {
            let text = quoted(text);
            Damage::Field(format!(
                "the from_site {text} is not a JSON object of texts"
            ))
        })
    }

    fn words<'a>(&self, record: &'a StringRecord, column: &str) -> SplitWhitespace<'a> {
        self.text(record, column)
            .unwrap_or_default()
            .split_whitespace()
    }

    fn whole<T: FromStr>(&self, record: &StringRecord, column: &str) -> Result<Option<T>, Damage> {
        let Some(text) = self.text(record, column) else {
            return Ok(None);
        };
        // pandas writes whole numbers as 8.0 in a column that has an empty field.
        match text.strip_suffix(".0").unwrap_or(text).parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(Damage::Field(format!(
                "the {column} {} is not a whole number",
                quoted(text)
            ))),
        }
    }

    /// Parses a field that names a variant of an enum, in any letter case.
    fn choice<T: DeserializeOwned>(
        &self,
        record: &StringRecord,
        column: &str,
    ) -> Result<Option<T>, Damage> {
        let Some(text) = self.text(record, column) else {
            return Ok(None);
        };
        let parsed: Result<T, value::Error> =
            T::deserialize(text.to_ascii_lowercase().into_deserializer());
        match parsed {
            Ok(choice) => Ok(Some(choice)),
            Err(error) => Err(Damage::Field(format!("in the column {column}: {error}"))),
        }
    }

    /// Parses a finite number with the file's decimal mark.
    fn number(&mut self, record: &StringRecord, column: &str) -> Result<Option<f64>, Damage> {
        let Some(text) = self.text(record, column) else {
            return Ok(None);
        };
        let mut marks = text.chars().filter(|c| ".,".contains(*c));
        if self.decimal_mark.is_none() {
            self.decimal_mark = marks.next();
        }
        let has_right_mark = marks.all(|mark| Some(mark) == self.decimal_mark);
        if has_right_mark
            && let Ok(number) = text.replace(',', ".").parse::<f64>()
            && number.is_finite()
        {
            return Ok(Some(number));
        }
        let mark = self.decimal_mark.unwrap_or('.');
        Err(Damage::Field(format!(
            "the {column} {} is not a number like 1234{mark}5",
            quoted(text)
        )))
    }
}

/// The name of a column as we spell it. Before any dot, letter case is ignored, and a space or a
/// hyphen stands for an underscore.
fn column_name(field: &str) -> String {
    let name = unguard(field.trim());
    let (group, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    group.to_ascii_lowercase().replace([' ', '-'], "_") + rest
}

/// Whether a column is a key of the cell.
fn is_key(name: &str) -> bool {
    !matches!(
        Key::of(name),
        Key::Hosts | Key::Stage | Key::Size | Key::Other(_)
    )
}

/// A metric of one of our own kernels. Like built-in values, these ignore letter case.
fn bundled_metric(kernel: &str, name: &str) -> Option<&'static MetricInfo> {
    let metrics = &bundled(kernel)?.metrics;
    metrics
        .iter()
        .find(|metric| metric.name.eq_ignore_ascii_case(name))
}
