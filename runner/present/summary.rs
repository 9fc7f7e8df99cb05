//! What a terminal shows after a run: the main numbers, and then the answer, where the eye lands.

use super::compose;
use super::view::{Answer, Notice, Table};
use crate::analysis::Dataset;
use crate::store::Run;
use crate::text::units;

/// The gate's outcome is not part of it: the command tells that, as it knows of `--strict`.
pub fn summary(run: &Run) -> String {
    let (view, tables, lacking) = compose::digest(&Dataset::of(run));
    let mut paragraphs = Vec::from_iter(view.description.clone().map(line));
    let titled = |table: &Table| match table.title.as_str() {
        "" => table.plain_text(),
        title => line(format!("{title}:")) + &table.plain_text(),
    };
    let more = (lacking > 0).then(|| format!("and {} in the report\n", units::plural(lacking, "more cell")));
    paragraphs.push(tables.iter().map(titled).collect::<Vec<_>>().join("\n") + &more.unwrap_or_default());
    let clear: Vec<String> = view
        .effects
        .iter()
        .filter(|effect| effect.clear)
        .map(|effect| format!("{} ({})", effect.axis, effect.factor))
        .collect();
    let effects = (view.effects.len() > 1 && !clear.is_empty()).then(|| {
        line(format!("Axes that matter, with the typical factor from best to worst: {}.", clear.join(", ")))
    });
    paragraphs.push(view.answers.iter().map(answer).chain(effects).collect());
    paragraphs.push(view.notices.iter().filter(|notice| notice.kind != "uncompared").map(notice).collect());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n")
}

fn line(text: String) -> String {
    units::one_line(&text) + "\n"
}

fn answer(Answer { scope, text, detail, .. }: &Answer) -> String {
    let scope = if scope.is_empty() { String::new() } else { format!("{scope}: ") };
    line(format!("{scope}{text}"))
        + &if detail.is_empty() { String::new() } else { line(format!("  {detail}")) }
}

/// Never wrapped, so that a reason can be searched for, and a command in it copied.
fn notice(Notice { kind, text, next_step, cells, more_cells, .. }: &Notice) -> String {
    let mut names: Vec<String> = cells.iter().map(|cell| cell.name.clone()).collect();
    names.extend((*more_cells > 0).then(|| format!("{more_cells} more")));
    let cells = if names.is_empty() { String::new() } else { format!("[{}] ", names.join("; ")) };
    line(format!("{kind}: {cells}{text} {next_step}").trim_end().to_owned())
}
