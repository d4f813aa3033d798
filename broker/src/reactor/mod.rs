//! One core's executor, sockets and disk.
