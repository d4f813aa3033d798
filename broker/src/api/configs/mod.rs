//! Handlers.

use super::Api;

pub(super) const APIS: &[Api] = &[];
