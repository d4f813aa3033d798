//! Targets for what is read back from a disk.
//!
//! Random bytes would not get past the first checksum. So each target has a [`folder`] that the product wrote, and an
//! input is a list of [`edit`]s to it, in one of two modes:
//!
//! | mode | the edits | the product must |
//! |---|---|---|
//! | damage | are left as they are | give back exactly what it stored, or report damage |
//! | forgery | get valid [`checksums`] | not panic, overflow, hang or take memory out of proportion |

mod checksums;
mod edit;
mod folder;
pub mod logs;
pub mod metadata;
