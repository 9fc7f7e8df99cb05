//! The files that `./package.sh` writes. Each test is ignored, since it needs them, and most need root.

mod arm;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::install::path_without;
use crate::run::header;
use crate::support::{Outcome, Sandbox, checkout, needs, select};

const FURTHER: [&str; 4] = ["openmpi5", "mpich5", "mvapich", "intel"];

fn dist() -> PathBuf {
    checkout().join("dist")
}

/// A login node, in a sandbox: a read-only `home`, a copy of the command, and no tools to build with.
fn login_node() -> Sandbox {
    login_node_with(&dist())
}

/// Like [`login_node`], with the command that is in the folder `dist`.
fn login_node_with(dist: &Path) -> Sandbox {
    let sandbox = Sandbox::new();
    path_without(
        &sandbox,
        &[
            "cargo", "rust", "cc", "gcc", "clang", "mpicc", "x86_64-", "aarch64-", "ld",
        ],
    );
    // If `PATH` has an mpitrial, `bin` has a link to it, through which a plain copy would overwrite it.
    let mut copy = Command::new("sh");
    copy.args([
        "-ec",
        r#"mkdir -m 555 home; mkdir -m 1777 tmp; cp --remove-destination "$0/mpitrial" bin; chmod 777 ."#,
    ]);
    Outcome::of(copy.arg(dist).current_dir(sandbox.path(""))).exits(0);
    sandbox
}

/// Runs shell text there as `nobody` with no network, after `as_root` in the same namespaces.
fn as_nobody(sandbox: &Sandbox, as_root: &str, text: &str) -> Outcome {
    let script = format!(
        r#"ip link set lo up; {as_root}
        exec setpriv --reuid=nobody --regid=nogroup --clear-groups \
            env -i HOME="$PWD/home" TMPDIR="$PWD/tmp" PATH="$PWD/bin" sh -ec "$0""#
    );
    let mut command = Command::new("unshare");
    Outcome::of(
        command
            .args(["--net", "--mount", "sh", "-ec", &script, text])
            .current_dir(sandbox.path("")),
    )
}

#[track_caller]
fn assert_all_confirmed(sandbox: &Sandbox) {
    let labels = sandbox.export("evidence");
    assert!(!select(&labels, json!({ "label": "transport" })).is_empty());
    let doubtful: Vec<_> = labels
        .iter()
        .filter(|label| label["standing"] != "confirmed")
        .collect();
    assert!(doubtful.is_empty(), "{doubtful:#?}");
    assert!(
        sandbox
            .export("point")
            .iter()
            .all(|point| point["status"] == "ok")
    );
    assert!(sandbox.path("out/report.html").exists());
}

#[test]
#[ignore = "needs ./package.sh"]
fn the_file_goes_from_copy_to_report_with_nothing_but_an_mpi() {
    let sandbox = login_node();
    as_nobody(&sandbox, "", "mpitrial doctor")
        .exits(0)
        .says("packaged")
        .says("tmp/mpitrial-65534");
    as_nobody(&sandbox, "", "rm -rf tmp/*; mpitrial run --out out").exits(0);
    assert_all_confirmed(&sandbox);
}

#[test]
#[ignore = "needs ./package.sh"]
fn the_wheel_puts_the_same_command_on_path() {
    let sandbox = login_node();
    let copy = format!("rm bin/mpitrial; cp '{}'/*.whl .", dist().display());
    let install =
        "/usr/bin/python3 -m venv env; . env/bin/activate; pip install --no-index ./*.whl";
    as_nobody(
        &sandbox,
        &copy,
        &format!("{install}; mpitrial run --rounds 1 --out out"),
    )
    .exits(0);
    assert_all_confirmed(&sandbox);
    assert!(
        std::fs::read(sandbox.path("env/bin/mpitrial")).unwrap()
            == std::fs::read(dist().join("mpitrial")).unwrap()
    );
}

#[test]
#[ignore = "needs ./package.sh"]
fn quick_compares_six_mpis_with_every_label_confirmed() {
    let Some(prefixes) = FURTHER
        .map(needs::mpi)
        .into_iter()
        .collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let sandbox = login_node();
    let mut suite = std::fs::read_to_string(checkout().join("suites/quick.toml")).unwrap();
    for (name, prefix) in FURTHER.iter().zip(&prefixes) {
        suite += &format!("\n[mpi.{name}]\nprefix = '{}'", prefix.display());
    }
    sandbox.write("suite.toml", suite);
    let run = format!(
        "mpitrial run suite.toml --rounds 1 --out out --set mpi=openmpi,mpich,{}",
        FURTHER.join(",")
    );
    as_nobody(&sandbox, "", &run).exits(0);
    assert_all_confirmed(&sandbox);

    let provenance = &header(&sandbox)["provenance"];
    let versions = [
        "Open MPI v5.",
        "MPICH Version:      5.",
        "MVAPICH",
        "Intel(R) MPI",
    ];
    for ((name, prefix), version) in FURTHER.iter().zip(&prefixes).zip(versions) {
        let recorded = |what| provenance[format!("mpi.{name}.{what}")].as_str().unwrap();
        assert!(
            recorded("version").starts_with(version),
            "{}",
            recorded("version")
        );
        assert!(
            ["library", "launcher"]
                .iter()
                .all(|what| recorded(what).starts_with(prefix.to_str().unwrap()))
        );
    }
    let compared = sandbox
        .mpitrial("compare out --axis mpi --baseline openmpi --format json")
        .exits(0)
        .rows();
    assert_eq!(
        compared.len(),
        5 * select(
            &sandbox.export("point"),
            json!({ "mpi": "openmpi", "metric": "time" })
        )
        .len()
    );
}

#[test]
#[ignore = "needs ./package.sh"]
fn a_cache_that_is_noexec_or_full_or_somebody_elses_is_passed_over() {
    let run = "mpitrial run --rounds 1 --set mpi=mpich --set transport=shm,tcp --out out";
    for (as_root, cause) in [
        ("mount -t tmpfs -o noexec none home", "noexec"),
        ("mount -t tmpfs -o size=4k none home", "No space left"),
        (
            "mkdir -m 777 tmp/mpitrial-65534; mount -t tmpfs none /var/tmp; mount -t tmpfs none /dev/shm",
            "home",
        ),
    ] {
        let sandbox = login_node();
        let outcome = as_nobody(
            &sandbox,
            as_root,
            &format!("{run}; rm -rf /tmp/mpitrial-65534/kits"),
        )
        .exits(0);
        let is_trap = as_root.contains("mkdir");
        assert_eq!(
            sandbox.path("tmp/mpitrial-65534/kits").exists(),
            !is_trap,
            "{}",
            outcome.says(cause).stderr
        );
    }
}

/// Every program of ours runs under the old loader here: the command, what it starts, and the ranks.
#[test]
#[ignore = "needs ./package.sh"]
fn the_command_and_its_kit_run_on_glibc_2_28() {
    let Some(prefix) = needs::mpi("mpich5") else {
        return;
    };
    let sandbox = login_node();
    let machine = std::env::consts::ARCH;
    let old = checkout().join(format!(
        "target/package/glibc-2.28/{machine}-conda-linux-gnu/sysroot"
    ));
    // A root with that C library and conda's MPI, a static shell, and no other library.
    let script = r#"
        ip link set lo up; mkdir -p root/bin root/proc root/sys root/dev root/tmp root/etc "root$1"
        cp -a "$0/lib64" root; ln -s lib64 root/lib; cp bin/mpitrial root; cp /etc/hosts root/etc
        for tool in sh rm; do cp "$(command -v busybox)" "root/bin/$tool"; done
        for folder in /proc /sys /dev "$1"; do mount --rbind "$folder" "root$folder"; done
        chroot=$(command -v chroot)
        "$chroot" root /lib64/libc.so.6
        env -i PATH="$1/bin:/bin" "$chroot" root /mpitrial run --rounds 1 --out /out
        mv root/out ."#;
    let mut command = Command::new("unshare");
    command
        .args(["--net", "--mount", "sh", "-ec", script])
        .args([old, prefix])
        .current_dir(sandbox.path(""));
    Outcome::of(&mut command)
        .exits(0)
        .says("release version 2.28");
    assert_all_confirmed(&sandbox);
}

#[test]
#[ignore = "needs ./package.sh"]
fn the_file_is_at_most_40_mb_and_has_checksums_and_licences() {
    assert!(dist().join("mpitrial").metadata().unwrap().len() <= 40_000_000);
    let checked = Outcome::of(
        Command::new("sha256sum")
            .args(["--check", "SHA256SUMS"])
            .current_dir(dist()),
    );
    checked.exits(0).says("mpitrial: OK").says(".whl: OK");
    let licences = std::fs::read_to_string(dist().join("LICENCES.txt")).unwrap();
    for carried in [
        "\nhwloc\n",
        "\nRust's standard library\n",
        "\nmpi-sys ",
        "\nminijinja ",
        "\nlibloading ",
    ] {
        assert!(licences.contains(carried), "{carried}");
    }
}
