//! Tells where we are: on which host, and in which Slurm cluster.
//!
//! Nothing here asks a server, since every command that reads a suite comes by.

use std::path::PathBuf;

use super::batch::variable_unless_blank;
use crate::base::system;

/// Where Slurm's configuration is unless `SLURM_CONF` says otherwise. The last is a configless node's copy.
const SLURM_CONFIGURATIONS: [&str; 4] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// This host's name, as `hostname` prints it.
pub fn host_name() -> Option<String> {
    Some(system::host_name()).filter(|name| !name.is_empty())
}

/// The name of the Slurm cluster that this host belongs to.
pub fn slurm_cluster() -> Option<String> {
    if let Some(name) = variable_unless_blank("SLURM_CLUSTER_NAME") {
        return Some(name);
    }
    let file = match variable_unless_blank("SLURM_CONF") {
        Some(file) => PathBuf::from(file),
        None => SLURM_CONFIGURATIONS
            .iter()
            .map(PathBuf::from)
            .find(|file| file.is_file())?,
    };
    let bytes = std::fs::read(file).ok()?;
    cluster_name_in(&String::from_utf8_lossy(&bytes))
}

/// The `ClusterName` of a `slurm.conf`, in lower case as Slurm has it. The last one counts.
fn cluster_name_in(configuration: &str) -> Option<String> {
    let mut name = None;
    for line in configuration.lines() {
        let setting = line.split('#').next().unwrap_or_default();
        if let Some((key, value)) = setting.split_once('=')
            && key.trim().eq_ignore_ascii_case("ClusterName")
            && let Some(word) = value.split_whitespace().next()
        {
            name = Some(word.trim_matches('"').to_ascii_lowercase());
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clusters_name_is_read_as_slurm_reads_it() {
        let configuration = "#ClusterName=old\nSlurmUser=slurm\n clustername = Alpha # ours\r\n";
        assert_eq!(cluster_name_in(configuration).unwrap(), "alpha");
        assert_eq!(cluster_name_in("ClusterName=\n"), None);
    }
}
