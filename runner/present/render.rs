//! The templates: the bundled ones, users' overrides, and escaping that follows the file's type.

use std::fs;
use std::path::{Path, PathBuf};

use miette::{LabeledSpan, NamedSource, Result, bail, miette};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::document::{Document, with_note};
use crate::files::cannot;
use crate::text::units::{self, or_missing};
use crate::text::{change, escape};

/// Before a name, it reaches the bundled template even if that is overridden.
const BUNDLED_PREFIX: &str = "bundled/";

macro_rules! bundled {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/", $name)))),*] };
}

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

pub struct Templates {
    environment: Environment<'static>,
    folder: Option<PathBuf>,
}

impl Templates {
    pub fn new(folder: Option<&Path>) -> Result<Templates> {
        if let Some(folder) = folder {
            fs::read_dir(folder).map_err(cannot("read the templates in", folder))?;
            if !BUNDLED.iter().any(|(name, _)| folder.join(name).exists()) {
                let help = format!(
                    "give it one of: {}",
                    BUNDLED.map(|(name, _)| name).join(", ")
                );
                bail!(help = help, "{} overrides no template", folder.display());
            }
        }
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build();
        environment.set_syntax(syntax.map_err(|error| miette!("{error}"))?);
        environment.set_debug(true);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        let own = folder.map(Path::to_owned);
        environment.set_loader(move |name| load(own.as_deref(), name));
        environment.set_auto_escape_callback(|name| match name.rsplit('.').next() {
            Some("html" | "svg" | "xml") => AutoEscape::Html,
            Some("md") => AutoEscape::Custom("markdown".into()),
            _ => AutoEscape::None,
        });
        environment.set_formatter(|out, state, value| {
            let text = if value.is_none() {
                String::new()
            } else {
                value.to_string()
            };
            Ok(match state.auto_escape() {
                _ if value.is_safe() => out.write_str(&text),
                AutoEscape::Html => write!(out, "{}", escape::Xml(&text)),
                AutoEscape::Custom(_) => out.write_str(&escape::markdown(&text)),
                _ => out.write_str(&escape::plain(&text)),
            }?)
        });
        add_filters(&mut environment);
        Ok(Templates {
            environment,
            folder: folder.map(Path::to_owned),
        })
    }

    pub fn render(&self, name: &str, document: &Document) -> Result<String> {
        let report = Value::from(Serde(document));
        let variables = minijinja::context! { report => report.clone(), ..report };
        let rendered = self
            .environment
            .get_template(name)
            .and_then(|template| template.render(variables));
        rendered.map_err(|error| self.explain(&error))
    }

    /// Names the file and line of the innermost error: an outer one only says that an include failed.
    fn explain(&self, error: &Error) -> miette::Report {
        let causes = std::iter::successors(Some(error), |&error| {
            std::error::Error::source(error)?.downcast_ref()
        });
        let error = causes
            .filter(|cause: &&Error| cause.name().is_some())
            .last()
            .unwrap_or(error);
        let what = error.detail().map_or(error.kind().to_string(), |detail| {
            format!("{}: {detail}", error.kind())
        });
        let Some((name, line)) = error.name().zip(error.line()) else {
            return miette!("{what}");
        };
        let own = self
            .folder
            .as_ref()
            .map(|folder| folder.join(name))
            .filter(|path| path.exists());
        let file = own.map_or_else(
            || format!("the bundled template {name}"),
            |path| path.display().to_string(),
        );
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

fn load(folder: Option<&Path>, name: &str) -> Result<Option<String>, Error> {
    let is_inside = Path::new(name)
        .components()
        .all(|part| matches!(part, std::path::Component::Normal(_)));
    let own = folder
        .filter(|_| is_inside && !name.starts_with(BUNDLED_PREFIX))
        .map(|folder| folder.join(name));
    if let Some(path) = own.filter(|path| path.exists()) {
        let text = fs::read_to_string(&path).map_err(|error| {
            Error::new(
                ErrorKind::InvalidOperation,
                format!("cannot read {}: {error}", path.display()),
            )
        })?;
        return Ok(Some(text.trim_start_matches('\u{feff}').to_owned()));
    }
    let name = name.strip_prefix(BUNDLED_PREFIX).unwrap_or(name);
    Ok(BUNDLED
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| (*text).to_owned()))
}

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

fn text_table(table: &Value) -> Result<String, Error> {
    let text = |item: &Value, name| item.get_attr(name).map(|value| value.to_string());
    let entry = |entry: Value| Ok(with_note(&text(&entry, "text")?, &text(&entry, "note")?));
    let row = |row: Value| row.get_attr("entries")?.try_iter()?.map(entry).collect();
    let heads = table
        .get_attr("columns")?
        .try_iter()?
        .map(|column| text(&column, "title"));
    let rows: Result<Vec<Vec<String>>, Error> =
        table.get_attr("rows")?.try_iter()?.map(row).collect();
    Ok(units::table(&heads.collect::<Result<Vec<_>, _>>()?, &rows?))
}
