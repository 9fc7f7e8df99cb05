//! What the checks of the axes must know about the MPI that ran a launch.

use super::{Evidence, LayerClaim, Layers};

/// How one MPI behaves, where that decides what an observation proves. Each MPI's own file fills
/// this in.
#[derive(Debug, Clone, Copy)]
pub struct Behaviour {
    /// Judges whether the layer that a label names is the one that the library used.
    pub judge_layer: fn(&LayerClaim) -> Evidence,
    /// The variable of the MPI's own parameter that lists the libfabric providers which it may use.
    pub provider_parameter: Option<&'static str>,
    /// Whether a rank that is told to yield does so at once. Others may first spin for longer than
    /// the worker's test waits.
    pub yields_at_once: bool,
    /// Whether a library with this version text took each rank for the only one on its host.
    pub treats_ranks_as_remote: fn(version: &str, &Layers) -> bool,
}
