//! Whether a launch ran as labelled.
