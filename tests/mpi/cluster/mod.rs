//! Several hosts, Slurm and OpenSM: the real programs, on a cluster of namespaces.

mod causes;
mod components;
mod current;
mod gpus;
mod hosts;
mod made_up;
mod parallel;
mod parts;
pub mod rig;
mod setup;
mod sites;
mod slurm;
mod two_sites;
mod unshared;
mod waiting;

use std::fs;

use mpitrial::model::{Launch, Standing};
use mpitrial::store::Run;
use serde_json::json;

use crate::support::*;
use rig::Cluster;

/// The hosts share the machine's CPUs, so ranks that were each bound to their host's first would take turns on it.
const SMALL: &str = "[defaults]\naffinity = 'none'\nsizes = 8\ntransport = 'tcp:eth0'\n\
                     [measure]\nrounds = 1\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\n";

impl Cluster {
    fn suite(&self, rest: &str) -> &Cluster {
        self.sandbox.write(
            "suite.toml",
            current::in_place_of_debians(format!("{SMALL}{rest}")),
        );
        self
    }

    /// Runs `suite.toml` through the agent, into a fresh `out`.
    fn run(&self, args: &str) -> Outcome {
        self.shell(&format!(
            "rm -rf out && mpitrial run suite.toml --out out --set launch.agent=$AGENT {args}"
        ))
    }

    fn stored(&self) -> Run {
        Run::open(&self.sandbox.path("out")).unwrap()
    }

    /// For each launch, the hosts of its ranks, as in `n1 n1 n2`. Each must have measured, as labelled.
    #[track_caller]
    fn layouts(&self) -> Vec<String> {
        let mut launches = self.stored().launches;
        launches.sort_by_key(|launch| launch.cell);
        let layout = |launch: &Launch| {
            assert!(
                launch.no_result.is_none() && !launch.is_contradicted(),
                "{launch:#?}"
            );
            let ranks = &launch.observed.as_ref().unwrap().ranks;
            Vec::from_iter(ranks.iter().map(|rank| rank.host.as_str())).join(" ")
        };
        launches.iter().map(layout).collect()
    }
}

#[test]
fn an_axis_has_opensm_reroute_and_fabric_tells_the_routings_apart() {
    let Some(cluster) = needs::tool("opensm").and_then(|_| Cluster::new()) else {
        return;
    };
    cluster
        .sandbox
        .script("reroute", include_str!("reroute.sh"));
    cluster.suite(
        "[matrix]\nkernel = 'all-pairs'\nmpi = 'mpich'\nranks = 2\ntransport = 'default'\naxis.routing = ['wide', 'narrow']\n\
         [axis.routing]\nwide.before = './reroute wide 2 4'\nnarrow.before = './reroute narrow 0 1'\n",
    );
    cluster.shell("mpitrial run suite.toml --out out").exits(0);
    assert_eq!(cluster.layouts().len(), 2);
    let files = ["wide", "narrow"]
        .map(|case| format!("{case}/topology.txt {case}/opensm-lfts.dump"))
        .join(" ");
    let rows = cluster
        .sandbox
        .mpitrial(&format!("fabric --format json {files}"))
        .exits(0)
        .rows();
    only(
        &rows,
        json!({"fabric": "wide", "hosts": 16, "leaf_uplinks_used": 16, "max_link_load": 1}),
    );
    only(
        &rows,
        json!({"fabric": "narrow", "leaf_uplinks": 16, "leaf_uplinks_used": 4, "max_link_load": 4}),
    );
}

/// These are other people's hosts, so they are only parsed.
#[test]
fn public_host_files_and_node_lists_are_parsed() {
    let Some(folder) = shared("samples/hosts") else {
        return;
    };
    for (file, slots) in [
        ("openmpi_slots.hostfile", &[8, 8, 8, 8, 4][..]),
        ("openmpi_max_slots_no_newline.hostfile", &[2, 1]),
        ("openmpi_comments_only.hostfile", &[]),
        ("repeated_interleaved.hostfile", &[6; 5]),
        ("mpich_host_colon_n.machinefile", &[4, 4]),
        ("pbs_style.nodefile", &[3]),
    ] {
        let hosts =
            mpitrial::site::hosts::parse_file(&fs::read_to_string(folder.join(file)).unwrap())
                .unwrap();
        assert_eq!(
            Vec::from_iter(hosts.iter().map(|host| host.slots.unwrap())),
            slots,
            "{file}"
        );
    }
    let lists = fs::read_to_string(folder.join("slurm_nodelists.tsv")).unwrap();
    for (list, names) in lists.lines().map(|line| line.split_once('\t').unwrap()) {
        assert_eq!(
            mpitrial::site::hosts::expand_nodelist(list)
                .unwrap()
                .join(","),
            names
        );
    }
}
