use std::fmt::Write;

use proptest::prelude::*;

use super::*;

/// A two-level tree with one cable between each leaf and spine. Host h has LID h + 1.
struct Tree {
    leaves: usize,
    hosts_per_leaf: usize,
    spines: usize,
}

const TREE: Tree = Tree {
    leaves: 2,
    hosts_per_leaf: 2,
    spines: 2,
};

impl Tree {
    fn topology(&self) -> String {
        let (mut text, down) = (String::new(), self.hosts_per_leaf);
        for leaf in 0..self.leaves {
            writeln!(
                text,
                "Switch\t8 \"S-a{leaf}\"\t# \"leaf{leaf}\" base port 0 lid 100 lmc 0"
            )
            .unwrap();
            for port in 1..=down {
                writeln!(
                    text,
                    "[{port}]\t\"H-c{}\"[1]\t# \"x\" lid 1 4xQDR",
                    leaf * down + port - 1
                )
                .unwrap();
            }
            for spine in 0..self.spines {
                writeln!(
                    text,
                    "[{}][ext 1]\t\"S-b{spine}\"[{}]",
                    down + 1 + spine,
                    leaf + 1
                )
                .unwrap();
            }
        }
        for spine in 0..self.spines {
            writeln!(text, "Switch\t8 \"S-b{spine}\"\t# \"spine{spine}\"").unwrap();
            for leaf in 0..self.leaves {
                writeln!(text, "[{}]\t\"S-a{leaf}\"[{}]", leaf + 1, down + 1 + spine).unwrap();
            }
        }
        for host in (0..self.leaves * down).rev() {
            let (leaf, port, lid) = (host / down, host % down + 1, host + 1);
            writeln!(text, "Ca\t1 \"H-c{host}\"\t# \"n{host:02}\"").unwrap();
            writeln!(
                text,
                "[1]({lid:x}) \t\"S-a{leaf}\"[{port}]\t# lid {lid} lmc 0 \"x\" lid 9 4xQDR"
            )
            .unwrap();
        }
        text
    }

    fn tables(&self, spine_for: impl Fn(usize) -> usize) -> String {
        let (mut text, down) = (String::new(), self.hosts_per_leaf);
        let mut table = |switch: String, port: &dyn Fn(usize) -> usize| {
            writeln!(
                text,
                "Unicast lids [0-9] of switch Lid 9 guid 0x{switch} ('x'):"
            )
            .unwrap();
            for host in 0..self.leaves * down {
                writeln!(
                    text,
                    "{0:#06x} {1:03} # portguid {0:#018x}: {switch}",
                    host + 1,
                    port(host)
                )
                .unwrap();
            }
        };
        for leaf in 0..self.leaves {
            let port = |host| {
                if host / down == leaf {
                    host % down + 1
                } else {
                    down + 1 + spine_for(host)
                }
            };
            table(format!("a{leaf}"), &port);
        }
        (0..self.spines).for_each(|spine| table(format!("b{spine}"), &|host| host / down + 1));
        text
    }
}

fn predicted(topology: &str, tables: &str) -> Result<Prediction> {
    match (
        read("topology", topology.as_bytes())?,
        read("tables", tables.as_bytes())?,
    ) {
        (FabricFile::Topology(topology), FabricFile::Tables(tables)) => {
            predict(&topology, &tables, None)
        }
        _ => bail!("not a topology and tables"),
    }
}

#[test]
fn one_uplink_for_two_hosts_halves_the_flows_of_one_shift_in_three() {
    let prediction = predicted(&TREE.topology(), &TREE.tables(|_| 0)).unwrap();
    assert_eq!(
        (
            prediction.leaf_uplinks,
            prediction.leaf_uplinks_used,
            prediction.max_link_load
        ),
        (4, 2, 2)
    );
    // Of 12 flows, the 4 of shift 2 share a link in pairs.
    assert_eq!(
        (
            prediction.harmonic_mean_share,
            prediction.arithmetic_mean_share
        ),
        (0.75, 0.833333)
    );
}

#[test]
fn each_fault_of_a_table_is_named() {
    let tables = TREE.tables(|_| 0);
    let entry = |port: &str, switch: &str| {
        format!("0x0004 {port} # portguid 0x0000000000000004: {switch}\n")
    };
    for (old, new, fault) in [
        (
            entry("002", "b0"),
            entry("001", "b0"),
            r#"loop on the way to LID 4 ("n03"): "leaf0" -> "spine0" -> "leaf0""#,
        ),
        (
            entry("002", "b0"),
            String::new(),
            r#"switch "spine0" has none to LID 4 ("n03")"#,
        ),
        (
            entry("002", "b0"),
            entry("255", "b0"),
            r#"switch "spine0" has none to LID 4"#,
        ),
        (
            entry("002", "b0"),
            entry("007", "b0"),
            "port 7, which has no cable",
        ),
        (
            entry("002", "a1"),
            entry("001", "a1"),
            r#""leaf1" delivers LID 4 ("n03") to "n02""#,
        ),
        (
            entry("002", "b1"),
            "0x0004 00".into(),
            "tables:20: this entry is damaged or cut off",
        ),
        (
            "guid 0xb0".into(),
            "guid 0xff".into(),
            r#"switch "spine0" (0x00000000000000b0) has no table"#,
        ),
        (
            "0000004:".into(),
            "0000005:".into(),
            "do not belong together",
        ),
    ] {
        let error = predicted(&TREE.topology(), &tables.replace(&old, &new))
            .unwrap_err()
            .to_string();
        assert!(error.contains(fault), "no {fault} in {error}");
    }
}

#[test]
fn links_of_several_speeds_get_a_warning() {
    let prediction = predicted(
        &TREE.topology().replacen("4xQDR", "1xSDR", 1),
        &TREE.tables(|_| 0),
    )
    .unwrap();
    assert!(prediction.warnings[0].contains("1xSDR, 4xQDR"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_full_tree_routed_by_destination_has_no_contention(leaves in 2..6usize, width in 1..5usize) {
        let tree = Tree { leaves, hosts_per_leaf: width, spines: width };
        let prediction = predicted(&tree.topology(), &tree.tables(|host| host % width)).unwrap();
        prop_assert_eq!((prediction.max_link_load, prediction.harmonic_mean_share), (1, 1.0));
        prop_assert_eq!(prediction.leaf_uplinks_used, leaves * width);
    }

    #[test]
    fn any_routing_carries_each_flow_between_leaves_up_once(spines in prop::collection::vec(0..3usize, 12)) {
        let tree = Tree { leaves: 3, hosts_per_leaf: 4, spines: 3 };
        let prediction = predicted(&tree.topology(), &tree.tables(|host| spines[host])).unwrap();
        let up: u64 = prediction.links.iter().filter(|link| link.leaf_uplink).map(|link| link.flows).sum();
        prop_assert_eq!(up, 12 * 8);
        prop_assert!(prediction.harmonic_mean_share <= prediction.arithmetic_mean_share);
    }

    #[test]
    fn a_file_cut_anywhere_is_refused_or_gives_the_same_figures(cut in 0.0..1.0f64) {
        let (topology, tables) = (TREE.topology(), TREE.tables(|host| host % 2));
        let whole = predicted(&topology, &tables).unwrap();
        let start = |text: &str| text[..(text.len() as f64 * cut) as usize].to_owned();
        for outcome in [predicted(&start(&topology), &tables), predicted(&topology, &start(&tables))] {
            prop_assert!(outcome.map_or(true, |prediction| prediction.links == whole.links));
        }
    }
}
