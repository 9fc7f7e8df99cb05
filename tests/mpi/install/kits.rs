//! One kit for a family, pointed at the library that was asked for.

use std::path::PathBuf;
use std::process::Command;

use super::path_without;
use crate::run::header;
use crate::support::{Outcome, Sandbox, fake_mpi, needs};

const BARRIER: &str =
    "matrix = { kernel = 'barrier', mpi = 'own', transport = 'shm' }\nmeasure.rounds = 1";

fn with_table(table: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!("{BARRIER}\n[mpi.own]\n{table}"));
    sandbox.mpitrial("prepare").exits(0);
    sandbox
}

/// The library that the run's provenance names, once its ranks have confirmed it.
#[track_caller]
fn confirmed_library(sandbox: &Sandbox) -> PathBuf {
    assert_eq!(sandbox.export("point")[0]["standing.mpi"], "confirmed");
    header(sandbox)["provenance"]["mpi.own.library"]
        .as_str()
        .unwrap()
        .into()
}

fn kit_folder(sandbox: &Sandbox) -> PathBuf {
    let prepared = sandbox
        .mpitrial("prepare --suite suite.toml --mpi own")
        .exits(0)
        .stdout;
    prepared.trim().split_once(": ").unwrap().1.into()
}

/// A copy of Debian's MPICH library in a folder of the sandbox, under this name.
fn copy_mpich(sandbox: &Sandbox, name: &str) -> PathBuf {
    let debians = format!(
        "/usr/lib/{}-linux-gnu/libmpich.so.12",
        std::env::consts::ARCH
    );
    sandbox
        .write(name, std::fs::read(debians).unwrap())
        .canonicalize()
        .unwrap()
}

#[test]
fn a_further_mpi_of_a_family_costs_no_build() {
    let Some(prefix) = needs::mpi("intel") else {
        return;
    };
    let sandbox = with_table(&format!("prefix = '{}'", prefix.display()));
    std::fs::remove_dir_all(kit_folder(&sandbox)).unwrap();
    let mut run = sandbox.command("run suite.toml --out out");
    run.env(
        "PATH",
        path_without(&sandbox, &["cargo", "rust", "cc", "gcc", "mpicc"]),
    )
    .env("HOME", sandbox.path(""));
    Outcome::of(&mut run).exits(0);
    assert!(confirmed_library(&sandbox).starts_with(prefix.canonicalize().unwrap()));
}

#[test]
fn the_library_that_was_asked_for_is_loaded_whatever_it_is_called_and_the_shell_has_loaded() {
    for name in ["mine/libmpich.so.12", "mine/patched.so"] {
        let sandbox = with_table(&format!("library = '{name}'\nmpiexec = 'mpiexec.mpich'"));
        let (mine, other) = (
            copy_mpich(&sandbox, name),
            copy_mpich(&sandbox, "other/libmpich.so.12"),
        );
        let mut run = sandbox.command("run suite.toml --out out");
        Outcome::of(run.env("LD_LIBRARY_PATH", other.parent().unwrap())).exits(0);
        assert_eq!(confirmed_library(&sandbox), mine);
        std::fs::remove_dir_all(kit_folder(&sandbox)).unwrap();
    }
}

#[test]
fn a_tables_own_search_path_chooses_its_library() {
    let sandbox = with_table("mpicc = 'mpicc.mpich'\nenv.LD_LIBRARY_PATH = '${MINE}'");
    let mine = copy_mpich(&sandbox, "mine/libmpich.so.12");
    Outcome::of(
        sandbox
            .command("run suite.toml --out out")
            .env("MINE", mine.parent().unwrap()),
    )
    .exits(0);
    assert_eq!(confirmed_library(&sandbox), mine);
}

#[test]
fn a_damaged_kit_is_replaced() {
    let sandbox = with_table("mpicc = 'mpicc.mpich'");
    let kit = kit_folder(&sandbox);
    let damages = [
        (
            "libp2p.so",
            "printf damage | dd of=\"$0\" bs=1 seek=99999 conv=notrunc",
        ),
        ("mpitrial-worker", "chmod -x \"$0\""),
        ("libcollective.so", "rm \"$0\""),
        ("mpitrial-worker", "truncate -s 9999 \"$0\""),
        ("kit.json", ": >\"$0\""),
    ];
    for (name, damage) in damages {
        let whole = std::fs::read(kit.join(name)).unwrap();
        Outcome::of(Command::new("sh").args(["-c", damage]).arg(kit.join(name))).exits(0);
        sandbox
            .mpitrial("doctor")
            .says("lacks   mpich        a whole kit");
        sandbox
            .mpitrial("prepare --suite suite.toml --mpi own")
            .exits(0)
            .says("is damaged");
        assert!(std::fs::read(kit.join(name)).unwrap() == whole, "{name}");
    }
    sandbox.run("").exits(0);
}

#[test]
fn a_kit_folder_serves_its_family_and_no_other_and_its_damage_is_reported() {
    let sandbox = with_table("kit = 'kit'\nmpiexec = 'mpiexec.mpich'");
    sandbox.mpitrial("prepare --mpi mpich --out kit").exits(0);
    let mine = copy_mpich(&sandbox, "mine/libmpich.so.12");
    let run = |args: &str| {
        let mut run = sandbox.command(&format!("run suite.toml --out out {args}"));
        Outcome::of(run.env("MPITRIAL_CACHE", sandbox.path("cache")))
    };
    run("--set mpi.own.mpicc=mpicc.openmpi")
        .exits(2)
        .says("another MPI's launcher");
    run("--set mpi.own.mpicc=mpicc.openmpi --set mpi.own.mpiexec=mpiexec.openmpi")
        .exits(2)
        .says("is for the MPICH family");
    let plugin = std::fs::read(sandbox.path("kit/libp2p.so")).unwrap();
    sandbox.write("kit/libp2p.so", &plugin[..1000]);
    run("").exits(2).says("libp2p.so").says("prepare --out");
    sandbox.write("kit/libp2p.so", plugin);
    run("--set mpi.own.library=mine/libmpich.so.12").exits(0);
    assert_eq!(confirmed_library(&sandbox), mine);
}

#[test]
fn a_library_that_the_familys_kit_does_not_fit_needs_a_build_and_says_why() {
    let sandbox = with_table("prefix = 'old'");
    fake_mpi::MPICH_4.install(&sandbox, "old");
    std::fs::remove_file(sandbox.path("old/bin/mpicc")).unwrap();
    sandbox
        .run("")
        .exits(2)
        .says("does not fit")
        .says("needs MPI_")
        .says("there is no mpicc for it");
}

#[test]
#[ignore = "builds a kit"]
fn a_wrapper_that_links_a_profiler_gets_a_kit_of_its_own() {
    let sandbox = with_table("mpicc = './mpicc'\nmpiexec = 'mpiexec.mpich'");
    let root = sandbox.path("").display().to_string();
    let tracer = format!(
        "#include <mpi.h>\n#include <stdio.h>\n\
         int MPI_Finalize(void) {{ fopen(\"{root}traced\", \"w\"); return PMPI_Finalize(); }}"
    );
    let mut cc = Command::new("mpicc.mpich");
    cc.args(["-shared", "-fPIC", "-o"])
        .arg(sandbox.path("libtracer.so"))
        .arg(sandbox.write("tracer.c", tracer));
    Outcome::of(&mut cc).exits(0);
    let show = format!("mpicc.mpich -show | sed 's|-lmpich|-L{root} -ltracer &|'");
    sandbox.script(
        "mpicc",
        &format!("if [ \"$1\" = -show ]; then {show}; else exec mpicc.mpich \"$@\"; fi"),
    );

    sandbox
        .mpitrial("run suite.toml --out plain --set mpi=mpich")
        .exits(0);
    assert!(!sandbox.path("traced").exists());
    let mut run = sandbox.command("run suite.toml --out out");
    Outcome::of(run.env("CARGO_PROFILE_KIT_OPT_LEVEL", "0"))
        .exits(0)
        .says("building the kit for own, since")
        .says("ahead of the MPI");
    assert!(sandbox.path("traced").exists());
}
