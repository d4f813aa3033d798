//! The SCRAM users that a cluster starts with, since adding one takes a login.
//!
//! They come from `sasl.scram.first.users`, and from what `kafka-storage format --add-scram` has left in the metadata
//! folder. The controller takes each once in the cluster's life, so a later change or deletion lasts.

mod checkpoint;
mod syntax;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Command, Image, ScramChange, ScramCredential, ScramMechanism};
use bobbin_protocol::Str;
use bobbin_settings::{BrokerSettings, keys};
use bobbin_shard::{Shard, controller};
use bobbin_storage::env::Priority;

/// How long each attempt waits for a controller.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Neither quotes what it has read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FirstUsersError {
    #[error("sasl.scram.first.users: {0}. Write each user as SCRAM-SHA-256=[name=alice,password=...]")]
    Setting(String),
    #[error("cannot read the users of kafka-storage format from {path:?}: {cause}. Format again, or delete that file")]
    Checkpoint { path: PathBuf, cause: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FirstUser {
    name: String,
    mechanism: ScramMechanism,
    pub credential: ScramCredential,
}

impl FirstUser {
    pub fn is(&self, name: &str, mechanism: ScramMechanism) -> bool {
        self.name == name && self.mechanism == mechanism
    }

    fn as_change(&self) -> ScramChange {
        let credential = Some(self.credential.clone());
        ScramChange { user: Str::copy_from(&self.name), mechanism: self.mechanism as i8, credential }
    }
}

/// Of two with the same name and mechanism, the earlier counts.
#[derive(Clone, Default)]
pub(crate) struct FirstUsers(Arc<[FirstUser]>);

/// Hashes each password, so it takes some milliseconds.
pub(crate) fn read(settings: &BrokerSettings) -> Result<FirstUsers, FirstUsersError> {
    let text = settings.get(&keys::SASL_SCRAM_FIRST_USERS);
    let mut users = syntax::parse(text.as_ref().map_or("", |text| text.reveal())).map_err(FirstUsersError::Setting)?;
    for path in checkpoint::FILES.map(|file| settings.metadata_log_dir().join(file)) {
        users.extend(checkpoint::read(&path).map_err(|cause| FirstUsersError::Checkpoint { path, cause })?);
    }
    Ok(FirstUsers(users.into()))
}

impl FirstUsers {
    /// Those that the cluster has yet to take.
    pub fn pending<'a>(&'a self, image: &'a Image) -> impl Iterator<Item = &'a FirstUser> {
        self.0.iter().filter(|user| !image.was_scram_seeded(&user.name, user.mechanism))
    }

    /// Has the controller take them. A broker waits for that a while, and a node that is only a controller does not.
    pub async fn enrol(self, shard: Rc<Shard>) {
        if self.0.is_empty() || (shard.settings.current().is_broker() && self.offer(&shard).await) {
            return;
        }
        let runtime = shard.env.runtime.clone();
        let insist = async move {
            while !self.offer(&shard).await {
                shard.env.runtime.sleep(RETRY_PAUSE).await;
            }
        };
        runtime.spawn(Priority::Foreground, Box::pin(insist));
    }

    /// Whether the controller has seen them all.
    async fn offer(&self, shard: &Rc<Shard>) -> bool {
        let changes: Vec<_> = self.pending(&shard.metadata.image()).map(FirstUser::as_change).collect();
        changes.is_empty() || controller::ask(shard, Command::SeedScram(changes), PATIENCE).await.is_ok()
    }
}
