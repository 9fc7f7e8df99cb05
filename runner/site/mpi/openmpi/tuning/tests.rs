//! Tests of Open MPI's tuning against made-up libraries and launches.

use std::collections::BTreeMap;

use super::*;
use crate::model::Collective::*;
use crate::model::Standing::{self, Contradicted, Unchecked};
use crate::model::{Family, Observation, RankUsage, Seen};

/// A library of this release that has both offloading components.
fn library(release: &str) -> LibraryInfo {
    LibraryInfo {
        family: Family::OpenMpi,
        version: format!("Open MPI v{release}, package: Open MPI, ident: {release}"),
        path: String::new(),
        bytes: 0,
        variables: vec!["coll_hcoll_enable".into(), "coll_ucc_enable".into()],
        algorithms: BTreeMap::new(),
    }
}

/// What stands in the way of a parameter in a launch on two hosts with two ranks each, in which
/// `tuned` has the priority 30. `read_back` has further parameters as `NAME=VALUE`.
fn obstacle(
    release: &str,
    parameter: &str,
    timed: Option<Collective>,
    read_back: &str,
) -> Option<Standing> {
    let mut observed = Observation::default();
    for host in ["a", "a", "b", "b"] {
        observed.ranks.push(RankUsage {
            host: host.to_owned(),
            ..RankUsage::default()
        });
    }
    for pair in format!("{DYNAMIC}=1 {PRIORITY}=30 {read_back}").split(' ') {
        let (name, value) = pair.split_once('=').unwrap();
        let seen = Seen::from([Some(value.to_owned())]);
        observed.read_back.parameters.insert(name.to_owned(), seen);
    }
    let readings = Readings {
        observed: &observed,
        library: &library(release),
        collective: timed,
    };
    Some(OpenMpiTuning.obstacle(parameter, &readings)?.standing)
}

/// The deployment of one rule, with algorithm 2 for 8 ranks, at a site that sets these variables.
fn deploy(release: &str, collective: Collective, site: &[(&str, &str)]) -> Deployment {
    let rule = AlgorithmRule {
        collective,
        ranks: 8,
        from: 0,
        to: 0,
        all_sizes: true,
        algorithm: Algorithm {
            name: "second".to_owned(),
            number: 2,
        },
    };
    let untouched = |variable: &str| {
        let (_, value) = site.iter().find(|(name, _)| mca(name, "").0 == variable)?;
        Some(value.to_string())
    };
    let target = Target {
        library: &library(release),
        folder: Path::new("/tuned"),
        measured_with: &Variables::new(),
        outrank: false,
        untouched: &untouched,
    };
    OpenMpiTuning.write(&[rule], &target).unwrap()
}

#[test]
fn han_stands_only_in_the_way_of_the_collectives_that_it_implements() {
    for (release, collective, expected) in [
        ("5.0.8", Allreduce, Some(Contradicted)),
        ("5.0.8", Reduce, Some(Contradicted)),
        ("5.0.8", Alltoall, None),
        ("5.0.8", Alltoallv, None),
        ("5.0.8", ReduceScatter, None),
        ("5.0.8", Scan, None),
        ("6.0.0a1", Alltoall, Some(Contradicted)),
    ] {
        let parameter = format!("coll_tuned_{collective}_algorithm");
        let found = obstacle(release, &parameter, None, "coll_han_priority=35");
        assert_eq!(found, expected, "{collective} under {release}");
    }
}

#[test]
fn a_rules_file_is_contradicted_only_if_its_rules_for_the_launch_are_outranked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules");
    std::fs::write(&path, "2  2 1 1 1 0 4 0 0  3 1 1 1 0 2 0 0").unwrap();
    let read_back = format!("coll_han_priority=35 {RULES_FILE}={}", path.display());
    for (timed, expected) in [
        (Some(Allreduce), Some(Contradicted)),
        (Some(Alltoall), None),
        (Some(Bcast), None),
        (None, Some(Unchecked)),
    ] {
        let found = obstacle("5.0.8", RULES_FILE, timed, &read_back);
        assert_eq!(found, expected, "{timed:?}");
    }
}

#[test]
fn a_component_of_equal_priority_leaves_the_algorithm_unchecked() {
    for (read_back, expected) in [
        ("coll_ucc_priority=30 coll_ucc_enable=1", Some(Unchecked)),
        ("coll_ucc_priority=30 coll_ucc_enable=0", None),
        ("coll_ucc_priority=29 coll_ucc_enable=1", None),
        ("coll_basic_priority=30", Some(Unchecked)),
        (
            "coll_basic_priority=30 coll_han_priority=35",
            Some(Contradicted),
        ),
    ] {
        let found = obstacle("5.0.8", "coll_tuned_bcast_algorithm", None, read_back);
        assert_eq!(found, expected, "{read_back}");
    }
}

#[test]
fn a_file_turns_off_the_offloads_that_would_take_its_calls() {
    let ucc = [("coll_ucc_enable", "1"), ("coll_ucc_priority", "100")];
    let cases = [
        (Allreduce, vec![], vec!["hcoll"]),
        (Allreduce, ucc.to_vec(), vec!["hcoll", "ucc"]),
        (Scatter, ucc.to_vec(), vec!["ucc"]),
        (Scatter, vec![("coll_ucc_enable", "1")], vec![]),
        (Allreduce, vec![("coll_hcoll_enable", "0")], vec![]),
        (Allreduce, vec![("coll", "^hcoll")], vec![]),
    ];
    for (collective, site, turned_off) in cases {
        let deployment = deploy("4.1.7rc1", collective, &site);
        for name in ["hcoll", "ucc"] {
            let switch = mca(&format!("coll_{name}_enable"), 0);
            assert_eq!(
                deployment.variables.contains(&switch),
                turned_off.contains(&name),
                "{name} for {collective} with {site:?}"
            );
        }
        assert_eq!(deployment.outranks, !turned_off.is_empty());
        assert_eq!(deployment.notes.len(), turned_off.len());
    }
}

/// The rank count and algorithm of each entry in a file that has one collective, and one rule in
/// each entry.
fn entries(deployment: &Deployment) -> Vec<(u32, u32)> {
    let (_, text) = &deployment.files[0];
    let numbers = Vec::from_iter(rules::words(text).map(|word| word.parse().unwrap()));
    let entries = Vec::from_iter(numbers[3..].chunks(6).map(|entry| (entry[0], entry[3])));
    assert_eq!(numbers[2] as usize, entries.len());
    entries
}

#[test]
fn a_rule_for_version_6_governs_its_own_ranks_whichever_bound_a_rank_count_is() {
    let before = entries(&deploy("5.0.8", Bcast, &[]));
    assert_eq!(before, [(1, 0), (8, 2), (9, 0)]);
    let entries = entries(&deploy("6.0.0a1", Bcast, &[]));
    for ranks in 1..=12 {
        let expected = if ranks == 8 { 2 } else { 0 };
        let as_lower = entries.iter().rfind(|(bound, _)| *bound <= ranks);
        let as_upper = entries.iter().find(|(bound, _)| ranks < *bound);
        assert_eq!(as_lower.unwrap().1, expected);
        assert_eq!(as_upper.or(entries.last()).unwrap().1, expected);
    }
}

#[test]
fn a_suffix_does_not_hide_a_releases_last_number() {
    for (release, is_read) in [
        ("5.0.8amzn1", true),
        ("4.1.9a1", true),
        ("4.1.7rc1", false),
        ("5.0.6", false),
    ] {
        let fault = OpenMpiTuning.fault_in_file("rule-file-version-2\n0", &library(release));
        assert_eq!(fault.is_none(), is_read, "{release}");
    }
}

#[test]
fn no_file_takes_shared_windows_from_programs() {
    let harm = |list| OpenMpiTuning.why_harmful("OMPI_MCA_osc", list);
    assert!(harm("^ucx,sm").is_some() && harm("ucx").is_some());
    assert_eq!(harm("^rdma,pt2pt"), None);
}
