//! The key `include`, by which a suite or a site file takes in other files.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use miette::{Result, bail};

use super::{Composed, expand, merge};
use crate::base::text::secrets;
use crate::base::text::source::Source;
use crate::model::IncludedFiles;
use crate::store::masking;
use crate::suite::load::read_text;
use crate::suite::node::Node;
use crate::suite::site_file::refuse_if_strangers_write;

/// How many files deep an `include` may lead. A circle through a symbolic link shows only by this.
const MAX_DEPTH: usize = 20;

/// Where the text of an included file comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileAccess {
    /// Only from what is stored with the suite.
    Stored,
    Disk,
    /// From the disk, if no stranger can write the file.
    TrustedDisk,
}

/// Checks the outermost keys of one file.
type CheckKeys = fn(&Node) -> Result<()>;

/// Follows the `include`s of one file.
pub(super) struct Includes<'a> {
    texts: IncludedFiles,
    access: FileAccess,
    flag_vars: &'a Node,
    /// The files whose `include` is being followed, the outermost first.
    open: Vec<Arc<Source>>,
    /// The trees that are complete, each after those of the files that it includes.
    trees: Vec<Node>,
}

impl<'a> Includes<'a> {
    pub fn new(stored: &IncludedFiles, access: FileAccess, flag_vars: &'a Node) -> Includes<'a> {
        Includes {
            texts: stored.clone(),
            access,
            flag_vars,
            open: Vec::new(),
            trees: Vec::new(),
        }
    }

    /// Merges a file over the files that it includes. A file that is included twice counts once.
    pub fn compose(mut self, file: Source, check_keys: CheckKeys) -> Result<Composed> {
        self.add(file, Path::new(""), check_keys)?;
        let tree = self.trees.into_iter().reduce(merge::merged);
        Ok(Composed {
            tree: tree.expect("the file itself has a tree"),
            included: self.texts,
        })
    }

    /// Adds the trees of a file and of all that it includes. `subfolder` leads from the outermost
    /// file's folder to this file's.
    fn add(&mut self, file: Source, subfolder: &Path, check_keys: CheckKeys) -> Result<()> {
        secrets::learn_typed(&file.text);
        let mut tree = Node::of_file(file)?;
        check_keys(&tree)?;
        if !self.open.is_empty() {
            // These keys say which file this is, and so are not handed on.
            for key in ["name", "description", "match"] {
                tree.take(key);
            }
        }

        self.open.push(tree.span.source.clone());
        if let Some(list) = tree.take("include") {
            for item in list.items() {
                expand::define_vars(&tree)?;
                expand::define_vars(self.flag_vars)?;
                self.follow(item, subfolder, check_keys)?;
            }
        }
        self.open.pop();
        expand::define_vars(&tree)?;
        self.trees.push(tree);
        Ok(())
    }

    /// Adds the file that one item of an `include` names.
    fn follow(&mut self, item: &Node, subfolder: &Path, check_keys: CheckKeys) -> Result<()> {
        let including = &item.span.source;
        let typed = item.span.expand(item.text()?)?.text;
        let path = including.folder.join(&typed);
        let shown = Path::new(&including.name).with_file_name(&typed);
        let name = without_dots(&shown).display().to_string();
        self.refuse_circle(item, &path, &name)?;
        let mut done = self.trees.iter().map(|tree| &tree.span.source);
        if done.any(|file| is_same_file(file, &path)) {
            return Ok(());
        }

        let key = subfolder.join(&typed);
        let text = self
            .text_of(&key.display().to_string(), &path)
            .map_err(|error| item.span.cause(error, "included here"))?;
        let file = Source {
            name,
            text,
            folder: path.parent().unwrap_or(&path).components().collect(),
            layer: including.layer,
            variables: including.variables.clone(),
        };
        self.add(file, key.parent().unwrap_or(&key), check_keys)
    }

    fn refuse_circle(&self, item: &Node, path: &Path, name: &str) -> Result<()> {
        let start = match self.open.iter().position(|file| is_same_file(file, path)) {
            Some(start) => start,
            None if self.open.len() >= MAX_DEPTH => MAX_DEPTH - 2,
            None => return Ok(()),
        };
        let circle = self.open[start..]
            .iter()
            .map(|file| &file.name)
            .join(" -> ");
        let message = format!("these files include each other in a circle: {circle} -> {name}");
        Err(item.span.error(message, "remove this include"))
    }

    /// The text of the file at `path`, which is stored under `key`.
    fn text_of(&mut self, key: &str, path: &Path) -> Result<String> {
        if let Some(text) = self.texts.get(key) {
            return Ok(text.clone());
        }
        if self.access == FileAccess::Stored {
            bail!("{key} was not among the suite's files when the run began");
        }
        let text = masking::restore_text(&read_text(path)?)?;
        if self.access == FileAccess::TrustedDisk {
            refuse_if_strangers_write(path)?;
        }
        self.texts.insert(key.to_owned(), text.clone());
        Ok(text)
    }
}

/// Whether a source is the file at `path`. The disk is not asked, since a stored file may be gone.
fn is_same_file(file: &Source, path: &Path) -> bool {
    let file_name = Path::new(&file.name).file_name().unwrap_or_default();
    without_dots(&file.folder.join(file_name)) == without_dots(path)
}

/// A path without `.`, and without each `..` that follows a folder's name.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => {
                plain.pop();
            }
            _ => plain.push(part),
        }
    }
    plain
}
