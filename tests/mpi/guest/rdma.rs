//! Transports over soft-RoCE: honest cells, mislabelled ones, and the bundled suites.

use std::process::Command;

use mpitrial::model::Standing::{self, Confirmed, Contradicted, Unchecked};
use mpitrial::model::{Check, Launch};
use mpitrial::store::Run;
use serde_json::json;

use super::rig::{Guests, Layout};
use crate::evidence::ways::table_of;
use crate::support::{Outcome, Sandbox, needs, select};

/// The least that still gives a result. Launches are slow under emulation.
const BRIEF: &str = "
[launch]
hosts = ['n1', 'n2']
[measure]
rounds = 1
warmup = 1
min_samples = 3
max_samples = 3
time_per_size = '1ms'
state = false
timeout = '3min'
";

/// Keeps `rxe0` busy with another program's messages between the hosts, until the shell ends.
const NEIGHBOUR: &str = "
pingpong=\"$(command -v ibv_rc_pingpong) --ib-dev rxe0 --gid-idx 1 --events --size 16384 --iters 100000000\"
ssh n2 \"$pingpong\" >/dev/null 2>&1 &
until ssh n2 ss -Hltn | grep -q 18515; do sleep 0.1; done
$pingpong n2 >/dev/null &
neighbour=$!
trap 'kill $neighbour' EXIT
";

/// One test boots the pair for all of this, since booting takes as long as several launches.
#[test]
#[ignore = "boots two guests"]
fn rdma_is_confirmed_where_it_is_used_and_nowhere_else() {
    let Some(guests) = Guests::boot(Layout::Pair) else {
        return;
    };
    let routes = guests.shell("ip route").exits(0).stdout;
    let networks = Vec::from_iter(routes.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(networks, ["10.77.0.0/24", "10.78.0.0/24", "10.79.0.0/24"]);

    // Each family meets each transport once, and each kind of kernel once. MPICH's program runs over
    // libfabric, because over UCX its MPI_Finalize hangs now and then on soft-RoCE, also without mpitrial.
    let cells = [
        ("openmpi", "verbs:rxe1", "put"),
        ("openmpi", "ucx:rc", "allreduce"),
        ("openmpi", "ucx:ud", "pingpong"),
        ("openmpi", "ofi:verbs", "program"),
        ("mpich", "verbs", "pingpong"),
        ("mpich", "ucx:rc", "put"),
        ("mpich", "ucx:ud", "allreduce"),
        ("mpich5", "ofi:verbs", "program"),
    ];
    assert_honest_cells_confirmed(&guests, &cells);
    assert_lies_caught_beside_other_traffic(&guests);
    assert_shared_collectives_leave_a_program_unchecked(&guests);
    assert_bundled_suites_reach_a_report(&guests);
}

/// Runs cells, each given as its MPI, transport and kernel.
fn assert_honest_cells_confirmed(guests: &Guests, cells: &[(&str, &str, &str)]) {
    let mut mpis = Vec::from_iter(cells.iter().map(|cell| cell.0));
    mpis.dedup();
    let mut suite = BRIEF.to_owned();
    for mpi in mpis {
        let Some(table) = table_of(mpi) else { return };
        suite += &table;
        suite += &program_for(&guests.sandbox, mpi);
    }
    for (mpi, transport, kernel) in cells {
        suite += &format!("[[matrix]]\nmpi = '{mpi}'\ntransport = '{transport}'\n");
        suite += &match *kernel {
            "program" => format!("kernel = 'known-{mpi}'\n"),
            _ => format!("kernel = '{kernel}'\nsizes = [8, '64KiB']\n"),
        };
    }
    guests.sandbox.write("honest.toml", suite);
    guests
        .shell("mpitrial run honest.toml --out honest")
        .exits(0);
    let run = opened(guests, "honest");
    assert_eq!(run.launches.len(), cells.len(), "{:#?}", run.header.cells);
    for launch in &run.launches {
        let path = match cells[launch.cell].1 {
            "verbs:rxe1" => "RDMA over rxe1:1 (RC) between hosts",
            "ucx:ud" => ":1 (UD) between hosts",
            _ => ":1 (RC) between hosts",
        };
        assert_transport(launch, Confirmed, path);
    }
}

/// Builds `known.c` against an MPI, which a guest would be slow to do. Returns its `[plugin]` table.
fn program_for(sandbox: &Sandbox, mpi: &str) -> String {
    let source = sandbox.write("known.c", include_str!("../programs/known.c"));
    let name = format!("known-{mpi}");
    let mut compiler = Command::new(format!("mpicc.{mpi}"));
    if table_of(mpi).is_some_and(|table| !table.is_empty()) {
        // These come without a compiler. MPICH's descendants share the constants of Debian's header.
        let libraries = needs::mpi(mpi).unwrap().join("lib");
        compiler = Command::new("cc");
        compiler.arg("-I/usr/include/x86_64-linux-gnu/mpich");
        compiler.arg("-Wl,--no-as-needed,--allow-shlib-undefined");
        compiler.arg(libraries.join("libmpi.so.12"));
        compiler.arg(format!("-Wl,-rpath,{}", libraries.display()));
    }
    Outcome::of(compiler.arg(source).arg("-o").arg(sandbox.path(&name))).exits(0);
    format!("[plugin.{name}]\ncommand = ['./{name}']\n")
}

/// A cell's `env` replaces what mpitrial tells UCX, so the cell does not run as labelled.
fn assert_lies_caught_beside_other_traffic(guests: &Guests) {
    // Each case has a transport, its ranks on each host, what UCX is really told, and what the evidence says.
    let cases = [
        ("verbs:rxe0", 1, "", "RDMA over rxe0:1 (RC)"),
        (
            "verbs",
            2,
            "UCX_TLS = 'ib,sm,self'",
            "/memory for short messages",
        ),
        (
            "shm",
            2,
            "UCX_TLS = 'rc,self', MPIR_CVAR_NOLOCAL = 1",
            "went by RDMA",
        ),
        (
            "verbs:rxe0",
            1,
            "UCX_NET_DEVICES = 'rxe1:1'",
            "went by RDMA over rxe1",
        ),
        (
            "verbs:rxe0",
            1,
            "UCX_NET_DEVICES = 'rxe0:1,rxe1:1'",
            "rxe1:1",
        ),
        ("ucx:ud", 1, "UCX_TLS = 'rc,self'", "(RC)"),
    ];
    let mut suite = format!("{BRIEF}[defaults]\nkernel = 'pingpong'\nsizes = 8\nmpi = 'mpich'\n");
    for (index, (transport, ranks_per_host, told, _)) in cases.iter().enumerate() {
        suite += &format!(
            "[[matrix]]\ntransport = '{transport}'\nranks = 2\nranks_per_host = {ranks_per_host}\naxis.case = 'c{index}'\n\
             [axis.case.c{index}]\nenv = {{ {told} }}\n"
        );
    }
    guests.sandbox.write("lies.toml", suite);
    guests
        .shell(&format!("{NEIGHBOUR}mpitrial run lies.toml --out lies"))
        .exits(3);
    let run = opened(guests, "lies");
    assert_eq!(run.launches.len(), cases.len(), "{:#?}", run.header.cells);
    for launch in &run.launches {
        let (_, _, told, detail) = cases[launch.cell];
        let standing = if told.is_empty() {
            Confirmed
        } else {
            Contradicted
        };
        assert_transport(launch, standing, detail);
    }
    let saw_neighbour = |launch: &Launch| {
        let devices = &launch.observed.as_ref().unwrap().traffic[0].devices;
        devices.at_rest.packets["rxe0"] > 0
    };
    assert!(
        run.launches.iter().any(saw_neighbour),
        "the neighbour was silent"
    );
}

/// Open MPI's component `sm` takes a program's collectives, while its messages go by RDMA.
fn assert_shared_collectives_leave_a_program_unchecked(guests: &Guests) {
    let plugin = program_for(&guests.sandbox, "openmpi");
    let matrix = "kernel = 'known-openmpi'\nmpi = 'openmpi'\ntransport = 'verbs:rxe0'\nhosts = 'n1'\nranks = 2";
    let suite = format!("{BRIEF}{plugin}[matrix]\n{matrix}");
    guests.sandbox.write("shared.toml", suite);
    guests
        .shell("OMPI_MCA_coll_sm_priority=100 mpitrial run shared.toml --out shared")
        .exits(0);
    let launch = &opened(guests, "shared").launches[0];
    assert_transport(launch, Unchecked, "go through shared memory");
}

fn assert_bundled_suites_reach_a_report(guests: &Guests) {
    let common = "--set 'launch.hosts=[\"n1\",\"n2\"]' --set mpi=mpich --set transport=verbs:rxe0 \
                  --set measure.timeout=3min --set measure.state=false";
    let brief =
        "--rounds 1 --set measure.warmup=1 --set measure.min_samples=3 --set measure.max_samples=3";
    for (study, cuts) in [
        ("transport-pingpong", "--set 'sizes=8..64KiB *8'"),
        ("routing-lmc", "--set ranks_per_host=1 --set sizes=64KiB"),
    ] {
        guests
            .shell(&format!(
                "mpitrial run {study} --out {study} {common} {brief} {cuts}"
            ))
            .exits(0);
        for launch in &opened(guests, study).launches {
            assert_transport(launch, Confirmed, "RDMA over rxe0");
        }
        let report = guests.sandbox.read(&format!("{study}/report.md"));
        assert!(report.contains("RDMA over rxe0"), "{report}");
    }

    // Two hosts are too few for a verdict, but each is measured alone and with the other.
    let health =
        format!("mpitrial health --out health {common} --where kernel=links --format json");
    let rows = guests.shell(&health).exits(4).rows();
    assert_eq!(
        select(&rows, json!({"verdict": "undecided"})).len(),
        2,
        "{rows:#?}"
    );
    let run = opened(guests, "health");
    let over_rdma = |launch: &Launch| transport_of(launch).detail.contains("(RC) between hosts");
    assert!(run.launches.iter().any(over_rdma), "{:#?}", run.launches);
    assert!(guests.sandbox.read("health/report.md").contains("n2"));
}

fn opened(guests: &Guests, folder: &str) -> Run {
    let run = Run::open(&guests.sandbox.path(folder)).unwrap();
    assert!(!run.launches.is_empty(), "{:#?}", run.header.cells);
    run
}

#[track_caller]
fn transport_of(launch: &Launch) -> &Check {
    let check = launch
        .evidence
        .iter()
        .find(|check| check.label == "transport");
    check.unwrap_or_else(|| panic!("{launch:#?}"))
}

#[track_caller]
fn assert_transport(launch: &Launch, standing: Standing, detail: &str) {
    let check = transport_of(launch);
    assert!(
        check.standing == standing && check.detail.contains(detail),
        "{check:?}\n{}",
        json!(launch.observed)
    );
}
