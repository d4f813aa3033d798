//! Claims the data folders.
