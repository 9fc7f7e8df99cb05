//! A kit's files: in a folder, with the manifest that shows them whole, or inside the packaged command.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, bail, miette};
use serde::{Deserialize, Serialize};

use super::{build, cache};
use crate::files::{cannot, hash_file, write_whole};
use crate::model::{CATALOG, Family, LibraryInfo};
use crate::protocol::{ATTACH, OBSERVER, PROFILE};

pub(super) const WORKER: &str = "mpitrial-worker";
const MANIFEST: &str = "kit.json";
// A constant would be copied into the program for each use.
static PACKAGED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/packaged_kits.rs"));

/// Each file's name and content.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// `kit.json`. It is written last.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    sources: String,
    target: String,
    /// The SHA-256 of each.
    files: BTreeMap<String, String>,
    /// None for files as cargo built them.
    pub made_for: Option<MadeFor>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct MadeFor {
    pub mpiexec: PathBuf,
    /// What the worker said of its library, and the hash of the variables that it had.
    pub library: LibraryInfo,
    pub environment: String,
    /// Where the files came from, in words.
    pub source: String,
}

pub(super) fn plugin_name(plugin: &str) -> String {
    format!("lib{plugin}.so")
}

fn names() -> impl Iterator<Item = String> {
    CATALOG
        .iter()
        .map(|plugin| plugin_name(&plugin.name))
        .chain([ATTACH, OBSERVER, PROFILE, WORKER].map(String::from))
}

pub(super) fn collect(read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<Files> {
    names()
        .map(|name| Ok((name.clone(), read(&name)?)))
        .collect()
}

pub(super) fn read(folder: &Path) -> Result<Files> {
    collect(|name| std::fs::read(folder.join(name)).map_err(cannot("read", &folder.join(name))))
}

pub(super) fn write(folder: &Path, files: &Files) -> Result<()> {
    files
        .iter()
        .try_for_each(|(name, bytes)| cache::install(&folder.join(name), bytes))
}

/// Whether the command carries kits.
pub fn is_packaged() -> bool {
    !PACKAGED.is_empty()
}

pub(super) fn unpack(family: Family) -> Result<Files> {
    collect(|name| {
        let wanted = format!("{}/{name}.gz", family_name(family));
        let (_, packed) = PACKAGED
            .iter()
            .find(|(name, _)| *name == wanted)
            .unwrap_or(&("", &[]));
        let mut bytes = Vec::new();
        match flate2::read::GzDecoder::new(*packed).read_to_end(&mut bytes) {
            Ok(_) => Ok(bytes),
            Err(error) => bail!(
                help = "copy it again",
                "this mpitrial is damaged: {wanted}: {error}"
            ),
        }
    })
}

pub(super) fn family_name(family: Family) -> String {
    format!("{family:?}").to_lowercase()
}

/// Whether a kit was ever finished there.
pub fn is_kit(folder: &Path) -> bool {
    folder.join(MANIFEST).exists()
}

impl Manifest {
    /// Declares the files in the folder whole.
    pub fn write(folder: &Path, made_for: Option<MadeFor>) -> Result<()> {
        let files = names().map(|name| Ok((name.clone(), hash_file(&folder.join(name))?)));
        let (sources, target) = (build::SOURCES_HASH.clone(), build::TARGET.to_owned());
        let manifest = Manifest {
            sources,
            target,
            files: files.collect::<Result<_>>()?,
            made_for,
        };
        write_whole(
            &folder.join(MANIFEST),
            &serde_json::to_vec(&manifest).into_diagnostic()?,
        )
    }

    /// An error unless the kit is this version's, and each of its files is as it was written.
    pub fn check(folder: &Path) -> Result<Manifest> {
        let path = folder.join(MANIFEST);
        let unreadable = |error: serde_json::Error| miette!("{}: {error}", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).map_err(cannot("read", &path))?)
                .map_err(unreadable)?;
        if json["sources"] != **build::SOURCES_HASH {
            bail!(
                "{} was built by another version of mpitrial",
                folder.display()
            );
        }
        let manifest: Manifest = serde_json::from_value(json).map_err(unreadable)?;
        if manifest.target != build::TARGET {
            bail!(
                "{} was built for {}, and this is {}",
                folder.display(),
                manifest.target,
                build::TARGET
            );
        }
        for name in names() {
            let file = folder.join(&name);
            if manifest.files.get(&name) != Some(&cache::hash_library(&file)?) {
                bail!("{} has changed since the kit was made", file.display());
            }
        }
        Ok(manifest)
    }
}
