//! Checks and tunes a Linux host for a broker.
