//! Renders a document with templates: the bundled ones, or a user's overrides of them.
//!
//! Values are escaped for the type of file that the template's name ends in.

use std::fs;
use std::path::{Component, Path, PathBuf};

use miette::{LabeledSpan, NamedSource, Result, bail, miette};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value,
};

use super::document::{Document, with_note};
use crate::base::files::cannot;
use crate::base::text::units::{self, or_missing};
use crate::base::text::{change, escape};

/// A name with this prefix reaches the bundled template, even if a user overrides that template.
const BUNDLED_PREFIX: &str = "bundled/";

macro_rules! bundled {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/", $name)))),*] };
}

/// The name and the text of each bundled template.
const BUNDLED: [(&str, &str); 11] = bundled![
    "report.html",
    "table.html",
    "figure.html",
    "cell.html",
    "definitions.html",
    "style.css",
    "plot.css",
    "script.js",
    "report.md",
    "table.md",
    "report.txt"
];

/// The templates of one report.
pub struct Templates {
    environment: Environment<'static>,
    /// The user's folder of overrides.
    folder: Option<PathBuf>,
}

impl Templates {
    /// The bundled templates, with those in `folder` in place of their namesakes.
    pub fn new(folder: Option<&Path>) -> Result<Templates> {
        if let Some(folder) = folder {
            check_overrides(folder)?;
        }
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build()
            .map_err(|error| miette!("{error}"))?;
        let mut environment = Environment::new();
        environment.set_syntax(syntax);
        environment.set_debug(true);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        let overrides = folder.map(Path::to_owned);
        environment.set_loader(move |name| load(overrides.as_deref(), name));
        environment.set_auto_escape_callback(escaping_for);
        environment.set_formatter(write_escaped);
        add_filters(&mut environment);
        Ok(Templates {
            environment,
            folder: folder.map(Path::to_owned),
        })
    }

    /// Renders the named template. Each of the document's fields is one of its variables.
    pub fn render(&self, name: &str, document: &Document) -> Result<String> {
        let variables = Value::from(Serde(document));
        let rendered = self
            .environment
            .get_template(name)
            .and_then(|template| template.render(variables));
        rendered.map_err(|error| self.explain(&error))
    }

    /// Turns a template's error into one that names its file and line, and shows the source there.
    fn explain(&self, error: &Error) -> miette::Report {
        let error = innermost(error);
        let what = match error.detail() {
            Some(detail) => format!("{}: {detail}", error.kind()),
            None => error.kind().to_string(),
        };
        let Some((name, line)) = error.name().zip(error.line()) else {
            return miette!("{what}");
        };
        let file = match existing_override(self.folder.as_deref(), name) {
            Some(path) => path.display().to_string(),
            None => format!("the bundled template {name}"),
        };
        let report = miette!(
            labels = Vec::from_iter(error.range().map(LabeledSpan::underline)),
            help = "docs/templates.md lists the variables and filters",
            "{file}:{line}: {what}"
        );
        match error.template_source() {
            Some(source) => report.with_source_code(NamedSource::new(file, source.to_owned())),
            None => report,
        }
    }
}

/// The innermost cause that names a template. An outer error only says that an include failed.
fn innermost(error: &Error) -> &Error {
    let mut innermost = error;
    let mut current = error;
    while let Some(source) = std::error::Error::source(current)
        && let Some(cause) = source.downcast_ref::<Error>()
    {
        if cause.name().is_some() {
            innermost = cause;
        }
        current = cause;
    }
    innermost
}

/// Fails unless the folder can be read and overrides at least one template.
fn check_overrides(folder: &Path) -> Result<()> {
    fs::read_dir(folder).map_err(cannot("read the templates in", folder))?;
    let names = BUNDLED.map(|(name, _)| name);
    if !names.iter().any(|name| folder.join(name).exists()) {
        let help = format!("give it one of: {}", names.join(", "));
        bail!(help = help, "{} overrides no template", folder.display());
    }
    Ok(())
}

/// The path of the user's template of this name, if there is one.
fn existing_override(folder: Option<&Path>, name: &str) -> Option<PathBuf> {
    let path = folder?.join(name);
    path.exists().then_some(path)
}

/// The text of the named template: the user's if there is one, and else the bundled one. A name
/// cannot reach outside the user's folder.
fn load(folder: Option<&Path>, name: &str) -> Result<Option<String>, Error> {
    let is_inside = Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    if is_inside
        && !name.starts_with(BUNDLED_PREFIX)
        && let Some(path) = existing_override(folder, name)
    {
        let text = fs::read_to_string(&path).map_err(|error| {
            let detail = format!("cannot read {}: {error}", path.display());
            Error::new(ErrorKind::InvalidOperation, detail)
        })?;
        // Some editors start a file with a byte order mark.
        return Ok(Some(text.trim_start_matches('\u{feff}').to_owned()));
    }
    let name = name.strip_prefix(BUNDLED_PREFIX).unwrap_or(name);
    let bundled = BUNDLED.into_iter().find(|&(known, _)| known == name);
    Ok(bundled.map(|(_, text)| text.to_owned()))
}

fn escaping_for(template: &str) -> AutoEscape {
    match template.rsplit('.').next() {
        Some("html" | "svg" | "xml") => AutoEscape::Html,
        Some("md") => AutoEscape::Custom("markdown".into()),
        _ => AutoEscape::None,
    }
}

/// Writes a value, escaped as its template asks unless it is marked as safe. A none is written as
/// nothing.
fn write_escaped(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    let text = if value.is_none() {
        String::new()
    } else {
        value.to_string()
    };
    match state.auto_escape() {
        _ if value.is_safe() => out.write_str(&text)?,
        AutoEscape::Html => write!(out, "{}", escape::Xml(&text))?,
        AutoEscape::Custom(_) => out.write_str(&escape::markdown(&text))?,
        _ => out.write_str(&escape::plain(&text))?,
    }
    Ok(())
}

/// Adds the filters that `docs/templates.md` lists.
fn add_filters(environment: &mut Environment) {
    environment.add_filter("quantity", |value: Option<f64>, unit: &str| {
        or_missing(value.map(|value| units::quantity(value, unit)))
    });
    environment.add_filter("number", |value: Option<f64>| {
        or_missing(value.map(units::number))
    });
    environment.add_filter("percent", |value: Option<f64>| {
        or_missing(value.map(units::signed_percent))
    });
    environment.add_filter("change", |worse: Option<f64>, unit: &str| {
        or_missing(worse.map(|worse| change::of(1.0 + worse, unit)))
    });
    environment.add_filter("size", units::size);
    environment.add_filter("code_block", |text: &str| {
        Value::from_safe_string(escape::code_block(text))
    });
    environment.add_filter("wrap", |text: &str, indent: Option<usize>| {
        escape::wrapped(text, indent.unwrap_or(0))
    });
    environment.add_filter("text_table", text_table);
}

/// The filter that lays out a table of the document as plain text.
fn text_table(table: &Value) -> Result<String, Error> {
    let columns = table.get_attr("columns")?.try_iter()?;
    let rows = table.get_attr("rows")?.try_iter()?;
    let mut heads = Vec::new();
    for column in columns {
        heads.push(column.get_attr("title")?.to_string());
    }
    let texts = rows
        .map(|row| entry_texts(&row))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(units::table(&heads, &texts))
}

fn entry_texts(row: &Value) -> Result<Vec<String>, Error> {
    let mut texts = Vec::new();
    for entry in row.get_attr("entries")?.try_iter()? {
        let text = entry.get_attr("text")?.to_string();
        let note = entry.get_attr("note")?.to_string();
        texts.push(with_note(&text, &note));
    }
    Ok(texts)
}
