//! The link load of an InfiniBand routing.
