//! The one integration test program. Most tests drive the real command under real MPIs.

mod builds;
mod cluster;
mod docs;
mod drive;
mod evidence;
mod fabric;
mod formats;
mod gate;
mod health;
mod import;
mod install;
mod kernels;
mod layers;
mod memory;
mod package;
mod plan;
mod programs;
mod release;
mod report;
mod resume;
mod run;
mod studies;
mod support;
mod tune;
mod vendor;
mod worker;
