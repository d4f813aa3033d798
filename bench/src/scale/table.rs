//! Both sizes side by side, with a verdict on each figure.

use serde::Serialize;

use super::Part;
use super::figures::{FLAT_MARGIN, Figure, Figures, Growth, LINEAR_MARGIN, Quantity};
use crate::report::metric::digits;

#[derive(Serialize)]
pub struct Table {
    host: Vec<(String, String)>,
    factor: u32,
    parts: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    id: &'static str,
    counts: &'static str,
    sizes: [u32; 2],
    figures: Vec<Line>,
    failures: Vec<String>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    quantity: Quantity,
    usual: f64,
    large: f64,
    allowed: Growth,
    growth: Growth,
}

type Cells = [String; 6];

impl Table {
    pub fn new(host: Vec<(String, String)>, factor: u32) -> Self {
        Self { host, factor, parts: Vec::new() }
    }

    pub fn add(&mut self, part: &Part, sizes: [u32; 2], [usual, large]: [Figures; 2]) {
        let line = |Figure { name, quantity, allowed, value: usual }| {
            let large = large.list.iter().find(|figure| figure.name == name)?.value;
            Some(Line { name, quantity, usual, large, allowed, growth: quantity.growth(usual, large, self.factor) })
        };
        let figures = usual.list.into_iter().filter_map(line).collect();
        let failures = [usual.failure, large.failure].into_iter().flatten().collect();
        self.parts.push(Section { id: part.id, counts: part.counts, sizes, figures, failures });
    }

    pub fn passes(&self) -> bool {
        let passes = |part: &Section| part.failures.is_empty() && part.figures.iter().all(Line::passes);
        self.parts.iter().all(passes)
    }

    pub fn text(&self) -> String {
        self.render(|rows| {
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let [a, b, c, d, e] = std::array::from_fn(width);
            let text = |[name, usual, large, ratio, allowed, verdict]: &Cells| {
                format!("{name:a$}  {usual:>b$}  {large:>c$}  {ratio:>d$}  {allowed:e$}  {verdict}\n")
            };
            rows.iter().map(text).collect()
        })
    }

    pub fn markdown(&self) -> String {
        self.render(|rows| {
            let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
            lines.insert(1, "|---|--:|--:|--:|---|---|\n".to_owned());
            lines.concat()
        })
    }

    fn render(&self, grid: impl Fn(&[Cells]) -> String) -> String {
        let section = |part: &Section| {
            let rows: Vec<_> = [part.heading()].into_iter().chain(part.figures.iter().map(Line::cells)).collect();
            let failures = part.failures.iter().map(|failure| format!("\n{} FAILED {failure}\n", part.id));
            [grid(&rows)].into_iter().chain(failures).collect::<String>() + "\n"
        };
        let (flat, linear) = (digits(FLAT_MARGIN), digits(LINEAR_MARGIN * f64::from(self.factor)));
        let key = format!("Beyond noise, flat is a ratio of up to {flat}, and linear one of up to {linear}.\n");
        self.parts.iter().map(section).chain([key]).collect()
    }
}

impl Section {
    fn heading(&self) -> Cells {
        let [usual, large] = self.sizes.map(|size| format!("{size} {}", self.counts));
        [self.id, &usual, &large, "ratio", "may be", "is"].map(str::to_owned)
    }
}

impl Line {
    fn passes(&self) -> bool {
        self.growth <= self.allowed
    }

    fn cells(&self) -> Cells {
        let [usual, large] = [self.usual, self.large].map(|value| self.quantity.show(value));
        let verdict = if self.passes() { word(self.growth).to_owned() } else { word(self.growth).to_uppercase() };
        [self.name.clone(), usual, large, digits(self.large / self.usual), word(self.allowed).to_owned(), verdict]
    }
}

fn word(growth: Growth) -> &'static str {
    match growth {
        Growth::Flat => "flat",
        Growth::Linear => "linear",
        Growth::Faster => "faster",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(allowed: Growth, counts: [u64; 2], failure: Option<&str>) -> Table {
        let figures = counts.map(|count| {
            let mut figures = Figures { failure: failure.map(str::to_owned), ..Figures::default() };
            figures.count("Files", allowed, count);
            figures
        });
        let mut table = Table::new(Vec::new(), 10);
        table.add(&Part { id: "part", counts: "logs", usual: 1, run: |_, _| Ok(()) }, [1, 10], figures);
        table
    }

    #[test]
    fn a_figure_that_grows_faster_than_it_may_fails_the_run_and_stands_out() {
        assert!(table(Growth::Linear, [4, 40], None).passes());
        let grown = table(Growth::Flat, [4, 40], None);
        assert!(!grown.passes());
        assert!(grown.markdown().contains("| Files | 4 | 40 | 10 | flat | LINEAR |\n"), "{}", grown.markdown());
    }

    #[test]
    fn a_part_that_failed_fails_the_run_and_says_why() {
        let failed = table(Growth::Flat, [4, 4], Some("no room"));
        assert!(!failed.passes() && failed.text().contains("part FAILED no room"));
    }
}
