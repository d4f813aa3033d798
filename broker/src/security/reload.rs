//! When the doors are renewed: on a timer, for files, and around a client's change to the node's settings.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Alteration, ConfigOwner, Configs, Refusal};
use bobbin_protocol::ErrorCode;
use bobbin_settings::{BrokerSettings, SettingsError, edit_broker, keys, validate_dynamic};
use bobbin_shard::Shard;
use bobbin_storage::env::Priority;

use super::doors::Phase;
use super::{Security, SecurityError};

/// Reading beats inotify here: it also sees network file systems, and the links that Kubernetes swaps.
const INTERVAL: Duration = Duration::from_secs(1);

impl Security {
    /// Keeps looking for new stores and settings, for as long as the shard runs.
    pub fn watch(self: Arc<Self>, shard: Rc<Shard>) {
        if self.is_all_plain {
            return;
        }
        let runtime = shard.env.runtime.clone();
        let watching = async move {
            loop {
                shard.env.runtime.sleep(INTERVAL).await;
                self.reload(&shard).await;
            }
        };
        runtime.spawn(Priority::Foreground, Box::pin(watching));
    }

    /// Takes up the dynamic settings, before the first client comes. A node that cannot must not serve: the settings that
    /// it began with may still have a user or an authority that was removed since.
    pub async fn catch_up(&self, shard: &Shard) -> Result<(), SecurityError> {
        let why = match self.renew(shard, Phase::Starting).await {
            Ok(None) => return Ok(()),
            Ok(Some(fault)) => fault.to_string(),
            Err(error) => error.to_string(),
        };
        if !shard.settings.current().get(&keys::DYNAMIC_SECURITY_FALLBACK) {
            return Err(SecurityError::Dynamic(why));
        }
        tracing::warn!("dynamic.security.fallback is on, so whom dynamic settings keep out may get in: {why}");
        Ok(())
    }

    /// Takes up a change that the shard has seen, so that its author's next connection meets it.
    pub async fn reload(&self, shard: &Shard) {
        if let Err(error) = self.renew(shard, Phase::Serving).await {
            tracing::warn!("cannot look for new certificates: {error}");
        }
    }

    /// Tries out a change to this node's settings, since the controller cannot see its files.
    pub async fn vet(&self, shard: &Shard, alteration: &Alteration) -> Result<(), Refusal> {
        let Some(settings) = proposed(shard, alteration).filter(|_| !self.is_all_plain) else { return Ok(()) };
        let doors = self.doors.clone();
        match self.reloader.run(move || doors.rehearse(&settings)).await {
            Ok(outcome) => outcome.map_err(|error| Refusal::new(ErrorCode::INVALID_REQUEST, error.to_string())),
            Err(error) => Err(Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, error.to_string())),
        }
    }

    /// The settings are read and queued in one step, and one thread serves the queue, so old ones never follow new ones.
    async fn renew(&self, shard: &Shard, phase: Phase) -> io::Result<Option<SettingsError>> {
        if self.is_all_plain {
            return Ok(None);
        }
        let (doors, settings) = (self.doors.clone(), shard.settings.current());
        self.reloader.run(move || doors.renew(&settings, phase)).await
    }
}

/// What the node would run by. `None` if no door would change, or if the controller will refuse it anyway.
fn proposed(shard: &Shard, Alteration { owner, replaces_all, edits }: &Alteration) -> Option<BrokerSettings> {
    let touches_a_door = *replaces_all || edits.iter().any(|(key, _)| key.contains("ssl.") || key.contains("sasl."));
    if *owner != ConfigOwner::Node(Some(shard.node)) || !touches_a_door {
        return None;
    }
    let (image, settings) = (shard.metadata.image(), shard.settings.current());
    let mut own = if *replaces_all { Configs::new() } else { image.node_configs(Some(shard.node)).clone() };
    edits.iter().try_for_each(|(key, edit)| edit_broker(&mut own, key, edit)).ok()?;
    validate_dynamic(&settings, &own).ok()?;
    Some(settings.with_dynamic(&own, image.node_configs(None)))
}
