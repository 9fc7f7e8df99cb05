//! What building a kit needs, and what to install when it is missing.

use std::path::PathBuf;
use std::process::Command;

use crate::process::ask;

fn install(debian: &str, fedora: &str) -> String {
    format!(
        "install it: `apt install {debian}` (Debian, Ubuntu) or `dnf install {fedora}` (Fedora, RHEL)"
    )
}

pub fn cargo() -> Result<PathBuf, String> {
    let usual = std::env::home_dir().map(|home| home.join(".cargo/bin/cargo"));
    which::which("cargo").ok().or_else(|| which::which(usual?).ok()).ok_or_else(|| {
        "cargo was not found; install Rust with rustup, or bring a kit from `mpitrial prepare --out DIR` on another machine".to_owned()
    })
}

/// `name` is the compiler that an `mpicc` wraps, or the `cc` that Rust links with.
pub fn c_compiler(name: &str) -> Result<PathBuf, String> {
    which::which(name).map_err(|_| match name {
        "cc" | "gcc" => format!("the C compiler {name} was not found; {}", install("build-essential", "gcc")),
        _ => format!("mpicc calls {name}, which was not found; install it, or name another in OMPI_CC, MPICH_CC or I_MPI_CC"),
    })
}

pub fn install_libclang() -> String {
    format!(
        "libclang was not found; {}, or set LIBCLANG_PATH to its folder",
        install("libclang-dev", "clang-devel")
    )
}

/// A quick look in the usual places. The build itself searches further.
pub fn libclang() -> Result<PathBuf, String> {
    let inside = |folder: PathBuf| {
        std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let named = |path: &PathBuf, prefix| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(prefix))
    };
    let folders: Vec<PathBuf> = match std::env::var_os("LIBCLANG_PATH") {
        Some(path) => vec![path.into()],
        None => {
            let roots =
                ["/usr/lib", "/usr/lib64", "/usr/local", "/usr/local/lib"].map(PathBuf::from);
            let llvm = roots
                .iter()
                .cloned()
                .flat_map(inside)
                .filter(|path| named(path, "llvm"))
                .map(|path| path.join("lib"));
            llvm.chain(roots.clone()).collect()
        }
    };
    let mut files = folders
        .iter()
        .cloned()
        .flat_map(inside)
        .chain(folders.clone());
    files
        .find(|file| {
            (named(file, "libclang.so") || named(file, "libclang-"))
                && !named(file, "libclang-cpp")
                && file.exists()
        })
        .ok_or_else(install_libclang)
}

/// The folder of hwloc's library, if it is not one that the linker searches anyway.
pub fn hwloc_folder() -> Option<PathBuf> {
    let flags = ask(Command::new("pkg-config").args(["--libs-only-L", "hwloc"]))?;
    shlex::split(&flags)?
        .first()?
        .strip_prefix("-L")
        .map(PathBuf::from)
}

/// What a failed build's output says is missing.
pub(super) fn explain(output: &str) -> Option<String> {
    let causes = [
        ("Unable to find libclang", install_libclang()),
        ("'stddef.h' file not found", install_libclang()),
        (
            "-lhwloc",
            format!(
                "hwloc 2 was not found; {}",
                install("libhwloc-dev", "hwloc-devel")
            ),
        ),
        (
            "spurious network error",
            "cargo cannot download crates here; bring a kit from `mpitrial prepare --out DIR`"
                .to_owned(),
        ),
        (
            "failed to download",
            "cargo cannot download crates here; bring a kit from `mpitrial prepare --out DIR`"
                .to_owned(),
        ),
    ];
    // The linker's own command line names every library, found or not.
    let lines = || {
        output
            .lines()
            .filter(|line| line.len() < 500 || line.contains("libclang"))
    };
    causes
        .into_iter()
        .find(|(sign, _)| lines().any(|line| line.contains(sign)))
        .map(|(_, cause)| cause)
}
