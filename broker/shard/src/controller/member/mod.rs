//! A node's side of the control plane.
//!
//! [`search`] finds the active controller and [`session`] talks to it. What arrives only changes the [`Member`]'s state;
//! from that follow the node's [`Wish`], the image that [`publish_images`] hands to the shards, and the [`requests`] that
//! can be answered. So neither a heartbeat nor a message ever waits for a disk.

pub(crate) mod admission;
pub(crate) mod legacy;
mod note;
mod repaired;
mod requests;
mod search;
mod session;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Committed, FormatError, Image, Node, Refusal, Topic, Wish};
use bobbin_protocol::ErrorCode;
use bobbin_settings::Address;
use bobbin_storage::env::Signal;
use bytes::Bytes;

pub use self::legacy::was_in_a_cluster;
pub use self::note::NoteError;
pub use self::repaired::RepairMarks;
use self::requests::Requests;
use super::messages::{Contact, Down, Outcome, Question, Repeat};
use crate::waiting::within;
use crate::{Shard, publish};

#[derive(Default)]
pub(crate) struct Member {
    stage: Cell<Stage>,
    /// The first image is published, and the controller knows which of its replicas were not found.
    is_ready: Cell<bool>,
    is_leaving: Cell<bool>,
    is_abandoned: Cell<bool>,
    is_stopped: Cell<bool>,
    /// Whether this run has left the note that its writes may be unsynced.
    is_marked: Cell<bool>,
    /// Of the only metadata that this node may follow, once it is known.
    origin: Cell<Option<u64>>,
    /// The newest image that has arrived.
    latest: RefCell<Arc<Image>>,
    /// The newest image that every shard serves.
    published: RefCell<Arc<Image>>,
    /// Whether images are published as they come. Until then, an answer waits for none.
    is_observing: Cell<bool>,
    is_publishing: Cell<bool>,
    requests: RefCell<Requests>,
    /// The quorum's members, as a controller last named them.
    controllers: RefCell<Vec<Address>>,
    heard_at: Cell<Duration>,
    pub(super) sessions: Cell<super::Sessions>,
    /// Why the present session must end.
    rupture: RefCell<Option<Refusal>>,
    /// Why the last attempt at a session failed.
    obstacle: RefCell<Option<Obstacle>>,
    /// Why this node's own copy of the metadata log is out of use.
    log_failure: RefCell<Option<String>>,
    changed: Signal,
}

/// How far this run of a broker has come. A node that is only a controller stays an observer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Observer,
    Registering {
        is_lossy: bool,
    },
    Registered,
    /// An operator removed the registration. As in Kafka, only a restart makes another.
    Unregistered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Obstacle {
    message: String,
    /// Whether trying again is of no use unless someone steps in.
    is_lasting: bool,
}

impl Member {
    /// Has the member's tasks look at their conditions again.
    pub(super) fn wake(&self) {
        self.changed.notify();
    }

    pub(super) fn latest(&self) -> Arc<Image> {
        self.latest.borrow().clone()
    }

    pub(super) fn note_log_failure(&self, cause: String) {
        self.log_failure.replace(Some(cause));
        self.wake();
    }

    /// Takes a message from the active controller.
    pub(super) fn receive(&self, shard: &Shard, message: Down, payload: Bytes) {
        // What follows an entry that could not be applied would leave a gap.
        if self.rupture.borrow().is_some() {
            return;
        }
        self.heard_at.set(shard.env.runtime.now());
        match message {
            Down::Welcome => {}
            Down::Refused(refusal) => drop(self.rupture.replace(Some(refusal))),
            Down::Snapshot { version } => self.take_decoded(shard, Image::from_snapshot(version, &payload)),
            Down::Entry { index } => {
                let mut image = Image::clone(&self.latest.borrow());
                self.take_decoded(shard, image.apply(&Committed { index, records: payload }).map(|()| image));
            }
            Down::Pulse { controllers } => self.learn_of(controllers),
            Down::Answer { id, outcome } => {
                let mut requests = self.requests.borrow_mut();
                requests.answer(id, outcome, self.latest.borrow().version);
                let served = if self.is_observing.get() { &self.published } else { &self.latest };
                requests.release(served.borrow().version);
            }
        }
        self.wake();
    }

    fn take_decoded(&self, shard: &Shard, decoded: Result<Image, FormatError>) {
        match decoded {
            Ok(image) => self.take_image(shard, Arc::new(image)),
            Err(error) => {
                let message = format!("its metadata cannot be read: {error}. Run the same release on all nodes");
                self.rupture.replace(Some(Refusal::new(ErrorCode::CORRUPT_MESSAGE, message)));
            }
        }
    }

    pub(super) fn take_image(&self, shard: &Shard, image: Arc<Image>) {
        if image.version <= self.latest.borrow().version {
            return;
        }
        if let Some(topic) = topic_on_missing_shard(shard, &self.latest.borrow(), &image) {
            let message = format!("its metadata puts topic {:?} on a shard that this node lacks", topic.name);
            self.rupture.replace(Some(Refusal::new(ErrorCode::CORRUPT_MESSAGE, message)));
            return self.wake();
        }
        match (self.stage.get(), own_record(shard, &image)) {
            (Stage::Registering { .. }, Some(_)) => self.stage.set(Stage::Registered),
            (Stage::Registered, None) => {
                tracing::warn!("this node has been unregistered, and takes no partitions unless it is restarted");
                self.stage.set(Stage::Unregistered);
            }
            _ => {}
        }
        self.origin.set(image.origin);
        self.latest.replace(image);
        self.wake();
    }

    fn learn_of(&self, controllers: Vec<Contact>) {
        if !controllers.is_empty() {
            self.controllers.replace(controllers.into_iter().map(Address::from).collect());
        }
    }

    /// Logs each reason once, however often the search runs into it.
    fn note_obstacle(&self, message: String, is_lasting: bool) {
        let obstacle = Some(Obstacle { message, is_lasting });
        if self.obstacle.replace(obstacle.clone()) != obstacle {
            obstacle.inspect(|obstacle| tracing::warn!("{}", obstacle.message));
            self.wake();
        }
    }

    fn note_welcome(&self) {
        self.sessions.update(|sessions| super::Sessions { is_open: true, begun: sessions.begun + 1 });
    }

    fn has_registered(&self) -> bool {
        matches!(self.stage.get(), Stage::Registered | Stage::Unregistered)
    }

    fn wish(&self, shard: &Shard) -> Wish {
        match self.stage.get() {
            Stage::Registering { is_lossy } => Wish::Register { is_lossy },
            Stage::Registered if self.is_leaving.get() => Wish::Leave,
            Stage::Registered if self.is_ready.get() && own_record(shard, &self.published.borrow()).is_some() => {
                Wish::Serve
            }
            _ => Wish::Wait,
        }
    }

    /// The next image to serve. One that gives this node's id to another run would give it that run's leaderships.
    fn unpublished(&self, shard: &Shard) -> Option<Arc<Image>> {
        let image = self.latest.borrow();
        let is_anothers =
            self.has_registered() && image.node(shard.node).is_some() && own_record(shard, &image).is_none();
        (image.version > self.published.borrow().version && !is_anothers).then(|| image.clone())
    }
}

/// This run's registration, if `image` has it.
fn own_record<'a>(shard: &Shard, image: &'a Image) -> Option<&'a Node> {
    image.node(shard.node).filter(|node| node.run_id == shard.identity.run_id)
}

/// No sound controller makes one, and requests for it would have nowhere to go. Until this run is registered, replicas
/// are where the last run had them.
fn topic_on_missing_shard<'a>(shard: &Shard, old: &'a Image, new: &'a Image) -> Option<&'a Arc<Topic>> {
    own_record(shard, new)?;
    let is_misplaced = |topic: &&Arc<Topic>| {
        let mut replicas = topic.partitions.iter().filter_map(|partition| partition.replica_on(shard.node));
        replicas.any(|replica| replica.shard.0 >= shard.peers.count())
    };
    match own_record(shard, old) {
        Some(_) => new.topics_changed_since(old).find(is_misplaced),
        None => new.topics().find(is_misplaced),
    }
}

/// On the first shard: queues a question at once, and gives a future for its outcome.
pub(super) fn submit(
    first: Rc<Shard>,
    question: Question,
    repeat: Repeat,
    timeout: Duration,
) -> impl Future<Output = Outcome> {
    let (member, now) = (&first.controller.member, first.env.runtime.now());
    let outcome = member.requests.borrow_mut().add(question, repeat, now, now.saturating_add(timeout));
    member.wake();
    async move {
        let outcome = within(&first.env, timeout, outcome).await.and_then(Result::ok);
        let late = || Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "The active controller did not answer in time.");
        outcome.unwrap_or_else(|| Err(late()))
    }
}

/// Hands each new image to the shards. Those that arrive during a publish are skipped, all but the last.
async fn publish_images(first: Rc<Shard>) {
    let member = &first.controller.member;
    let next = || if member.is_stopped.get() { Some(None) } else { member.unpublished(&first).map(Some) };
    while let Some(image) = member.changed.until(next).await {
        member.is_publishing.set(true);
        publish(&first, image.clone()).await;
        member.is_publishing.set(false);
        member.requests.borrow_mut().release(image.version);
        member.published.replace(image);
        member.wake();
    }
}
