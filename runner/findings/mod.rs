//! Why a cell was slow or noisy.
