//! A suite, resolved.
