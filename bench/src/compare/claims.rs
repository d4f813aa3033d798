//! Short ways to state a claim.

use super::subject::Subject;
use crate::report::model::{Against, Claim, Metric, Target};

/// `ours` against whichever of `theirs` does best in the same row.
pub fn versus(title: &str, metric: Metric, ours: Subject, theirs: &[Subject], target: Option<Target>) -> Claim {
    let against = Against::BestOf(theirs.iter().map(|subject| subject.id()).collect());
    Claim { title: title.to_owned(), metric, ours: ours.id(), against, target }
}

/// A bound on the figure itself.
pub fn absolute(title: &str, metric: Metric, ours: Subject, target: Target) -> Claim {
    Claim { title: title.to_owned(), metric, ours: ours.id(), against: Against::Nothing, target: Some(target) }
}
