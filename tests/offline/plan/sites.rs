//! The commands for MPIs that cannot be installed here.

use std::fs;

use crate::support::fake_mpi::{self, FakeMpi};
use crate::support::{Outcome, Sandbox};

/// With the MPI in `mpi`, and a Slurm whose default PMI is `$DEFAULT`.
fn site(mpi: FakeMpi, keys: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "[matrix]\nkernel = 'allreduce'\nranks = 2\n{keys}"
    ));
    mpi.install(&sandbox, "mpi");
    sandbox.script("bin/srun", "echo none pmi2 cray_shasta pmix");
    sandbox.script(
        "bin/scontrol",
        "echo \"MpiDefault              = $DEFAULT\"",
    );
    sandbox
}

/// In the variables' values, `@` is the sandbox.
fn plan(sandbox: &Sandbox, env: &str) -> Outcome {
    let (env, mut command) = (
        format!("PATH=@bin MPITRIAL_CACHE=@cache {env}"),
        sandbox.command("plan suite.toml"),
    );
    let env = env.replace('@', &sandbox.path("").display().to_string());
    Outcome::of(
        command.env_clear().envs(
            env.split_whitespace()
                .map(|pair| pair.split_once('=').unwrap()),
        ),
    )
}

const JOB: &str = "SLURM_JOB_NODELIST=n[1-2]";

#[test]
fn cray_mpich_needs_no_mpiexec_and_keeps_the_sites_pmi() {
    let sandbox = site(fake_mpi::CRAY, "mpi = 'cray'");
    fs::remove_dir_all(sandbox.path("mpi/bin")).unwrap();
    fs::rename(
        sandbox.path("mpi/lib/libmpi.so"),
        sandbox.path("mpi/lib/libmpi_gnu_123.so"),
    )
    .unwrap();
    plan(
        &sandbox,
        &format!("CRAY_MPICH_DIR=@mpi {JOB} DEFAULT=cray_shasta"),
    )
    .exits(0)
    .says("srun --kill-on-bad-exit");
    plan(&sandbox, &format!("CRAY_MPICH_DIR=@mpi {JOB} DEFAULT=none"))
        .exits(0)
        .says("srun --mpi=cray_shasta");
    plan(&sandbox, "CRAY_MPICH_DIR=@mpi").says("run in an allocation");
    sandbox.script("pals/bin/mpiexec", "exit 2");
    plan(&sandbox, "CRAY_MPICH_DIR=@mpi PATH=@pals/bin:@bin")
        .exits(0)
        .says("mpiexec -n 2 --ppn 2");
    let suite = sandbox.read("suite.toml");
    sandbox.write("suite.toml", suite + "\ntransport = ['tcp', 'ofi:cxi']");
    plan(&sandbox, &format!("CRAY_MPICH_DIR=@mpi {JOB}"))
        .says("MPICH_OFI_USE_PROVIDER='tcp;ofi_rxm'")
        .says("MPICH_OFI_USE_PROVIDER=cxi");

    let options = format!(
        "-I{0}/include -L{0}/lib -Wl,--as-needed,-lsci_gnu,-lmpi_gnu_123",
        sandbox.path("mpi").display()
    );
    sandbox.script(
        "bin/cc",
        &format!("[ \"$1\" = --cray-print-opts=all ] && echo {options}"),
    );
    sandbox.write(
        "suite.toml",
        "matrix = { kernel = 'barrier', mpi = 'site' }\nmpi.site.mpicc = 'cc'",
    );
    plan(&sandbox, &format!("CRAYPE_VERSION=2.7 {JOB}"))
        .exits(0)
        .says("srun --mpi=cray_shasta");
}

#[test]
fn an_mvapich_2_for_slurm_is_started_by_srun_and_told_not_to_bind() {
    let sandbox = site(
        fake_mpi::MVAPICH_2,
        "mpi = 'mvapich'\naffinity = 'none'\n[mpi.mvapich]\nprefix = 'mpi'",
    );
    fs::remove_file(sandbox.path("mpi/bin/mpiexec")).unwrap();
    plan(&sandbox, &format!("{JOB} DEFAULT=pmix"))
        .exits(0)
        .says("MV2_ENABLE_AFFINITY=0")
        .says("srun --mpi=pmi2");
}

#[test]
fn offloaded_collectives_are_turned_off_where_they_would_go_around_the_transport() {
    let sandbox = site(
        fake_mpi::OPEN_MPI_4,
        "transport = ['tcp', 'default', 'ucx']",
    );
    let switches = || {
        plan(&sandbox, "PATH=@mpi/bin")
            .exits(0)
            .stdout
            .matches("--mca coll_hcoll_enable 0")
            .count()
    };
    assert_eq!(switches(), 0);
    sandbox.write("mpi/lib/openmpi/mca_coll_hcoll.so", "");
    assert_eq!(switches(), 1);
}

#[test]
fn a_suites_option_replaces_ours_in_any_spelling() {
    for (launch, gone) in [
        ("launcher_args = ['--map-by=numa']", "--map-by slot"),
        (
            "launcher_args = ['--prtemca', 'hwloc_default_binding_policy', 'core']",
            "--bind-to",
        ),
        (
            "env.PRTE_MCA_rmaps_default_mapping_policy = 'numa'",
            "--map-by",
        ),
        (
            "launcher = 'srun'\nlauncher_args = ['--mpi', 'pmi2']",
            "--mpi=pmix",
        ),
        ("env.OMPI_MCA_btl_tcp_if_exclude = 'docker0'", "if_include"),
    ] {
        let keys = "affinity = 'none'\ntransport = 'tcp:eth9'\n[launch]\nhosts = ['a', 'b']\ncheck_options = false\n";
        let command = |more: &str| {
            plan(
                &site(fake_mpi::OPEN_MPI_5, &format!("{keys}{more}")),
                "PATH=@mpi/bin:@bin",
            )
            .exits(0)
            .stdout
        };
        assert!(
            command(launch.split_once('\n').unwrap_or_default().0).contains(gone),
            "{gone}"
        );
        assert!(!command(launch).contains(gone), "{launch}");
    }
}

#[test]
fn the_gpus_variables_reach_other_hosts_except_a_batch_systems_list_of_devices() {
    let shell = "PATH=@mpi/bin CUDA_VISIBLE_DEVICES=1 HSA_XNACK=1";
    let named = site(fake_mpi::OPEN_MPI_5, "[launch]\nhosts = ['a', 'b']");
    plan(&named, shell)
        .exits(0)
        .says("-x CUDA_VISIBLE_DEVICES -x HSA_XNACK");
    let in_job = plan(&site(fake_mpi::OPEN_MPI_5, ""), &format!("{shell} {JOB}"))
        .exits(0)
        .says("-x HSA_XNACK");
    assert!(!in_job.stdout.contains("CUDA_VISIBLE_DEVICES"));
}

#[test]
fn a_cell_on_gpus_gets_their_ucx_transports_and_crays_switch() {
    let keys = "mpi = 'cray'\ntransport = 'tcp'\nmemory = ['host', 'rocm']";
    let planned = plan(
        &site(fake_mpi::CRAY, keys),
        &format!("CRAY_MPICH_DIR=@mpi {JOB}"),
    )
    .exits(0)
    .says("UCX_TLS=tcp,self ")
    .says("UCX_TLS=tcp,self,rocm_copy ");
    assert_eq!(
        planned
            .stdout
            .matches("MPICH_GPU_SUPPORT_ENABLED=1")
            .count(),
        1
    );
}

#[test]
fn flux_is_asked_for_pmix_only_by_a_library_that_needs_it() {
    let command = |mpi| {
        let sandbox = site(mpi, "[launch]\nlauncher = 'flux'\nnodes = 2");
        sandbox.script("bin/flux", "exit 1");
        plan(&sandbox, "PATH=@mpi/bin:@bin")
            .exits(0)
            .says("flux run")
            .stdout
    };
    assert!(command(fake_mpi::OPEN_MPI_5).contains("--setopt=pmi=pmix,simple"));
    assert!(!command(fake_mpi::MPICH_4).contains("pmi="));
}
