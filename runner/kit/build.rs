//! Building a kit with cargo, from the sources that the command carries.

use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail, miette};

use super::files::{self, Manifest, WORKER};
use super::{Compiler, cache, prerequisites, say};
use crate::files::{cannot, hash, write_whole};
use crate::process::capture_build;

pub static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kit_sources.rs"));
pub(super) const TARGET: &str = env!("MPITRIAL_TARGET");

pub(super) static SOURCES_HASH: LazyLock<String> =
    LazyLock::new(|| hash(SOURCES.iter().flat_map(|(path, text)| [path, text])));

/// Builds the files into `folder`. `purpose` says whom they are for.
pub(super) fn build(compiler: &Compiler, folder: &Path, purpose: &str) -> Result<()> {
    let lacking = |lack: String| miette!(help = lack, "cannot build the kit for {purpose}");
    let cargo = prerequisites::cargo().map_err(lacking)?;
    compiler
        .check()
        .and_then(|()| prerequisites::c_compiler("cc"))
        .map_err(lacking)?;

    // The build would find this out too, but only after most of a minute.
    if std::env::var_os("LIBCLANG_PATH").is_some() {
        prerequisites::libclang().map_err(lacking)?;
    }

    // All MPIs share one build folder, since most of what is compiled does not depend on the MPI.
    let workshop = cache::folder()?.join("build").join(TARGET);
    fs::create_dir_all(&workshop).map_err(cannot("create", &workshop))?;
    let _alone = lock(&workshop.join("lock"))?;
    if Manifest::check(folder).is_ok() {
        return Ok(());
    }
    let time = if workshop.join("target").exists() {
        "about 20 s"
    } else {
        "about a minute"
    };
    say(&format!(
        "building the kit for {purpose}, with {} (once; {time})",
        compiler.mpicc.display()
    ));
    unpack(&workshop)?;
    let run = |args: &[&str]| {
        run_cargo(&cargo, args, &workshop, compiler)
            .map_err(|error| error.wrap_err(format!("cannot build the kit for {purpose}")))
    };

    // The bindings are not made again when MPICC changes.
    let stamp = workshop.join("built-for");
    let built_for = hash([&*compiler.mpicc.to_string_lossy(), &compiler.library.hash]);
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&built_for) {
        if workshop.join("target").exists() {
            run(&["clean", "--package", "mpi-sys"])?;
        }
        write_whole(&stamp, built_for.as_bytes())?;
    }
    run(&[
        "build",
        "--no-default-features",
        "--features",
        "worker",
        "--bin",
        WORKER,
        "--examples",
    ])?;

    let built = files::collect(|name| {
        let file = workshop
            .join(if name == WORKER {
                "target/kit"
            } else {
                "target/kit/examples"
            })
            .join(name);
        fs::read(&file).map_err(cannot("read", &file))
    });
    files::write(folder, &built?)?;
    Manifest::write(folder, None)
}

fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).map_err(cannot("write", path))?;
    if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        say("waiting for another mpitrial, which is building a kit");
        file.lock().map_err(cannot("lock", path))?;
    }
    Ok(file)
}

/// Writes only the files that differ, so that cargo builds only what they touch.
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

/// The plugins are examples, for which cargo would build the tests' dependencies too. And without a
/// `[workspace]` of its own, it would take the kit for a member of any workspace above the cache.
fn kit_manifest(package: &str) -> String {
    let tables = package
        .split("\n[")
        .filter(|table| !table.starts_with("dev-dependencies"));
    tables.collect::<Vec<_>>().join("\n[") + "\n[workspace]\n"
}

fn run_cargo(cargo: &Path, args: &[&str], workshop: &Path, compiler: &Compiler) -> Result<()> {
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
        .current_dir(workshop);
    // The first two would win over MPICC.
    for name in [
        "MPI_PKG_CONFIG",
        "CRAY_MPICH_DIR",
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
        let inherited = std::env::var_os("LIBRARY_PATH");
        let folders = inherited
            .iter()
            .flat_map(std::env::split_paths)
            .chain([folder.clone()]);
        command.env(
            "LIBRARY_PATH",
            std::env::join_paths(folders).into_diagnostic()?,
        );
    }
    let interposed = compiler
        .library_folders
        .iter()
        .filter(|_| compiler.interposes);
    command.env(
        "MPITRIAL_KIT_RPATH",
        std::env::join_paths(interposed.chain(&hwloc)).into_diagnostic()?,
    );
    command.env("MPICC", &compiler.mpicc);

    let outcome =
        capture_build(&mut command, Duration::from_secs(3600)).map_err(cannot("start", cargo))?;
    if outcome.ending.success() {
        return Ok(());
    }
    let (output, log) = (outcome.stderr.text(), workshop.join("build.log"));
    write_whole(&log, output.as_bytes())?;
    let cause = prerequisites::explain(&output).unwrap_or_else(|| {
        format!(
            "cargo {}:\n{}",
            outcome.ending.describe(),
            outcome.stderr.tail(20)
        )
    });
    bail!("{cause}\nall of cargo's output is in {}", log.display())
}
