//! One libFuzzer binary for all targets, so that there is one build. `scripts/fuzz` drives it.
//!
//! `BOBBIN_FUZZ_TARGET` names the target, whose seeds are first written to the folder `BOBBIN_FUZZ_CORPUS`, if that is
//! set. Without a target, it prints the name and the longest input of each.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use bobbin_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("BOBBIN_FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{} {}", target.name, target.max_input_bytes));
        process::exit(0);
    };
    Target::named(&name).unwrap_or_else(|| panic!("no target is named {name}"))
});

fn write_seeds(target: &Target) {
    let Some(corpus) = env::var_os("BOBBIN_FUZZ_CORPUS") else { return };
    for (index, seed) in (target.seeds)().iter().enumerate() {
        let file = Path::new(&corpus).join(format!("seed-{index}"));
        fs::write(&file, seed).unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(&TARGET), |input: &[u8]| TARGET.check(input));
