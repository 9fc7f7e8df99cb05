//! `mpitrial new site`, with fake MPIs and with stand-ins for batch systems. `tests/mpi/cluster` has
//! the real Slurm and Grid Engine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Outcome, Sandbox, fake_mpi, needs};

const SUITE: &str = "matrix = { kernel = 'barrier', transport = 'shm' }";

/// A machine whose `PATH` has these scripts, and no real batch system or MPI.
fn machine(scripts: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with_suite(SUITE);
    fs::create_dir(sandbox.path("bin")).unwrap();
    for tool in ["bash", "env"] {
        let link = sandbox.path("bin").join(tool);
        symlink(which::which(tool).unwrap(), link).unwrap();
    }
    for (name, body) in scripts {
        sandbox.script(&format!("bin/{name}"), body);
    }
    sandbox
}

/// Runs `mpitrial` with these folders of the sandbox as `PATH`.
fn with_path(sandbox: &Sandbox, folders: &[&str], args: &str) -> Outcome {
    let path = std::env::join_paths(folders.iter().map(|folder| sandbox.path(folder)));
    let mut command = sandbox.command(args);
    command.env_clear().env("PATH", path.unwrap());
    command.env("MPITRIAL_CACHE", sandbox.path("cache"));
    command.env("MODULEPATH", sandbox.path("modules/core"));
    Outcome::of(&mut command)
}

/// Writes `site.toml`, and checks that it loads and has these lines.
#[track_caller]
fn assert_site_has(sandbox: &Sandbox, lines: &[&str]) -> Outcome {
    let outcome = with_path(sandbox, &["bin"], "new site site.toml").exits(0);
    let text = sandbox.read("site.toml");
    for line in lines {
        assert!(text.lines().any(|it| it == *line), "{line} in:\n{text}");
    }
    with_path(sandbox, &["bin"], "plan suite.toml --site site.toml").exits(0);
    outcome
}

#[test]
fn an_installed_mpi_is_found_again_without_the_shells_path_whatever_its_folder_is_called() {
    let sandbox = machine(&[]);
    let folder = "a \"b\" \\ ${c}";
    fake_mpi::OPEN_MPI_5.install(&sandbox, "mpi");
    fs::remove_file(sandbox.path("mpi/bin/mpicc")).unwrap();
    fs::rename(sandbox.path("mpi"), sandbox.path(folder)).unwrap();
    let path = ["bin", &format!("{folder}/bin")];
    with_path(&sandbox, &path, "new site sites/lab.toml").exits(0);
    with_path(&sandbox, &["bin"], "plan suite.toml --site lab")
        .exits(0)
        .says("${c}/bin/mpiexec");
    assert!(!sandbox.read("sites/lab.toml").contains("submit"));
}

#[test]
fn the_file_is_closed_to_others_and_is_never_overwritten() {
    let sandbox = machine(&[]);
    let new_site = "(umask 0; program=$(command -v mpitrial); PATH=$PWD/bin \"$program\" new site)";
    sandbox.shell(new_site).exits(0).says("Wrote sites/");
    let mut entries = fs::read_dir(sandbox.path("sites")).unwrap();
    let file = entries.next().unwrap().unwrap().path();
    for path in [&file, &sandbox.path("sites")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o022, 0);
    }
    fs::write(&file, "# mine").unwrap();
    sandbox.shell(new_site).exits(2).says("exists already");
    assert_eq!(fs::read_to_string(&file).unwrap(), "# mine");
}

#[test]
fn modules_are_found_behind_a_compiler_and_a_broken_one_is_passed_over() {
    let installed = fs::metadata("/etc/profile.d/modules.sh").ok();
    let Some(_) = needs::required("Environment Modules", installed) else {
        return;
    };
    let sandbox = machine(&[]);
    fake_mpi::OPEN_MPI_5.install(&sandbox, "a");
    fake_mpi::MPICH_4.install(&sandbox, "b");
    for (module, variable, folder) in [
        ("core/gcc/13", "MODULEPATH", "modules/gcc13"),
        ("gcc13/openmpi/5.0", "PATH", "a/bin"),
        ("core/mpich/4.0", "PATH", "b/bin"),
        ("core/mpich/4.1", "PATH", "nowhere"),
    ] {
        let folder = sandbox.path(folder);
        let text = format!("#%Module\nprepend-path {variable} {}\n", folder.display());
        sandbox.write(&format!("modules/{module}"), text);
    }
    let lines = [
        r#"modules = ["gcc/13", "openmpi/5.0"]"#,
        r#"modules = ["mpich/4.0"]"#,
        r#"mpi = "mpich""#,
    ];
    assert_site_has(&sandbox, &lines).says("the module mpich/4.1 is left out");
    let plan = "plan suite.toml --site site.toml --set matrix.mpi=openmpi";
    with_path(&sandbox, &["bin"], plan)
        .exits(0)
        .says("/a/bin/mpiexec");
}

#[test]
fn pbs_gives_the_queues_that_take_jobs_and_its_hosts() {
    let qstat = r#"case $1 in
        -Bf) printf 'Server: pbs\n    default_queue = entry\n' ;;
        -Qf) printf 'Queue: entry\n    queue_type = Route\n\nQueue: inner\n    from_route_only = True\n' ;;
        esac"#;
    let pbsnodes = r"printf 'gamma1[0]\n     resources_available.host = gamma1\n'";
    let sandbox = machine(&[("qstat", qstat), ("pbsnodes", pbsnodes)]);
    let lines = [
        r#"submit = "pbs""#,
        r#"partition = "entry""#,
        "[partition.entry]",
    ];
    assert_site_has(&sandbox, &lines);
    let text = sandbox.read("site.toml");
    assert!(text.contains(r#""gamma*"]"#), "{text}");
    assert!(!text.contains("inner"), "{text}");
}

#[test]
fn lsf_keeps_its_queues_when_a_later_command_fails() {
    let sandbox = machine(&[
        (
            "bqueues",
            r"printf 'QUEUE_NAME PRIO\nnormal 30\nbig.mem 20\n'",
        ),
        ("bparams", "echo 'Default Queues:  normal'"),
        ("bhosts", r#"printf 'LSF is "down"\033\r!\n' >&2; exit 255"#),
    ]);
    let lines = [
        r#"submit = "lsf""#,
        r#"partition = "normal""#,
        r#"[partition."big.mem"]"#,
    ];
    assert_site_has(&sandbox, &lines).says("`bhosts -w` exited with status 255");
}

#[test]
fn flux_wins_over_its_wrappers_for_slurm() {
    let flux = r"case $1 in getattr) echo 'delta[1-9]' ;; queue) printf 'batch*\ndebug\n' ;; esac";
    let sandbox = machine(&[("flux", flux), ("sinfo", "echo 'other*|n1'")]);
    let lines = [
        r#"submit = "flux""#,
        r#"partition = "batch""#,
        "[partition.debug]",
    ];
    assert_site_has(&sandbox, &lines);
}

#[test]
fn a_slurm_that_is_down_is_still_submitted_to_unlike_one_that_was_never_set_up() {
    let down = "echo 'Unable to contact slurm controller' >&2; exit 1";
    let sandbox = machine(&[("flux", "exit 1"), ("sinfo", down)]);
    assert_site_has(&sandbox, &[r#"submit = "slurm""#]).says("Unable to contact");

    let unset = "echo 'sinfo: fatal: Could not establish a configuration source' >&2; exit 1";
    let sandbox = machine(&[("sinfo", unset)]);
    assert_site_has(&sandbox, &[]).says("Slurm seems not to be in use");
    assert!(!sandbox.read("site.toml").contains("submit"));
}
