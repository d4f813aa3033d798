//! All that clients have been told about how transactions ended. Whatever contradicts it is a failure.
//!
//! An acknowledged end, a record that a consumer is shown or spared, and a group's offset are the same kind of fact:
//! this transaction committed, or it did not. So one comparison finds a torn transaction, an aborted record that was
//! read, and a commit that was lost.

use std::cell::RefCell;
use std::fmt::{self, Display};

use crate::shape::Kind;

/// Which transaction this is, in the order of their beginnings. Its records hold it, and it is the offset it commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number(pub i64);

impl Number {
    /// Where a record's value holds it: behind the label.
    pub const AT: usize = 8;

    pub fn of(kind: Kind, value: &[u8]) -> Option<Number> {
        // An offset's record starts with its version.
        let at = if kind == Kind::Offsets { 2 } else { Number::AT };
        Some(Number(i64::from_be_bytes(*value.get(at..)?.first_chunk()?)))
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "transaction {}", self.0)
    }
}

enum Outcome {
    Open,
    /// Its producer has asked for a commit.
    Committing,
    Known {
        is_commit: bool,
        evidence: String,
    },
}

#[derive(Default)]
pub struct Outcomes(RefCell<Vec<Outcome>>);

impl Outcomes {
    pub fn begin(&self) -> Number {
        let mut outcomes = self.0.borrow_mut();
        outcomes.push(Outcome::Open);
        Number(outcomes.len() as i64 - 1)
    }

    /// Call it before the request is sent.
    pub fn allow_commit(&self, number: Number) {
        if let outcome @ Outcome::Open = &mut self.0.borrow_mut()[number.0 as usize] {
            *outcome = Outcome::Committing;
        }
    }

    pub fn learn(&self, number: Number, is_commit: bool, evidence: impl Display) {
        let mut outcomes = self.0.borrow_mut();
        let outcome = outcomes.get_mut(number.0 as usize);
        match outcome.unwrap_or_else(|| panic!("{number} has not begun, but {evidence}")) {
            Outcome::Open if is_commit => panic!("uncommitted: nobody asked to commit {number}, but {evidence}"),
            Outcome::Known { is_commit: was, evidence: earlier } => {
                assert!(*was == is_commit, "torn: of {number}, {earlier}, but {evidence}");
            }
            outcome => *outcome = Outcome::Known { is_commit, evidence: evidence.to_string() },
        }
    }

    pub fn is_committed(&self, number: Number) -> bool {
        matches!(self.0.borrow()[number.0 as usize], Outcome::Known { is_commit: true, .. })
    }
}
