//! The pages. Each checks the visitor's rights before it reads anything.

mod condition;
mod groups;
mod nodes;
mod overview;
mod records;
mod topics;

use maud::{Markup, html};

pub(super) use self::groups::{group, groups};
pub(super) use self::nodes::nodes;
pub(super) use self::overview::overview;
pub(super) use self::records::{record, records};
pub(super) use self::topics::{topic, topics};
use super::html::{Tone, banner, format, href};
use super::problem::Problem;
use super::visit::Fields;

/// What a list is narrowed to.
struct Filter<'a>(&'a str);

impl Filter<'_> {
    fn of(fields: &Fields) -> Filter<'_> {
        Filter(fields.get("filter").unwrap_or_default().trim())
    }

    fn admits(&self, name: &str) -> bool {
        name.contains(self.0)
    }

    fn heading(&self, title: &str, total: usize, page: &str) -> Markup {
        html! {
            .bar {
                h1 { (title) " " span.faint { (format::count(total)) } }
                form action=(page) role="search" {
                    input type="search" name="filter" value=(self.0) placeholder="Part of a name" aria-label="Filter";
                    button { "Filter" }
                }
            }
        }
    }
}

/// Says why something is missing from a page that is of use without it.
fn gaps(problem: Option<&Problem>) -> Markup {
    let notice = |problem: &Problem| banner(Tone::Warn, html! { "This page is incomplete. " (problem.text()) });
    problem.map(notice).unwrap_or_default()
}

fn topic_link(name: &str) -> Markup {
    html! { a href=(href("topic", &[("name", name)])) { (name) } }
}

/// A page that refreshes takes the focus and the selection from its reader, who must be able to stop that.
fn pause_button(page: &str, is_live: bool) -> Markup {
    html! { @if is_live { a.button href={ (page) "?paused" } { "Pause" } } @else { a.button href=(page) { "Resume" } } }
}
