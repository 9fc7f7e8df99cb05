//! Building a kit with cargo, from the sources that the command carries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use miette::{IntoDiagnostic, Report, Result, bail, miette};

use super::files::{self, Manifest, WORKER};
use super::prerequisites::Missing;
use super::{Compiler, cache, prerequisites, say};
use crate::base::files::{cannot, hash, write_whole};
use crate::base::process::capture_build;
use crate::site::mpi;

/// The path and text of each file that a kit is built from.
pub static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kit_sources.rs"));
pub(super) const TARGET: &str = env!("MPITRIAL_TARGET");

/// The value of `MPITRIAL_BUILD_PORTABLE` that gives a kit the command's own back end.
const PORTABLE: &str = if cfg!(portable) { "1" } else { "0" };

/// Identifies the version of the sources and their back end, so that other kits are not used.
pub(super) static SOURCES_HASH: LazyLock<String> = LazyLock::new(|| {
    let sources = SOURCES.iter().flat_map(|(path, text)| [path, text]);
    hash(sources.chain([&PORTABLE]))
});

const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);

/// Builds a kit's files into `folder`. `purpose` names the MPI or family in messages.
pub(super) fn build(compiler: &Compiler, folder: &Path, purpose: &str) -> Result<()> {
    let cargo = check_prerequisites(compiler).map_err(|lack| {
        miette!(
            help = lack.to_string(),
            "cannot build the kit for {purpose}"
        )
    })?;

    // All MPIs share one build folder, since most of what is compiled does not depend on the MPI.
    let workspace = cache::folder()?.join("build").join(TARGET);
    fs::create_dir_all(&workspace).map_err(cannot("create", &workspace))?;
    let _lock = lock(&workspace.join("lock"))?;
    if Manifest::check(folder).is_ok() {
        return Ok(());
    }
    let time = if workspace.join("target").exists() {
        "about 20 s"
    } else {
        "about a minute"
    };
    say(&format!(
        "building the kit for {purpose}, with {} (once; {time})",
        compiler.mpicc.display()
    ));
    unpack(&workspace)?;
    let explain = |error: Report| error.wrap_err(format!("cannot build the kit for {purpose}"));

    // Cargo does not make the MPI bindings again when MPICC changes, so they are removed.
    let stamp = workspace.join("built-for");
    let built_for = hash([&*compiler.mpicc.to_string_lossy(), &compiler.library.hash]);
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&built_for) {
        if workspace.join("target").exists() {
            let args = ["clean", "--package", "mpi-sys"];
            run_cargo(&cargo, &args, &workspace, compiler).map_err(explain)?;
        }
        write_whole(&stamp, built_for.as_bytes())?;
    }
    let args = [
        "build",
        "--no-default-features",
        "--features",
        "worker",
        "--bin",
        WORKER,
        "--examples",
    ];
    run_cargo(&cargo, &args, &workspace, compiler).map_err(explain)?;

    let built = files::collect(|name| read_built(&workspace, name))?;
    files::write(folder, &built)?;
    Manifest::write(folder, None)
}

/// Checks the tools that a build needs, and returns cargo's path. The error says what to install.
fn check_prerequisites(compiler: &Compiler) -> Result<PathBuf, Missing> {
    let cargo = prerequisites::cargo()?;
    compiler.check()?;
    prerequisites::c_compiler("cc")?;
    // The build would notice a wrong path too, but only after most of a minute.
    if std::env::var_os("LIBCLANG_PATH").is_some() {
        prerequisites::libclang()?;
    }
    Ok(cargo)
}

/// Reads the worker or a library from where cargo has put it.
fn read_built(workspace: &Path, name: &str) -> Result<Vec<u8>> {
    let folder = if name == WORKER {
        "target/kit"
    } else {
        "target/kit/examples"
    };
    let file = workspace.join(folder).join(name);
    fs::read(&file).map_err(cannot("read", &file))
}

fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).map_err(cannot("write", path))?;
    if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        say("waiting for another mpitrial, which is building a kit");
        file.lock().map_err(cannot("lock", path))?;
    }
    Ok(file)
}

/// Writes the sources into a folder. Unchanged files are left alone, so that cargo rebuilds little.
fn unpack(folder: &Path) -> Result<()> {
    for (name, text) in SOURCES {
        let text = if *name == "Cargo.toml" {
            kit_manifest(text)
        } else {
            text.to_string()
        };
        let path = folder.join(name);
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            write_whole(&path, text.as_bytes())?;
        }
    }
    Ok(())
}

/// Adapts our `Cargo.toml` for a kit. The tests' dependencies are removed, since the plugins are
/// examples, for which cargo would build those too. A `[workspace]` is added, or else cargo would
/// take the kit for a member of any workspace above the cache.
fn kit_manifest(package: &str) -> String {
    let tables = package
        .split("\n[")
        .filter(|table| !table.starts_with("dev-dependencies"));
    tables.collect::<Vec<_>>().join("\n[") + "\n[workspace]\n"
}

/// Composes a cargo command that builds against this compiler's MPI, and no other.
fn cargo_command(
    cargo: &Path,
    args: &[&str],
    workspace: &Path,
    compiler: &Compiler,
) -> Result<Command> {
    let mut command = compiler.command(cargo);
    command
        .args(args)
        .args([
            "--profile",
            "kit",
            "--target-dir",
            "target",
            "--color",
            "never",
        ])
        .current_dir(workspace);
    for flavour in mpi::ALL {
        for name in flavour.variables_overriding_mpicc() {
            command.env_remove(name);
        }
    }
    // `MPI_PKG_CONFIG` would win over `MPICC` too.
    for name in [
        "MPI_PKG_CONFIG",
        "CARGO_BUILD_TARGET",
        "CARGO_BUILD_BUILD_DIR",
        "CARGO_MAKEFLAGS",
    ] {
        command.env_remove(name);
    }
    // hwloc's `-L` would come before the MPI's, and a system's libmpi would be linked in its place.
    let hwloc = prerequisites::hwloc_folder();
    command.env("HWLOC_NO_PKG_CONFIG", "1");
    if let Some(folder) = &hwloc {
        let mut folders = compiler.env.folders("LIBRARY_PATH");
        folders.push(folder.clone());
        let library_path = std::env::join_paths(folders).into_diagnostic()?;
        command.env("LIBRARY_PATH", library_path);
    }
    let mut run_folders = Vec::new();
    if compiler.interposes {
        run_folders.extend(&compiler.library_folders);
    }
    run_folders.extend(&hwloc);
    let run_path = std::env::join_paths(run_folders).into_diagnostic()?;
    command.env("MPITRIAL_KIT_RPATH", run_path);
    command.env("MPITRIAL_BUILD_PORTABLE", PORTABLE);
    command.env("MPICC", &compiler.mpicc);
    Ok(command)
}

/// Runs cargo. If it fails, its output is saved, and the error names the likely cause.
fn run_cargo(cargo: &Path, args: &[&str], workspace: &Path, compiler: &Compiler) -> Result<()> {
    let mut command = cargo_command(cargo, args, workspace, compiler)?;
    let outcome = capture_build(&mut command, BUILD_TIMEOUT).map_err(cannot("start", cargo))?;
    if outcome.ending.success() {
        return Ok(());
    }
    let output = outcome.stderr.text();
    let log = workspace.join("build.log");
    write_whole(&log, output.as_bytes())?;
    let cause = match prerequisites::explain(&output) {
        Some(missing) => missing.to_string(),
        None => format!(
            "cargo {}:\n{}",
            outcome.ending.describe(),
            outcome.stderr.tail(20)
        ),
    };
    bail!("{cause}\nall of cargo's output is in {}", log.display())
}
