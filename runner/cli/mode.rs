//! Makes a subcommand of each mode, so that the command line need not name any.

use clap::error::ErrorKind;
use clap::{ArgMatches, Command, Error};

use crate::model::Exit;
use crate::modes::{self, Mode};

/// A mode that the user has called, with the arguments that it got.
#[derive(Debug)]
pub struct ModeCommand {
    mode: &'static dyn Mode,
    arguments: ArgMatches,
}

impl ModeCommand {
    /// Has the mode do what the arguments ask for.
    pub fn execute(self) -> miette::Result<Exit> {
        self.mode.execute(&self.arguments)
    }
}

fn mode_named(name: &str) -> Option<&'static dyn Mode> {
    modes::ALL.iter().copied().find(|mode| mode.name() == name)
}

impl clap::Subcommand for ModeCommand {
    fn augment_subcommands(mut parent: Command) -> Command {
        for mode in modes::ALL {
            parent = parent.subcommand(mode.define_command(Command::new(mode.name())));
        }
        parent
    }

    fn augment_subcommands_for_update(parent: Command) -> Command {
        ModeCommand::augment_subcommands(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        mode_named(name).is_some()
    }
}

impl clap::FromArgMatches for ModeCommand {
    fn from_arg_matches(matches: &ArgMatches) -> Result<ModeCommand, Error> {
        let Some((name, arguments)) = matches.subcommand() else {
            return Err(Error::new(ErrorKind::MissingSubcommand));
        };
        let Some(mode) = mode_named(name) else {
            return Err(Error::new(ErrorKind::InvalidSubcommand));
        };
        Ok(ModeCommand {
            mode,
            arguments: arguments.clone(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = ModeCommand::from_arg_matches(matches)?;
        Ok(())
    }
}
