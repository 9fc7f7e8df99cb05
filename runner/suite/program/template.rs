//! A program's `templates`: files whose placeholders are filled in for each launch.

use std::path::{Component, Path, PathBuf};

use miette::Result;

use crate::base::text::source::Spanned;
use crate::suite::node::{Node, NodeKind, TomlEntry};

const MAX_TEMPLATE_BYTES: u64 = 16 << 20;

/// A file that is filled in and written to each launch's folder.
#[derive(Debug, Clone)]
pub struct Template {
    /// The name under which the file is written.
    pub name: PathBuf,
    pub source: Spanned<PathBuf>,
    /// The content of `source`, with its placeholders not yet filled in.
    pub text: String,
}

impl Template {
    /// Reads a list of files that keep their names, or a table from each new file's name to its
    /// template.
    pub(super) fn read_all(node: &Node) -> Result<Vec<Template>> {
        match &node.kind {
            NodeKind::Table(entries) => entries.iter().map(Template::read_renamed).collect(),
            _ => node.read_items(Template::read_listed),
        }
    }

    fn read_listed(node: &Node) -> Result<Template> {
        let source = node.path()?;
        let name = source.file_name().unwrap_or_default();
        Template::read(Path::new(name), node)
    }

    fn read_renamed(TomlEntry { key, node }: &TomlEntry) -> Result<Template> {
        // TOML reads a bare key like `input.dat` as a table `input` with a key `dat`.
        if matches!(node.kind, NodeKind::Table(_)) {
            let hint = "put the whole name in quotes";
            return Err(key.span.error("this name has a dot in it", hint));
        }
        let name = Path::new(key.as_str());
        let stays_in_folder = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if key.is_empty() || !stays_in_folder {
            return Err(key.span.error(
                "this is no name in the launch's folder",
                "give one like \"input.dat\"",
            ));
        }
        Template::read(name, node)
    }

    fn read(name: &Path, node: &Node) -> Result<Template> {
        let source = node.path()?;
        let text = read_text(&source).map_err(|reason| {
            let message = format!("cannot read {}: {reason}", source.display());
            let hint = "a template is text; list other files under `inputs`";
            node.span.error(message, hint)
        })?;
        Ok(Template {
            name: name.to_owned(),
            source,
            text,
        })
    }
}

/// The text of a template's file, or the reason why it cannot be read.
fn read_text(path: &Path) -> Result<String, String> {
    match path.metadata() {
        Ok(file) if !file.is_file() => Err("it is not a file".to_owned()),
        Ok(file) if file.len() > MAX_TEMPLATE_BYTES => Err("it is over 16 MiB".to_owned()),
        _ => std::fs::read_to_string(path).map_err(|error| error.to_string()),
    }
}
