//! Runs each fuzz target on its valid inputs, and on seeded mutations of them.
//!
//! `BOBBIN_SEED` is the first seed and `BOBBIN_SEEDS` their number. `BOBBIN_FUZZ_TARGET` picks one target.

use std::{env, fs, panic, thread};

use bobbin_fuzz::{TARGETS, Target, mutate, seeds};
use fastrand::Rng;

/// The error says how to run the input again.
fn check(target: &Target, seed: u64, input: &[u8]) -> Result<(), String> {
    panic::catch_unwind(|| target.check(input)).map_err(|_| {
        let (name, file) = (target.name, format!("{}/{}-{seed}", env!("CARGO_TARGET_TMPDIR"), target.name));
        fs::write(&file, input).unwrap();
        format!(
            "{name} failed. Replay it with either of:\n  \
             BOBBIN_FUZZ_TARGET={name} BOBBIN_SEED={seed} cargo test -p bobbin-fuzz\n  \
             scripts/fuzz --replay {file} {name}"
        )
    })
}

fn exercise(target: &Target) -> Result<(), String> {
    let valid = (target.seeds)();
    for input in &valid {
        assert!(input.len() <= target.max_input_bytes, "{} has a seed of {} bytes", target.name, input.len());
        check(target, seeds().start, input)?;
    }
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..target.mutations {
            let mut input = mutate(&valid, &mut rng);
            input.truncate(target.max_input_bytes);
            check(target, seed, &input)?;
        }
    }
    Ok(())
}

#[test]
fn no_target_has_a_finding() {
    let targets = match env::var("BOBBIN_FUZZ_TARGET") {
        Ok(name) => std::slice::from_ref(Target::named(&name).unwrap_or_else(|| panic!("no target is named {name}"))),
        Err(_) => TARGETS,
    };
    let start = |target: &'static Target| thread::Builder::new().name(target.name.into()).spawn(|| exercise(target));
    let runs: Vec<_> = targets.iter().map(|target| start(target).unwrap()).collect();
    let failures: Vec<_> = runs.into_iter().filter_map(|run| run.join().unwrap().err()).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
