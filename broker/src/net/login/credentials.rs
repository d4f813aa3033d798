//! Where a SCRAM login finds its user's keys.
//!
//! They are in the cluster's metadata. But controllers must log in to each other before any of them has that, so until
//! then a node goes by its own password and its own copy of the metadata log.

use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::{Image, ScramMechanism};
use bobbin_security::sasl::{self, Mechanism, ScramCredential, ScramHash};
use bobbin_shard::{Shard, controller};

use crate::security::Security;
use crate::security::scram::{for_login, stored_as};

/// Those of one mechanism, at one moment.
#[derive(Clone)]
pub(super) struct Credentials {
    security: Arc<Security>,
    hash: ScramHash,
    image: Arc<Image>,
    /// Not while `image` may only seem to lack them, or a deleted one and an old password would count at every start.
    has_first_users: bool,
    /// Only before the node has heard from the active controller.
    own: Option<OwnUser>,
}

#[derive(Clone)]
struct OwnUser {
    client: Option<Arc<sasl::Client>>,
    salt: Vec<u8>,
}

impl Credentials {
    /// `None` unless the mechanism is SCRAM.
    pub async fn now(shard: &Rc<Shard>, security: &Arc<Security>, mechanism: Mechanism) -> Option<Credentials> {
        let (hash, image) = (mechanism.scram()?, shard.metadata.image());
        let current = Credentials { security: security.clone(), hash, image, has_first_users: true, own: None };
        if current.image.version > 0 {
            return Some(current);
        }
        // The salt lasts for the run, or its changing would give the user's name away.
        let salt = shard.identity.run_id.to_be_bytes().repeat(4);
        let own = Some(OwnUser { client: security.pass(true).sasl.clone(), salt });
        // Before the image, which is then at least as new.
        let has_first_users = controller::has_read_log(shard).await;
        Some(Credentials { image: controller::newest_image(shard).await, has_first_users, own, ..current })
    }

    /// Whether a user may have been changed or deleted since.
    pub fn are_provisional(&self) -> bool {
        self.own.is_some()
    }

    /// May hash a password.
    pub fn of(&self, user: &str) -> Option<ScramCredential> {
        self.of_own(user).or_else(|| self.stored(user, stored_as(self.hash)).map(for_login))
    }

    fn of_own(&self, user: &str) -> Option<ScramCredential> {
        let own = self.own.as_ref()?;
        let client = own.client.as_ref().filter(|client| client.mechanism().scram() == Some(self.hash))?;
        let (_, password) = client.password().filter(|(name, _)| *name == user)?;
        let iterations = *ScramCredential::ITERATIONS.start();
        Some(ScramCredential::from_password(self.hash, password, own.salt.clone(), iterations))
    }

    /// A first user counts until the metadata has taken it over.
    fn stored(&self, user: &str, mechanism: ScramMechanism) -> Option<&bobbin_cluster::ScramCredential> {
        let first = || self.security.first_users().pending(&self.image).find(|it| it.is(user, mechanism));
        self.image
            .scram_credential(user, mechanism)
            .or_else(|| Some(&first().filter(|_| self.has_first_users)?.credential))
    }
}
