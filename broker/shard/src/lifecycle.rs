//! Starts and stops all of a node's shards, in order, from the first of them.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::Endpoint;
use bobbin_protocol::Uuid;
use bobbin_settings::keys;
use bobbin_storage::env::Priority;
use bobbin_storage::{CleanerConfig, Durability, FullFolders, OfflineDir, Store, StoreConfig, StoreError};

use crate::controller::member::{admission, legacy};
use crate::{Shard, controller, groups, partitions, quorum, replication, transactions};

/// What a node knows about itself beyond its settings and its identity.
#[derive(Clone, Debug)]
pub struct Presence {
    /// Of the listeners that clients and other brokers use. The inter-broker listener comes first.
    pub endpoints: Vec<Endpoint>,
    /// Differs after the machine has lost its page cache. Empty if that cannot be told.
    pub boot_id: String,
    /// The ids of the data folders, offline ones included.
    pub data_folders: Vec<Uuid>,
}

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
    Metadata(#[from] quorum::StartError),
    #[error("{0}")]
    NoController(String),
    #[error("not registered within initial.broker.registration.timeout.ms ({timeout:?}): {cause}")]
    Unregistered { timeout: Duration, cause: String },
    #[error(transparent)]
    Note(#[from] controller::NoteError),
    #[error("cannot tell whether {folder:?} has been repaired: {cause}. Check its disk, and start again")]
    RepairMarks { folder: PathBuf, cause: String },
    #[error("stopped before the node had started")]
    Abandoned,
}

/// Recovers storage and joins the cluster. A broker's start resolves once it is unfenced, and every shard serves its
/// partitions. A node that is only a controller waits for no other.
pub async fn start(
    first: &Rc<Shard>,
    presence: Presence,
    allowance: Allowance,
    offline_dirs: Vec<OfflineDir>,
) -> Result<(), StartError> {
    let settings = first.settings.current();
    if settings.is_alone() {
        // Storage first, since its ballast lets the metadata log be written on a full disk.
        open_storage(first, allowance, offline_dirs).await?;
        start_control_plane(first, &presence).await?;
    } else {
        // The others need this node's vote, and the news that its last run has ended, however long recovery takes.
        start_control_plane(first, &presence).await?;
        open_storage(first, allowance, offline_dirs).await?;
    }
    if settings.is_broker() {
        return admission::enter(first, &presence).await;
    }
    admission::observe(first);
    Ok(())
}

async fn start_control_plane(first: &Rc<Shard>, presence: &Presence) -> Result<(), StartError> {
    quorum::start(first).await?;
    if first.settings.current().is_controller() {
        first.env.runtime.spawn(Priority::Foreground, Box::pin(controller::preside(first.clone())));
    }
    admission::connect(first, presence.endpoints.clone()).await
}

async fn open_storage(
    first: &Shard,
    allowance: Allowance,
    mut offline_dirs: Vec<OfflineDir>,
) -> Result<(), StoreError> {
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
    first.peers.everywhere(open).await.into_iter().collect()
}

/// Has [`start`] give up, now or as soon as it would wait for a controller.
pub fn abandon_start(first: &Shard) {
    admission::abandon(first);
}

/// Controlled shutdown: has other nodes take over this one's leaderships while it still serves. Bounded in time.
pub async fn hand_over(first: &Rc<Shard>) {
    if first.settings.get(&keys::CONTROLLED_SHUTDOWN_ENABLE) {
        admission::leave(first).await;
    }
}

/// Ends metadata changes, replication and the coordinators' work, then checkpoints every log. It may follow a start that failed.
pub async fn stop(first: &Rc<Shard>) {
    let stop_waiting =
        |shard: Rc<Shard>| async move { shard.partitions.store().into_iter().for_each(Store::stop_waiting_for_space) };
    first.peers.everywhere(stop_waiting).await;
    admission::disconnect(first).await;
    quorum::stop(first).await;
    if first.peers.everywhere(close).await.into_iter().all(|is_synced| is_synced) {
        legacy::note_synced(first).await;
    }
}

/// Says whether all of the shard's writes are now durable.
async fn close(shard: Rc<Shard>) -> bool {
    groups::stop(&shard);
    transactions::stop(&shard);
    replication::stop(&shard);
    let Some(store) = shard.partitions.store() else { return false };
    store.close().await;
    store.usage().iter().all(|dir| !dir.is_offline)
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

pub(crate) fn millis(ms: i64) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}
