//! The bobbin command.
fn main() {}
