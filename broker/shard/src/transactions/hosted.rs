//! What the host of a transaction coordinator needs to know about it: its topic, its settings and its work.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Image, TRANSACTIONS_TOPIC};
use bobbin_coordinator::transactions::{Config, Coordinator, Replay, Work};
use bobbin_coordinator::{Now, RecordError};
use bobbin_protocol::batch::Compression;
use bobbin_settings::{BrokerSettings, keys};

use super::{Host, ending};
use crate::hosting::{self, Hosted, Hosts};
use crate::{Shard, controller};

/// As long as a group coordinator waits by default, and well within a client's request timeout.
const PATIENCE: Duration = Duration::from_secs(5);
/// Asking waits for a controller by itself, so this only keeps a refusal from being repeated at full speed.
const PRODUCER_ID_PAUSE: Duration = Duration::from_millis(100);

impl Hosted for Coordinator {
    type Replay = Replay;
    type Config = Config;

    const TOPIC: &'static str = TRANSACTIONS_TOPIC;

    fn partition_count(image: &Image) -> usize {
        image.transaction_partition_count()
    }

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.transactions.hosts
    }

    fn config(settings: &BrokerSettings, max_record_bytes: usize) -> Config {
        Config {
            max_timeout_ms: settings.get(&keys::TRANSACTION_MAX_TIMEOUT_MS),
            id_expiration_ms: settings.get(&keys::TRANSACTIONAL_ID_EXPIRATION_MS).into(),
            max_record_bytes,
        }
    }

    fn compression(_: &BrokerSettings) -> Compression {
        Compression::None
    }

    fn patience(_: &BrokerSettings) -> Duration {
        PATIENCE
    }

    fn restore(replay: Replay, config: Config, now: Now) -> Coordinator {
        replay.finish(config, now)
    }

    fn reconfigure(&mut self, config: Config) {
        self.set_config(config);
    }

    fn follow_up(host: &Rc<Host>) {
        let work = host.take(Coordinator::drain_work);
        for work in work.into_iter().flatten() {
            match work {
                Work::ProducerId => host.spawn(supply_producer_id),
                Work::Markers(held) => {
                    if let Ok(decision) = host.locate(held) {
                        host.spawn(|shard, host| ending::finish(shard, host, decision));
                    }
                }
            }
        }
    }
}

async fn supply_producer_id(shard: Rc<Shard>, host: Rc<Host>) {
    let id = loop {
        match controller::next_producer_id(&shard).await {
            Ok(id) => break id,
            Err(_) => shard.env.runtime.sleep(PRODUCER_ID_PAUSE).await,
        }
    };
    // A failure unloads the coordinator, which answers whoever waits.
    let _ = host.apply(|coordinator, now| coordinator.take_producer_id(now, id));
}

/// The coordinator's own log takes part in no transaction.
impl hosting::Replay for Replay {
    fn record(
        &mut self,
        transaction: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        if transaction.is_some() { Err(RecordError::Malformed) } else { self.apply(key, value) }
    }

    fn marker(&mut self, _producer_id: i64, _is_commit: bool) {}
}
