//! The regular expressions that find a program's numbers in its output.

use miette::Result;
use regex::{Regex, RegexBuilder};

use crate::base::text::quantity::base_unit;
use crate::base::text::source::Spanned;
use crate::model::{Better, MetricInfo, Statistic};
use crate::suite::declaration::{Declaration, KeyReader, Names, key_names};
use crate::suite::node::{CheckedTable, Node, TomlEntry};
use crate::suite::schema::{text, word, word_among};

/// Finds a metric's number in a program's output.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub regex: Spanned<Regex>,
    pub metric: MetricInfo,
    /// What a number in the output is multiplied by, to be in the metric's unit.
    pub factor: f64,
    take: Take,
}

/// How several matches of a pattern become the launch's value.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Take {
    Worst,
    Last,
    Median,
    Sum,
}

const TAKES: [(&str, Take); 4] = [
    ("worst", Take::Worst),
    ("last", Take::Last),
    ("median", Take::Median),
    ("sum", Take::Sum),
];

const DIRECTIONS: [(&str, Better); 2] = [("lower", Better::Lower), ("higher", Better::Higher)];

/// The keys that say how to find one metric. They stand in a program's table, or in one of its
/// `metrics`.
pub(in crate::suite) const METRIC_KEYS: &[Declaration<Pattern>] = &[
    Declaration {
        name: "pattern",
        description: "A regular expression that finds the program's numbers.",
        schema: text,
        // `Pattern::read` reads it.
        read: None,
    },
    Declaration {
        name: "unit",
        description: "The unit of what the pattern finds.",
        schema: || word(["us", "MB/s", "1/s"]),
        // `Pattern::read` reads it.
        read: None,
    },
    Declaration {
        name: "better",
        description: "Which way is better, where the unit does not say.",
        schema: || word_among(&DIRECTIONS),
        // `Pattern::read` reads it.
        read: None,
    },
    Declaration {
        name: "take",
        description: "What to make of several matches; by default the worst.",
        schema: || word_among(&TAKES),
        read: Some(|pattern, node, _| {
            pattern.take = node.one_of("value of `take`", &TAKES)?;
            Ok(())
        }),
    },
];

/// The endings of units that count something per time, as `GFLOP/s` and `ns/day` do.
const RATE_ENDINGS: [&str; 9] = [
    "/s", "/sec", "/second", "/min", "/h", "/hour", "/day", "flops", "lups",
];

/// The value of a key that describes the `pattern` of a program's table, if the table has such a key.
pub fn any_pattern_key<'a>(table: CheckedTable<'a>) -> Option<&'a Node> {
    // The key `metric` names the pattern, and stands only in the program's own table. The keys
    // `pattern` and `unit` are also in `METRIC_KEYS`, and are repeated so that an error points at them first.
    let mut keys = vec!["pattern", "unit", "metric"];
    keys.extend(key_names(METRIC_KEYS));
    keys.into_iter().find_map(|key| table.get(key))
}

/// Reads the patterns of a program's table: its own `pattern`, and then one for each of its
/// `metrics`.
pub(super) fn read_patterns(table: CheckedTable<'_>, names: &Names) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    if any_pattern_key(table).is_some() {
        let name = table.read("metric", Node::text)?;
        patterns.push(Pattern::read(table, name, names)?);
    }
    for TomlEntry { key, node } in table.entries_of("metrics")? {
        let is_taken = patterns
            .iter()
            .any(|known| known.metric.name.eq_ignore_ascii_case(key));
        if key.is_empty() || is_taken {
            let message = "each metric needs a name of its own";
            return Err(key.span.error(message, "rename this one"));
        }
        let metric_table = node.table(&key_names(METRIC_KEYS))?;
        patterns.push(Pattern::read(metric_table, Some(key), names)?);
    }
    Ok(patterns)
}

/// Reads a regular expression that says where the number is: in a group named `value`, or in its
/// only group apart from one named `size`.
fn read_regex(node: &Node) -> Result<Spanned<Regex>> {
    let built = RegexBuilder::new(node.text()?)
        .multi_line(true)
        .crlf(true)
        .build();
    let regex = built.map_err(|error| {
        let explanation = error.to_string();
        let hint = explanation.lines().last().unwrap_or_default();
        node.span.error("this is not a regular expression", hint)
    })?;
    // The whole match counts among the captures too.
    let groups = regex.captures_len() - 1;
    let groups_besides_size = groups - usize::from(has_group(&regex, "size"));
    if !has_group(&regex, "value") && groups_besides_size != 1 {
        let message = "this pattern does not say where the number is";
        let hint =
            r"put it in a group, like 'time: (?<value>\S+)'; a group named `size` gives the size";
        return Err(node.span.error(message, hint));
    }
    Ok(node.span.with(regex))
}

fn has_group(regex: &Regex, name: &str) -> bool {
    regex.capture_names().any(|group| group == Some(name))
}

/// Whether a unit of the program's own counts something per time.
fn is_rate(unit: &str) -> bool {
    let unit = unit.to_lowercase();
    RATE_ENDINGS.iter().any(|ending| unit.ends_with(ending))
}

impl Pattern {
    /// Reads the keys of one pattern. Without a `name`, the metric is named after its unit.
    fn read(table: CheckedTable<'_>, name: Option<&str>, names: &Names) -> Result<Pattern> {
        let regex = read_regex(table.require("pattern", r"'time: (\S+)'")?)?;
        let unit = table.require("unit", "\"us\"")?.text()?;
        let (base, factor) = base_unit(unit).unwrap_or((unit, 1.0));
        let (usual_name, usual_better) = match base {
            "s" => ("time", Some(Better::Lower)),
            "B/s" => ("bandwidth", Some(Better::Higher)),
            "1/s" => ("rate", Some(Better::Higher)),
            _ if is_rate(unit) => ("value", Some(Better::Higher)),
            _ => ("value", None),
        };
        let stated_better = table.read("better", |node| node.one_of("direction", &DIRECTIONS))?;
        let Some(better) = stated_better.or(usual_better) else {
            let hint = "add `better = \"lower\"` or `better = \"higher\"`";
            return Err(table.span.error("`better` is missing", hint));
        };
        let metric = MetricInfo {
            name: name.unwrap_or(usual_name).to_owned(),
            unit: base.to_owned(),
            better,
            definition: format!(
                "What the program prints, in {unit}, where its output matches {}.",
                regex.as_str()
            ),
        };
        let mut pattern = Pattern {
            regex,
            metric,
            factor,
            take: Take::Worst,
        };
        KeyReader::new(table, METRIC_KEYS, names).read_remaining(&mut pattern)?;
        Ok(pattern)
    }

    /// A launch's value, from the numbers that the pattern found, in the order of the output. It is
    /// `None` if there are no numbers.
    pub fn value_of(&self, numbers: &[f64]) -> Option<f64> {
        let mut ascending = numbers.to_vec();
        ascending.sort_by(f64::total_cmp);
        let last = numbers.len().checked_sub(1)?;
        Some(match (self.take, self.metric.better) {
            (Take::Worst, Better::Lower) => ascending[last],
            (Take::Worst, Better::Higher) => ascending[0],
            (Take::Last, _) => numbers[last],
            (Take::Median, _) => ascending[last / 2].midpoint(ascending[last.div_ceil(2)]),
            (Take::Sum, _) => numbers.iter().sum(),
        })
    }

    /// The sentence to add to the metric's definition once the pattern has matched several times.
    ///
    /// In stored runs whose definition has no such sentence, the value is the cell's `statistic` of
    /// the matches. The sentence is therefore empty exactly where the value means the same as
    /// theirs.
    pub fn definition_of_take(&self, statistic: Statistic) -> &'static str {
        match self.take {
            Take::Worst => " Of several matches, the worst is taken.",
            Take::Last => " Of several matches, the last is taken.",
            Take::Median if statistic == Statistic::Median => "",
            Take::Median => " Of several matches, the median is taken.",
            Take::Sum => " Several matches are added up.",
        }
    }

    /// Whether the pattern also finds the message size that each number is for.
    pub fn has_size(&self) -> bool {
        has_group(&self.regex, "size")
    }
}
