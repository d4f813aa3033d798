//! The `bobbin-bench` command.

fn main() {}
