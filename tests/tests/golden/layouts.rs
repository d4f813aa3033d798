//! The types that rkyv lays out, in the metadata log and in messages between nodes.
//!
//! An archive does not describe itself. A changed field or variant would compile, pass every other test, and be misread
//! by the previous release during a rolling upgrade. So each release's `.layouts` file lists the declarations.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::golden_files;

/// One line for each type, without comments and visibility.
pub fn declared() -> BTreeSet<String> {
    let mut source = String::new();
    for folder in ["../broker", "../protocol/src"] {
        gather(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &mut source);
    }
    let noise = Regex::new(r"//.*|(?-u:\b)pub(\([a-z]+\))? |#\[(default|error\(.*\))\]").unwrap();
    let declaration = Regex::new(r"(?ms)^#\[derive\([^)]*Archive[^)]*\)\]\n(.*?(?:;$|^\}))").unwrap();
    let source = noise.replace_all(&source, "");
    let one_line = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ").replace(", }", " }");
    declaration.captures_iter(&source).map(|found| one_line(&found[1])).collect()
}

fn gather(path: &Path, source: &mut String) {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return;
    }
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| gather(&entry.unwrap().path(), source));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        source.extend(Some(fs::read_to_string(path).unwrap()).filter(|text| text.contains("rkyv")));
    }
}

#[test]
fn no_released_layout_has_changed() {
    let declared = declared();
    for path in golden_files("layouts") {
        let released = fs::read_to_string(&path).unwrap();
        let changed: Vec<_> = released.lines().filter(|line| !declared.contains(*line)).collect();
        assert!(changed.is_empty(), "{path:?} has {changed:#?}. Keep those, and add types under a new tag or version");
    }
}
