//! How a handler asks what its client may do.
//!
//! It can ask only about the rights that its line in the table declares, so the table and the reference page that is
//! made from it cannot fall behind the handlers. With no authorizer, each question costs one test.

use bobbin_cluster::{CLUSTER_NAME, Image, Operation, Refusal, ResourceType};
use bobbin_coordinator::Viewer;
use bobbin_protocol::{ErrorCode, TopicId, Uuid};

use super::Call;
use crate::security::access::{Authorizer, Subject};
use crate::security::audit;

/// A right that a request may need: an operation on resources of one type.
pub(super) type Need = (Operation, ResourceType);

/// What a response holds in place of authorized operations that nobody asked for.
pub(super) const NOT_ASKED: i32 = i32::MIN;

impl Call {
    #[inline]
    pub(super) fn has_authorizer(&self) -> bool {
        self.client.listener.authorizer.is_some()
    }

    /// For what the client has asked for by name. A denial goes to the audit log.
    #[inline]
    pub(super) fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.may_quietly(operation, kind, name) || {
            self.audit(operation, kind, name);
            false
        }
    }

    /// For filtering a list, or for a right that another can stand in for.
    #[inline]
    pub(super) fn may_quietly(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        debug_assert!(self.declares(operation, kind), "{} must declare {operation:?} on {kind:?}", self.api.key);
        !self.has_authorizer() || (self.declares(operation, kind) && self.holds(operation, kind, name))
    }

    /// Whether the client may do this to any resource at all.
    pub(super) fn may_somewhere(&self, operation: Operation, kind: ResourceType) -> bool {
        debug_assert!(self.declares(operation, kind), "{} must declare {operation:?} on {kind:?}", self.api.key);
        self.ask(|authorizer, image, who| authorizer.allows_any(image, who, operation, kind)).unwrap_or(true)
    }

    /// For a right on the cluster that spares the client one on each resource.
    pub(super) fn may_everywhere(&self, operation: Operation) -> bool {
        self.may_quietly(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    #[inline]
    pub(super) fn require(&self, operation: Operation, kind: ResourceType, name: &str) -> Result<(), ErrorCode> {
        if self.may(operation, kind, name) { Ok(()) } else { Err(denial_code(kind)) }
    }

    pub(super) fn require_on_cluster(&self, operation: Operation) -> Result<(), Refusal> {
        self.require(operation, ResourceType::Cluster, CLUSTER_NAME).map_err(|_| denial(ResourceType::Cluster))
    }

    /// For a topic that goes by its `id`, if there is one, and else by its `name`.
    ///
    /// A name is judged whether its topic exists or not, so that the answer does not tell. An id that this shard does not
    /// know is refused, since the shard that the request goes to may know it.
    pub(super) fn require_on_topic(&self, operation: Operation, name: &str, id: Option<Uuid>) -> Result<(), ErrorCode> {
        let Some(id) = id.filter(|_| self.has_authorizer()) else {
            return self.require(operation, ResourceType::Topic, name);
        };
        let image = self.shard.metadata.image();
        let topic = image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        self.require(operation, ResourceType::Topic, &topic.name)
    }

    /// All that the client may do to a resource, as a bit for each operation (KIP-430).
    pub(super) fn operations(&self, kind: ResourceType, name: &str) -> i32 {
        let held = operations_on(kind).iter().filter(|operation| self.holds(**operation, kind, name));
        held.map(|operation| 1 << *operation as i32).sum()
    }

    /// The same for the cluster, of which a client that may not describe it learns nothing.
    pub(super) fn cluster_operations(&self, is_asked: bool) -> i32 {
        match is_asked.then(|| self.require_on_cluster(Operation::Describe)) {
            None => NOT_ASKED,
            Some(Err(_)) => 0,
            Some(Ok(())) => self.operations(ResourceType::Cluster, CLUSTER_NAME),
        }
    }

    /// Whose rights limit the topics that a regular expression matches, if any limit them.
    pub(super) fn viewer(&self) -> Option<Viewer> {
        self.ask(|authorizer, _, who| authorizer.viewer(who)).flatten()
    }

    /// Whether the request would be judged by ACLs that this node has yet to learn.
    pub(super) fn is_too_early(&self) -> bool {
        let lacks_acls = self.ask(|authorizer, image, who| !authorizer.can_judge(image, who.principal));
        lacks_acls == Some(true) && !self.api.needs.is_empty()
    }

    fn declares(&self, operation: Operation, kind: ResourceType) -> bool {
        self.api.needs.contains(&(operation, kind))
    }

    fn holds(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.ask(|authorizer, image, who| authorizer.allows(image, who, operation, kind, name)).unwrap_or(true)
    }

    fn ask<T>(&self, question: impl FnOnce(&Authorizer, &Image, Subject) -> T) -> Option<T> {
        let authorizer = self.client.listener.authorizer.as_deref()?;
        let who = Subject { principal: &self.client.principal.borrow(), address: self.client.address.ip() };
        Some(question(authorizer, &self.shard.metadata.image(), who))
    }

    #[cold]
    fn audit(&self, operation: Operation, kind: ResourceType, name: &str) {
        audit::denied(&self.client.principal.borrow(), self.client.address.ip(), self.api.key, operation, kind, name);
    }
}

/// Takes the parts that `judge` refuses out of a request, and gives an `answer` for each.
pub(super) fn take_refused<T, A>(
    parts: &mut Vec<T>,
    judge: impl Fn(&T) -> Result<(), ErrorCode>,
    answer: impl Fn(&T, ErrorCode) -> A,
) -> Vec<A> {
    let mut answers = Vec::new();
    parts.retain(|part| judge(part).inspect_err(|&code| answers.push(answer(part, code))).is_ok());
    answers
}

fn denial_code(kind: ResourceType) -> ErrorCode {
    match kind {
        ResourceType::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ResourceType::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
        ResourceType::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
    }
}

/// A denial with the words that clients have for its code, since scripts look for those.
pub(super) fn denial(kind: ResourceType) -> Refusal {
    let resource = match kind {
        ResourceType::Topic => "Topic",
        ResourceType::Group => "Group",
        ResourceType::TransactionalId => "Transactional Id",
        _ => "Cluster",
    };
    Refusal::new(denial_code(kind), format!("{resource} authorization failed."))
}

/// The operations that responses report for a type of resource.
fn operations_on(kind: ResourceType) -> &'static [Operation] {
    use Operation::*;
    match kind {
        ResourceType::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => {
            &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        _ => &[],
    }
}
