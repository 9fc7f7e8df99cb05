//! Looking at a library without loading it.

use object::elf::{DT_NEEDED, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, FileKind};

use crate::model::Family;

/// The MPI library that a shared library needs, if any. The error says why it is no such library.
pub fn needed_mpi(bytes: &[u8]) -> Result<Option<(String, Family)>, String> {
    let needed = match FileKind::parse(bytes) {
        Ok(FileKind::Elf64) => needed::<FileHeader64<Endianness>>(bytes),
        Ok(FileKind::Elf32) => needed::<FileHeader32<Endianness>>(bytes),
        _ => return Err("it has no ELF header".to_owned()),
    };
    let needed = needed.map_err(|error| format!("it is damaged or cut short ({error})"))?;
    Ok(needed.into_iter().find_map(|name| family_of(&name).map(|family| (name, family))))
}

fn needed<H: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> object::Result<Vec<String>> {
    let header = H::parse(bytes)?;
    let endian = header.endian()?;
    let table = header.sections(endian, bytes)?.dynamic_table(endian, bytes)?;
    let names = table.iter().filter(|entry| entry.tag == DT_NEEDED).map(|entry| table.string(entry));
    names.map(|name| Ok(String::from_utf8_lossy(name?).into_owned())).collect()
}

/// Open MPI has been `libmpi.so.40` since version 3, and `.20` before. MPICH's interface is `.12`.
fn family_of(file: &str) -> Option<Family> {
    let (name, version) = file.strip_prefix("lib")?.split_once(".so")?;
    match (name, version) {
        ("mpi_ibm", _) | ("mpi", ".20" | ".40" | ".80") => Some(Family::OpenMpi),
        ("mpi", ".12") => Some(Family::Mpich),
        ("mpi", _) => None,
        _ => super::compiler::is_mpi_library(name).then_some(Family::Mpich),
    }
}
