//! Which hosts a run may use.
