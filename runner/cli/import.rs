use crate::exit::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> miette::Result<Exit> {
    miette::bail!("`import` is not built yet")
}
