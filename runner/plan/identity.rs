//! Which code each cell runs, so that a gate can tell when its two sides are one and the same program.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{Result, miette};

use super::{Cell, CellProgram, LaunchSpec, Plan, is_script, libraries};
use crate::files::hash;
use crate::kit::{Mpi, Origin, hash_library};
use crate::model::{CodeIdentity, StoredCell};
use crate::protocol::Request;
use crate::suite::{Key, placeholder};

/// Gives each stored cell that runs the user's own program or plugin its [`CodeIdentity`].
///
/// A program that is not yet built or cannot be read gets none. A run has built and read them all by now.
pub fn identify(plan: &Plan, stored: &mut [StoredCell]) {
    let mut identifier = Identifier {
        plan,
        hashes: HashMap::new(),
        numbers: HashMap::new(),
    };
    for (cell, stored) in plan.cells.iter().zip(stored) {
        stored.code = identifier.identify(cell).ok().flatten();
    }
}

struct Identifier<'p> {
    plan: &'p Plan,
    /// By file and MPI: the hash of the file and of the libraries that it loads.
    hashes: HashMap<(PathBuf, String), String>,
    /// A number for each distinct description. The run stores those, since a description may hold a secret.
    numbers: HashMap<String, usize>,
}

/// What the three fields of a [`CodeIdentity`] are made of.
#[derive(Default)]
struct Description {
    content: Vec<String>,
    origin: Vec<String>,
    usage: Vec<String>,
}

impl Identifier<'_> {
    fn identify(&mut self, cell: &Cell) -> Result<Option<CodeIdentity>> {
        let (Origin::Plugin(plugin) | Origin::Program(plugin, _)) = &cell.kernel.origin else {
            return Ok(None);
        };
        let Ok(spec) = LaunchSpec::new(self.plan, cell) else {
            return Ok(None);
        };
        let mut description = Description::default();
        description.origin.push(plugin.clone());
        description.usage.extend(
            cell.kernel
                .name
                .split_once('/')
                .map(|(_, kernel)| kernel.to_owned()),
        );
        self.describe_settings(&spec, &mut description);
        if let Some(program) = self.plan.program(cell) {
            self.describe_program(program, &mut description)?;
        } else if let Some(library) = self.plan.resolver.file(&cell.kernel, spec.mpi) {
            description
                .content
                .push(self.hash_with_libraries(&library, spec.mpi)?);
            description.usage.push(format!("{:?}", cell.params));
        }
        Ok(Some(CodeIdentity {
            sha256: hash(description.content),
            origin: self.number(description.origin),
            usage: self.number(description.usage),
        }))
    }

    /// Parameters and the user's own axes count only through what they do to the launch.
    fn describe_settings(&self, spec: &LaunchSpec, description: &mut Description) {
        let cell = spec.cell;
        let columns = self.plan.columns.iter();
        let settings =
            columns.filter(|key| !matches!(key, Key::Kernel | Key::Param(_) | Key::Axis(_)));
        description.usage.push(cell.describe(settings));
        let launcher = spec.invocation(&Request::Start(Default::default()));
        description.usage.push(format!("{launcher:?}"));
        for value in cell.axes.iter().filter(|value| value.has_commands()) {
            description
                .usage
                .push(format!("{}={}", value.axis, value.name));
        }
    }

    fn describe_program(
        &mut self,
        program: CellProgram,
        description: &mut Description,
    ) -> Result<()> {
        let folder = &self.plan.suite.folder;
        if let Some(build) = program.build()? {
            description.content.push(
                build
                    .digest()
                    .ok_or_else(|| miette!("the program is not built"))?,
            );
            description.origin.push(build.command);
        }
        for (index, (typed, word)) in program.typed_words().zip(program.command()).enumerate() {
            if placeholder::names(&typed).any(|name| name == "out") {
                description.usage.push(program.fill_values(&typed));
                continue;
            }
            let file = folder.join(&word);
            let is_binary = is_elf(&file);
            if file.is_file() && (index == 0 || is_binary || is_script(&word)) {
                description
                    .content
                    .push(self.hash_with_libraries(&file, program.mpi)?);
                description.origin.push(word.clone());
            }
            // Two copies of a script may each run what lies beside them, so a script's path is part of its use.
            if !is_binary {
                description.usage.push(word);
            }
        }

        let table = &program.program.table;
        description.usage.extend(
            table
                .templates
                .iter()
                .map(|template| program.fill_values(&template.text)),
        );
        description.usage.extend(
            table
                .patterns
                .iter()
                .map(|pattern| pattern.regex.to_string()),
        );
        description.usage.push(format!("{:?}", program.stdin()));
        // Only in a fresh folder do the inputs decide which files the program finds.
        if table.output.is_some() || !table.templates.is_empty() {
            description
                .usage
                .extend(table.inputs.iter().map(|input| input.display().to_string()));
        }
        Ok(())
    }

    fn hash_with_libraries(&mut self, file: &Path, mpi: &Mpi) -> Result<String> {
        let key = (file.to_owned(), mpi.name.clone());
        if let Some(known) = self.hashes.get(&key) {
            return Ok(known.clone());
        }
        let mut parts = vec![hash_library(file)?];
        for library in libraries(self.plan, file, mpi) {
            parts.push(hash_library(&library)?);
        }
        let whole = hash(parts);
        self.hashes.insert(key, whole.clone());
        Ok(whole)
    }

    fn number(&mut self, parts: Vec<String>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(hash(parts)).or_insert(next)
    }
}

fn is_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    file.is_file()
        && File::open(file)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == *b"\x7fELF"
}
