//! The hot parts of the broker, set up so that they can be timed and counted without I/O.
