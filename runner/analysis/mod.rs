//! From stored launches to points, comparisons and verdicts.
