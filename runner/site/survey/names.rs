//! Guesses a site's name, and the patterns of its `match`.
//!
//! A pattern should fit this cluster's login and compute hosts, and no others. Most clusters have a
//! `login1`, and many are called `cluster`, so a pattern is only as wide as its words are rare.

use std::collections::{BTreeMap, BTreeSet};

use crate::site::batch::Cluster;

/// Words in the names of hosts, domains and clusters that do not tell one site from another. They
/// include the names that Slurm's examples and installers give a cluster.
const COMMON_WORDS: &str = "\
    admin batch bigmem central cloud cloudapp cluster com compute controller cpu default east edu \
    example exec fat front frontend gpu head headnode highmem home host hpc internal lan linux local \
    localcluster localdomain localhost log login loginnode master mem mgmt mycluster net nid node \
    north ohpc org parallelcluster private queue server slurm slurmcluster slurmctld slurmd south \
    submit test uan west worker";

/// So many hosts with one stem are named one by one, where a wide pattern would not be safe.
const MAX_NAMED_HOSTS: usize = 4;
const MAX_PATTERNS: usize = 16;

/// How a site is told from others.
#[derive(Debug)]
pub struct Recognition {
    /// A name for the site. It may have any characters.
    pub name: String,
    pub patterns: Vec<String>,
    /// Whether a pattern has only common words, and so may fit another cluster too.
    pub is_ambiguous: bool,
    /// How many more patterns it would take to fit all compute hosts.
    pub left_out: usize,
}

impl Recognition {
    /// Recognises the cluster of this host, or the host alone if it is in none.
    pub(super) fn of(host: &str, cluster: Option<&Cluster>) -> Recognition {
        let mut patterns = match cluster {
            Some(cluster) => cluster_patterns(host, cluster),
            None => vec![host.to_owned()],
        };
        patterns.retain(|pattern| is_usable(pattern));
        let left_out = patterns.len().saturating_sub(MAX_PATTERNS);
        patterns.truncate(MAX_PATTERNS);
        Recognition {
            name: site_name(host, cluster).to_owned(),
            is_ambiguous: !patterns.iter().all(|pattern| is_distinctive(pattern)),
            patterns,
            left_out,
        }
    }
}

/// Whether `match` takes this pattern, and the pattern names a host at all.
fn is_usable(pattern: &str) -> bool {
    let is_plain = pattern
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-*".contains(c));
    is_plain && !["", "localhost"].contains(&short_name(pattern))
}

fn short_name(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

/// Whether a name has a word that few other sites would use.
fn is_distinctive(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| word.len() >= 3 && !COMMON_WORDS.split(' ').any(|common| common == word))
}

fn distinctive_name(cluster: &Cluster) -> Option<&str> {
    let name = cluster.name.as_deref()?;
    (is_distinctive(name) && is_usable(name)).then_some(name)
}

/// The parts of a host's name: `cn`, `012` and `.alpha.org` for `cn012.alpha.org`.
struct HostName<'a> {
    stem: &'a str,
    /// The rest of the first label, from its first digit on.
    number: &'a str,
    domain: &'a str,
}

impl HostName<'_> {
    fn parse(name: &str) -> HostName<'_> {
        let (label, domain) = name.split_at(name.find('.').unwrap_or(name.len()));
        let first_digit = label.find(|c: char| c.is_ascii_digit());
        let (stem, number) = label.split_at(first_digit.unwrap_or(label.len()));
        HostName {
            stem,
            number,
            domain,
        }
    }
}

fn site_name<'a>(host: &'a str, cluster: Option<&'a Cluster>) -> &'a str {
    let Some(cluster) = cluster else {
        return short_name(host);
    };
    if let Some(name) = distinctive_name(cluster) {
        return name;
    }
    let mut words = host.split(|c: char| !c.is_ascii_alphabetic());
    words
        .find(|word| is_distinctive(word))
        .unwrap_or(short_name(host))
}

/// The patterns for a cluster, with that for this host first.
fn cluster_patterns(host: &str, cluster: &Cluster) -> Vec<String> {
    let mut patterns = host_patterns([host]);
    if let Some(name) = distinctive_name(cluster) {
        // The cluster's name fits all of its hosts, so a doubtful pattern would only do harm.
        patterns.retain(|pattern| is_distinctive(pattern) && pattern != name);
        patterns.push(name.to_owned());
        return patterns;
    }
    let mut compute_hosts: Vec<&str> = cluster.hosts.iter().map(String::as_str).collect();
    // A batch system may add a domain that the hosts leave out of their own names, as this one does.
    if !host.contains('.') {
        compute_hosts = compute_hosts.into_iter().map(short_name).collect();
    }
    for pattern in host_patterns(compute_hosts) {
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    patterns
}

/// A few patterns that together fit all of these hosts.
fn host_patterns<'a>(hosts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut groups: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for host in hosts {
        let name = HostName::parse(host);
        let numbers = groups.entry((name.stem, name.domain)).or_default();
        numbers.insert(name.number);
    }
    let mut patterns = Vec::new();
    for ((stem, domain), numbers) in groups {
        for number in number_patterns(stem, domain, &numbers) {
            patterns.push(format!("{stem}{number}{domain}"));
        }
    }
    patterns
}

/// The patterns for the numbers of hosts that share a stem and a domain.
fn number_patterns(stem: &str, domain: &str, numbers: &BTreeSet<&str>) -> BTreeSet<String> {
    let is_numbered = numbers.iter().any(|number| !number.is_empty());
    // A short stem begins many names: `c*.uni.edu` would fit `chemistry.uni.edu`.
    let is_safe = is_distinctive(stem) || (stem.len() >= 4 && is_distinctive(domain));
    if is_numbered && is_safe {
        return BTreeSet::from(["*".to_owned()]);
    }
    let mut patterns = BTreeSet::new();
    for number in numbers {
        match number.chars().next() {
            Some(digit) if numbers.len() > MAX_NAMED_HOSTS => patterns.insert(format!("{digit}*")),
            _ => patterns.insert(number.to_string()),
        };
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::hosts::expand_nodelist;

    fn recognise(host: &str, name: &str, hosts: &str) -> Recognition {
        let cluster = Cluster {
            name: Some(name.to_owned()),
            hosts: expand_nodelist(hosts).unwrap(),
            ..Cluster::default()
        };
        Recognition::of(host, Some(&cluster))
    }

    #[test]
    fn a_clusters_own_name_replaces_the_common_names_of_its_hosts() {
        let found = recognise("login1", "alpha", "node[001-200]");
        assert_eq!(found.patterns, ["alpha"]);
        assert!(!found.is_ambiguous);
        let found = recognise("login1.hpc.uni.edu", "alpha", "node[001-200]");
        assert_eq!(found.patterns, ["login*.hpc.uni.edu", "alpha"]);
        assert_eq!(found.name, "alpha");
    }

    #[test]
    fn a_default_name_of_slurm_is_no_identity() {
        for name in ["cluster", "linux", "localcluster", "slurm_cluster"] {
            let found = recognise("login2.beta.org", name, "c[001-120].beta.org,beta-gpu[1-2]");
            assert_eq!(
                found.patterns.join(" "),
                "login*.beta.org beta-gpu* c0*.beta.org c1*.beta.org"
            );
            assert_eq!(found.name, "beta");
        }
    }

    #[test]
    fn common_names_get_narrow_patterns_and_are_called_ambiguous() {
        let found = recognise("login1", "cluster", "n[1-2].lan,node[01-12]");
        assert_eq!(found.patterns.join(" "), "login1 n1 n2 node0* node1*");
        assert!(found.is_ambiguous);
    }

    #[test]
    fn a_host_without_a_cluster_stands_for_itself_unless_it_has_no_name() {
        let found = Recognition::of("desk12.uni.edu", None);
        assert_eq!(found.patterns, ["desk12.uni.edu"]);
        let nameless = Recognition::of("localhost.localdomain", None);
        assert!(nameless.patterns.is_empty());
    }
}
