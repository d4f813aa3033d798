//! Cuts an input into the choices and the parts that a target needs. Every input can be cut.

/// Between two parts. Unlike a length in front, it lets a mutation grow or shrink a part and spare the others.
const SEPARATOR: &[u8] = b"\xf5--\xf5";

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// Zero once the input is used up.
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// One of `choices`, by the next byte.
    pub fn pick<'c, T>(&mut self, choices: &'c [T]) -> &'c T {
        &choices[usize::from(self.byte()) % choices.len()]
    }

    /// Up to the next separator. Empty once the input is used up.
    pub fn part(&mut self) -> &'a [u8] {
        let end = self.0.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(self.0.len());
        let part = &self.0[..end];
        self.0 = self.0.get(end + SEPARATOR.len()..).unwrap_or_default();
        part
    }

    pub fn parts(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || (!self.0.is_empty()).then(|| self.part()))
    }
}

/// The input that is cut into `choices` and then `parts`.
pub fn join(choices: &[u8], parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let parts: Vec<&[u8]> = parts.iter().map(AsRef::as_ref).collect();
    [choices, &parts.join(SEPARATOR)].concat()
}
