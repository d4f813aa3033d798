//! Regular expressions from clients. Kafka reads them with RE2/J, so they are in RE2's syntax.

mod pool;
mod re2;
#[cfg(test)]
mod tests;

use regex::{Regex, RegexBuilder};

pub(crate) use self::pool::PatternPool;

/// The most that a compiled pattern may take. It also bounds the work for each byte of a name.
const MAX_PROGRAM_BYTES: usize = 1 << 20;
/// The most that it may then remember about the names that it has seen.
const MAX_CACHE_BYTES: usize = 256 << 10;
/// Nearly every pattern is small: it fits in this, and gets a cache of this size.
const SMALL_BYTES: usize = 32 << 10;

const TOO_LARGE: &str = "expression too large";

/// Matches in time linear in the name, whatever the expression.
#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    is_large: bool,
}

impl Pattern {
    /// The error says what is wrong with `text`, without quoting it.
    pub fn new(text: &str) -> Result<Pattern, String> {
        let whole = format!(r"\A(?:{})\z", re2::translate(text)?);
        let build = |program, cache| RegexBuilder::new(&whole).size_limit(program).dfa_size_limit(cache).build();
        // The library tells a program's size only by refusing it.
        let built = match build(SMALL_BYTES, SMALL_BYTES) {
            Err(regex::Error::CompiledTooBig(_)) => {
                build(MAX_PROGRAM_BYTES, MAX_CACHE_BYTES).map(|regex| Pattern { regex, is_large: true })
            }
            small => small.map(|regex| Pattern { regex, is_large: false }),
        };
        built.map_err(|error| match error {
            // The lines before the last draw the translated expression, which the client never wrote.
            regex::Error::Syntax(report) => report.lines().last().unwrap_or_default().replace("error: ", ""),
            _ => TOO_LARGE.to_owned(),
        })
    }

    /// Whether all of `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name)
    }
}
