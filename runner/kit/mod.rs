//! The worker and the bundled plugins, built against one MPI.
