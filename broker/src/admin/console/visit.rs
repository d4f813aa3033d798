//! One request for a page: who asks, what they may see, and their connection to the cluster.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bobbin_client::{Cluster, Error, Options, Security};
use bobbin_cluster::{CLUSTER_NAME, Image, Operation, ResourceType, Topic};
use bobbin_protocol::{ApiKey, NodeId};
use bobbin_security::{Principal, sasl};
use bobbin_settings::ListenerSettings;

use super::access::{self, Access};
use super::html::Frame;
use super::problem::Problem;
use super::{Console, Outlook, Peer};
use crate::security::access::{Authorizer, Subject};
use crate::security::audit;

/// For one question to the brokers, with its retries.
const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// A page asks nothing more after this, and shows what it has.
const PAGE_TIMEOUT: Duration = Duration::from_secs(5);
/// By which quotas and the audit log know the console.
const CLIENT_ID: &str = "bobbin-console";

pub(super) struct Visit<'a> {
    pub console: &'a Console,
    pub image: Arc<Image>,
    outlook: Outlook,
    /// `None` where there are no logins, and so no ACLs.
    principal: Option<Principal>,
    address: IpAddr,
    authorizer: Option<Arc<Authorizer>>,
    /// With a login it is there from the start. Without, health must show even when no listener can be reached.
    cluster: Option<Cluster>,
    deadline: Instant,
}

impl<'a> Visit<'a> {
    /// Logs in anew, so a password that has been changed or deleted ends its sessions at their next page.
    pub fn begin(console: &'a Console, peer: Peer, token: Option<&str>) -> Result<Visit<'a>, Problem> {
        let (outlook, now) = (console.insight.outlook().ok_or(Problem::Silent)?, Instant::now());
        let (principal, cluster) = match Access::of(&outlook.settings) {
            Access::Closed(why) => return Err(Problem::Closed(why)),
            Access::Open(_) if outlook.image.version == 0 => return Err(Problem::Starting),
            Access::Open(_) => (None, None),
            Access::Login(listener) => {
                let token = token.ok_or(Problem::Elsewhere("login"))?;
                let user = console.sessions.resume(token, now).ok_or(Problem::Elsewhere("login"))?;
                let cluster = connect(&outlook, listener, Some(user.login));
                if cluster.as_ref().is_err_and(Problem::is_wrong_password) {
                    console.sessions.end(token, now);
                    return Err(Problem::Elsewhere("login"));
                }
                (Some(Principal::user(&user.name)), Some(cluster?))
            }
        };
        let (image, authorizer) = (outlook.image.clone(), Authorizer::new(&outlook.settings));
        let (address, deadline) = (peer.0.ip(), now + PAGE_TIMEOUT);
        Ok(Visit { console, image, outlook, principal, address, authorizer, cluster, deadline })
    }

    pub fn frame(&self) -> Frame {
        let user = self.principal.as_ref().map(|principal| principal.name().to_owned());
        Frame { node: Some(self.console.node), user, shows_cluster: self.sees_cluster() }
    }

    /// Brokers judge the console's connections by this node's address, so all that they give must pass this too, which
    /// goes by the browser's.
    pub fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let Some(authorizer) = &self.authorizer else { return true };
        let who = self.principal.as_ref().map(|principal| Subject { principal, address: self.address });
        who.is_some_and(|who| authorizer.allows(&self.image, who, operation, kind, name))
    }

    /// For what was asked for by name. The audit log has a denial under `api`, the request that the page stands for.
    pub fn require(&self, operation: Operation, kind: ResourceType, name: &str, api: ApiKey) -> Result<(), Problem> {
        if self.may(operation, kind, name) {
            return Ok(());
        }
        if let Some(principal) = &self.principal {
            audit::denied(principal, self.address, api, operation, kind, name);
        }
        Err(Problem::Forbidden(format!("This page needs {operation:?} on the {kind:?} {name}.")))
    }

    /// For the pages that show what records hold.
    pub fn require_records(&self) -> Result<(), Problem> {
        let is_private = self.principal.is_some() || self.console.is_on_loopback;
        access::why_no_records(&self.outlook.settings, is_private).map_or(Ok(()), |why| Err(Problem::Closed(why)))
    }

    pub fn sees_cluster(&self) -> bool {
        self.may(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME)
    }

    pub fn sees_topic(&self, name: &str) -> bool {
        self.may(Operation::Describe, ResourceType::Topic, name)
    }

    /// Rights are judged first, so that a refusal does not tell whether the topic exists.
    pub fn topic(&self, name: &str, operation: Operation, api: ApiKey) -> Result<Arc<Topic>, Problem> {
        self.require(operation, ResourceType::Topic, name, api)?;
        self.image.topic(name).cloned().ok_or_else(|| Problem::NotFound(format!("There is no topic {name}.")))
    }

    /// Asks the brokers, as the visitor.
    pub fn read<T>(&mut self, ask: impl FnOnce(&mut Cluster) -> Result<T, Error>) -> Result<T, Problem> {
        if Instant::now() > self.deadline {
            return Err(Problem::TooSlow);
        }
        let cluster = match (&mut self.cluster, Access::of(&self.outlook.settings)) {
            (Some(cluster), _) => cluster,
            (slot, Access::Open(listener)) => slot.insert(connect(&self.outlook, listener, None)?),
            (None, _) => return Err(Problem::Elsewhere("login")),
        };
        Ok(ask(cluster)?)
    }
}

/// To this node first, at the address that it advertises, which is the one in its certificate.
pub(super) fn connect(
    outlook: &Outlook,
    listener: ListenerSettings,
    login: Option<Arc<sasl::Client>>,
) -> Result<Cluster, Problem> {
    let node = outlook.image.node(NodeId(outlook.settings.node_id())).ok_or(Problem::Starting)?;
    let endpoint = node.endpoints.iter().find(|it| it.listener == listener.name()).ok_or(Problem::Starting)?;
    let tls = access::tls_client(listener).map_err(Problem::Stores)?;
    let mut cluster = Cluster::connect(Options {
        bootstrap: vec![super::html::format::address(&endpoint.host, endpoint.port)],
        security: Security::new(tls.map(Arc::new), login),
        // A call gets half of this. One that gave up before a refusal came would take it for an outage.
        timeout: READ_TIMEOUT + 2 * access::refusal_delay(listener),
        client_id: CLIENT_ID.to_owned(),
    })?;
    cluster.set_timeout(READ_TIMEOUT);
    Ok(cluster)
}

/// The fields of a query or a form.
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Fields {
        Fields(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The name of a topic or a group.
    pub fn name(&self, name: &str) -> Result<&str, Problem> {
        match self.get(name) {
            None => Err(Problem::BadRequest(format!("The address lacks the field \"{name}\"."))),
            Some(text) if text.len() > i16::MAX as usize => {
                Err(Problem::BadRequest(format!("The field \"{name}\" is longer than any name.")))
            }
            Some(text) => Ok(text),
        }
    }

    /// `None` if it is missing or was left empty.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let number = self.get(name).filter(|text| !text.is_empty()).map(str::parse).transpose();
        number.map_err(|_| Problem::BadRequest(format!("The field \"{name}\" needs a whole number within its range.")))
    }
}
