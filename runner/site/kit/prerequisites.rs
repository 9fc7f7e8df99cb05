//! Looks for the tools and libraries that building a kit needs, and says what to install when one
//! is missing.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::process::ask;
use crate::site::mpi;
use crate::site::tables::Language;

/// Lines of a build's output that are longer than this are taken for command lines.
const MAX_MESSAGE_LENGTH: usize = 499;

/// Something that a build needs and this machine lacks. Its text says how to get it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Missing {
    #[error(
        "cargo was not found; install Rust with rustup, or bring a kit from \
         `mpitrial prepare --out DIR` on another machine"
    )]
    Cargo,
    #[error("the C compiler {0} was not found; {advice}", advice = install("build-essential", "gcc"))]
    SystemCompiler(String),
    #[error(
        "mpicc calls {0}, which was not found; install it, or name another in {variables}",
        variables = c_compiler_variables()
    )]
    WrappedCompiler(String),
    #[error(
        "{} finds no mpi.h, which is in its MPI's development package; {how_to_install}",
        mpicc.display()
    )]
    MpiHeader {
        mpicc: PathBuf,
        how_to_install: &'static str,
    },
    #[error(
        "libclang was not found; {}, or set LIBCLANG_PATH to its folder",
        install("libclang-dev", "clang-devel")
    )]
    Libclang,
    #[error("hwloc 2 was not found; {}", install("libhwloc-dev", "hwloc-devel"))]
    Hwloc,
    #[error("cargo cannot download crates here; bring a kit from `mpitrial prepare --out DIR`")]
    Network,
}

/// Lists the variables that choose the compiler behind an `mpicc`, as `A, B or C`.
fn c_compiler_variables() -> String {
    let mut names: Vec<&str> = mpi::ALL
        .iter()
        .filter_map(|flavour| flavour.compiler_variable(Language::C))
        .collect();
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

/// Advises which package to install on each kind of distribution.
fn install(debian: &str, fedora: &str) -> String {
    format!(
        "install it: `apt install {debian}` (Debian, Ubuntu) or `dnf install {fedora}` (Fedora, RHEL)"
    )
}

/// Finds cargo on `PATH`, or where rustup puts it.
pub fn cargo() -> Result<PathBuf, Missing> {
    if let Ok(cargo) = which::which("cargo") {
        return Ok(cargo);
    }
    if let Some(home) = std::env::home_dir()
        && let Ok(cargo) = which::which(home.join(".cargo/bin/cargo"))
    {
        return Ok(cargo);
    }
    Err(Missing::Cargo)
}

/// Finds the compiler that an `mpicc` wraps, or the `cc` that Rust links with.
pub fn c_compiler(name: &str) -> Result<PathBuf, Missing> {
    if let Ok(compiler) = which::which(name) {
        return Ok(compiler);
    }
    if name == "cc" || name == "gcc" {
        return Err(Missing::SystemCompiler(name.to_owned()));
    }
    Err(Missing::WrappedCompiler(name.to_owned()))
}

/// Looks for libclang in the usual places only. The build itself searches further.
pub fn libclang() -> Result<PathBuf, Missing> {
    let folders = match std::env::var_os("LIBCLANG_PATH") {
        Some(path) => vec![path.into()],
        None => usual_libclang_folders(),
    };
    for folder in &folders {
        if let Some(file) = entries(folder).find(|file| is_libclang(file)) {
            return Ok(file);
        }
    }
    // `LIBCLANG_PATH` may name the file itself.
    folders
        .into_iter()
        .find(|path| is_libclang(path))
        .ok_or(Missing::Libclang)
}

fn usual_libclang_folders() -> Vec<PathBuf> {
    const ROOTS: [&str; 4] = ["/usr/lib", "/usr/lib64", "/usr/local", "/usr/local/lib"];
    let mut folders = Vec::new();
    for root in ROOTS {
        for entry in entries(Path::new(root)) {
            if name_starts_with(&entry, "llvm") {
                folders.push(entry.join("lib"));
            }
        }
    }
    folders.extend(ROOTS.map(PathBuf::from));
    folders
}

/// The paths in a folder. A folder that cannot be read has none.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

fn is_libclang(file: &Path) -> bool {
    (name_starts_with(file, "libclang.so") || name_starts_with(file, "libclang-"))
        && !name_starts_with(file, "libclang-cpp")
        && file.exists()
}

/// The folder of hwloc's library, if it is not one that the linker searches anyway.
pub fn hwloc_folder() -> Option<PathBuf> {
    let flags = ask(Command::new("pkg-config").args(["--libs-only-L", "hwloc"]))?;
    shlex::split(&flags)?
        .first()?
        .strip_prefix("-L")
        .map(PathBuf::from)
}

/// Says what is missing, if a failed build's output shows that.
pub(super) fn explain(output: &str) -> Option<Missing> {
    if mentions(output, "Unable to find libclang") || mentions(output, "'stddef.h' file not found")
    {
        return Some(Missing::Libclang);
    }
    if mentions(output, "-lhwloc") {
        return Some(Missing::Hwloc);
    }
    if mentions(output, "spurious network error") || mentions(output, "failed to download") {
        return Some(Missing::Network);
    }
    None
}

/// Whether a message in a build's output has this text. The linker's command line does not count,
/// since it names every library, found or not.
fn mentions(output: &str, text: &str) -> bool {
    output
        .lines()
        .filter(|line| line.len() <= MAX_MESSAGE_LENGTH || line.contains("libclang"))
        .any(|line| line.contains(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_builds_output_shows_what_is_missing() {
        assert_eq!(
            explain("Unable to find libclang: none"),
            Some(Missing::Libclang)
        );
        assert_eq!(explain("ld: cannot find -lhwloc"), Some(Missing::Hwloc));
        assert_eq!(
            explain("error: failed to download `mpi`"),
            Some(Missing::Network)
        );
    }

    #[test]
    fn a_library_on_the_linkers_command_line_is_not_taken_for_missing() {
        let command_line = format!("cc {} -lhwloc", "object.o ".repeat(100));
        assert_eq!(explain(&command_line), None);
    }
}
