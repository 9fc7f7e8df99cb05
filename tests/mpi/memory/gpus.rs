//! Which of the stand-in GPUs the ranks get, and what Cray's MPI needs to use them.

use super::*;

#[test]
fn ranks_on_one_gpu_never_pass_for_ranks_on_two() {
    let sandbox =
        with_stand_in("[[matrix]]\nmemory = 'cuda'\naxis.gpu = ['one', 'own', 'nameless']");
    sandbox.run("").exits(0);
    let found = |gpu| evidence(&sandbox, json!({"axis.gpu": gpu}));
    assert_eq!(
        found("own"),
        "confirmed: memory of CUDA device 0 at 0000:3a:00.0, memory of CUDA device 0 at 0000:3b:00.0"
    );
    let shared = found("one");
    assert!(
        shared.contains("2 ranks shared the GPU 0000:3a:00.0"),
        "{shared}"
    );
    assert!(found("nameless").starts_with("unchecked"));
    let findings = sandbox.export("finding");
    let finding = only(&findings, json!({"kind": "shared-gpu"}));
    assert_eq!(finding["axis.gpu"], "one");
}

#[test]
fn ranks_that_are_not_told_their_places_do_not_all_take_the_first_gpu() {
    let sandbox = with_stand_in(
        "[[matrix]]\nmemory = 'cuda'\naxis.gpu = ['aware', 'own']
        [launch]\nlauncher = ['mpiexec.mpich', '-n', '{ranks}', 'env', '-u', 'MPI_LOCALRANKID']",
    );
    sandbox.run("").exits(0);
    assert_skipped(
        &sandbox,
        json!({"axis.gpu": "aware"}),
        "would take the same one of its GPUs",
    );
    assert!(evidence(&sandbox, json!({"axis.gpu": "own"})).starts_with("confirmed"));
}

#[test]
fn crays_mpi_gets_the_transport_layer_for_the_gpus_or_the_cell_is_skipped() {
    let sandbox = with_stand_in(
        "[[matrix]]\nmemory = ['host', 'rocm', 'cuda']\naxis.gpu = 'cray'
        [[matrix]]\nmemory = 'cuda'\naxis.gpu = 'not-cray'",
    );
    compile(
        &sandbox,
        "mpich",
        "tests/mpi/memory/gtl.c",
        "libmpi_gtl_hsa.so.0",
        &[],
    );
    sandbox.run("").exits(0);
    for (gpu, memory) in [("cray", "host"), ("cray", "rocm"), ("not-cray", "cuda")] {
        let found = evidence(&sandbox, json!({"axis.gpu": gpu, "memory": memory}));
        assert!(found.starts_with("confirmed"), "{found}");
    }
    let lacking = json!({"axis.gpu": "cray", "memory": "cuda"});
    assert_skipped(&sandbox, lacking, "needs libmpi_gtl_cuda");
}
