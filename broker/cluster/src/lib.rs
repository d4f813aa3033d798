//! Cluster metadata and the controller that decides it.
