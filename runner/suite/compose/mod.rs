//! Makes one TOML tree of all that a suite is made from. Each of these overrides those before it:
//! the site file, its partition, the suite, and the flags. A file overrides those that it includes.

mod edit;
mod expand;
mod include;
pub(super) mod merge;

use std::path::Path;
use std::sync::Arc;

use miette::Result;

use super::node::Node;
use super::{overrides, read, site_file};
use crate::base::text::secrets;
use crate::base::text::source::{Layer, Source};
use crate::base::text::variables::Variables;
use crate::model::{IncludedFiles, SiteSource, SuiteSource};
pub(super) use expand::{expand_mpi_table, expand_tree};
pub(super) use include::FileAccess;
use include::Includes;

/// Reads the files and flags of one [`SuiteSource`], with one set of variables.
pub(super) struct Composer<'a> {
    source: &'a SuiteSource,
    variables: Arc<Variables>,
    /// A tree with only what the flags say of `[vars]`.
    flag_vars: Node,
}

/// A file's tree, merged with those of the files that it includes.
pub(super) struct Composed {
    pub tree: Node,
    pub included: IncludedFiles,
}

/// The tree that a suite is read from, with its variables expanded. No file is read for it.
pub(super) fn whole_tree(source: &SuiteSource) -> Result<Node> {
    let composer = Composer::new(source)?;
    let mut tree = composer.all(FileAccess::Stored)?.tree;
    expand_tree(&mut tree)?;
    site_file::check_requested_partition(&tree, source)?;
    Ok(tree)
}

impl<'a> Composer<'a> {
    pub fn new(source: &'a SuiteSource) -> Result<Composer<'a>> {
        for assignment in &source.set {
            secrets::learn_typed(assignment);
        }
        let variables = Arc::new(Variables::new(source.variables.clone()));
        let mut flag_vars = Node::document(&Arc::default())?;
        for assignment in &source.set {
            if assignment.trim_start().starts_with("vars") {
                let folder = &source.working_folder;
                overrides::apply_set(&mut flag_vars, assignment, folder, &variables)?;
            }
        }
        Ok(Composer {
            source,
            variables,
            flag_vars,
        })
    }

    /// The tree of a site file, with all of its partitions.
    pub fn site(&self, site: &SiteSource, access: FileAccess) -> Result<Composed> {
        let file = self.file(&site.file, &site.folder, &site.text, Layer::Site);
        let includes = Includes::new(&site.included, access, &self.flag_vars);
        includes.compose(file, site_file::check_keys)
    }

    /// The tree of the site, the suite and the flags, with its variables defined but not expanded.
    /// `access` is for the files that the suite includes.
    pub fn all(&self, access: FileAccess) -> Result<Composed> {
        let source = self.source;
        let mut site_tree = None;
        if let Some(site) = &source.site {
            let whole_site = self.site(site, FileAccess::Stored)?.tree;
            let tree = site_file::tables_for(&whole_site, site.partition.as_deref())?;
            expand::define_vars(&tree)?;
            site_tree = Some(tree);
        }

        let file = self.file(&source.name, &source.folder, &source.text, Layer::Suite);
        let includes = Includes::new(&source.included, access, &self.flag_vars);
        let Composed { mut tree, included } = includes.compose(file, read::check_keys)?;
        if let Some(site_tree) = site_tree {
            tree = merge::merged(site_tree, tree);
        }

        for assignment in &source.set {
            overrides::apply_set(
                &mut tree,
                assignment,
                &source.working_folder,
                &self.variables,
            )?;
        }
        if let Some(rounds) = source.rounds {
            overrides::apply_rounds(&mut tree, rounds, &self.variables)?;
        }
        merge::drop_overruled_site_keys(&mut tree);
        expand::define_vars(&tree)?;
        Ok(Composed { tree, included })
    }

    fn file(&self, name: &str, folder: &Path, text: &str, layer: Layer) -> Source {
        Source {
            name: name.to_owned(),
            text: text.to_owned(),
            folder: folder.to_owned(),
            layer,
            variables: self.variables.clone(),
        }
    }
}
