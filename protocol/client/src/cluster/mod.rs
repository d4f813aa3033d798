//! Finds the broker that a request is for, speaks its version, and tries again while the cluster settles.

mod error;
mod link;
mod metadata;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use bobbin_protocol::{ErrorCode, NodeId, Request, Str};

pub use error::Error;
use link::Link;
pub(crate) use metadata::by_topic;
pub use metadata::{Broker, Metadata, Partition, Topic, TopicPartition};

use crate::Security;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A host that drops packets must leave time for the others. It limits each step of connecting and logging in.
const LONGEST_SETUP: Duration = Duration::from_secs(5);
/// The last attempt gets this long, so that its error is the cluster's and not that time ran out.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Options {
    /// Each is `host:port`. The first that answers is asked for metadata.
    pub bootstrap: Vec<String>,
    pub security: Security,
    /// Limits all attempts of a [`Cluster::retry`] together. One call may take half of it.
    pub timeout: Duration,
    pub client_id: String,
}

/// Whom a request is for.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Any,
    Broker(NodeId),
    Controller,
    /// The coordinator of this group.
    Coordinator(&'a str),
}

/// Connections to the brokers of one cluster, each made when it is first needed.
pub struct Cluster {
    options: Options,
    links: HashMap<String, Link>,
    /// The broker that stands for [`Target::Any`] until it fails, so that metadata never goes back in time.
    favourite: Option<String>,
    addresses: BTreeMap<NodeId, String>,
    controller: Option<NodeId>,
    /// Set within a [`Cluster::retry`].
    deadline: Option<Instant>,
}

impl Cluster {
    /// Tries each address once, so that a wrong address or password is reported at once.
    pub fn connect(options: Options) -> Result<Cluster, Error> {
        let (links, addresses) = Default::default();
        let mut cluster = Cluster { options, links, favourite: None, addresses, controller: None, deadline: None };
        cluster.ask_for_metadata(Some(&[]))?;
        Ok(cluster)
    }

    /// Replaces [`Options::timeout`].
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.options.timeout = timeout;
    }

    /// Every broker, and every topic that the user may describe.
    pub fn metadata(&mut self) -> Result<Metadata, Error> {
        self.retry(|cluster| Ok(cluster.ask_for_metadata(None)?.0))
    }

    /// Every broker, and those of these topics that exist and that the user may describe.
    pub fn metadata_of(&mut self, topics: &[&str]) -> Result<Metadata, Error> {
        self.retry(|cluster| Ok(cluster.ask_for_metadata(Some(topics))?.0))
    }

    /// The partitions under their leaders, in the order given. Those that have none, or do not exist, are left out.
    pub(crate) fn by_leader<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a TopicPartition> + Clone,
    ) -> Result<BTreeMap<NodeId, Vec<TopicPartition>>, Error> {
        let topics: BTreeSet<&str> = partitions.clone().map(|partition| &*partition.topic).collect();
        let metadata = self.metadata_of(&Vec::from_iter(topics))?;
        let mut leaders = BTreeMap::<_, Vec<_>>::new();
        for partition in partitions {
            if let Some(leader) = metadata.leader(partition) {
                leaders.entry(leader).or_default().push(partition.clone());
            }
        }
        Ok(leaders)
    }

    /// One topic, or the reason why not. Asking never creates it.
    pub fn topic(&mut self, name: &str) -> Result<Topic, Error> {
        self.retry(|cluster| {
            let (mut metadata, response) = cluster.ask_for_metadata(Some(&[name]))?;
            for topic in &response.topics {
                Error::check(format_args!("topic {name}"), topic.error_code, None)?;
            }
            metadata.topics.pop().ok_or(Error::Incomplete(MetadataRequest::KEY))
        })
    }

    /// Repeats `attempt` while its error [is transient](Error::is_transient) and time is left.
    ///
    /// Within another `retry` it makes one attempt, and leaves the repeating to that one, which can look for new leaders.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Cluster) -> Result<T, Error>) -> Result<T, Error> {
        if self.deadline.is_some() {
            return attempt(self);
        }
        let (deadline, mut pause) = (Instant::now() + self.options.timeout, FIRST_PAUSE);
        self.deadline = Some(deadline);
        let outcome = loop {
            match attempt(self) {
                Err(error) if error.is_transient() && Instant::now() + pause < deadline => thread::sleep(pause),
                outcome => break outcome,
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        self.deadline = None;
        outcome
    }

    /// One attempt, at the newest version that both ends have. The response's error codes are the caller's to check.
    pub fn call<R: Request>(&mut self, target: Target<'_>, request: &R) -> Result<R::Response, Error> {
        self.call_at(target, request, R::VERSIONS)
    }

    /// The same, for a request that is filled in for only some versions.
    pub fn call_at<R: Request>(
        &mut self,
        target: Target<'_>,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, Error> {
        let address = self.locate(target)?;
        let sent = self.send(&address, request, &versions)?;
        self.receive::<R>(address, sent)
    }

    /// One attempt on each of several brokers, which work at the same time.
    pub fn call_each<R: Request>(
        &mut self,
        requests: impl IntoIterator<Item = (NodeId, R)>,
        versions: RangeInclusive<i16>,
    ) -> Vec<(NodeId, Result<R::Response, Error>)> {
        let mut send = |id, request: R| {
            let address = self.locate(Target::Broker(id))?;
            self.send(&address, &request, &versions).map(|sent| (address, sent))
        };
        let awaited: Vec<_> = requests.into_iter().map(|(id, request)| (id, send(id, request))).collect();
        let receive = |(id, sent): (_, Result<_, _>)| (id, sent.and_then(|(to, sent)| self.receive::<R>(to, sent)));
        awaited.into_iter().map(receive).collect()
    }

    /// For a request's own `timeout_ms`: a little less than this client will wait, so that the broker's answer arrives.
    pub fn timeout_ms(&self) -> i32 {
        i32::try_from(self.time_left().as_millis() * 9 / 10).unwrap_or(i32::MAX)
    }

    /// One attempt gets half of the time, so that a broker that hangs leaves some for its successor.
    fn time_left(&self) -> Duration {
        let left = self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        left.min(self.options.timeout / 2).max(SHORTEST_ATTEMPT.min(self.options.timeout))
    }

    fn ask_for_metadata(&mut self, topics: Option<&[&str]>) -> Result<(Metadata, MetadataResponse), Error> {
        let topic = |name: &&str| MetadataRequestTopic { name: Some(Str::copy_from(name)), ..Default::default() };
        let topics = topics.map(|names| names.iter().map(topic).collect());
        let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        // Before version 4, asking for a topic may create it.
        let response = self.call_at(Target::Any, &request, 4..=i16::MAX)?;
        Error::check("the cluster's metadata", response.error_code, None)?;
        let metadata = Metadata::new(&response);
        self.addresses = metadata.brokers.iter().map(|broker| (broker.id, broker.address.clone())).collect();
        self.controller = metadata.controller;
        Ok((metadata, response))
    }

    fn locate(&mut self, target: Target<'_>) -> Result<String, Error> {
        match target {
            Target::Any => self.any_address(),
            Target::Broker(id) => {
                if !self.addresses.contains_key(&id) {
                    self.ask_for_metadata(Some(&[]))?;
                }
                let absent = || Error::refused(format_args!("broker {id}"), ErrorCode::BROKER_NOT_AVAILABLE);
                self.addresses.get(&id).cloned().ok_or_else(absent)
            }
            Target::Controller => {
                self.ask_for_metadata(Some(&[]))?;
                self.locate(self.controller.map_or(Target::Any, Target::Broker))
            }
            Target::Coordinator(group) => {
                let request = FindCoordinatorRequest { key: Str::copy_from(group), ..Default::default() };
                let found = self.call_at(Target::Any, &request, 0..=3)?;
                Error::check(format_args!("group {group}"), found.error_code, None)?;
                Ok(crate::display::address(&found.host, found.port))
            }
        }
    }

    fn any_address(&mut self) -> Result<String, Error> {
        let known = self.favourite.iter().chain(&self.options.bootstrap).chain(self.addresses.values());
        let mut known: Vec<_> = known.cloned().collect();
        known.sort_by_key(|address| !self.links.contains_key(address));
        let (mut tried, mut first_error) = (Vec::new(), None);
        for address in known {
            if tried.contains(&address) {
                continue;
            }
            match self.take_link(&address) {
                Ok(link) => {
                    self.links.insert(address.clone(), link);
                    return Ok(self.favourite.insert(address).clone());
                }
                // A wrong password is wrong everywhere, and each try counts against the user.
                Err(error) if !error.is_transient() => return Err(error),
                Err(error) => first_error.get_or_insert(error),
            };
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
            tried.push(address);
        }
        Err(first_error.unwrap_or_else(|| Error::refused("the bootstrap server", ErrorCode::BROKER_NOT_AVAILABLE)))
    }

    /// A link is out of the map while it is in use, so one that fails is never used again.
    fn take_link(&mut self, address: &str) -> Result<Link, Error> {
        match self.links.remove(address).filter(Link::is_open) {
            Some(link) => Ok(link),
            None => Link::open(address, &self.options, self.time_left().min(LONGEST_SETUP)),
        }
    }

    fn send<R: Request>(&mut self, address: &str, request: &R, versions: &RangeInclusive<i16>) -> Result<Sent, Error> {
        let mut link = self.take_link(address)?;
        let version = link.version::<R>(versions)?;
        link.connection.set_timeout(self.time_left());
        link.connection.send(request, version)?;
        Ok(Sent { link, version })
    }

    fn receive<R: Request>(&mut self, address: String, mut sent: Sent) -> Result<R::Response, Error> {
        sent.link.connection.set_timeout(self.time_left());
        let response = sent.link.connection.receive::<R>(sent.version)?;
        self.links.insert(address, sent.link);
        Ok(response)
    }
}

struct Sent {
    link: Link,
    version: i16,
}
