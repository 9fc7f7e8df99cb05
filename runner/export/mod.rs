//! Tidy rows, as CSV or JSON.
