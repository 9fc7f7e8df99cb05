//! Looking at a library without loading it, and pointing a kit's files at an MPI library.

use std::collections::BTreeSet;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, FileKind, Object, ObjectSymbol};

use super::library::has_mpi_name;
use crate::model::Family;

/// `build.rs` ends a kit's run path with this, after much room.
const ROOM_END: &[u8] = env!("MPITRIAL_ROOM_END").as_bytes();
const ROOM: usize = 4096;

/// What a file tells the loader.
#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    needed: Vec<Text>,
    run_path: Option<Text>,
    /// Where the string table starts in the file.
    strings: usize,
    /// The bytes in an entry's value.
    width: usize,
}

/// An entry of the dynamic table whose value is an offset in the string table.
#[derive(Debug)]
struct Text {
    /// Where that value is in the file.
    place: usize,
    text: String,
}

impl Dynamic {
    /// The error says why it is no shared library.
    pub fn read(bytes: &[u8]) -> Result<Dynamic, String> {
        let dynamic = match FileKind::parse(bytes) {
            Ok(FileKind::Elf64) => read::<FileHeader64<Endianness>>(bytes),
            Ok(FileKind::Elf32) => read::<FileHeader32<Endianness>>(bytes),
            _ => return Err("it has no ELF header".to_owned()),
        };
        dynamic.map_err(|error| format!("it is damaged or cut short ({error})"))
    }

    pub fn needed(&self) -> impl Iterator<Item = &str> {
        self.needed.iter().map(|entry| entry.text.as_str())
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
        let text = || {
            Ok(Text {
                place,
                text: String::from_utf8_lossy(table.string(entry)?).into_owned(),
            })
        };
        match entry.tag {
            DT_NEEDED => dynamic.needed.push(text()?),
            DT_RUNPATH | DT_RPATH => dynamic.run_path = Some(text()?),
            DT_SONAME => dynamic.soname = Some(text()?.text),
            _ => {}
        }
    }
    Ok(dynamic)
}

/// Makes a kit's file ask the loader for `name` in place of its MPI library, and look in `folder`
/// first. It is then as if it had been linked against that library, and can be pointed at another again.
pub fn point_at(bytes: &mut [u8], name: &str, folder: &str) -> Result<(), String> {
    let dynamic = Dynamic::read(bytes)?;
    let end = bytes[dynamic.strings..]
        .windows(ROOM_END.len())
        .position(|window| window == ROOM_END);
    let (Some(start), Some(run_path)) =
        (end.and_then(|end| end.checked_sub(ROOM)), &dynamic.run_path)
    else {
        return Err("it has no room for a library's path".to_owned());
    };
    let is_fresh = run_path.text.contains(&"/".repeat(ROOM));
    let others = run_path.text.split(':').skip(usize::from(!is_fresh));
    let others = others.filter(|other| !other.is_empty() && other.len() < ROOM);
    let folders = Vec::from_iter([folder].into_iter().chain(others)).join(":");
    let mut room = format!("{folders}\0{name}\0").into_bytes();
    if room.len() > ROOM {
        return Err(format!("the path {folder} is too long"));
    }
    room.resize(ROOM, 0);

    // After the first time, the MPI library's name is the one in the room.
    let in_room = bytes[dynamic.strings + start..]
        .split(|&byte| byte == 0)
        .nth(1)
        .unwrap_or_default();
    let is_mpi = |name: &str| {
        if is_fresh {
            has_mpi_name(name)
        } else {
            name.as_bytes() == in_room
        }
    };
    let library = dynamic.needed.iter().find(|entry| is_mpi(&entry.text));
    let mut set = |entry: &Text, offset: usize| {
        bytes[entry.place..][..dynamic.width].copy_from_slice(&offset.to_ne_bytes());
    };
    set(run_path, start);
    if let Some(library) = library {
        set(library, start + folders.len() + 1);
    }
    bytes[dynamic.strings + start..][..ROOM].copy_from_slice(&room);
    Ok(())
}

/// The MPI library that a plugin needs, if its name is that of one family's: Open MPI has been
/// `libmpi.so.40` since version 3, and `.20` before, and MPICH's interface is `.12`.
pub fn needed_mpi(plugin: &Dynamic) -> Option<(String, Family)> {
    let Some(file) = plugin.needed().find(|file| has_mpi_name(file)) else {
        // One in Fortran may need only the bindings.
        return plugin
            .needed()
            .find_map(|file| match file.split_once(".so")?.0 {
                "libmpi_mpifh" | "libmpi_usempif08" => Some((file.to_owned(), Family::OpenMpi)),
                "libmpifort" | "libmpichfort" => Some((file.to_owned(), Family::Mpich)),
                _ => None,
            });
    };
    let family = match file.split_once(".so")? {
        ("libmpi_ibm", _) | ("libmpi", ".20" | ".40" | ".80") => Family::OpenMpi,
        ("libmpi", version) if version != ".12" => return None,
        _ => Family::Mpich,
    };
    Some((file.to_owned(), family))
}

/// The MPI functions and objects that a file cannot load without.
pub fn mpi_imports(bytes: &[u8]) -> BTreeSet<&str> {
    let mut names = symbols(bytes, |symbol| symbol.is_undefined() && !symbol.is_weak());
    names.retain(|name| {
        ["MPI", "PMPI", "ompi_"]
            .iter()
            .any(|start| name.starts_with(start))
    });
    names
}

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
