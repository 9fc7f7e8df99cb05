//! Finds the site file: by its path, by its name, or by its `match`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::{Result, bail};

use super::refuse_if_strangers_write;
use crate::base::files::cannot;
use crate::base::text::source::{Layer, Source};
use crate::base::text::{matches_wildcards, secrets, suggest};
use crate::model::{SiteSource, SuiteSource};
use crate::site::identity;
use crate::store::masking;
use crate::suite::compose::FileAccess;
use crate::suite::load::read_text;
use crate::suite::node::Node;

/// The value of `--site` that asks for no site file.
pub const NO_SITE: &str = "none";

/// What the search for a site file came to.
pub enum Search {
    Found(Found),
    /// No site file is taken. The note says why, if there were some to choose from.
    Nothing(Option<String>),
}

pub struct Found {
    pub site: SiteSource,
    pub named_partition: Option<String>,
    /// How the files that it includes are to be read.
    pub access: FileAccess,
}

/// Finds the site that `choice` asks for: `FILE` or `NAME`, either with `:PARTITION`. Without a file
/// or a name, it is the one whose `match` fits.
pub fn find(choice: &str, suite: &SuiteSource) -> Result<Search> {
    if choice == NO_SITE {
        return Ok(Search::Nothing(None));
    }
    let (wanted, named_partition) = split_partition(choice);
    let is_path = wanted.contains('/') || wanted.ends_with(".toml");
    let file = if is_path {
        PathBuf::from(wanted)
    } else if !wanted.is_empty() {
        by_name(wanted, suite)?
    } else if let Some(file) = by_match(suite)? {
        file
    } else if named_partition.is_some() {
        bail!(help = "name the site too", "no site file fits {}", here());
    } else {
        return Ok(Search::Nothing(note_on_unfitting_files(suite)?));
    };

    let mut access = FileAccess::Disk;
    if !is_path {
        refuse_if_strangers_write(&file)?;
        access = FileAccess::TrustedDisk;
    }
    Ok(Search::Found(Found {
        site: SiteSource {
            was_searched_for: !is_path,
            ..load(&file, suite)?
        },
        named_partition,
        access,
    }))
}

/// Splits `SITE:PARTITION`, unless the colon is a part of a path.
pub fn split_partition(choice: &str) -> (&str, Option<String>) {
    match choice.rsplit_once(':') {
        Some((site, partition)) if !Path::new(choice).is_file() && !partition.contains('/') => {
            (site, Some(partition.to_owned()))
        }
        _ => (choice, None),
    }
}

/// The folders that may hold site files, the one that wins first.
fn folders(suite: &SuiteSource) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let configuration = match variable("XDG_CONFIG_HOME") {
        Some(folder) if folder.is_absolute() => Some(folder),
        _ => variable("HOME").map(|home| home.join(".config")),
    };
    // Messages are shorter with a path from the working folder.
    let beside_suite = suite.folder.strip_prefix(&suite.working_folder);
    let mut folders = vec![beside_suite.unwrap_or(&suite.folder).join("sites")];
    for parent in configuration.into_iter().chain([PathBuf::from("/etc")]) {
        folders.push(parent.join("mpitrial/sites"));
        folders.push(parent.join("mpitrial"));
    }
    folders
}

/// The TOML files in a folder, in the order of their names.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(cannot("read", folder))? {
        let entry = entry.map_err(cannot("read", folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".toml") && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn all_files(suite: &SuiteSource) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in folders(suite) {
        files.extend(files_in(&folder)?);
    }
    Ok(files)
}

fn stem(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default();
    stem.to_string_lossy().into_owned()
}

/// The first file `NAME.toml`, or else the first whose key `name` has that value.
fn by_name(name: &str, suite: &SuiteSource) -> Result<PathBuf> {
    let files = all_files(suite)?;
    if let Some(file) = files.iter().find(|file| stem(file) == name) {
        return Ok(file.clone());
    }
    for file in &files {
        if load(file, suite).is_ok_and(|site| site.name == name) {
            return Ok(file.clone());
        }
    }
    let help = if files.is_empty() {
        "`mpitrial new site` writes one".to_owned()
    } else {
        suggest(name, files.iter().map(|file| stem(file)))
    };
    let folders = folders(suite);
    let places = folders.iter().map(|folder| folder.display()).join(", ");
    bail!(help = help, "there is no site named {name} in {places}")
}

/// The file whose `match` fits, from the first folder that has one.
fn by_match(suite: &SuiteSource) -> Result<Option<PathBuf>> {
    for folder in folders(suite) {
        let mut fitting = Vec::new();
        for file in files_in(&folder)? {
            if fits_here(&parse(&file, read_text(&file)?)?)? {
                fitting.push(file);
            }
        }
        // A link to a file gives a site a second name, and is no rival.
        fitting.sort_by_key(|file| file.is_symlink());
        let is_one_file = fitting
            .iter()
            .map(|file| file.canonicalize().ok())
            .all_equal();
        if !is_one_file {
            bail!(
                help = "choose one with --site, or narrow their `match`",
                "several site files fit {}: {}",
                here(),
                fitting.iter().map(|file| file.display()).join(", ")
            );
        }
        if let Some(file) = fitting.into_iter().next() {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

/// Whether the `match` of a site file or a partition fits this host or its Slurm cluster.
pub fn fits_here(table: &Node) -> Result<bool> {
    let Some(patterns) = table.get("match") else {
        return Ok(false);
    };
    let mut names = Vec::from_iter(identity::slurm_cluster());
    if let Some(host) = identity::host_name() {
        names.extend(host.split('.').next().map(str::to_owned));
        names.push(host);
    }
    let mut fits = false;
    for item in patterns.some_items("match")? {
        let pattern = item.text()?.to_lowercase();
        if pattern.contains(['?', '[', '\\', '^', '$', '|', ',', ' ']) {
            let hint = "only `*` is special; give several patterns as a list";
            return Err(item.span.error("no host or cluster has such a name", hint));
        }
        fits |= names
            .iter()
            .any(|name| matches_wildcards(&pattern, &name.to_lowercase()));
    }
    Ok(fits)
}

/// This host and its cluster, for messages.
fn here() -> String {
    let host = identity::host_name().unwrap_or_default();
    match identity::slurm_cluster() {
        Some(cluster) => format!("the host {host} or the Slurm cluster {cluster}"),
        None => format!("the host {host}"),
    }
}

fn note_on_unfitting_files(suite: &SuiteSource) -> Result<Option<String>> {
    let files = all_files(suite)?;
    if files.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "note: no site file has a `match` that fits {}, so none is taken; --site can name one: {}",
        here(),
        files.iter().map(|file| stem(file)).unique().join(", ")
    )))
}

fn parse(file: &Path, text: String) -> Result<Node> {
    secrets::learn_typed(&text);
    Node::of_file(Source {
        name: file.display().to_string(),
        text,
        layer: Layer::Site,
        ..Source::default()
    })
}

/// Reads a site file, but not yet the files that it includes.
fn load(file: &Path, suite: &SuiteSource) -> Result<SiteSource> {
    let text = masking::restore_text(&read_text(file)?)?;
    let name = match parse(file, text.clone())?.get("name") {
        Some(node) => node.span.expand(node.text()?)?.text,
        None => stem(file),
    };
    if name.is_empty() || name.contains(':') {
        bail!(
            help = "give it a `name` without a colon",
            "{}: {name:?} cannot name a site",
            file.display()
        );
    }
    let folder = file.parent().unwrap_or(Path::new(""));
    Ok(SiteSource {
        name,
        file: file.display().to_string(),
        folder: suite.working_folder.join(folder).components().collect(),
        text,
        ..SiteSource::default()
    })
}
