//! The axis `memory`: on the host for real, and on the stand-in GPUs of `driver.c`.

mod gpus;

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::kernels::{assert_reason, compile};
use crate::support::*;

const DEFAULTS: &str = "
[measure]
rounds = 1
warmup = 0
min_samples = 2
max_samples = 2
[defaults]
mpi = 'mpich'
transport = 'shm'
kernel = 'pingpong'
ranks = 2
sizes = [8, 70000]
";

/// Each value of `axis.gpu` is one way for the stand-in and the MPI to be.
fn with_stand_in(matrices: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(
        &sandbox,
        "mpich",
        "tests/mpi/memory/driver.c",
        "libcuda.so.1",
        &[],
    );
    let (folder, driver) = (sandbox.path(""), sandbox.path("libcuda.so.1"));
    symlink(&driver, sandbox.path("libamdhip64.so")).unwrap();
    let mut suite = format!(
        "[plugin.acme]\nsource = {:?}\n[axis.gpu.unaware]\nenv = {{ LD_LIBRARY_PATH = {folder:?} }}\n",
        checkout().join("tests/mpi/memory/plugin.c")
    );
    for (name, variables) in [
        ("aware", "MPI = 'aware'"),
        ("rocm5", "MPI = 'aware', HIP_MAJOR = '5'"),
        ("boasts", "MPI = 'boasts'"),
        ("none", "MPI = 'aware', DEVICES = '0'"),
        ("one", "MPI = 'aware', DEVICES = '1'"),
        ("own", "MPI = 'aware', DEVICES = '1', OWN_GPU = '1'"),
        ("nameless", "MPI = 'aware', NO_PCI = '1'"),
        (
            "cray",
            "MPI = 'aware', CRAY = '1', MPICH_GPU_SUPPORT_ENABLED = '1'",
        ),
        ("not-cray", "MPI = 'aware', MPICH_GPU_SUPPORT_ENABLED = '1'"),
        ("lies", "MPI = 'aware', LIE = '1'"),
        ("flips", "MPI = 'aware', FLIP = '1'"),
        (
            "once",
            &format!("MPI = 'aware', ONCE = {:?}", sandbox.path("ended")),
        ),
    ] {
        suite += &format!(
            "[axis.gpu.{name}]\nenv = {{ LD_LIBRARY_PATH = {folder:?}, LD_PRELOAD = {driver:?}, {variables} }}\n"
        );
    }
    sandbox.write(
        "suite.toml",
        format!("{suite}{DEFAULTS}axis.gpu = 'aware'\n{matrices}"),
    );
    sandbox
}

/// The standing and the detail of the label `memory`, in the one cell that is like this.
#[track_caller]
fn evidence(sandbox: &Sandbox, mut like: Json) -> String {
    like["label"] = "memory".into();
    let checks = sandbox.export("evidence");
    let [standing, detail] =
        ["standing", "detail"].map(|key| only(&checks, like.clone())[key].as_str().unwrap());
    format!("{standing}: {detail}")
}

#[track_caller]
fn assert_all_confirmed(sandbox: &Sandbox, cells: usize) {
    sandbox
        .export("point")
        .iter()
        .for_each(|point| assert_eq!(point["status"], "ok", "{point}"));
    let checks = sandbox.export("evidence");
    assert_eq!(
        select(&checks, json!({"label": "memory", "standing": "confirmed"})).len(),
        cells,
        "{checks:#?}"
    );
}

#[track_caller]
fn assert_skipped(sandbox: &Sandbox, like: Json, reason: &str) {
    assert_reason(select(&sandbox.export("point"), like)[0], "skipped", reason);
}

#[test]
fn each_kind_of_host_memory_is_confirmed_by_where_its_pages_are() {
    let enabled = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok();
    let Some(_) = needs::optional(
        "huge pages",
        enabled.filter(|text| !text.contains("[never]")),
    ) else {
        return;
    };
    let sandbox = Sandbox::with_suite(&format!(
        "{DEFAULTS}[[matrix]]\n[[matrix]]\nmemory = ['mpi', 'huge/numa:0']\n[[matrix]]\nkernel = 'stream'\nmemory = 'huge'
        [compare]\naxis = 'memory'\nbaseline = 'host'"
    ));
    sandbox.run("").exits(0);
    assert_all_confirmed(&sandbox, 4);
    assert_eq!(
        evidence(&sandbox, json!({"memory": "host"})),
        "confirmed: the heap"
    );
    let mixed = evidence(&sandbox, json!({"memory": "huge/numa:0"}));
    assert!(
        mixed.contains("huge pages") && mixed.ends_with("NUMA node 0"),
        "{mixed}"
    );
}

#[test]
fn kernels_move_checked_data_through_memory_that_the_host_cannot_touch() {
    let sandbox = with_stand_in(
        "[[matrix]]\nmemory = ['cuda-managed', 'rocm']
        [[matrix]]\nmemory = 'rocm'\naxis.gpu = 'rocm5'
        [[matrix]]\nmemory = 'cuda'\nthreads = 2
        [[matrix]]\nkernel = ['bandwidth', 'allreduce', 'put', 'acme/send']\nmemory = 'cuda'\nparams.window_kind = 'create'",
    );
    sandbox.run("").exits(0);
    assert_all_confirmed(&sandbox, 8);
    let found = evidence(&sandbox, json!({"kernel": "put"}));
    assert!(
        found.contains("memory of CUDA device 0") && found.contains("device 1"),
        "{found}"
    );
}

#[test]
fn the_first_end_is_the_rank_that_leads_its_pair() {
    let sandbox = with_stand_in("[[matrix]]\nmemory = 'cuda/host'\nparams.root = 1");
    sandbox.run("").exits(0);
    let found = evidence(&sandbox, json!({}));
    assert!(
        found.starts_with("confirmed: memory of CUDA device 1") && found.ends_with("the heap"),
        "{found}"
    );
}

#[test]
fn what_the_machine_or_the_mpi_lacks_is_a_skip_and_no_failed_launch() {
    let sandbox = with_stand_in(
        "[[matrix]]\nmemory = 'cuda'\naxis.gpu = ['unaware', 'boasts', 'none']
        [[matrix]]\nmemory = 'rocm'\naxis.gpu = 'none'
        [[matrix]]\nmemory = 'numa:1023'
        [[matrix]]\nmemory = 'cuda'\nsizes = [8, '65MiB']
        [[matrix]]\nmemory = 'mpi'\nkernel = 'put'",
    );
    sandbox.run("").exits(0);
    assert_skipped(&sandbox, json!({"axis.gpu": "unaware"}), "not CUDA-aware");
    assert_skipped(
        &sandbox,
        json!({"axis.gpu": "boasts"}),
        "first call of pingpong on cuda memory",
    );
    assert_skipped(
        &sandbox,
        json!({"axis.gpu": "none", "memory": "cuda"}),
        "CUDA_ERROR_NO_DEVICE",
    );
    assert_skipped(
        &sandbox,
        json!({"memory": "rocm"}),
        "there is no ROCm device",
    );
    assert_skipped(
        &sandbox,
        json!({"memory": "numa:1023"}),
        "there is no NUMA node 1023",
    );
    assert_skipped(
        &sandbox,
        json!({"size": 65 << 20}),
        "CUDA_ERROR_OUT_OF_MEMORY",
    );
    assert_skipped(&sandbox, json!({"kernel": "put"}), "params.window_kind");
    assert_eq!(sandbox.export("failure"), Vec::<Json>::new());
}

#[test]
fn wrong_data_on_a_device_fails_and_memory_that_is_elsewhere_is_contradicted() {
    let sandbox = with_stand_in("[[matrix]]\nmemory = 'cuda'\naxis.gpu = ['flips', 'lies']");
    sandbox.run("").exits(3);
    assert_reason(
        select(&sandbox.export("point"), json!({"axis.gpu": "flips"}))[0],
        "failed",
        "wrong data",
    );
    let found = evidence(&sandbox, json!({"axis.gpu": "lies"}));
    assert_eq!(found, "contradicted: rank 0 had a buffer in host memory");
}

#[test]
fn a_crash_in_the_first_call_fails_a_cell_that_has_been_measured_before() {
    let sandbox = with_stand_in("[[matrix]]\nmemory = 'cuda'\naxis.gpu = 'once'");
    sandbox.run("--rounds 2").exits(3);
    assert_reason(
        &sandbox.export("point")[0],
        "failed",
        "first call of pingpong",
    );
}

#[test]
fn a_kernel_with_buffers_of_its_own_runs_only_on_the_host() {
    let sandbox = with_stand_in(&format!(
        "[[matrix]]\nkernel = ['example/ring', 'acme/pretends', 'program']\nmemory = 'mpi'
        [[matrix]]\nkernel = 'stream'\nmemory = 'cuda'
        [[matrix]]\nkernel = 'example/ring'\nmemory = 'host'
        [plugin.example]\nsource = {:?}
        [plugin.program]\ncommand = ['true']\nformat = 'osu'",
        checkout().join("plugins/example-c/ring.c")
    ));
    sandbox.run("").exits(0);
    for kernel in ["example/ring", "program"] {
        assert_skipped(
            &sandbox,
            json!({"kernel": kernel, "memory": "mpi"}),
            "takes no buffers from the worker",
        );
    }
    assert_skipped(
        &sandbox,
        json!({"kernel": "acme/pretends"}),
        "took no buffer in mpi memory",
    );
    assert_skipped(&sandbox, json!({"kernel": "stream"}), "cannot be on a GPU");
    assert!(evidence(&sandbox, json!({"memory": "host"})).starts_with("unchecked"));
}

/// An OSU log of one size, with this latency in microseconds.
fn osu_log(ends: Option<[&str; 2]>, latency: f64) -> String {
    let title = match ends {
        Some([send, receive]) => {
            format!(
                "# OSU MPI-CUDA Latency Test v7.2\n# Send Buffer on {send} and Receive Buffer on {receive}"
            )
        }
        None => "# OSU MPI Latency Test v7.2".to_owned(),
    };
    format!("{title}\n# Size          Latency (us)\n8 {latency:26.2}\n")
}

#[test]
fn a_run_without_the_key_stands_for_host_memory_and_for_no_other() {
    let sandbox = Sandbox::new();
    let (host, device) = ("HOST (H)", "DEVICE (D)");
    sandbox.write("old.txt", osu_log(None, 1.0));
    sandbox.write("host.txt", osu_log(Some([host, host]), 2.0));
    sandbox.write("mixed.txt", osu_log(Some([device, host]), 8.0));
    sandbox.mpitrial("import old.txt --out old").exits(0);
    sandbox
        .mpitrial("import host.txt mixed.txt --out new")
        .exits(0);
    sandbox.mpitrial("import mixed.txt --out mixed").exits(0);
    let ratios = |args: &str| {
        let rows = sandbox
            .mpitrial(&format!("compare {args} --format json"))
            .rows();
        let compared = rows
            .iter()
            .filter_map(|row| Some((row["memory"].to_string(), row["ratio"].as_f64()?)));
        Vec::from_iter(compared.map(|(memory, ratio)| format!("{memory} {ratio:.1}")))
    };
    assert_eq!(ratios("old new"), [r#""host" 2.0"#]);
    assert!(ratios("old mixed").is_empty() && ratios("mixed old").is_empty());
    assert_eq!(
        ratios("new --axis memory --baseline host"),
        [r#""cuda/host" 4.0"#]
    );
    assert_eq!(
        ratios("old mixed --axis memory --baseline host"),
        [r#""cuda/host" 8.0"#]
    );
}
