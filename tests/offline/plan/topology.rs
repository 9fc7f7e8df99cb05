//! Slurm's topology files, in each of their forms. The layouts follow Slurm's manual and source.

use mpitrial::site::hosts::from_topology;

use super::*;

const TREE: &str = "\
- topology: network
  cluster_default: true
  tree:
    switches:
      - switch: spine
        children: east,west
      - switch: east
        nodes: n[1-2]
      - switch: west
        nodes: N3
";

const BLOCKS: &str = "\
- topology: racks
  block:
    block_sizes: [1, 2]
    blocks:
      - block: east
        nodes: n1,n2
      - block: west
        nodes: \"n3\"
      - block: spare
";

const FLAT: &str = "- topology: none\n  flat: true\n";

/// Each host and its switch, or the error.
fn switches(name: &str, content: impl AsRef<[u8]>) -> Result<String, String> {
    let sandbox = Sandbox::new();
    sandbox.write("west.conf", "SwitchName=west Nodes=n3\n");
    let switches =
        from_topology(&sandbox.write(name, content)).map_err(|error| error.to_string())?;
    let pairs: Vec<String> = switches
        .iter()
        .map(|(host, switch)| format!("{host}:{switch}"))
        .collect();
    Ok(pairs.join(" "))
}

#[test]
fn every_form_of_one_topology_gives_the_same_switches() {
    let blocks_by_default = BLOCKS.replace("  block:\n", "  cluster_default: true\n  block:\n");
    let other_tree = TREE.replace("east", "north");
    for text in [
        "# leaves\nSwitchName=east Nodes=n[1-2]\n\nswitchname=west nodes=N3 # new\nSwitchName=spine Switches=east,west",
        "SwitchName = east  Nodes = \"n[1-2]\" LinkSpeed=100\nInclude west.conf\n",
        "SwitchName=east Nodes=n1,\\\nn2\nSwitchName=west \\\n    Nodes=n3\n",
        "SwitchName=west Level=0 LinkSpeed=1 Nodes=n3 Switches=(null)\nSwitchName=east Level=0 LinkSpeed=1 Nodes=n[1-2]\n\
         SwitchName=row Level=1 LinkSpeed=1 Nodes=n3 Switches=west\nSwitchName=spine Level=2 Nodes=n[1-3] Switches=east,row",
        "BlockName=east Nodes=n[1-2]\nBlockName=west Nodes=n3\nBlockName=spare\nBlockSizes=1,2\n",
        "BlockName=east BlockIndex=0 Nodes=n[1-2] BlockSize=1\nBlockName=west BlockIndex=1 Nodes=n3 BlockSize=1\n\
         AggregatedBlock=east,west BlockIndex=2 Nodes=n[1-3] BlockSize=2\n",
        TREE,
        BLOCKS,
        &format!(
            "# ours\n---\n{FLAT}{}{TREE}",
            BLOCKS.replace("east", "north")
        ),
        &format!("{blocks_by_default}{other_tree}"),
    ] {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf_16: Vec<u8> = from_windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for content in [text.as_bytes(), from_windows.as_bytes(), &utf_16] {
            assert_eq!(
                switches("saved", content).as_deref(),
                Ok("n1:east n2:east n3:west"),
                "{text}"
            );
        }
    }
}

#[test]
fn a_flat_default_puts_no_host_on_a_switch() {
    let flat = "- topology: none\n  cluster_default: true\n  flat:\n    alpha_step_rank: true\n";
    assert_eq!(
        switches("topology.yaml", format!("{BLOCKS}{flat}")).unwrap(),
        ""
    );
}

#[test]
fn a_topology_that_cannot_be_read_is_refused_with_its_place_and_cause() {
    for (name, text, message) in [
        (
            "t.conf",
            "\nn1 n2",
            "t.conf:2: \"n1 n2\" is not of the form KEY=VALUE",
        ),
        (
            "t.conf",
            "Switch=a Nodes=n1",
            "t.conf:1: it names no switch or block",
        ),
        (
            "t.conf",
            "SwitchName=a Nodes=n1, n2",
            "t.conf:1: \"n2\" is not of the form",
        ),
        (
            "t.conf",
            "SwitchName=a Nodes=n1 SwitchName=b Nodes=n2",
            "SwitchName is given twice",
        ),
        ("t.conf", "BlockName=a Nodes=n[2-1]", "bad range"),
        (
            "t.conf",
            "RingName=a Nodes=n[1-2]",
            "a ring has no switches",
        ),
        ("t.conf", "BlockSizes=2", "puts no host on a switch"),
        ("t.conf", "Include absent.conf", "t.conf:1: cannot read"),
        ("t.conf", "Include t.conf", "include each other"),
        (
            "t.yaml",
            &format!("{BLOCKS}{FLAT}"),
            "none has `cluster_default: true`",
        ),
        (
            "t.yaml",
            &TREE.replace("[1-2]", "[2-1]"),
            "in the nodes of \"east\"",
        ),
        ("t.yaml", &TREE.replace("true", "perhaps"), "line 2"),
        (
            "t.yaml",
            "- topology: loop\n  ring:\n    rings: []\n",
            "exactly one of `tree`, `block` and `flat`",
        ),
        (
            "t.yaml",
            "switches: 3\n",
            "t.yaml is not a topology.yaml of Slurm",
        ),
    ] {
        let error = switches(name, text).unwrap_err();
        assert!(error.contains(message), "{text}: {error}");
    }
}
