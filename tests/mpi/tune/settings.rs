//! `env.NAME`, `mca.NAME` and `algorithm`, and their evidence.

use mpitrial::model::{Launch, Standing};

use super::*;

/// The launch of the cell with this value.
fn launch<'r>(run: &'r Run, key: &str, value: &str) -> &'r Launch {
    let is_it =
        |launch: &&Launch| run.header.cells[launch.cell].keys.get(key) == Some(&value.into());
    run.launches
        .iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("no launch has {key}={value}"))
}

#[track_caller]
fn stands(run: &Run, key: &str, value: &str, standing: Standing, detail: &str) {
    let launch = launch(run, key, value);
    let check = launch.evidence.iter().find(|check| check.label == key);
    assert!(
        check.is_some_and(|it| it.standing == standing && it.detail.contains(detail)),
        "{value}: {launch:#?}"
    );
}

#[test]
fn one_line_gives_a_sweep_and_the_library_gives_its_algorithms() {
    let values = |matrix: &str, key: &str| {
        let cells = Sandbox::with_suite(&format!("[matrix]\nranks = 4\n{matrix}"))
            .mpitrial("plan suite.toml --format json");
        let value = |cell: &Json| {
            cell[key].to_string().replace('"', "") + if cell["skip"].is_null() { "" } else { "!" }
        };
        Vec::from_iter(cells.exits(0).rows().iter().map(value)).join(" ")
    };
    assert_eq!(
        values(
            "kernel = 'bcast'\nenv.A = ['unset', '1KiB..4KiB *2', '4M']",
            "env.A"
        ),
        "unset 1024 2048 4096 4M"
    );
    let all = "kernel = ['alltoall', 'pingpong']\nalgorithm = 'all'\nmpi = ";
    assert_eq!(
        values(&format!("{all}'openmpi'"), "algorithm")
            .split(" null")
            .next()
            .unwrap(),
        "default linear pairwise modified_bruck linear_sync two_proc!"
    );
    assert_eq!(
        values(
            "kernel = 'bcast'\nalgorithm = 'all'\nmpi = 'mpich'",
            "algorithm"
        ),
        "default binomial nb smp scatter_recursive_doubling_allgather scatter_ring_allgather"
    );
    assert_eq!(
        values(
            "kernel = 'allreduce'\nalgorithm = 'ring'\nmpi = ['openmpi', 'mpich']",
            "algorithm"
        ),
        "default ring default ring!"
    );
}

#[test]
fn names_that_the_library_lacks_are_errors_with_a_suggestion() {
    for (line, hint) in [
        ("algorithm = 'rnig'", "\"ring\""),
        ("mca.btl_tcp_eager_limt = 1", "\"btl_tcp_eager_limit\""),
        ("env.MY_TOKEN = [1, 2]", "secret"),
        ("env.'a b' = 1", "cannot name a variable"),
    ] {
        let sandbox = Sandbox::with_suite(&format!(
            "[matrix]\nkernel = 'allreduce'\nmpi = 'openmpi'\n{line}\n"
        ));
        sandbox
            .mpitrial("plan suite.toml")
            .exits(2)
            .says("suite.toml:4")
            .says(hint);
    }
}

#[test]
#[ignore = "makes many launches"]
fn a_setting_that_open_mpi_ignores_is_contradicted() {
    let (forced, dynamic) = (
        "coll_tuned_allreduce_algorithm",
        "coll_tuned_use_dynamic_rules 1",
    );
    let cases = [
        (
            "works",
            format!("{dynamic} {forced} 3"),
            Standing::Confirmed,
            "read back",
        ),
        (
            "static",
            format!("{forced} 4"),
            Standing::Contradicted,
            "coll_tuned_use_dynamic_rules is off",
        ),
        (
            "unknown",
            format!("{dynamic} {forced} rnig"),
            Standing::Contradicted,
            "rnig",
        ),
        (
            "outranked",
            format!("{dynamic} {forced} 3 coll_basic_priority 40"),
            Standing::Contradicted,
            "basic outranks",
        ),
        (
            "missing",
            format!("{dynamic} coll_tuned_dynamic_rules_filename none"),
            Standing::Contradicted,
            "cannot read",
        ),
        (
            "late",
            format!("{dynamic} coll_tuned_dynamic_rules_filename late"),
            Standing::Contradicted,
            "begin at size 0",
        ),
        (
            "elsewhere",
            "btl_tcp_eager_limit 4k".to_owned(),
            Standing::Contradicted,
            "no effect",
        ),
    ];
    let mut suite = format!(
        "{BRIEF}[matrix]\nkernel = 'allreduce'\nmpi = 'openmpi'\ntransport = 'shm'\nranks = 2\nsizes = 64\naxis.a = {:?}\n",
        cases.each_ref().map(|case| case.0)
    );
    for (name, settings, ..) in &cases {
        let words = Vec::from_iter(settings.split(' '));
        let args = Vec::from_iter(words.chunks(2).flat_map(|pair| ["--mca", pair[0], pair[1]]));
        suite += &format!("[axis.a.{name}]\nlauncher_args = {args:?}\n");
    }
    let sandbox = Sandbox::with_suite(&suite);
    sandbox.write("late", "1\n2 1\n2 1\n1024 4 0 0\n");
    sandbox.run("").exits(3).says("the library says");
    let run = stored(&sandbox);
    cases
        .iter()
        .for_each(|(name, _, standing, detail)| stands(&run, "axis.a", name, *standing, detail));
}

#[test]
fn a_control_variable_is_read_back_and_an_inherited_one_is_not_unset() {
    let key = "env.MPIR_CVAR_BCAST_MIN_PROCS";
    let sandbox = Sandbox::with_suite(&format!(
        "{BRIEF}[matrix]\nkernel = 'bcast'\nmpi = 'mpich'\nranks = 2\nsizes = 8\n{key} = ['unset', 3]\n"
    ));
    Outcome::of(
        sandbox
            .command("run suite.toml --out out")
            .env("MPIR_CVAR_BCAST_MIN_PROCS", "5"),
    )
    .exits(3);
    let run = stored(&sandbox);
    stands(&run, key, "3", Standing::Confirmed, "read back as 3");
    stands(&run, key, "unset", Standing::Contradicted, "\"5\"");
}

#[test]
#[ignore = "makes many launches"]
fn a_fallback_has_no_number() {
    for (mpi, name) in [("openmpi", "ring"), ("mpich", "reduce_scatter_allgather")] {
        let sandbox = Sandbox::with_suite(&format!(
            "{BRIEF}[matrix]\nkernel = 'allreduce'\nmpi = '{mpi}'\nranks = 4\ntransport = 'tcp'\nsizes = [8, 4096]\n\
             algorithm = ['{name}', 'recursive_doubling']\n"
        ));
        sandbox.run("").exits(0);
        let points = sandbox.export("point");
        let small = select(&points, json!({"algorithm": name, "size": 8}))[0];
        assert!(
            small["median"].is_null() && small["reason"].as_str().unwrap().contains("falls back"),
            "{small}"
        );
        only(
            &points,
            json!({"algorithm": name, "size": 4096, "metric": "time", "status": "ok"}),
        );
        let run = stored(&sandbox);
        stands(
            &run,
            "algorithm",
            name,
            Standing::Confirmed,
            "no other algorithm",
        );
    }
}

#[test]
fn an_option_that_the_library_would_ignore_is_refused() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'pingpong', mpi = 'openmpi', axis.a = 'b' }\n[axis.a.b]\nlauncher_args = ['--mca', 'blt', 'self,tcp']",
    );
    sandbox
        .run("")
        .exits(2)
        .says("suite.toml:3:27")
        .says("no MCA parameter \"blt\"")
        .says("did you mean \"btl\"?");
    sandbox
        .mpitrial("plan suite.toml --set launch.check_options=false")
        .exits(0);
    sandbox.mpitrial("plan suite.toml --set 'axis.a.b.launcher_args=[\"--mca\", \"plm_rsh_no_tree_spawn\", 1, \"--mca\", \"coll\", \"^han\"]'").exits(0);

    sandbox.write(
        "suite.toml",
        "matrix = { kernel = 'pingpong', mpi = 'mpich' }\nlaunch.env.MPIR_CVAR_NOLOCL = 1",
    );
    sandbox
        .run("")
        .exits(2)
        .says("did you mean \"MPIR_CVAR_NOLOCAL\"?");
}
