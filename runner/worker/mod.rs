//! The program that runs as each rank.
