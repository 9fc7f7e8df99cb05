//! Which MPI a name, a table or an environment comes to. Nothing is launched.

use std::os::unix::fs::symlink;

use crate::support::{Outcome, Sandbox, fake_mpi, needs};

/// A sandbox with MPIs that have no compiler, in folders that say nothing of them.
fn with_mpis(table: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "matrix = {{ kernel = 'barrier', mpi = 'site', transport = 'shm' }}\n[mpi.site]\n{table}"
    ));
    for (folder, mpi) in [
        ("a", fake_mpi::OPEN_MPI_4),
        ("b", fake_mpi::OPEN_MPI_5),
        ("c", fake_mpi::INTEL),
    ] {
        mpi.install(&sandbox, folder);
        std::fs::remove_file(sandbox.path(folder).join("bin/mpicc")).unwrap();
    }
    sandbox
}

/// In the variables' values, `@` is the sandbox.
fn plan(sandbox: &Sandbox, env: &[(&str, &str)]) -> Outcome {
    let root = sandbox.path("").display().to_string();
    let mut command = sandbox.command("plan suite.toml");
    command
        .env_remove("CONDA_PREFIX")
        .env_remove("I_MPI_ROOT")
        .env("MPITRIAL_CACHE", sandbox.path("cache"));
    Outcome::of(
        command.envs(
            env.iter()
                .map(|(name, value)| (name, value.replace('@', &root))),
        ),
    )
}

#[test]
fn an_mpi_without_a_compiler_is_found_from_what_names_it() {
    for table in [
        "prefix = 'b'",
        "library = 'b/lib/libmpi.so.40'",
        "mpiexec = 'b/bin/mpiexec'",
    ] {
        plan(&with_mpis(table), &[])
            .exits(0)
            .says("/b/bin/mpiexec -n 2")
            .says("self,sm");
    }
    let sandbox = with_mpis("");
    for (name, value) in [
        ("PATH", "@b/bin:@a/bin"),
        ("CONDA_PREFIX", "@b"),
        ("LD_LIBRARY_PATH", "@b/lib"),
    ] {
        plan(&sandbox, &[("PATH", "@"), (name, value)])
            .exits(0)
            .says("/b/bin/mpiexec -n 2")
            .says("self,sm");
    }
}

#[test]
fn the_flavour_is_what_the_library_says_and_not_what_its_file_is_called() {
    let sandbox = with_mpis("library = 'openmpi/lib/libmpi.so.40'\nmpiexec = 'c/bin/mpiexec'");
    sandbox.write(
        "openmpi/lib/libmpi.so.40",
        std::fs::read(sandbox.path("c/lib/libmpi.so")).unwrap(),
    );
    plan(&sandbox, &[]).exits(0).says("I_MPI_FABRICS=shm");
}

#[test]
fn in_a_prefix_with_two_mpis_the_launcher_decides_and_not_mpicc() {
    for (launcher, compiler, option) in [
        ("mpich", "openmpi", "UCX_TLS"),
        ("openmpi", "mpich", "--mca pml"),
    ] {
        let sandbox = with_mpis("");
        std::fs::create_dir(sandbox.path("bin")).unwrap();
        symlink(
            which::which(format!("mpiexec.{launcher}")).unwrap(),
            sandbox.path("bin/mpiexec"),
        )
        .unwrap();
        sandbox.script("bin/mpicc", &format!("exec mpicc.{compiler} \"$@\""));
        plan(&sandbox, &[("PATH", "@bin:/usr/bin:/bin")])
            .exits(0)
            .says(option);
    }
}

#[test]
fn a_launcher_on_path_is_not_paired_with_another_mpis_library() {
    let sandbox = with_mpis("");
    sandbox.script("hydra/mpiexec", "echo 'HYDRA build details:'");
    let outcome = plan(&sandbox, &[("PATH", "@hydra:@a/bin")]);
    assert!(
        !outcome
            .says("hydra/mpiexec is another MPI's launcher")
            .stdout
            .contains("mpitrial-worker")
    );
}

#[test]
fn a_table_that_names_no_mpi_is_a_mistake_and_never_falls_back_on_another() {
    for (table, cause) in [
        ("prefix = 'a/include'", "there is no MPI in"),
        ("prefix = 'nowhere'", "there is no MPI in"),
        ("library = 'nowhere.so'", "cannot read"),
        ("library = 'suite.toml'", "no ELF header"),
        ("library = '/bin/sh'", "is no usable MPI library"),
        (
            "prefix = 'a'\nmpiexec = 'mpiexec.mpich'",
            "is another MPI's launcher",
        ),
        (
            "prefix = 'c'\nmpiexec = 'mpiexec.openmpi'",
            "is another MPI's launcher",
        ),
        ("modules = []", "modules"),
        ("setup = ' '", "`setup` is empty"),
        ("setup = 'echo no licence'", "this setup brings no MPI"),
        ("setup = '. nowhere.sh'", "nowhere.sh: No such file"),
        (
            "library = 'c/lib/libmpi.so'\nmpicc = 'mpicc.openmpi'",
            "is for another family",
        ),
    ] {
        plan(&with_mpis(table), &[])
            .exits(2)
            .says("suite.toml:")
            .says(cause);
    }
}

#[test]
fn a_library_with_the_standard_abi_is_refused_although_it_calls_itself_mpich() {
    let Some(prefix) = needs::mpi("mpich5") else {
        return;
    };
    let sandbox = with_mpis(&format!(
        "library = '{}/lib/libmpi_abi.so'",
        prefix.display()
    ));
    plan(&sandbox, &[]).exits(2).says("has the standard ABI");
}

#[test]
fn modules_choose_the_mpi_and_its_variables_reach_the_launcher() {
    let Some(_) = needs::required(
        "Environment Modules",
        std::fs::metadata("/etc/profile.d/modules.sh").ok(),
    ) else {
        return;
    };
    let loading = |modules: &str| {
        let sandbox = with_mpis(&format!("modules = {modules}"));
        let root = sandbox.path("").display().to_string();
        sandbox.write("modules/tuning", "#%Module\nsetenv SITE_TUNING {a b}\n");
        sandbox.write(
            "modules/mpi/5.0",
            format!("#%Module\nprereq tuning\nprepend-path PATH {root}b/bin\n"),
        );
        plan(&sandbox, &[("MODULEPATH", "@modules")])
    };
    loading("['tuning', 'mpi/5.0']")
        .exits(0)
        .says("/b/bin/mpiexec -n 2")
        .says("SITE_TUNING='a b'");
    loading("['tuning', 'mpi/6.0']")
        .exits(2)
        .says("suite.toml:3")
        .says("mpi/6.0");
    loading("['tuning']")
        .exits(2)
        .says("these modules bring no MPI");
    loading("'mpi/5.0'\nsetup = 'module load tuning'")
        .exits(0)
        .says("/b/bin/mpiexec -n 2")
        .says("SITE_TUNING='a b'");
}

#[test]
fn a_setup_chooses_the_mpi_as_its_script_is_now() {
    let sandbox = with_mpis("setup = ['. ./mpi.sh', 'export SITE_TUNING=\"${TUNING} b\"']");
    for (script, launcher) in [
        ("PATH=$PWD/a/bin:$PATH", "/a/bin/mpiexec -n 2"),
        ("PATH=$PATH:$PWD/b/bin", "/b/bin/mpiexec -n 2"),
        ("export I_MPI_ROOT=$PWD/c", "/c/bin/mpiexec -n 2"),
    ] {
        sandbox.write("mpi.sh", format!("TUNING=a\n{script}"));
        plan(&sandbox, &[])
            .exits(0)
            .says(launcher)
            .says("SITE_TUNING='a b'");
    }
}

#[test]
fn a_setup_that_the_shell_has_already_run_chooses_the_same_mpi() {
    let sandbox = with_mpis("setup = '. ./mpi.sh'");
    let script = "[ -z \"$SETVARS_COMPLETED\" ] || return 3\n\
                  [[ $PATH = */b/bin* ]] || PATH=$PWD/b/bin:$PATH";
    sandbox.write("mpi.sh", script);
    let path = ("PATH", "@a/bin:@b/bin:/usr/bin:/bin");
    plan(&sandbox, &[path, ("SETVARS_COMPLETED", "1")])
        .exits(0)
        .says("/b/bin/mpiexec -n 2");
}

#[test]
fn a_line_that_fails_in_the_middle_of_a_setup_is_shown_with_its_output() {
    let sandbox = with_mpis("prefix = 'b'\nsetup = '''\ntrue\nno-such-tool load\ntrue\n'''");
    plan(&sandbox, &[])
        .exits(2)
        .says("suite.toml:6")
        .says("no-such-tool: command not found");
}

#[test]
fn a_prefix_that_was_copied_gives_its_own_library_whatever_its_mpicc_links() {
    let sandbox = with_mpis("prefix = 'b'");
    fake_mpi::OPEN_MPI_4.install(&sandbox, "original");
    std::fs::copy(
        sandbox.path("original/bin/mpicc"),
        sandbox.path("b/bin/mpicc"),
    )
    .unwrap();
    plan(&sandbox, &[]).exits(0).says("self,sm");
}

#[test]
fn a_library_that_was_only_assumed_is_named_beside_the_one_that_may_be_meant() {
    let path = ("PATH", "@a/bin");
    let in_shell = plan(&with_mpis(""), &[path, ("LD_LIBRARY_PATH", "@b/lib")]);
    in_shell
        .says("/a/lib/libmpi.so")
        .says("/b/lib/libmpi.so")
        .says("on LD_LIBRARY_PATH");
    let sandbox = with_mpis("mpiexec = './wrapper'");
    sandbox.script("wrapper", "");
    plan(&sandbox, &[path])
        .exits(0)
        .says("wrapper leads to no library");
    let sandbox = with_mpis("env.LD_LIBRARY_PATH = '${OTHER}'");
    plan(&sandbox, &[("PATH", "/usr/bin:/bin"), ("OTHER", "@c/lib")]).says("/c/lib/libmpi.so");
}

#[test]
fn a_table_with_a_flavours_name_cannot_hold_the_other_family() {
    let sandbox = with_mpis("");
    sandbox.write(
        "suite.toml",
        "matrix = { kernel = 'barrier', mpi = 'mpich' }\nmpi.mpich.library = 'b/lib/libmpi.so.40'",
    );
    plan(&sandbox, &[]).exits(2).says("is openmpi, not mpich");
}

/// A site with a working MPI, which its setup takes from `[vars]`, and two that cannot work here.
fn with_site() -> Sandbox {
    let sandbox = with_mpis("");
    sandbox.write("suite.toml", "matrix.kernel = 'barrier'");
    sandbox.write("cluster/select.sh", "PATH=$PWD/../$CHOSEN/bin:$PATH");
    sandbox.write(
        "cluster/alpha.toml",
        "vars.CHOSEN = 'b'\ndefaults.mpi = 'good'\nmpi.good.setup = '. ./select.sh'\n\
         mpi.broken.setup = 'touch ran; false'\nmpi.unset.prefix = '${NO_SUCH_ROOT}/mpi'",
    );
    sandbox
}

#[test]
fn a_sites_mpis_are_looked_at_only_if_the_suite_uses_them() {
    let sandbox = with_site();
    let plan =
        |more: &str| sandbox.mpitrial(&format!("plan suite.toml --site cluster/alpha.toml {more}"));
    let used = plan("").exits(0).says("/b/bin/mpiexec -n");
    assert!(!used.stdout.contains("CHOSEN"), "{}", used.stdout);
    assert!(!sandbox.path("cluster/ran").exists());
    plan("--set mpi=broken").exits(2).says("alpha.toml:4");
    assert!(sandbox.path("cluster/ran").exists());
    plan("--set mpi=unset")
        .exits(2)
        .says("alpha.toml:5")
        .says("NO_SUCH_ROOT is not set");
}

#[test]
fn doctor_prepare_and_kernels_know_the_sites_mpis() {
    let sandbox = with_site();
    let at_site = |command: &str| sandbox.mpitrial(&format!("{command} --site cluster/alpha.toml"));
    at_site("doctor")
        .exits(0)
        .says("ok      alpha        from cluster/alpha.toml")
        .says("ok      good         Open MPI v5")
        .says("lacks   broken       this line of `setup` failed")
        .says("lacks   unset        the variable NO_SUCH_ROOT");
    for command in ["prepare", "kernels --check barrier"] {
        at_site(&format!("{command} --mpi broken"))
            .exits(2)
            .says("site: alpha, from cluster/alpha.toml")
            .says("alpha.toml:4");
    }
}
