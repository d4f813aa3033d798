//! What RE2/J 1.8, which Kafka uses, makes of each expression here is what is expected of it.

use super::*;

#[test]
fn a_pattern_matches_whole_names_as_in_re2() {
    for (text, matching, other) in [
        ("orders", "orders", "orders-eu"),
        ("a|b.*", "bc", "ac"),
        ("^a$", "a", "a\n"),
        (r"\Qa.b(\E-\d+", "a.b(-12", "axb(-12"),
        (r"\Qa.\E+", "a..", "a.a."),
        (r"a\Q*", "a*", "aa"),
        (r"[\w-.]+", "a-b.c_1", "a/b"),
        (r"\w", "a", "é"),
        (r"[^\W\d]\S\b", "a1", "1a"),
        (r"a\Bb", "ab", "a b"),
        ("[a&&b]", "&", "c"),
        ("[a[b]", "[", "]"),
        ("[]a-]+", "]-a", "b"),
        ("[+--]", ",", "."),
        ("[[:upper:][:^ascii:]]+", "Aé", "a"),
        (r"\<a\>", "<a>", "a"),
        ("{a}b{,2}", "{a}b{,2}", "{a}bb"),
        ("a{2,3}?b{2,}", "aaabb", "aab"),
        (".{1,249}", "a", ""),
        ("(?i)eu(?-i:X)", "EUX", "EUx"),
        ("(?P<one>a)(?<two>b)", "ab", "a"),
        (r"\x41\x{e9}\101\t", "AéA\t", "Ae"),
        (r"\pL\p{^Greek}\PL", "éa1", "éα1"),
        ("a b#", "a b#", "ab"),
    ] {
        let pattern = Pattern::new(text).unwrap_or_else(|why| panic!("{text}: {why}"));
        assert!(pattern.matches(matching) && !pattern.matches(other), "{text}");
    }
}

#[test]
fn what_re2_refuses_is_refused() {
    for (text, why) in [
        ("(a", "missing closing )"),
        ("a)|(b", "unexpected )"),
        ("[a", "missing closing ]"),
        ("[b-a]", "invalid character class range"),
        ("[[:vowel:]]", "invalid character class range"),
        ("a++", "invalid nested repetition operator"),
        ("a{1001}", "invalid repeat count"),
        ("a{3,2}", "invalid repeat count"),
        (r"(a)\1", "invalid escape sequence"),
        (r"\Z", "invalid escape sequence"),
        ("a\\", "trailing backslash at end of expression"),
        ("(?!internal).*", "invalid or unsupported Perl syntax"),
        ("(?x)a", "invalid or unsupported Perl syntax"),
        ("*", "repetition operator missing expression"),
    ] {
        assert_eq!(Pattern::new(text).map(drop), Err(why.to_owned()), "{text}");
    }
}

#[test]
fn an_expression_that_would_take_much_time_or_memory_is_refused() {
    let folded = format!("(?i){}", r"[\x00-\x{10ffff}]".repeat(1000));
    for text in ["((a{1000}){1000}){1000}", &r"\pL".repeat(1000), &folded, &"a".repeat(40_000)] {
        assert_eq!(Pattern::new(text).map(drop), Err(TOO_LARGE.to_owned()));
    }
    assert!(Pattern::new(&format!("{}{}", "(".repeat(10_000), ")".repeat(10_000))).is_err());
}

#[test]
fn any_text_matches_itself_once_quoted_and_none_causes_a_panic() {
    let alphabet: Vec<char> = r"\\\[[]](){}?*+|^$.-,:&~<>012pPxQdbié".chars().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String = (0..rng.usize(..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
        let _ = Pattern::new(&text).map(|pattern| pattern.matches(&text));
        assert!(Pattern::new(&format!(r"\Q{text}\E")).unwrap().matches(&text), "{text}");
    }
}
