//! Under `umask 0`, other users can still change nothing that we run.

use std::os::unix::fs::MetadataExt;

use crate::support::Sandbox;

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().mode() & 0o777
}

#[test]
fn a_launchs_folders_are_private_and_its_run_is_not_writable_by_everyone() {
    let sandbox = Sandbox::with_suite(
        "measure.rounds = 1
        matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }
        plugin.app = { command = ['./program'], templates = ['input'], success = 'modes 700 700 umask 0000' }",
    );
    sandbox.write("input", "");
    sandbox.script(
        "program",
        r#"echo modes $(stat -c %a . "$MPITRIAL_GUARD") umask $(umask)"#,
    );
    sandbox
        .shell("umask 0; mpitrial run suite.toml --out out; mpitrial prepare --mpi mpich --out kit")
        .exits(0);
    let writable = sandbox.shell("find out kit -perm -o+w ! -type l");
    assert_eq!(writable.exits(0).stdout, "");
}

#[test]
fn a_cache_is_closed_to_others_unless_the_umask_already_keeps_them_from_writing() {
    let sandbox = Sandbox::new();
    let script = "mkdir -m 755 old shared
        (umask 0; MPITRIAL_CACHE=new/cache mpitrial doctor; MPITRIAL_CACHE=old mpitrial doctor) || true
        (umask 022; MPITRIAL_CACHE=shared mpitrial doctor) || true";
    sandbox.shell(script).exits(0);
    assert_eq!(
        ["new", "new/cache", "old", "shared"].map(|name| mode(&sandbox, name)),
        [0o700, 0o700, 0o700, 0o755]
    );
}

#[test]
fn a_cache_that_anyone_may_write_to_is_passed_over() {
    let sandbox = Sandbox::new();
    let script = "mkdir -m 777 open; TMPDIR=$PWD MPITRIAL_CACHE=open mpitrial doctor || true";
    sandbox.shell(script).says("anyone may write to it");
    assert_eq!(sandbox.path("open").read_dir().unwrap().count(), 0);
}
