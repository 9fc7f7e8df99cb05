//! A kit's files: in a folder, with the manifest that shows them whole, or inside the packaged
//! command.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, bail, miette};
use serde::{Deserialize, Serialize};

use super::{build, cache};
use crate::base::files::{cannot, hash_file, write_whole};
use crate::model::protocol::{ATTACH, OBSERVER, PROFILE};
use crate::model::{CATALOG, Family, LibraryInfo};
use crate::site::mpi::abi;

pub(super) const WORKER: &str = "mpitrial-worker";
const MANIFEST: &str = "kit.json";
// A constant would be copied into the program for each use.
static PACKAGED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/packaged_kits.rs"));

/// Each file's name and content.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// The content of `kit.json`. That file is written last, so an unfinished kit has none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The hash of the sources that the kit was built from.
    sources: String,
    target: String,
    /// The SHA-256 of each file, by its name.
    files: BTreeMap<String, String>,
    /// The MPI that the files are pointed at. Files as cargo built them have none.
    pub made_for: Option<MadeFor>,
}

/// The MPI that a kit was made for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct MadeFor {
    pub mpiexec: PathBuf,
    /// What the worker said of its library.
    pub library: LibraryInfo,
    /// The hash of the variables that the worker had when it was asked.
    pub environment: String,
    /// Where the files came from, in words.
    pub source: String,
}

/// The file name of a bundled plugin.
pub(super) fn plugin_name(plugin: &str) -> String {
    format!("lib{plugin}.so")
}

/// The names of all the files in a kit, apart from the manifest.
fn names() -> impl Iterator<Item = String> {
    CATALOG
        .iter()
        .map(|plugin| plugin_name(&plugin.name))
        .chain([ATTACH, OBSERVER, PROFILE, WORKER].map(String::from))
}

/// Gathers a kit's files by calling `read` with the name of each.
pub(super) fn collect(read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<Files> {
    let mut files = Files::new();
    for name in names() {
        let bytes = read(&name)?;
        files.insert(name, bytes);
    }
    Ok(files)
}

pub(super) fn read(folder: &Path) -> Result<Files> {
    collect(|name| std::fs::read(folder.join(name)).map_err(cannot("read", &folder.join(name))))
}

pub(super) fn write(folder: &Path, files: &Files) -> Result<()> {
    for (name, bytes) in files {
        cache::install(&folder.join(name), bytes)?;
    }
    Ok(())
}

/// Whether the command carries kits.
pub fn is_packaged() -> bool {
    !PACKAGED.is_empty()
}

/// Decompresses the kit that the command carries for a family.
pub(super) fn unpack(family: Family) -> Result<Files> {
    collect(|name| unpack_file(&format!("{}/{name}.gz", abi::of(family).folder_name)))
}

fn unpack_file(path: &str) -> Result<Vec<u8>> {
    // A missing file fails below, like a damaged one.
    let packed: &[u8] = match PACKAGED.iter().find(|(name, _)| *name == path) {
        Some((_, packed)) => packed,
        None => &[],
    };
    let mut bytes = Vec::new();
    if let Err(error) = flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes) {
        bail!(
            help = "copy it again",
            "this mpitrial is damaged: {path}: {error}"
        );
    }
    Ok(bytes)
}

/// Whether a kit was ever finished in this folder.
pub fn is_kit(folder: &Path) -> bool {
    folder.join(MANIFEST).exists()
}

impl Manifest {
    /// Declares the files in the folder whole.
    pub fn write(folder: &Path, made_for: Option<MadeFor>) -> Result<()> {
        let mut files = BTreeMap::new();
        for name in names() {
            let digest = hash_file(&folder.join(&name))?;
            files.insert(name, digest);
        }
        let manifest = Manifest {
            sources: build::SOURCES_HASH.clone(),
            target: build::TARGET.to_owned(),
            files,
            made_for,
        };
        let json = serde_json::to_vec(&manifest).into_diagnostic()?;
        write_whole(&folder.join(MANIFEST), &json)
    }

    /// Reads a kit's manifest. Fails unless the kit is of this version, and each file is as it was
    /// written.
    pub fn check(folder: &Path) -> Result<Manifest> {
        let path = folder.join(MANIFEST);
        let unreadable = |error: serde_json::Error| miette!("{}: {error}", path.display());
        let bytes = std::fs::read(&path).map_err(cannot("read", &path))?;
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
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
