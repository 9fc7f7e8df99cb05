//! Looking at a library without loading it, and pointing a kit's files at an MPI library.

use std::collections::BTreeSet;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, FileKind, Object, ObjectSymbol};

use crate::model::Family;
use crate::site::mpi::abi::{self, has_mpi_name};

/// `build.rs` ends a kit's run path with this, after much room.
const ROOM_END: &[u8] = env!("MPITRIAL_ROOM_END").as_bytes();
const ROOM: usize = 4096;

/// Why a file cannot be read as a shared library, or pointed at one. The text calls the file "it".
#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    #[error("it has no ELF header")]
    NoHeader,
    #[error("it is damaged or cut short ({0})")]
    Damaged(object::Error),
    #[error("it has no room for a library's path")]
    NoRoom,
    #[error("the path {0} is too long")]
    PathTooLong(String),
}

/// What an ELF file tells the dynamic loader.
#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    needed: Vec<Text>,
    run_path: Option<Text>,
    /// Where the string table starts in the file.
    strings: usize,
    /// The size in bytes of an entry's value.
    width: usize,
}

/// An entry of the dynamic table whose value is an offset in the string table.
#[derive(Debug)]
struct Text {
    /// Where the entry's value is in the file.
    place: usize,
    text: String,
}

impl Dynamic {
    /// Reads a file's dynamic table.
    pub fn read(bytes: &[u8]) -> Result<Dynamic, ElfError> {
        let dynamic = match FileKind::parse(bytes) {
            Ok(FileKind::Elf64) => read::<FileHeader64<Endianness>>(bytes),
            Ok(FileKind::Elf32) => read::<FileHeader32<Endianness>>(bytes),
            _ => return Err(ElfError::NoHeader),
        };
        dynamic.map_err(ElfError::Damaged)
    }

    /// The names of the libraries that the file is linked against.
    pub fn needed_libraries(&self) -> impl Iterator<Item = &str> {
        self.needed.iter().map(|entry| entry.text.as_str())
    }

    /// Makes an entry name the string at `offset` in the string table.
    fn redirect(&self, bytes: &mut [u8], entry: &Text, offset: usize) {
        bytes[entry.place..][..self.width].copy_from_slice(&offset.to_ne_bytes());
    }

    pub fn has_run_path(&self) -> bool {
        self.run_path.is_some()
    }
}

fn read<H: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> object::Result<Dynamic> {
    let header = H::parse(bytes)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, bytes)?;
    let width = size_of::<H::Dyn>() / 2;
    let Some((entries, link)) = sections.dynamic(endian, bytes)? else {
        return Ok(Dynamic::default());
    };
    let offset = |part: *const u8| part.addr() - bytes.as_ptr().addr();
    let strings = object::read::elf::SectionHeader::data(sections.section(link)?, endian, bytes)?;
    let mut dynamic = Dynamic {
        strings: offset(strings.as_ptr()),
        width,
        ..Dynamic::default()
    };
    let table = sections.dynamic_table(endian, bytes)?;
    for (index, entry) in table.iter().enumerate() {
        let place = offset(entries.as_ptr().cast()) + (2 * index + 1) * width;
        if !matches!(entry.tag, DT_NEEDED | DT_RUNPATH | DT_RPATH | DT_SONAME) {
            continue;
        }
        let text = String::from_utf8_lossy(table.string(entry)?).into_owned();
        match entry.tag {
            DT_NEEDED => dynamic.needed.push(Text { place, text }),
            DT_RUNPATH | DT_RPATH => dynamic.run_path = Some(Text { place, text }),
            DT_SONAME => dynamic.soname = Some(text),
            _ => {}
        }
    }
    Ok(dynamic)
}

/// Makes a kit's file ask the loader for `name` in place of its MPI library, and look in `folder`
/// first. The file is then as if linked against that library, and can be pointed at another again.
pub fn point_at(bytes: &mut [u8], name: &str, folder: &str) -> Result<(), ElfError> {
    let dynamic = Dynamic::read(bytes)?;
    let start = find_room(&bytes[dynamic.strings..]).ok_or(ElfError::NoRoom)?;
    let run_path = dynamic.run_path.as_ref().ok_or(ElfError::NoRoom)?;

    // A file that cargo has just built has slashes in the room. Any other has the folder of its
    // last MPI library first in its run path.
    let is_fresh = run_path.text.contains(&"/".repeat(ROOM));
    let old_mpi_folders = if is_fresh { 0 } else { 1 };
    let mut folders = vec![folder];
    for other in run_path.text.split(':').skip(old_mpi_folders) {
        if !other.is_empty() && other.len() < ROOM {
            folders.push(other);
        }
    }
    let folders = folders.join(":");
    let mut room = format!("{folders}\0{name}\0").into_bytes();
    if room.len() > ROOM {
        return Err(ElfError::PathTooLong(folder.to_owned()));
    }
    room.resize(ROOM, 0);

    let mut needed = dynamic.needed.iter();
    let library = if is_fresh {
        needed.find(|entry| has_mpi_name(&entry.text))
    } else {
        // After the first time, the MPI library's name is the second string in the room.
        let mut strings = bytes[dynamic.strings + start..].split(|&byte| byte == 0);
        let old_name = strings.nth(1).unwrap_or_default();
        needed.find(|entry| entry.text.as_bytes() == old_name)
    };
    dynamic.redirect(bytes, run_path, start);
    if let Some(library) = library {
        dynamic.redirect(bytes, library, start + folders.len() + 1);
    }
    bytes[dynamic.strings + start..][..ROOM].copy_from_slice(&room);
    Ok(())
}

/// Returns the offset in the string table of the room that `build.rs` has left.
fn find_room(strings: &[u8]) -> Option<usize> {
    let end = strings
        .windows(ROOM_END.len())
        .position(|window| window == ROOM_END)?;
    end.checked_sub(ROOM)
}

/// The MPI library that a plugin needs, with its family, if the library's name shows the family.
pub fn needed_mpi(plugin: &Dynamic) -> Option<(String, Family)> {
    if let Some(file) = plugin.needed_libraries().find(|file| has_mpi_name(file)) {
        return Some((file.to_owned(), abi::family_of_library(file)?));
    }
    // A plugin in Fortran may need only the bindings.
    for file in plugin.needed_libraries() {
        if let Some(family) = abi::family_of_fortran_bindings(file) {
            return Some((file.to_owned(), family));
        }
    }
    None
}

/// The MPI functions and objects that a file cannot load without.
pub fn mpi_imports(bytes: &[u8]) -> BTreeSet<&str> {
    let mut names = symbols(bytes, |symbol| symbol.is_undefined() && !symbol.is_weak());
    names.retain(|name| abi::is_mpi_symbol(name));
    names
}

/// The dynamic symbols that a file defines.
pub fn exports(bytes: &[u8]) -> BTreeSet<&str> {
    symbols(bytes, |symbol| !symbol.is_undefined())
}

fn symbols(bytes: &[u8], wanted: fn(&object::Symbol<'_, '_>) -> bool) -> BTreeSet<&str> {
    let Ok(file) = object::File::parse(bytes) else {
        return BTreeSet::new();
    };
    file.dynamic_symbols()
        .filter(wanted)
        .filter_map(|symbol| symbol.name().ok())
        .collect()
}
