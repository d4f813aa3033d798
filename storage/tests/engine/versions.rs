//! A data folder that a newer release has written to is refused, and left as it is.

use std::path::PathBuf;

use bobbin_protocol::batch::crc32c;
use bobbin_storage::LogError;
use bobbin_storage::env::{Caching, Open, Written};
use bobbin_storage::inspect::{self, Scope};

use crate::rig::{Rig, batch, spec};

fn files(rig: &Rig) -> Vec<(Vec<u8>, PathBuf)> {
    rig.disk.files().into_iter().map(|path| (rig.disk.contents(&path), path)).collect()
}

/// A stopped node with one log, whose file ending in `suffix` is sound and of the next version.
fn with_newer(suffix: &str, is_crashed: bool) -> Rig {
    let mut rig = Rig::new(1);
    for is_closed in [true, !is_crashed] {
        let store = rig.start();
        rig.produce(&store, &rig.open(&store, spec(0)), &batch(1, 10));
        if is_closed {
            rig.sim.block_on(store.close());
        }
    }
    let (env, path) = (rig.new_process(), rig.files_ending(suffix).remove(0));
    let mut bytes = rig.disk.contents(&path);
    bytes[4] += 1;
    bytes.truncate(bytes.len() - 4);
    bytes.extend(crc32c(&bytes).to_le_bytes());
    let file = rig.sim.block_on(env.disk.open(&path, Open::Existing, Caching::Buffered)).unwrap();
    rig.sim.block_on(file.write_at(0, vec![bytes.into()], Written::Durably)).unwrap();
    rig
}

#[test]
fn recovery_stops_at_a_newer_file() {
    for (suffix, is_crashed) in [(".control", true), (".control", false), (".checkpoint", true)] {
        let mut rig = with_newer(suffix, is_crashed);
        let before = files(&rig);
        let error = rig.try_start().err().unwrap().to_string();
        assert!(error.contains("a newer release wrote it"), "{error}");
        assert!(files(&rig) == before);
    }
}

#[test]
fn a_log_with_a_newer_checkpoint_is_offline_and_not_damaged() {
    let mut rig = with_newer(".checkpoint", false);
    let store = rig.start();
    let error = rig.sim.block_on(store.open_log(spec(0))).err().unwrap();
    assert!(matches!(error, LogError::Offline { .. }) && error.to_string().contains("newer release"), "{error}");
}

#[test]
fn a_repair_does_not_take_a_newer_file_for_damage() {
    for (suffix, is_crashed) in [(".control", true), (".control", false), (".checkpoint", false)] {
        let mut rig = with_newer(suffix, is_crashed);
        let (env, before) = (rig.new_process(), files(&rig));
        let scope = Scope { dirs: vec!["/data".into()], logs: None };
        let error = rig.sim.block_on(inspect::repair(&env, &scope, &mut drop)).err().unwrap().to_string();
        assert!(error.contains("a newer release wrote it"), "{error}");
        assert!(files(&rig) == before);
    }
}
