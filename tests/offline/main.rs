//! The tests that start no MPI and build no kit. They run in parallel.

#[path = "../support/mod.rs"]
mod support;

mod drive;
mod fabric;
mod formats;
mod gate;
mod health;
mod import;
mod layers;
mod needs;
mod new_site;
mod output;
mod parallel;
mod plan;
mod report;
mod sites;
mod topology;
mod tune;
