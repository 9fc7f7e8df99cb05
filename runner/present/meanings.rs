//! Explains the values of axes, for a reader of a report who did not write the suite.

use std::collections::HashSet;

use super::document::Fact;
use super::names::Names;
use crate::analysis::{Cell, grouped};
use crate::model::axes::{BuiltIn, Meanings};
use crate::model::{Key, ParamKind};

/// Explains these cells' values of the axes that tell them from the other cells of their kernels.
/// The explanations of one key stand together.
pub fn of<'a>(names: &Names<'a>, cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<Fact> {
    let mut seen = HashSet::new();
    let mut facts = Vec::new();
    for cell in cells {
        for key in names.distinguishing_axes(cell) {
            if let Some((term, text)) = meaning(names, cell, key)
                && seen.insert((key, term.clone(), text))
            {
                facts.push((key, Fact::new(term, text)));
            }
        }
    }
    let by_key = grouped(facts, |(key, _)| *key);
    by_key.into_iter().flatten().map(|(_, fact)| fact).collect()
}

/// The term for the cell's value of a key, and what that term means.
fn meaning<'a>(names: &Names<'a>, cell: Cell<'a>, key: &str) -> Option<(String, &'a str)> {
    let value = cell.keys.get(key)?.to_string();
    if let Key::Param(name) = Key::of(key) {
        let params = &cell.kernel.params;
        let param = params
            .iter()
            .find(|param| param.name == name && !param.summary.is_empty())?;
        // A summary that goes through the choices in their order needs them beside it.
        let term = match &param.kind {
            ParamKind::Choice { choices } => format!("{} ({})", names.key(key), choices.join(", ")),
            _ => names.key(key).to_owned(),
        };
        return Some((term, &param.summary));
    }
    match BuiltIn::named(key)?.info().meanings {
        Meanings::Obvious => None,
        Meanings::OfAllValues(text) => Some((key.to_owned(), text)),
        Meanings::ByWord(meanings) => {
            let word = value.split(':').next()?;
            let &(_, text) = meanings.iter().find(|(known, _)| *known == word)?;
            Some((format!("{key}={word}"), text))
        }
    }
}
