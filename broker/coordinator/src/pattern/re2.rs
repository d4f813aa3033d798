//! Rewrites RE2's syntax in that of the `regex` crate.
//!
//! | in RE2 | the crate alone would |
//! |---|---|
//! | `\Q..\E` quotes, as Java's `Pattern.quote` writes it | refuse it |
//! | `[\w-.]` holds a dash, and a `{` that opens no count is itself | refuse them |
//! | `[`, `&&`, `--` and `~~` in a class, `\<` and `\>` are plain characters | take them as operators |
//! | `\d`, `\s`, `\w` and `\b` are ASCII | take in all of Unicode |
//! | `a++`, `a{1001}` and `(?x)` are errors | accept them |
//!
//! The errors are worded as RE2/J words them, because clients show them.

use super::TOO_LARGE;

const MAX_REPEAT: u32 = 1000;
/// Kafka's strings end here.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;
/// A Unicode class, or a class whose case is folded, can take milliseconds to build, before any size limit applies.
const MAX_COSTLY_CLASSES: usize = 32;

const BAD_ESCAPE: &str = "invalid escape sequence";
const BAD_RANGE: &str = "invalid character class range";
const BAD_GROUP: &str = "invalid or unsupported Perl syntax";

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

type Step<T = ()> = Result<T, &'static str>;

/// The parentheses of the result are balanced, so it can be put inside others.
pub(super) fn translate(text: &str) -> Step<String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(TOO_LARGE);
    }
    let mut translator = Translator { rest: text, ..Translator::default() };
    let mut follows_repeat = false;
    while !translator.rest.is_empty() {
        let is_repeat = translator.repeat()?;
        match (is_repeat, follows_repeat) {
            (true, true) => return Err("invalid nested repetition operator"),
            (true, false) => {}
            (false, _) => translator.item()?,
        }
        follows_repeat = is_repeat;
    }
    match translator {
        Translator { depth: 1.., .. } => Err("missing closing )"),
        Translator { costly_classes, .. } if costly_classes > MAX_COSTLY_CLASSES => Err(TOO_LARGE),
        Translator { out, .. } => Ok(out),
    }
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    out: String,
    depth: usize,
    may_fold_case: bool,
    costly_classes: usize,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        chars.next().inspect(|_| self.rest = chars.as_str())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    /// Takes up to `most` characters that are `wanted`, which must be ASCII.
    fn take(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(wanted).count());
        taken
    }

    fn literal(&mut self, literal: char) {
        self.out += &regex::escape(literal.encode_utf8(&mut [0; 4]));
    }

    /// Copies a repetition operator, if one comes next.
    fn repeat(&mut self) -> Step<bool> {
        let start = self.rest;
        if !(self.eat("*") || self.eat("+") || self.eat("?") || self.counts()?) {
            self.rest = start;
            return Ok(false);
        }
        self.eat("?");
        self.out += &start[..start.len() - self.rest.len()];
        Ok(true)
    }

    /// Reads `{n}`, `{n,}` or `{n,m}`.
    fn counts(&mut self) -> Step<bool> {
        if !self.eat("{") {
            return Ok(false);
        }
        let least = self.take(usize::MAX, u8::is_ascii_digit);
        let most = if self.eat(",") { self.take(usize::MAX, u8::is_ascii_digit) } else { "" };
        let is_padded = |digits: &str| digits.len() > 1 && digits.starts_with('0');
        if least.is_empty() || is_padded(least) || is_padded(most) || !self.eat("}") {
            return Ok(false);
        }
        match (least.parse(), if most.is_empty() { Ok(MAX_REPEAT) } else { most.parse() }) {
            (Ok(least), Ok(most @ ..=MAX_REPEAT)) if most >= least => Ok(true),
            _ => Err("invalid repeat count"),
        }
    }

    fn item(&mut self) -> Step {
        if self.named_class()? {
            return Ok(());
        }
        match self.next() {
            Some('(') => return self.group(),
            Some(')') => {
                self.depth = self.depth.checked_sub(1).ok_or("unexpected )")?;
                self.out.push(')');
            }
            Some('[') => return self.class(),
            Some('\\') => return self.escape(),
            Some(operator @ ('.' | '^' | '$' | '|')) => self.out.push(operator),
            Some(literal) => self.literal(literal),
            None => {}
        }
        Ok(())
    }

    /// Nothing is captured, so names are dropped.
    fn group(&mut self) -> Step {
        let mut flags = "";
        if self.eat("?P<") || self.eat("?<") {
            if self.take(usize::MAX, |byte| byte.is_ascii_alphanumeric() || *byte == b'_').is_empty() || !self.eat(">")
            {
                return Err("invalid named capture");
            }
        } else if self.eat("?") {
            flags = self.take(usize::MAX, |byte| b"imsU-".contains(byte));
            self.may_fold_case |= flags.contains('i');
            if self.eat(")") {
                self.out.extend((!flags.is_empty()).then(|| format!("(?{flags})")));
                return Ok(());
            }
            if !self.eat(":") {
                return Err(BAD_GROUP);
            }
        }
        self.depth += 1;
        self.out += &format!("(?{flags}:");
        Ok(())
    }

    /// What follows a backslash outside a class.
    fn escape(&mut self) -> Step {
        if self.eat("Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.out += &regex::escape(quoted);
        } else if let assertion @ ("A" | "z" | "b" | "B") = self.take(1, |byte| b"AzbB".contains(byte)) {
            self.out += &format!(r"(?-u:\{assertion})");
        } else {
            let literal = self.escaped()?;
            self.literal(literal);
        }
        Ok(())
    }

    /// The character that a backslash has begun.
    fn escaped(&mut self) -> Step<char> {
        let number = |digits, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).ok_or(BAD_ESCAPE);
        match self.take(3, |byte| matches!(byte, b'0'..=b'7')) {
            "" => {}
            // One digit alone would be a back-reference.
            digits if digits.len() == 1 && digits != "0" => return Err(BAD_ESCAPE),
            digits => return number(digits, 8),
        }
        if self.eat("x") {
            let is_braced = self.eat("{");
            let digits = self.take(if is_braced { usize::MAX } else { 2 }, u8::is_ascii_hexdigit);
            let is_whole = if is_braced { self.eat("}") } else { digits.len() == 2 };
            return if is_whole { number(digits, 16) } else { Err(BAD_ESCAPE) };
        }
        match self.next().ok_or("trailing backslash at end of expression")? {
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            other if other.is_ascii_alphanumeric() => Err(BAD_ESCAPE),
            other => Ok(other),
        }
    }

    /// Copies a class such as `\d` or `\p{Greek}`, if one comes next. Each is as good inside brackets as outside.
    fn named_class(&mut self) -> Step<bool> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else { return Ok(false) };
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9",
            b's' => r"\t\n\f\r ",
            b'w' => "0-9A-Za-z_",
            b'p' => "",
            _ => return Ok(false),
        };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let members = if members.is_empty() { &self.property(&mut is_negated)? } else { members };
        self.out += &format!("[{}{members}]", if is_negated { "^" } else { "" });
        Ok(true)
    }

    /// What follows `\p`.
    fn property(&mut self, is_negated: &mut bool) -> Step<String> {
        self.costly_classes += 1;
        let is_braced = self.eat("{");
        *is_negated ^= is_braced && self.eat("^");
        let name =
            self.take(if is_braced { usize::MAX } else { 1 }, |byte| byte.is_ascii_alphabetic() || *byte == b'_');
        if name.is_empty() || is_braced && !self.eat("}") { Err(BAD_RANGE) } else { Ok(format!(r"\p{{{name}}}")) }
    }

    /// What follows `[`. A `]` that comes first is a member.
    fn class(&mut self) -> Step {
        self.costly_classes += usize::from(self.may_fold_case);
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        loop {
            if !self.posix_class()? && !self.named_class()? {
                self.range()?;
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Copies a class such as `[:alpha:]`, if one comes next.
    fn posix_class(&mut self) -> Step<bool> {
        let start = self.rest;
        if self.eat("[:") {
            self.eat("^");
            let name = self.take(usize::MAX, u8::is_ascii_alphabetic);
            if self.eat(":]") {
                self.out += &start[..start.len() - self.rest.len()];
                return if POSIX_CLASSES.contains(&name) { Ok(true) } else { Err(BAD_RANGE) };
            }
        }
        self.rest = start;
        Ok(false)
    }

    fn range(&mut self) -> Step {
        let first = self.member()?;
        let last = if !self.rest.starts_with("-]") && self.eat("-") { self.member()? } else { first };
        self.out += &format!(r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last));
        if first <= last { Ok(()) } else { Err(BAD_RANGE) }
    }

    fn member(&mut self) -> Step<char> {
        if self.eat("\\") { self.escaped() } else { self.next().ok_or("missing closing ]") }
    }
}
