//! The compiled patterns of one coordinator. A few bytes of text can compile to a megabyte, so their number is bounded.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bobbin_protocol::Str;

use super::{Pattern, SMALL_BYTES};

const MAX_PATTERNS: usize = 512;
const MAX_LARGE_PATTERNS: usize = 16;

/// Members with the same text share a pattern, whatever their groups. It counts for as long as any of them holds it.
#[derive(Default)]
pub(crate) struct PatternPool(BTreeMap<Str, Weak<Pattern>>);

impl PatternPool {
    /// For a request. The error completes a sentence about the pattern.
    pub fn admit(&mut self, text: &Str) -> Result<Arc<Pattern>, String> {
        if let Some(known) = self.get(text) {
            return Ok(known);
        }
        self.0.retain(|_, pattern| pattern.strong_count() > 0);
        if self.0.len() >= MAX_PATTERNS {
            return Err(no_room(&format!("{MAX_PATTERNS} different patterns")));
        }
        let pattern = Pattern::new(text).map_err(|reason| format!("is not valid: {reason}"))?;
        let large = self.0.values().filter_map(Weak::upgrade).filter(|known| known.is_large);
        if pattern.is_large && large.count() >= MAX_LARGE_PATTERNS {
            let kib = SMALL_BYTES >> 10;
            return Err(no_room(&format!("{MAX_LARGE_PATTERNS} patterns that compile to over {kib} KiB")));
        }
        Ok(self.insert(text, pattern))
    }

    /// For a member from the log, which has been admitted before. `None` if it has no pattern that compiles.
    pub fn restore(&mut self, text: &Str) -> Option<Arc<Pattern>> {
        if text.is_empty() {
            return None;
        }
        self.get(text).or_else(|| Some(self.insert(text, Pattern::new(text).ok()?)))
    }

    fn get(&self, text: &Str) -> Option<Arc<Pattern>> {
        self.0.get(text)?.upgrade()
    }

    fn insert(&mut self, text: &Str, pattern: Pattern) -> Arc<Pattern> {
        let pattern = Arc::new(pattern);
        self.0.insert(text.clone(), Arc::downgrade(&pattern));
        pattern
    }
}

fn no_room(limit: &str) -> String {
    format!(
        "is one too many: the groups in a partition of __consumer_offsets may use {limit}. \
         Subscribe by name, or with a pattern that is in use."
    )
}
