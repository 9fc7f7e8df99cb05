//! A CPU quota and a small `/dev/shm`, as a container has them.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use super::ways::isolated;
use super::*;
use crate::support::needs;

/// A control group with half a CPU.
struct HalfCpu(PathBuf);

impl HalfCpu {
    fn new() -> Option<HalfCpu> {
        let versions = [
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"),
            ("/sys/fs/cgroup", "cpu.max", "50000 100000"),
        ];
        let made = versions.into_iter().find_map(|(root, file, quota)| {
            let folder = PathBuf::from(format!("{root}/mpitrial-test-{}", std::process::id()));
            let group = fs::create_dir(&folder).ok().map(|()| HalfCpu(folder))?;
            let mut file = fs::File::options()
                .write(true)
                .open(group.0.join(file))
                .ok()?;
            file.write_all(quota.as_bytes()).ok().map(|()| group)
        });
        needs::optional("the right to make a control group with a CPU quota", made)
    }
}

impl Drop for HalfCpu {
    fn drop(&mut self) {
        // The runner's guard outlives it by a moment.
        for _ in 0..100 {
            if fs::remove_dir(&self.0).is_ok() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

#[test]
fn a_cpu_quota_is_recorded_limits_cores_and_is_a_finding_where_it_bites() {
    let (Some(_), Some(group)) = (two_cores(), HalfCpu::new()) else {
        return;
    };
    let sandbox = Sandbox::with_suite(
        "[defaults]\nmpi = 'mpich'\naffinity = 'core'\n[[matrix]]\nkernel = 'barrier'\nranks = 'cores'\n\
         [[matrix]]\nkernel = 'pingpong'\nsizes = 8\nmeasure.warmup = '1s'",
    );
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        r#"echo $$ >"$1/cgroup.procs" && exec "$0" run suite.toml --out out --rounds 1"#,
        env!("CARGO_BIN_EXE_mpitrial"),
    ]);
    crate::support::Outcome::of(
        shell
            .arg(&group.0)
            .current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", crate::support::cache()),
    )
    .exits(0);
    let run = opened(&sandbox);
    assert_eq!(
        (
            &*run.header.provenance["host.cpu_quota"],
            &*key(&run, &run.launches[0], "ranks")
        ),
        ("0.5", "1")
    );
    let finding = findings::of(&run)
        .into_iter()
        .find(|finding| finding.kind == FindingKind::Throttled)
        .unwrap();
    assert!(
        finding.cells.contains(&1) && finding.text.contains("quota of 0.5"),
        "{finding:?}"
    );
    assert_stands(
        &run.launches[1],
        "affinity",
        Confirmed,
        "a host's threads ran on ",
    );
}

#[test]
fn a_failure_for_lack_of_shared_memory_says_so() {
    let sandbox = Sandbox::with_suite(&format!(
        "{PINGPONG}mpi = 'mpich'\ntransport = 'shm'\n[launch]\noutage_timeout = '1ms'"
    ));
    let Some(outcome) = isolated(
        &sandbox,
        "mount -t tmpfs -o size=8k none /dev/shm &&",
        "--rounds 1",
    ) else {
        return;
    };
    outcome.exits(3).says("/dev/shm").says("--shm-size");
    assert_eq!(
        Run::open(&sandbox.path("out")).unwrap().header.provenance["host.shm_size"],
        "8192"
    );
}
