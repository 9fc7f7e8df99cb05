//! Machines that lack something, and a command that has left its checkout.

mod kits;
mod umask;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, Sandbox, cache, checkout};

/// A `PATH` with all that the real one has, but for programs whose names start with one of these.
pub fn path_without(sandbox: &Sandbox, starts: &[&str]) -> PathBuf {
    let folder = sandbox.path("bin");
    std::fs::create_dir(&folder).unwrap();
    let real = std::env::var_os("PATH").unwrap();
    for entry in std::env::split_paths(&real)
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten()
    {
        if !starts
            .iter()
            .any(|start| entry.file_name().to_string_lossy().starts_with(start))
        {
            // The first of a name wins, as on the real one.
            let _ = std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()));
        }
    }
    folder
}

#[test]
fn without_an_mpi_the_message_says_what_to_install() {
    let sandbox = Sandbox::new();
    let path = path_without(&sandbox, &["mpi"]);
    for (args, code) in [("run", 3), ("prepare --mpi default", 2), ("doctor", 0)] {
        Outcome::of(sandbox.command(args).env("PATH", &path))
            .exits(code)
            .says("apt install openmpi-bin libopenmpi-dev");
    }
}

#[test]
fn without_a_compiler_the_message_says_what_to_install() {
    for (lacking, advice) in [
        (&["cc", "gcc"][..], "apt install build-essential"),
        (&["cargo"], "install Rust"),
    ] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.command("run");
        run.env("PATH", path_without(&sandbox, lacking))
            .env("HOME", sandbox.path(""))
            .env_remove("MPITRIAL_CACHE")
            .env_remove("XDG_CACHE_HOME");
        Outcome::of(&mut run).exits(2).says(advice);
    }
}

#[test]
fn without_libclang_the_message_says_what_to_install() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command("run");
    run.env("LIBCLANG_PATH", sandbox.path(""))
        .env("MPITRIAL_CACHE", sandbox.path("cache"));
    Outcome::of(&mut run)
        .exits(2)
        .says("apt install libclang-dev");
}

#[test]
fn a_prepared_kit_runs_after_a_move_with_no_compiler_and_no_cache() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'shipped' }\nmpi.shipped.kit = 'moved'",
    );
    sandbox.mpitrial("prepare --mpi mpich --out kit").exits(0);
    std::fs::rename(sandbox.path("kit"), sandbox.path("moved")).unwrap();
    let mut run = sandbox.command("run suite.toml --out out --rounds 1");
    run.env(
        "PATH",
        path_without(&sandbox, &["cargo", "rust", "cc", "gcc", "mpicc"]),
    )
    .env("MPITRIAL_CACHE", sandbox.path("cache"));
    Outcome::of(&mut run).exits(0);
    assert!(sandbox.export("point")[0]["status"] == "ok" && !sandbox.path("cache").exists());
}

/// Copies the crates that cargo has compiled in one folder to another, but none of our own.
fn copy_compiled_crates(from: &Path, to: &Path) {
    let script = r#"mkdir -p "$1" && cd "$0" &&
        tar --format=posix --exclude='*mpitrial*' --exclude='*.rcgu.o' --exclude='deps/offline-*' \
            --exclude='deps/mpi-????????????????' -cf - .fingerprint build deps | tar -C "$1" -xf -"#;
    Outcome::of(Command::new("sh").args(["-c", script]).args([from, to])).exits(0);
}

/// Installs the command into the sandbox, with a script that finds a copy of the checkout in `source`.
fn install(sandbox: &Sandbox, script: &str) {
    let command = Path::new(env!("CARGO_BIN_EXE_mpitrial"));
    let target = sandbox.path("target");
    copy_compiled_crates(command.parent().unwrap(), &target.join("debug"));
    let copy = r#"mkdir source && (cd "$0" && git ls-files -z --cached --others --exclude-standard | tar --null -T - --ignore-failed-read -cf -) | tar -C source -xf -"#;
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("{copy}\n{script}\nrm -rf source target")])
        .arg(checkout())
        .current_dir(sandbox.path(""))
        .env("CARGO_TARGET_DIR", target)
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INSTALL_ROOT", sandbox.path("installed"));
    Outcome::of(&mut shell).exits(0);
}

/// Calls the command that is installed in the sandbox, which has a cache of its own.
fn call_installed(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    let mut command = Command::new(sandbox.path("installed/bin/mpitrial"));
    command
        .args(args)
        .current_dir(sandbox.path(""))
        .env("CARGO_PROFILE_KIT_OPT_LEVEL", "0")
        .env("MPITRIAL_CACHE", sandbox.path("cache"));
    Outcome::of(&mut command)
}

/// Installs the command, deletes everything else, and has the command build a kit from the sources
/// that it carries. Only other people's crates are compiled already.
fn install_with_kit(sandbox: &Sandbox, script: &str) {
    install(sandbox, script);
    for workspace in cache().join("build").read_dir().unwrap() {
        let compiled = workspace.unwrap().path().join("target/kit");
        let within_cache = compiled.strip_prefix(cache()).unwrap();
        copy_compiled_crates(&compiled, &sandbox.path("cache").join(within_cache));
    }
    call_installed(sandbox, &["prepare", "--mpi", "default"])
        .exits(0)
        .says("building the kit");
}

const FROM_GIT: &str = r#"name=mpitrial-install-test-$$ && mv source "$name"
    (cd "$name" && git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm copy)
    cargo install --debug --locked --git "file://$PWD/$name" mpitrial
    rm -rf "$name" "${CARGO_HOME:-$HOME/.cargo}"/git/*/"$name"-*"#;

const FROM_THE_PACKAGED_CRATE: &str = r#"(cd source && cargo package --no-verify --locked)
    rm -rf source && mkdir source && tar -C source --strip-components=1 -xzf "$CARGO_TARGET_DIR"/package/mpitrial-*.crate
    cargo install --debug --locked --path source"#;

#[test]
#[ignore = "builds the command and a kit twice"]
fn installed_from_git_or_from_the_packaged_crate_it_runs_with_the_checkout_gone() {
    let (from_git, from_crate) = (Sandbox::new(), Sandbox::new());
    from_git.mpitrial("prepare --mpi default").exits(0);
    // Each build keeps little more than one core busy, so they run side by side.
    std::thread::scope(|threads| {
        threads.spawn(|| install_with_kit(&from_git, FROM_GIT));
        threads.spawn(|| install_with_kit(&from_crate, FROM_THE_PACKAGED_CRATE));
    });
    for sandbox in [from_git, from_crate] {
        call_installed(&sandbox, &["run", "quick", "--rounds", "1"])
            .exits(0)
            .says("report.html");
    }
}
