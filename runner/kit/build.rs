//! Building a kit with cargo, from the sources that the command carries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail, miette};

use super::{CATALOG, Compiler, MANIFEST, Manifest, Mpi, WORKER, cache, prerequisites};
use crate::files::{cannot, hash, write_whole};
use crate::process::{ask, capture};

pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kit_sources.rs"));
const TARGET: &str = env!("MPITRIAL_TARGET");

pub(super) static SOURCES_HASH: LazyLock<String> =
    LazyLock::new(|| hash(SOURCES.iter().flat_map(|(path, text)| [path, text])));

static REPORTER: OnceLock<fn(&str)> = OnceLock::new();

/// A build takes long, and starts wherever a kit is first needed. This names who tells the user.
pub fn report_builds(reporter: fn(&str)) {
    REPORTER.get_or_init(|| reporter);
}

fn say(message: &str) {
    if let Some(report) = REPORTER.get() {
        report(message);
    }
}

/// A kit is good for one set of sources, one target and one library, at one path and to the byte.
pub(super) fn folder_for(compiler: &Compiler) -> Result<PathBuf> {
    Ok(cache::folder()?.join("kits").join(format!(
        "{}-{}",
        compiler.flavour.about().name,
        &identity(compiler, &SOURCES_HASH)[..16]
    )))
}

fn identity(compiler: &Compiler, sources: &str) -> String {
    hash([sources, TARGET, &compiler.library.to_string_lossy(), &compiler.library_hash])
}

pub(super) fn build(mpi: &Mpi, compiler: &Compiler) -> Result<()> {
    let lacking = |lack: String| miette!(help = lack, "cannot build the kit for {}", mpi.name);
    let cargo = prerequisites::cargo().map_err(lacking)?;
    for name in [compiler.cc.as_str(), "cc"] {
        prerequisites::c_compiler(name).map_err(lacking)?;
    }

    // The build would find this out too, but only after most of a minute.
    if std::env::var_os("LIBCLANG_PATH").is_some() {
        prerequisites::libclang().map_err(lacking)?;
    }

    // All MPIs share one build folder, since most of what is compiled does not depend on the MPI.
    let workshop = cache::folder()?.join("build").join(TARGET);
    cache::create(&workshop)?;
    let _alone = lock(&workshop.join("lock"))?;
    if mpi.kit.is_built() {
        return Ok(());
    }
    let time = if workshop.join("target").exists() { "about 20 s" } else { "about a minute" };
    say(&format!("building the kit for {} with {} (once; {time})", mpi.name, compiler.mpicc.display()));
    unpack(&workshop)?;
    let run = |args: &[&str]| {
        run_cargo(&cargo, args, &workshop, compiler)
            .map_err(|error| error.wrap_err(format!("cannot build the kit for {}", mpi.name)))
    };

    // The bindings are not made again when MPICC changes.
    let (stamp, built_for) = (workshop.join("built-for"), identity(compiler, ""));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&built_for) {
        if workshop.join("target").exists() {
            run(&["clean", "--package", "mpi-sys"])?;
        }
        write_whole(&stamp, built_for.as_bytes())?;
    }
    run(&["build", "--no-default-features", "--features", "worker", "--bin", WORKER, "--examples"])?;

    let (built, kit) = (workshop.join("target").join("kit"), &mpi.kit);
    cache::create(&kit.folder)?;
    cache::install(&built.join(WORKER), &kit.worker())?;
    for plugin in CATALOG.iter() {
        cache::install(&built.join(format!("examples/lib{}.so", plugin.name)), &kit.bundled(&plugin.name))?;
    }
    write_whole(&kit.folder.join(MANIFEST), &serde_json::to_vec(&manifest(mpi, compiler)?).into_diagnostic()?)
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
        let text = if *name == "Cargo.toml" { kit_manifest(text) } else { text.to_string() };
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
    let tables = package.split("\n[").filter(|table| !table.starts_with("dev-dependencies"));
    tables.collect::<Vec<_>>().join("\n[") + "\n[workspace]\n"
}

fn run_cargo(cargo: &Path, args: &[&str], workshop: &Path, compiler: &Compiler) -> Result<()> {
    let mut command = Command::new(cargo);
    command
        .args(args)
        .args(["--profile", "kit", "--target-dir", "target", "--color", "never"])
        .current_dir(workshop);
    // The first two would win over MPICC.
    for name in
        ["MPI_PKG_CONFIG", "CRAY_MPICH_DIR", "CARGO_BUILD_TARGET", "CARGO_BUILD_BUILD_DIR", "CARGO_MAKEFLAGS"]
    {
        command.env_remove(name);
    }
    // hwloc's `-L` would come before the MPI's, and a system's libmpi would be linked in its place.
    let hwloc = prerequisites::hwloc_folder();
    command.env("HWLOC_NO_PKG_CONFIG", "1");
    if let Some(folder) = &hwloc {
        let inherited = std::env::var_os("LIBRARY_PATH");
        let folders = inherited.iter().flat_map(std::env::split_paths).chain([folder.clone()]);
        command.env("LIBRARY_PATH", std::env::join_paths(folders).into_diagnostic()?);
    }
    command.env(
        "MPITRIAL_RPATH",
        std::env::join_paths(compiler.run_path().chain(hwloc.as_deref())).into_diagnostic()?,
    );
    command.env("MPICC", &compiler.mpicc).envs(compiler.env.clone());

    let outcome = capture(&mut command, Duration::from_secs(3600)).map_err(cannot("start", cargo))?;
    if outcome.ending.success() {
        return Ok(());
    }
    let (output, log) = (outcome.stderr.text(), workshop.join("build.log"));
    write_whole(&log, output.as_bytes())?;
    let cause = prerequisites::explain(&output)
        .unwrap_or_else(|| format!("cargo {}:\n{}", outcome.ending.describe(), outcome.stderr.tail(20)));
    bail!("{cause}\nall of cargo's output is in {}", log.display())
}

fn manifest(mpi: &Mpi, compiler: &Compiler) -> Result<Manifest> {
    let mut library = mpi.ask_library()?;
    // By content, since some packages hold copies of a library where others hold links.
    if mpi.env().next().is_none() && cache::hash_library(Path::new(&library.path))? != compiler.library_hash {
        bail!(
            help = "take the other MPI's folder out of LD_LIBRARY_PATH",
            "the kit for {} was built against {}, but loads {}",
            mpi.name,
            compiler.library.display(),
            library.path
        );
    }
    library.variables.extend(launcher_variables(compiler));
    library.variables.sort();
    library.variables.dedup();
    let (sources, target) = (SOURCES_HASH.clone(), TARGET.to_owned());
    Ok(Manifest {
        sources,
        target,
        flavour: mpi.flavour.about().name.to_owned(),
        major_version: mpi.major_version,
        mpiexec: mpi.mpiexec.clone(),
        library,
    })
}

/// A rank knows the library's parameters; those of the launcher are listed by its own tools.
fn launcher_variables(compiler: &Compiler) -> Vec<String> {
    let list = |tool| {
        ask(Command::new(compiler.mpicc.with_file_name(tool))
            .args(["--all", "--parsable"])
            .envs(compiler.env.clone()))
    };
    let listings = Vec::from_iter(compiler.flavour.about().parameters.launcher_tools.iter().filter_map(list));
    let name = |line: &str| Some(line.split_once(":param:")?.1.split(':').next()?.to_owned());
    listings.iter().flat_map(|listing| listing.lines().filter_map(name)).collect()
}
