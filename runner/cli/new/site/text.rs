//! Words a survey as a site file. Every name that was found is escaped, or kept to a comment's line.

use std::path::Path;

use itertools::Itertools;

use crate::base::machine::Interface;
use crate::base::text::escape::{toml_key, toml_list, toml_text};
use crate::base::text::units::{abbreviated_list, one_line, quantity};
use crate::site::survey::{FoundMpi, Location, Network, Recognition, Survey};

/// The lines of a file.
#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn comment(&mut self, text: &str) {
        let words = text.split_whitespace().join(" ");
        self.0.push(format!("# {}", one_line(&words)));
    }

    fn blank(&mut self) {
        self.0.push(String::new());
    }

    fn table(&mut self, name: &str) {
        self.blank();
        self.0.push(format!("[{name}]"));
    }

    fn string(&mut self, key: &str, value: &str) {
        self.0.push(format!("{key} = {}", toml_text(value)));
    }

    fn path(&mut self, key: &str, value: &Path) {
        self.string(key, &value.to_string_lossy());
    }

    fn list(&mut self, key: &str, values: &[String]) {
        self.0.push(format!("{key} = {}", toml_list(values)));
    }
}

/// The text of the site file.
pub fn site_file(name: &str, survey: &Survey) -> String {
    let mut lines = Lines::default();
    let host = &survey.host;
    lines.comment(&format!(
        "`mpitrial new site` wrote this on {host}. Check its guesses."
    ));
    for fault in &survey.faults {
        lines.comment(&format!("Warning: {fault}"));
    }
    lines.string("name", name);
    add_match(&mut lines, &survey.recognition);
    if let Some(first) = survey.mpis.first() {
        lines.table("defaults");
        lines.comment("Suites that name no MPI get this one.");
        lines.string("mpi", &first.name);
    }
    for mpi in &survey.mpis {
        add_mpi(&mut lines, mpi);
    }
    add_variables(&mut lines, &survey.network);
    add_batch_system(&mut lines, name, survey);
    lines.0.join("\n") + "\n"
}

fn add_match(lines: &mut Lines, recognition: &Recognition) {
    if recognition.patterns.is_empty() {
        lines.comment("This host has no name to `match`, so choose this file with --site.");
        return;
    }
    lines.comment("This file is used where the name of the host, or of its Slurm cluster, fits.");
    if recognition.is_ambiguous {
        lines.comment("Some of these names are common, and may fit another cluster too.");
    }
    if recognition.left_out > 0 {
        lines.comment("The compute hosts have too many names, so these fit only some of them.");
    }
    lines.list("match", &recognition.patterns);
}

fn add_mpi(lines: &mut Lines, found: &FoundMpi) {
    lines.table(&format!("mpi.{}", toml_key(&found.name)));
    let version = &found.mpi.shared_library.version;
    let mut comment = version.split([',', '\n']).take(1).join("");
    if !found.other_modules.is_empty() {
        let others = abbreviated_list(found.other_modules.iter().cloned());
        comment += &format!(". Other modules: {others}");
    }
    lines.comment(&comment);
    match &found.location {
        Location::Modules(modules) => lines.list("modules", modules),
        Location::Prefix(prefix) => lines.path("prefix", prefix),
        Location::Files { library, mpiexec } => {
            lines.path("library", library);
            lines.path("mpiexec", mpiexec);
        }
    }
}

fn add_variables(lines: &mut Lines, network: &Network) {
    if network.interfaces.is_empty() && network.rdma_ports.is_empty() {
        return;
    }
    lines.table("vars");
    lines.comment("These are this host's. Compute hosts may have others.");
    if let Some(fastest) = network.interfaces.first() {
        let all = abbreviated_list(network.interfaces.iter().map(with_speed));
        lines.comment(&format!(
            "For transport = \"tcp:${{IFACE}}\". From the fastest down: {all}"
        ));
        lines.string("IFACE", &fastest.name);
    }
    if let Some(best) = network.rdma_ports.first() {
        let all = abbreviated_list(network.rdma_ports.iter().cloned());
        lines.comment(&format!(
            "For transport = \"verbs:${{RDMA_PORT}}\". Active ports: {all}"
        ));
        lines.string("RDMA_PORT", best);
    }
}

fn with_speed(interface: &Interface) -> String {
    match interface.speed {
        Some(speed) => format!("{} ({})", interface.name, quantity(speed, "B/s")),
        None => format!("{} (speed unknown)", interface.name),
    }
}

fn add_batch_system(lines: &mut Lines, site: &str, survey: &Survey) {
    let Some(system) = survey.batch_system else {
        return;
    };
    lines.table("launch");
    lines.comment("Outside a job, a run is submitted and waited for. Jobs may need an `account`.");
    lines.string("submit", system.about().name);
    if let Some(partition) = &survey.cluster.default_partition {
        lines.string("partition", partition);
    }
    if survey.cluster.partitions.is_empty() {
        return;
    }
    lines.blank();
    lines.comment(&format!(
        "--site {site}:NAME picks one of these. Add what differs there, as in [partition.NAME.vars]."
    ));
    for partition in survey.cluster.partitions.iter().unique() {
        lines.0.push(format!("[partition.{}]", toml_key(partition)));
    }
}
