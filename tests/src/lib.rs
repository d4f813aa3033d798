//! Tests that span crates and run real processes.
