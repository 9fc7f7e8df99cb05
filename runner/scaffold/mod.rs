//! Starting points for plugins.
