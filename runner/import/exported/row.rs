//! From the fields of one exported row back to types.

use std::collections::HashMap;
use std::str::FromStr;

use csv::StringRecord;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::import::kernel::bundled;
use crate::import::text::quoted;
use crate::model::{Better, MetricInfo, ParamKind, State, Status, StoredCell, Value};
use crate::mpi;
use crate::settings::{BuiltIn, Form};
use crate::text::escape::unguard;

/// The columns that are read, or that tell another kind of row.
const OWN_COLUMNS: &str = "size metric unit round value median sample iterations status reason better \
                           definition statistic per_time work rounds max_rounds implied zips rank from_rank \
                           state_line state_work state_copy state_syscall state_cpus disturbing launch_mean";

pub struct Columns {
    count: usize,
    keys: Vec<(usize, String)>,
    own: HashMap<String, usize>,
    /// A file with semicolons may have decimal commas, and then a point would set off thousands.
    decimal_mark: Option<char>,
}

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
    pub state: State,
    pub status: Status,
    pub reason: String,
}

impl Columns {
    pub fn new(heading: &StringRecord, delimiter: u8) -> Result<Columns, String> {
        let (mut keys, mut own) = (Vec::new(), HashMap::new());
        for (index, name) in heading.iter().map(|name| unguard(name.trim())).enumerate() {
            let (group, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
            let name = group.to_ascii_lowercase().replace([' ', '-'], "_") + rest;
            let among = |names: &str| names.split(' ').any(|known| known == name);
            let grouped = ["params.", "axis.", "label.", "measure.", "env.", "mca."]
                .iter()
                .any(|group| name.starts_with(group));
            if own.contains_key(&name) || keys.iter().any(|(_, key)| *key == name) {
                return Err(format!("two columns are called {}", quoted(&name)));
            } else if among(OWN_COLUMNS) {
                own.insert(name, index);
            } else if among("kernel run algorithm") || BuiltIn::named(&name).is_some() || grouped {
                keys.push((index, name));
            }
        }
        let has = |name| own.contains_key(name);
        if !(has("unit") && (has("median") || (has("value") && has("round"))))
            || has("rank")
            || has("from_rank")
        {
            return Err(
                "these are not the columns of `export --level launch`, `sample` or `point`".into(),
            );
        }
        Ok(Columns {
            count: heading.len(),
            keys,
            own,
            decimal_mark: (delimiter != b';').then_some('.'),
        })
    }

    pub fn keys(self) -> Vec<String> {
        self.keys.into_iter().map(|(_, key)| key).collect()
    }

    pub fn has_medians_only(&self) -> bool {
        !self.own.contains_key("value")
    }

    pub fn row(&mut self, record: &StringRecord) -> Result<Row, String> {
        if record.len() < self.count
            || record
                .iter()
                .skip(self.count)
                .any(|field| !field.trim().is_empty())
        {
            let fault = if record.len() < self.count {
                "is cut off"
            } else {
                "is too long"
            };
            return Err(format!(
                "the row {fault}: it has {} fields, and the heading {}",
                record.len(),
                self.count
            ));
        }
        let value = self.number(
            record,
            if self.has_medians_only() {
                "median"
            } else {
                "value"
            },
        )?;
        let launch_mean = self.number(record, "launch_mean")?;
        let per_time = self.number(record, "per_time")?;
        let [line, work, copy, syscall] =
            State::NAMES.map(|probe| self.number(record, &format!("state_{probe}")));
        let state = State {
            cpus: self.whole(record, "state_cpus")?,
            ..State::new([line?, work?, copy?, syscall?])
        };
        let text = |name: &str| self.text(record, name);
        let status = match text("status").unwrap_or("ok").to_ascii_lowercase().as_str() {
            "ok" => Status::Ok,
            "skipped" => Status::Skipped,
            "failed" => Status::Failed,
            "contradicted" => Status::Contradicted,
            other => return Err(format!("{} is not a status", quoted(other))),
        };
        let required = ["size", "metric"]
            .into_iter()
            .chain((!self.has_medians_only()).then_some("round"));
        match required.into_iter().find(|name| text(name).is_none()) {
            Some(name) if value.is_some() => {
                return Err(format!("the row has a value and no {name}"));
            }
            _ if value.is_none() && status == Status::Ok => {
                return Err("the row is ok and has no value".into());
            }
            _ => {}
        }
        let cell = self.cell(record)?;
        let groups = text("zips").into_iter().flat_map(str::split_whitespace);
        Ok(Row {
            zips: groups
                .map(|zip| zip.split('+').map(str::to_owned).collect())
                .collect(),
            size: self.whole(record, "size")?,
            metric: text("metric")
                .map(|name| self.metric(record, name, &cell))
                .transpose()?,
            round: self.whole(record, "round")?.unwrap_or(1),
            sample: self.whole(record, "sample")?.unwrap_or(0),
            iterations: self.whole(record, "iterations")?,
            reason: text("reason").unwrap_or(status.name()).to_owned(),
            cell,
            value,
            launch_mean,
            per_time,
            state,
            status,
        })
    }

    fn cell(&self, record: &StringRecord) -> Result<StoredCell, String> {
        let fields = self
            .keys
            .iter()
            .map(|(index, key)| (key, record[*index].trim()));
        let fields = fields
            .filter(|(_, field)| !field.is_empty())
            .map(|(key, field)| (key, spelling(key, unguard(field))));
        let (_, kernel) = fields
            .clone()
            .find(|(key, _)| *key == "kernel")
            .ok_or("the row names no kernel")?;
        let words = |column| {
            self.text(record, column)
                .into_iter()
                .flat_map(str::split_whitespace)
                .map(str::to_owned)
        };
        Ok(StoredCell {
            keys: fields
                .map(|(key, field)| {
                    (
                        key.clone(),
                        key_value(&kernel, key, &self.with_decimal_point(key, field)),
                    )
                })
                .collect(),
            implied: words("implied").collect(),
            disturbing: words("disturbing").collect(),
            statistic: self.choice(record, "statistic")?.unwrap_or_default(),
            rounds: self.whole(record, "rounds")?.unwrap_or(0),
            max_rounds: self.whole(record, "max_rounds")?,
            work: self.whole(record, "work")?,
            ..StoredCell::default()
        })
    }

    /// Of the keys, only parameters and those of `[measure]` can be fractions.
    fn with_decimal_point(&self, key: &str, field: String) -> String {
        let is_numeric = key.starts_with("params.") || key.starts_with("measure.");
        let pointed = field.replace(',', ".");
        if is_numeric && self.decimal_mark != Some('.') && pointed.parse::<f64>().is_ok() {
            pointed
        } else {
            field
        }
    }

    fn metric(
        &self,
        record: &StringRecord,
        name: &str,
        cell: &StoredCell,
    ) -> Result<MetricInfo, String> {
        let ours = bundled(&cell.keys["kernel"].to_string());
        let ours = ours.and_then(|kernel| {
            kernel
                .metrics
                .iter()
                .find(|metric| metric.name.eq_ignore_ascii_case(name))
        });
        // Like built-in values, the metrics of our own kernels ignore letter case.
        let name = ours.map_or(name, |ours| &ours.name);
        let unit = self.text(record, "unit").unwrap_or_default();
        if let Some(ours) = ours.filter(|ours| ours.unit != unit) {
            return Err(format!(
                "{name} must be in the base unit {:?}, not in {}",
                ours.unit,
                quoted(unit)
            ));
        }
        let usual = match unit {
            "s" => Some(Better::Lower),
            _ => unit.ends_with("/s").then_some(Better::Higher),
        };
        let better = self
            .choice(record, "better")?
            .or(ours.map(|ours| ours.better))
            .or(usual);
        let better = better
            .ok_or_else(|| format!("{} needs a column `better`: lower or higher", quoted(name)))?;
        let definition = self
            .text(record, "definition")
            .or(ours.map(|ours| ours.definition.as_str()));
        let definition = definition.unwrap_or_default().to_owned();
        Ok(MetricInfo {
            name: name.to_owned(),
            unit: unit.to_owned(),
            better,
            definition,
        })
    }

    fn text<'a>(&self, record: &'a StringRecord, column: &str) -> Option<&'a str> {
        Some(record[*self.own.get(column)?].trim())
            .filter(|field| !field.is_empty())
            .map(unguard)
    }

    fn whole<T: FromStr>(&self, record: &StringRecord, column: &str) -> Result<Option<T>, String> {
        // pandas writes whole numbers as 8.0 in a column that has an empty field.
        let parse = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse().ok();
        let wrong = |text| format!("the {column} {} is not a whole number", quoted(text));
        self.text(record, column)
            .map(|text| parse(text).ok_or_else(|| wrong(text)))
            .transpose()
    }

    fn choice<T: DeserializeOwned>(
        &self,
        record: &StringRecord,
        column: &str,
    ) -> Result<Option<T>, String> {
        let parse = |text: &str| {
            T::deserialize(text.to_ascii_lowercase().into_deserializer())
                .map_err(|error: value::Error| format!("in the column {column}: {error}"))
        };
        self.text(record, column).map(parse).transpose()
    }

    fn number(&mut self, record: &StringRecord, column: &str) -> Result<Option<f64>, String> {
        let Some(text) = self.text(record, column) else {
            return Ok(None);
        };
        let mut marks = text.chars().filter(|c| ".,".contains(*c));
        let one_mark = marks.all(|mark| *self.decimal_mark.get_or_insert(mark) == mark);
        let number = text
            .replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite() && one_mark);
        let example = format!("1234{}5", self.decimal_mark.unwrap_or('.'));
        number.map(Some).ok_or_else(|| {
            format!(
                "the {column} {} is not a number like {example}",
                quoted(text)
            )
        })
    }
}

/// Built-in values ignore letter case, as in a suite. The details after a colon keep theirs.
fn spelling(key: &str, text: &str) -> String {
    let (word, detail) = text.split_at(text.find(':').unwrap_or(text.len()));
    let lower = word.to_ascii_lowercase();
    let is_built_in = match BuiltIn::named(key).map(|axis| axis.form().0) {
        Some(Form::Mpi) => mpi::built_in_names().any(|name| name == lower),
        Some(Form::Word(_)) => true,
        _ => key == "kernel" && bundled(&lower).is_some(),
    };
    if is_built_in {
        lower + detail
    } else {
        text.to_owned()
    }
}

/// Of the kind that the planner gives it, so that the cell equals the one that was exported.
fn key_value(kernel: &str, key: &str, text: &str) -> Value {
    let param = key.strip_prefix("params.");
    let param = param.and_then(|name| {
        bundled(kernel)?
            .params
            .iter()
            .find(|param| param.name == name)
    });
    let named = ["kernel", "mpi", "run"].contains(&key)
        || key.starts_with("axis.")
        || key.starts_with("label.");
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite());
    let whole = text
        .strip_suffix(".0")
        .unwrap_or(text)
        .parse()
        .ok()
        .filter(|_| !text.starts_with("0") || text.len() == 1);
    let has_spare_zero = text.split_once('.').is_some_and(|(_, fraction)| {
        fraction.len() > 1 && fraction.ends_with('0') && !fraction.contains(['e', 'E'])
    });
    let typed = match param.map(|param| &param.kind) {
        _ if named => None,
        Some(ParamKind::Text | ParamKind::Choice { .. }) => None,
        Some(ParamKind::Float { .. } | ParamKind::Duration { .. }) => float.map(Value::Float),
        // Only a plugin knows what its parameter is, and no number is exported as `1.10`.
        None if key.starts_with("params.") && has_spare_zero => None,
        None if key.contains('.') && text.ends_with(".0") => float.map(Value::Float),
        _ if text.contains(['.', 'e', 'E']) && float.is_some() && whole.is_none() => {
            float.map(Value::Float)
        }
        _ => whole
            .map(Value::Int)
            .or(text.to_ascii_lowercase().parse().ok().map(Value::Bool)),
    };
    typed.unwrap_or_else(|| text.into())
}
