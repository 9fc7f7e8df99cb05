//! Other benchmarks' output, as a run.
