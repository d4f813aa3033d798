//! Drives this shard's group coordinators.

use std::rc::Rc;

use crate::Shard;

#[derive(Default)]
pub struct Groups {}

pub(crate) fn image_changed(_: &Rc<Shard>) {}

pub(crate) fn stop(_: &Shard) {}
