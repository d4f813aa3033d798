//! A node's `/metrics`, taken apart.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use bobbin_tests::Node;

pub struct Scrape(pub Vec<Sample>);

pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Scrape {
    pub fn of(node: &Node) -> Scrape {
        let (mut stream, mut response) = (TcpStream::connect(node.admin_address()).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, page) = response.split_once("\r\n\r\n").unwrap();
        assert_eq!(head.split(' ').nth(1), Some("200"), "{response}");
        let samples = page.lines().filter(|line| !line.starts_with('#'));
        Scrape(samples.map(|line| parse(line).unwrap_or_else(|| panic!("this is no sample: {line}"))).collect())
    }

    /// That of the first series that has all of these labels.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let has =
            |sample: &Sample, (label, value): &(&str, &str)| sample.labels.get(*label).is_some_and(|it| it == value);
        let is_wanted = |sample: &&Sample| sample.name == name && labels.iter().all(|label| has(sample, label));
        self.0.iter().find(is_wanted).map(|sample| sample.value)
    }
}

fn parse(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (label, quoted) = rest.trim_start_matches(',').split_once("=\"")?;
        let text;
        (text, rest) = unquote(quoted)?;
        labels.insert(label.to_owned(), text);
    }
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}

/// The text up to the closing quote, and what follows that.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let (mut text, mut characters) = (String::new(), quoted.chars());
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str())),
            '\\' => text.push(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            plain => text.push(plain),
        }
    }
}
