//! The metadata log of a node that is its own controller.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bobbin_cluster::{Image, Voter};
use bobbin_protocol::NodeId;
use bobbin_shard::controller::ask;
use bobbin_shard::quorum::{self, Stored};
use bobbin_shard::sim::SimNode;
use bobbin_storage::env::{Priority, Runtime};
use bobbin_storage::sim::Sim;

use super::controller::{self, SETTINGS};
use crate::disk::checksums;
use crate::disk::edit::{Mode, Plan};
use crate::disk::folder::{Folder, has_ending};

const ROOT: &str = "/data";
const LOG: &str = "/data/metadata.log";

/// A snapshot and the changes since, and the image that they make.
static WRITTEN: LazyLock<(Folder, Arc<Image>)> = LazyLock::new(|| {
    let sim = Sim::new(0);
    let (disk, mut image) = (sim.disk(), Arc::default());
    for commands in [controller::additions(1), controller::changes()] {
        let node = SimNode::start(&sim, &disk, SETTINGS.clone(), 1).unwrap();
        for command in commands {
            sim.block_on(ask(&node.shards[0], command, Duration::from_secs(1))).unwrap();
        }
        image = node.shards[0].metadata.image().clone();
        node.process.kill();
    }
    let mut folder = Folder::read(&disk);
    folder.0.retain(|path, _| path.parent() == Some(Path::new(ROOT)) && !has_ending(path, &[".control"]));
    checksums::assert_known(&folder);
    (folder, image)
});

pub fn run(plan: &Plan) {
    let (original, expected) = &*WRITTEN;
    let (folder, sim) = (plan.apply(original, &[LOG]), Sim::new(plan.seed));
    let disk = folder.to_disk(&sim, ROOT);
    let me = Voter { node: NodeId(SETTINGS.node_id()), folder_id: SimNode::folder_id(&disk) };
    let stored = sim.block_on(quorum::inspect(&sim.process(&disk).env(), Path::new(ROOT), me));
    match (plan.mode, stored) {
        (Mode::Damage, Ok(Stored::Sound(image))) if has_last_seal(&folder) => assert_eq!(*image, **expected),
        (Mode::Damage, Ok(Stored::Sound(image))) => assert!(image.version <= expected.version),
        (Mode::Damage, Ok(Stored::Missing { .. })) => assert!(folder.get(LOG).is_none()),
        (Mode::Damage, Ok(Stored::Damaged { .. })) => assert!(folder.0[Path::new(LOG)].is_edited()),
        (Mode::Damage, Err(error)) => panic!("{error}"),
        (Mode::Forgery, Ok(Stored::Sound(image))) if plan.sequel.is_multiple_of(2) => controller::take_over(*image),
        (Mode::Forgery, Ok(Stored::Sound(_))) => serve(&sim, &SimNode::new(&sim, &disk, SETTINGS.clone(), 1)),
        (Mode::Forgery, _) => {}
    }
}

/// Without it, damage passes for a write that was never finished.
fn has_last_seal(folder: &Folder) -> bool {
    let file = &folder.0[Path::new(LOG)];
    let last = *checksums::frames(&file.original).last().unwrap();
    file.bytes.get(last..last + 44) == file.original.get(last..last + 44)
}

/// A start may rightly wait for ever, as for voters that the forgery has made up.
fn serve(sim: &Sim, node: &SimNode) {
    let (boot, shard) = (node.boot(), node.shards[0].clone());
    let serving = async move {
        if boot.await.is_ok() {
            for command in controller::changes() {
                _ = ask(&shard, command, Duration::from_secs(1)).await;
            }
        }
    };
    node.process.spawn(Priority::Foreground, Box::pin(serving));
    sim.run_for(Duration::from_millis(300));
    node.process.kill();
}
