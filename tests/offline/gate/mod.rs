//! Statistics, verdicts and exports. Most runs here are made up, so that the truth about them is known.

mod baselines;
mod between_runs;
mod compare;
mod copies;
mod export;
mod facts;
mod failures;
mod formats;
mod history;
mod known_failures;
mod limits;
mod looks;
pub mod made_up;
mod model;
mod noise;
mod outcome;
mod pairing;
mod passing;
mod planted;
mod references;
mod runs;
mod schedulers;
mod scipy;
mod sites;
mod state;
mod totals;
