//! Reads `[launch]`, which says where and how ranks start.

use miette::Result;
use serde_json::{Value, json};

use super::extras::{self, HasExtras};
use crate::site::batch;
use crate::site::launcher::{self, Custom, Launcher};
use crate::site::tables::{Extras, HostSource, LaunchTable};
use crate::suite::declaration::{Declaration, KeyReader, Names, key_names};
use crate::suite::node::{CheckedTable, Node, NodeKind};
use crate::suite::schema::{amount, count, flag, one_or_list, scalar, text, word_among};

/// The keys of `[launch]`.
pub(in crate::suite) const KEYS: &[Declaration<LaunchTable>] = &[
    Declaration {
        name: "launcher",
        description: "What starts the ranks: a name, or a command as a list.",
        schema: launcher_schema,
        read: Some(|launch, node, _| {
            launch.launcher = read_launcher(node)?;
            launch.names_mpiexec = launch.launcher.is_none();
            Ok(())
        }),
    },
    Declaration {
        name: "hostfile",
        description: "A host file of Open MPI or MPICH, or a node file.",
        schema: text,
        // `read_host_source` reads it.
        read: None,
    },
    Declaration {
        name: "hosts",
        description: "Host names, like \"n[1-4]\" or \"n1:8\".",
        schema: || one_or_list(text()),
        // `read_host_source` reads it.
        read: None,
    },
    Declaration {
        name: "agent",
        description: "A program to use in place of ssh.",
        schema: text,
        read: Some(|launch, node, _| {
            launch.named_agent = Some(node.program()?);
            Ok(())
        }),
    },
    extras::env(),
    extras::launcher_args(),
    Declaration {
        name: "parallel",
        description: "Run launches at once, each on hosts of its own.",
        schema: flag,
        read: Some(|launch, node, _| {
            launch.parallel = node.flag()?;
            Ok(())
        }),
    },
    Declaration {
        name: "check_options",
        description: "Refuse MCA and CVAR names that the library does not list.",
        schema: flag,
        read: Some(|launch, node, _| {
            launch.trust_options = !node.flag()?;
            Ok(())
        }),
    },
    Declaration {
        name: "submit",
        description: "The batch system to which a run submits itself from outside a job. It then waits for the job.",
        schema: || word_among(&batch::choices()),
        read: Some(|launch, node, _| {
            launch.submit = node.one_of("batch system", &batch::choices())?;
            Ok(())
        }),
    },
    Declaration {
        name: "partition",
        description: "For a submitted job.",
        schema: scalar,
        read: Some(|launch, node, _| {
            launch.resources.partition = Some(node.word()?);
            Ok(())
        }),
    },
    Declaration {
        name: "account",
        description: "For a submitted job.",
        schema: scalar,
        read: Some(|launch, node, _| {
            launch.resources.account = Some(node.word()?);
            Ok(())
        }),
    },
    Declaration {
        name: "nodes",
        description: "For a submitted job.",
        schema: count,
        read: Some(|launch, node, _| {
            launch.resources.nodes = Some(node.count(1)?);
            Ok(())
        }),
    },
    Declaration {
        name: "submit_args",
        description: "For a submitted job: further arguments for sbatch, qsub, bsub or flux batch.",
        schema: || one_or_list(scalar()),
        read: Some(|launch, node, _| {
            let words = node.words()?;
            launch.resources.submit_args = words.into_iter().map(|word| word.value).collect();
            Ok(())
        }),
    },
    Declaration {
        name: "time_limit",
        description: "For a submitted job, like \"2h\".",
        schema: amount,
        read: Some(|launch, node, _| {
            launch.resources.time_limit = Some(node.seconds()?);
            Ok(())
        }),
    },
    Declaration {
        name: "outage_timeout",
        description: "How long to wait for a machine on which launches have begun to fail.",
        schema: amount,
        read: Some(|launch, node, _| {
            launch.outage_timeout = Some(node.seconds()?);
            Ok(())
        }),
    },
];

impl HasExtras for LaunchTable {
    fn extras_mut(&mut self) -> &mut Extras {
        &mut self.extras
    }
}

/// Reads `[launch]`.
pub(in crate::suite) fn read(node: &Node, names: &Names) -> Result<LaunchTable> {
    let table = node.table(&key_names(KEYS))?;
    let mut launch = LaunchTable {
        host_source: read_host_source(table)?,
        ..LaunchTable::default()
    };
    // No key depends on another. Their order only decides which of several mistakes is reported: one
    // that concerns every run comes before one that concerns only submitted jobs.
    let of_every_run = [
        "launcher",
        "agent",
        "env",
        "launcher_args",
        "check_options",
        "outage_timeout",
    ];
    let mut reader = KeyReader::new(table, KEYS, names);
    reader.read_first(&mut launch, &of_every_run)?;
    reader.read_first(&mut launch, &["partition", "account", "submit_args"])?;
    reader.read_remaining(&mut launch)?;
    Ok(launch)
}

/// Reads the `hostfile` or the `hosts` of `[launch]`.
fn read_host_source(table: CheckedTable<'_>) -> Result<HostSource> {
    match (table.get("hostfile"), table.get("hosts")) {
        (Some(_), Some(list)) => {
            let message = "both `hostfile` and `hosts` are given";
            Err(list.span.error(message, "keep one of them"))
        }
        (Some(file), None) => Ok(HostSource::File(file.path()?)),
        (None, Some(list)) => {
            let names = list.some_words("hosts")?;
            Ok(HostSource::List(list.span.clone(), names))
        }
        (None, None) => Ok(HostSource::Surroundings),
    }
}

/// Reads a launcher's name, or a command as a list. `None` stands for each MPI's own `mpiexec`.
fn read_launcher(node: &Node) -> Result<Option<&'static dyn Launcher>> {
    if !matches!(node.kind, NodeKind::List(_)) {
        return node.one_of("launcher", launcher::NAMED);
    }
    let words = node.some_items("launcher")?;
    let args = words[1..]
        .iter()
        .map(|word| word.parse_word(Custom::check))
        .collect::<Result<_>>()?;
    let custom = Custom {
        program: words[0].program()?.value,
        args,
    };
    // The other launchers are constants. A suite has only one launcher, so leaking it costs little.
    Ok(Some(Box::leak(Box::new(custom))))
}

/// The schema of a launcher's name, or of a command as a list.
fn launcher_schema() -> Value {
    let mut schema = word_among(launcher::NAMED);
    schema["type"] = json!(["string", "array"]);
    schema["items"] = scalar();
    schema
}
