//! Statistics, verdicts and exports. Most runs here are made up, so that the truth about them is known.

mod baselines;
mod compare;
mod export;
mod formats;
mod history;
mod limits;
mod live;
mod looks;
mod made_up;
mod model;
mod noise;
mod pairing;
mod scipy;
