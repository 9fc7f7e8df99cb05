//! Looks for the tools and libraries that building a kit needs, and says what to install when one
//! is missing.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::process::ask;

/// Lines of a build's output that are longer than this are taken for command lines.
const MAX_MESSAGE_LENGTH: usize = 499;

/// Advises which package to install on each kind of distribution.
fn install(debian: &str, fedora: &str) -> String {
    format!(
        "install it: `apt install {debian}` (Debian, Ubuntu) or `dnf install {fedora}` (Fedora, RHEL)"
    )
}

/// Finds cargo on `PATH`, or where rustup puts it.
pub fn cargo() -> Result<PathBuf, String> {
    if let Ok(cargo) = which::which("cargo") {
        return Ok(cargo);
    }
    if let Some(home) = std::env::home_dir()
        && let Ok(cargo) = which::which(home.join(".cargo/bin/cargo"))
    {
        return Ok(cargo);
    }
    let advice = "cargo was not found; install Rust with rustup, or bring a kit from \
                  `mpitrial prepare --out DIR` on another machine";
    Err(advice.to_owned())
}

/// Finds the compiler that an `mpicc` wraps, or the `cc` that Rust links with.
pub fn c_compiler(name: &str) -> Result<PathBuf, String> {
    if let Ok(compiler) = which::which(name) {
        return Ok(compiler);
    }
    if name == "cc" || name == "gcc" {
        let advice = install("build-essential", "gcc");
        return Err(format!("the C compiler {name} was not found; {advice}"));
    }
    Err(format!(
        "mpicc calls {name}, which was not found; install it, or name another in OMPI_CC, \
         MPICH_CC or I_MPI_CC"
    ))
}

/// The message for a missing libclang.
pub fn install_libclang() -> String {
    format!(
        "libclang was not found; {}, or set LIBCLANG_PATH to its folder",
        install("libclang-dev", "clang-devel")
    )
}

/// Looks for libclang in the usual places only. The build itself searches further.
pub fn libclang() -> Result<PathBuf, String> {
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
        .ok_or_else(install_libclang)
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
pub(super) fn explain(output: &str) -> Option<String> {
    if mentions(output, "Unable to find libclang") || mentions(output, "'stddef.h' file not found")
    {
        return Some(install_libclang());
    }
    if mentions(output, "-lhwloc") {
        let advice = install("libhwloc-dev", "hwloc-devel");
        return Some(format!("hwloc 2 was not found; {advice}"));
    }
    if mentions(output, "spurious network error") || mentions(output, "failed to download") {
        let advice =
            "cargo cannot download crates here; bring a kit from `mpitrial prepare --out DIR`";
        return Some(advice.to_owned());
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
