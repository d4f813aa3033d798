//! `bobbin tune`, on trees that stand for hosts. `network/tuning.rs` has it change a real interface.

mod changes;
mod confinement;
mod trees;
mod wanted;
