//! Who may do what: the cluster's ACLs under this node's settings, as Kafka's `StandardAuthorizer` reads them.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use bobbin_cluster::{Decision, Image, Operation, ResourceType};
use bobbin_coordinator::Viewer;
use bobbin_protocol::Str;
use bobbin_security::Principal;
use bobbin_settings::{BrokerSettings, keys};

/// Its settings are static, so one serves for a node's whole run.
pub(crate) struct Authorizer {
    super_users: BTreeSet<String>,
    /// Whether a resource that no ACL mentions is open to all.
    allows_by_default: bool,
}

/// A user, and where it connects from.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub principal: &'a Principal,
    pub address: IpAddr,
}

impl Authorizer {
    /// `None` if `authorizer.class.name` is not set, and everyone may do everything.
    pub fn new(settings: &BrokerSettings) -> Option<Arc<Authorizer>> {
        settings.has_authorizer().then(|| {
            let super_users = settings.super_users().iter().cloned().collect();
            Arc::new(Authorizer { super_users, allows_by_default: settings.get(&keys::ALLOW_EVERYONE_IF_NO_ACL_FOUND) })
        })
    }

    /// Whether `image` is enough to tell the rights of `principal`. Until it is, only super users have any (KIP-801).
    ///
    /// A node's first image is the active controller's newest, so any but the empty one has caught up.
    pub fn can_judge(&self, image: &Image, principal: &Principal) -> bool {
        image.version > 0 || self.is_super_user(principal)
    }

    pub fn allows(&self, image: &Image, who: Subject, operation: Operation, kind: ResourceType, name: &str) -> bool {
        if self.is_super_user(who.principal) {
            return true;
        }
        match image.acls().decide(who.principal.as_str(), who.address, operation, kind, name) {
            Decision::Allowed => true,
            Decision::Denied => false,
            Decision::NoAclsForResource => self.allows_by_default && self.can_judge(image, who.principal),
        }
    }

    /// Whether some resource of this kind, existing or not, allows the operation.
    pub fn allows_any(&self, image: &Image, who: Subject, operation: Operation, kind: ResourceType) -> bool {
        // No topic can have this name, so it stands for those that only a wildcard or the default covers.
        self.allows(image, who, operation, kind, " ")
            || image.acls().allows_any(who.principal.as_str(), who.address, operation, kind)
    }

    /// What a group coordinator needs to tell, at any later time, which topics `who` may describe. `None` if all.
    pub fn viewer(&self, who: Subject) -> Option<Viewer> {
        (!self.is_super_user(who.principal)).then(|| Viewer {
            principal: Str::copy_from(who.principal.as_str()),
            address: who.address,
            sees_by_default: self.allows_by_default,
        })
    }

    fn is_super_user(&self, principal: &Principal) -> bool {
        self.super_users.contains(principal.as_str())
    }
}
