//! Starts and stops all of a node's shards, in order, from the first of them.

use std::rc::Rc;
use std::time::Duration;

use bobbin_settings::keys;
use bobbin_storage::{CleanerConfig, Durability, FullFolders, OfflineDir, Store, StoreConfig, StoreError};

use crate::controller::{self, Founding};
use crate::{Shard, groups, partitions};

/// What each shard's storage may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub memory_bytes: usize,
    pub open_files: usize,
    pub direct_io: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Storage(#[from] StoreError),
    #[error(transparent)]
    Metadata(#[from] controller::StartError),
}

/// Recovers storage, reads the metadata, and resolves when every shard serves its partitions.
pub async fn start(
    first: &Rc<Shard>,
    founding: Founding,
    allowance: Allowance,
    mut offline_dirs: Vec<OfflineDir>,
) -> Result<(), StartError> {
    // A journal may hold entries for logs that another shard now owns, so no log opens until all are replayed.
    let unclaimed = offline_dirs.clone();
    let recover = move |shard: Rc<Shard>| async move {
        let config = StoreConfig { offline_dirs: unclaimed, ..store_config(&shard, allowance) };
        bobbin_storage::recover(&shard.env, &config).await
    };
    for unrecovered in first.peers.everywhere(recover).await {
        offline_dirs.extend(unrecovered?);
    }
    let full_folders = FullFolders::new(first.settings.log_dirs().len());
    let open = move |shard: Rc<Shard>| async move {
        let config = StoreConfig { offline_dirs, full_folders, ..store_config(&shard, allowance) };
        let store = Store::open(shard.env.clone(), config).await?;
        shard.settings.allowance.set(Some(allowance));
        partitions::attach(&shard, store);
        Ok(())
    };
    first.peers.everywhere(open).await.into_iter().collect::<Result<(), StoreError>>()?;
    Ok(controller::start(first, founding).await?)
}

/// Ends metadata changes and group work, then checkpoints every log. It may follow a start that failed.
pub async fn stop(first: &Rc<Shard>) {
    let stop_waiting =
        |shard: Rc<Shard>| async move { shard.partitions.store().into_iter().for_each(Store::stop_waiting_for_space) };
    first.peers.everywhere(stop_waiting).await;
    controller::stop(first).await;
    let close = |shard: Rc<Shard>| async move {
        groups::stop(&shard);
        if let Some(store) = shard.partitions.store() {
            store.close().await;
        }
    };
    first.peers.everywhere(close).await;
}

/// Hands the shard's present settings to its storage.
pub(crate) fn reconfigure(shard: &Shard) {
    if let Some((store, allowance)) = shard.partitions.store().zip(shard.settings.allowance.get()) {
        store.reconfigure(&store_config(shard, allowance));
    }
}

fn store_config(shard: &Shard, allowance: Allowance) -> StoreConfig {
    StoreConfig {
        durability: match shard.settings.durability() {
            bobbin_settings::Durability::Fsync => Durability::Fsync,
            bobbin_settings::Durability::PageCache => Durability::PageCache,
        },
        memory_bytes: allowance.memory_bytes,
        max_open_files: allowance.open_files,
        direct_io: allowance.direct_io,
        producer_expiry_ms: shard.settings.get(&keys::PRODUCER_ID_EXPIRATION_MS).into(),
        producer_expiry_check_interval: millis(
            shard.settings.get(&keys::PRODUCER_ID_EXPIRATION_CHECK_INTERVAL_MS).into(),
        ),
        retention_check_interval: millis(shard.settings.get(&keys::LOG_RETENTION_CHECK_INTERVAL_MS)),
        initial_task_delay: millis(shard.settings.get(&keys::LOG_INITIAL_TASK_DELAY_MS)),
        cleaner: cleaner_config(shard),
        ..StoreConfig::new(shard.settings.log_dirs(), shard.id, shard.peers.count())
    }
}

/// The cleaner's memory and bandwidth are the node's, so each shard gets an equal part.
fn cleaner_config(shard: &Shard) -> CleanerConfig {
    let (settings, shards) = (&shard.settings, shard.peers.count());
    CleanerConfig {
        enabled: settings.get(&keys::LOG_CLEANER_ENABLE),
        backoff: millis(settings.get(&keys::LOG_CLEANER_BACKOFF_MS)),
        map_bytes: settings.get(&keys::LOG_CLEANER_DEDUPE_BUFFER_SIZE).max(0) as usize / usize::from(shards),
        max_bytes_per_second: settings.get(&keys::LOG_CLEANER_IO_MAX_BYTES_PER_SECOND) / f64::from(shards),
    }
}

fn millis(ms: i64) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}
