//! A long list, a page at a time.

use maud::{Markup, html};

use super::{button, format, href};

pub struct Listing<T> {
    pub shown: Vec<T>,
    pub total: usize,
    /// From 1.
    page: usize,
    page_size: usize,
}

impl<T> Listing<T> {
    /// A page that is not there stands for the nearest, since the list may have shrunk.
    pub fn new(all: impl IntoIterator<Item = T>, page: Option<usize>, page_size: usize) -> Listing<T> {
        let all: Vec<_> = all.into_iter().collect();
        let (total, page) = (all.len(), page.unwrap_or(1).min(all.len().div_ceil(page_size)).max(1));
        Listing {
            shown: all.into_iter().skip((page - 1) * page_size).take(page_size).collect(),
            total,
            page,
            page_size,
        }
    }

    /// Links to the pages before and after, with `fields` kept. Nothing if all fits on one.
    pub fn pager(&self, path: &str, fields: &[(&str, &str)]) -> Markup {
        let link = |page: usize| href(path, &[fields, &[("page", &page.to_string())]].concat());
        let before = (self.page - 1) * self.page_size;
        let last = before + self.shown.len();
        let [from, to, total] = [before + 1, last, self.total].map(format::count);
        html! {
            @if self.total > self.page_size {
                .bar {
                    span.faint { (from) " to " (to) " of " (total) }
                    div {
                        (button("Previous", (self.page > 1).then(|| link(self.page - 1))))
                        (button("Next", (last < self.total).then(|| link(self.page + 1))))
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_page_number_shows_a_page() {
        let shown = |total, page| Listing::new(0..total, Some(page), 2).shown;
        assert_eq!(
            [shown(5, 0), shown(5, 2), shown(5, usize::MAX), shown(0, 3)],
            [vec![0, 1], vec![2, 3], vec![4], vec![]]
        );
    }
}
