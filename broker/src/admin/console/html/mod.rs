//! The frame around every page, and the parts that pages share. Nothing here is written unescaped.

pub mod chart;
pub mod format;
mod listing;

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

pub use self::listing::Listing;

/// How often a live page loads itself again.
const REFRESH_SECONDS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    None,
    Overview,
    Nodes,
    Topics,
    Groups,
}

pub struct Page {
    section: Section,
    title: String,
    body: Markup,
    is_live: bool,
}

impl Page {
    pub fn new(section: Section, title: &str, body: Markup) -> Page {
        Page { section, title: title.to_owned(), body, is_live: false }
    }

    pub fn live(self, is_live: bool) -> Page {
        Page { is_live, ..self }
    }
}

/// The default is for a stranger, and tells nothing.
#[derive(Default)]
pub struct Frame {
    pub node: Option<i32>,
    pub user: Option<String>,
    pub shows_cluster: bool,
}

impl Frame {
    pub fn around(&self, page: Page) -> Html<String> {
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if page.is_live { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                    title { (page.title) " · Bobbin" }
                    link rel="stylesheet" href="style.css";
                    link rel="icon" href="icon.svg";
                }
                body {
                    header { div {
                        a.brand href="./" { img src="icon.svg" alt="" width="26" height="26"; "Bobbin" }
                        @if let Some(node) = self.node { (self.navigation(page.section)) (self.who(node)) }
                    } }
                    main { (page.body) }
                }
            }
        };
        Html(markup.into_string())
    }

    fn navigation(&self, current: Section) -> Markup {
        let tab = |section, href, name| {
            html! { a href=(href) aria-current=[(section == current).then_some("page")] { (name) } }
        };
        html! {
            nav {
                @if self.shows_cluster {
                    (tab(Section::Overview, "./", "Overview"))
                    (tab(Section::Nodes, "nodes", "Nodes"))
                }
                (tab(Section::Topics, "topics", "Topics"))
                (tab(Section::Groups, "groups", "Groups"))
            }
        }
    }

    fn who(&self, node: i32) -> Markup {
        html! {
            .who {
                span.faint { "Node " (node) }
                @if let Some(user) = &self.user {
                    b { (format::name(user)) }
                    form method="post" action="logout" { button { "Sign out" } }
                }
            }
        }
    }
}

/// In order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Plain => "plain",
            Tone::Good => "good",
            Tone::Warn => "warn",
            Tone::Bad => "bad",
        }
    }
}

pub fn badge(tone: Tone, text: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (text) } }
}

pub fn banner(tone: Tone, content: Markup) -> Markup {
    html! { div class={ "banner " (tone.class()) } role="status" { (content) } }
}

pub fn tile(name: &str, value: impl maud::Render) -> Markup {
    html! { .card { dt { (name) } dd { (value) } } }
}

/// A bar that is filled from 0 to 1. It is SVG, since the content security policy allows no inline style.
pub fn meter(share: f64) -> Markup {
    html! { svg.meter aria-hidden="true" { rect width=(format::percent(share)) height="100%" {} } }
}

/// A heading that starts with `#` is for numbers.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Markup>, when_empty: &str) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    html! {
        .card.table {
            @if rows.is_empty() { p.empty { (when_empty) } } @else {
                table {
                    thead { tr { @for heading in headings {
                        th.number[heading.starts_with('#')] { (heading.trim_start_matches('#')) }
                    } } }
                    tbody { @for row in rows { tr { (row) } } }
                }
            }
        }
    }
}

/// A cell with a count, or with a dash where that is not known.
pub fn number(value: Option<impl TryInto<i64>>) -> Markup {
    html! { td.number { (value.map_or("–".to_owned(), format::count)) } }
}

/// A link that looks like a button, and is dimmed where it leads nowhere.
pub fn button(text: &str, href: Option<String>) -> Markup {
    html! { @if let Some(href) = href { a.button href=(href) { (text) } } @else { span.button { (text) } } }
}

/// Names go in the query, since a group may be called `..` or `a/b`.
pub fn href(page: &str, fields: &[(&str, &str)]) -> String {
    format!("{page}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}
