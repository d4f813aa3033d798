//! Sets of CPUs, in the kernel's two spellings: the list `0-3,8` and the mask `00000000,0000010f`.

use std::collections::BTreeSet;

/// The kernel's largest `NR_CPUS`.
const MAX_CPUS: usize = 8192;

pub type Cpus = BTreeSet<usize>;

/// Also takes the block layer's `0, 1, 2`, and [`list`]'s `none`.
pub fn parse_list(text: &str) -> Option<Cpus> {
    let mut cpus = Cpus::new();
    for item in text.split(',').map(str::trim).filter(|item| !["", "none"].contains(item)) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        cpus.extend((first <= last && last < MAX_CPUS).then_some(first..=last)?);
    }
    Some(cpus)
}

pub fn list(cpus: &Cpus) -> String {
    let cpus: Vec<_> = cpus.iter().collect();
    let runs = cpus.chunk_by(|one, next| **one + 1 == **next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if cpus.is_empty() { "none".to_owned() } else { runs.collect::<Vec<_>>().join(",") }
}

pub fn parse_mask(text: &str) -> Option<Cpus> {
    let mut cpus = Cpus::new();
    for (index, word) in text.rsplit(',').take(MAX_CPUS / 32).enumerate() {
        let word = u32::from_str_radix(word, 16).ok()?;
        cpus.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| index * 32 + bit));
    }
    Some(cpus)
}

/// At least as wide as the mask `like`.
pub fn mask(cpus: &Cpus, like: &str) -> String {
    let digits = like.chars().filter(char::is_ascii_hexdigit).take(MAX_CPUS / 4).count();
    let mut text = String::new();
    for digit in (0..digits.max(cpus.last().map_or(1, |last| last / 4 + 1))).rev() {
        let value: u32 = (0..4).filter(|bit| cpus.contains(&(digit * 4 + bit))).map(|bit| 1 << bit).sum();
        text += &format!("{value:x}{}", if digit > 0 && digit % 8 == 0 { "," } else { "" });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_masks_are_spelt_as_the_kernel_spells_them() {
        for (as_list, as_mask) in
            [("none", "0"), ("0-3,8", "10f"), ("31-32", "1,80000000"), ("64", "1,00000000,00000000")]
        {
            let cpus = parse_list(as_list).unwrap();
            assert_eq!((list(&cpus).as_str(), mask(&cpus, "").as_str()), (as_list, as_mask));
            assert_eq!(parse_mask(as_mask), Some(cpus));
        }
        assert_eq!(mask(&Cpus::from([1]), "ff,ffffffff"), "00,00000002");
        assert_eq!(parse_list("0, 1, 5"), Some(Cpus::from([0, 1, 5])));
    }

    #[test]
    fn nonsense_is_no_set() {
        for text in ["a", "3-1", "0-99999999999", "-1"] {
            assert_eq!(parse_list(text), None, "{text}");
        }
        for text in ["", "g", "1ffffffff", "1,,1"] {
            assert_eq!(parse_mask(text), None, "{text}");
        }
    }
}
