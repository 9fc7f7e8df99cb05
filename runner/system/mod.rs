//! Everything that is specific to one operating system.
