//! What a node and the active controller say to each other.
//!
//! ```text
//! controller  Greeting         a node may be greeted by several, and joins one
//! node        Join
//! controller  Welcome, then Snapshot unless the node has that version; or Refused
//! node        Heartbeat | Ask, in any order
//! controller  Pulse | Entry | Answer, in any order; an answer follows its entry
//! ```
//!
//! A node says nothing that changes metadata until it is welcomed, and a welcome ends its earlier session. So no late
//! message from one run of a node can take effect after the next run has registered.

use bobbin_cluster::{Command, Node, QuorumView, Refusal, Reply, Voter, Wish};
use bobbin_settings::Address;
use rkyv::{Archive, Deserialize, Serialize};

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) struct Greeting {
    pub is_active: bool,
    pub controllers: Vec<Contact>,
}

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) struct Join {
    pub node: Node,
    pub has_registered: bool,
    pub origin: Option<u64>,
    /// Of the newest image that the node has.
    pub version: u64,
}

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) enum Up {
    Heartbeat { wish: Wish, version: u64 },
    Ask { id: u64, question: Question },
}

/// The bytes of a snapshot or an entry travel as the payload.
#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) enum Down {
    Welcome,
    /// Of the session or of a registration. The node ends the session.
    Refused(Refusal),
    Snapshot {
        version: u64,
    },
    Entry {
        index: u64,
    },
    /// Answers a heartbeat, and keeps the node's list of controllers fresh.
    Pulse {
        controllers: Vec<Contact>,
    },
    Answer {
        id: u64,
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(super) enum Question {
    Command(Command),
    DescribeQuorum,
    AddVoter(Voter, Contact),
    RemoveVoter(Voter),
}

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) enum Answer {
    Reply(Reply),
    Quorum(QuorumView),
    Done,
}

pub(super) type Outcome = Result<Answer, Refusal>;

/// Whether a question may be put again when its session ended before the answer came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    Harmless,
    /// It could undo a later change, or be refused because of its own effect.
    Never,
}

impl Repeat {
    pub fn of(command: &Command) -> Repeat {
        match command {
            // These name the epoch or the incarnation that they are meant for.
            Command::ChangeInSync(_) | Command::ReportFailures(_) | Command::ReportLogEnds(_) => Repeat::Harmless,
            Command::AllocateProducerIds
            | Command::ReportLosses(_)
            | Command::ReportRepairs(_)
            | Command::SeedScram(_)
            | Command::AlterQuotas { validate_only: true, .. }
            | Command::CreateTopics { validate_only: true, .. }
            | Command::CreatePartitions { validate_only: true, .. }
            | Command::AlterConfigs { validate_only: true, .. } => Repeat::Harmless,
            Command::Reassign { partitions, .. } if partitions.is_empty() => Repeat::Harmless,
            _ => Repeat::Never,
        }
    }
}

/// An [`Address`] on the wire.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(super) struct Contact {
    host: String,
    port: u16,
}

impl From<Address> for Contact {
    fn from(Address { host, port }: Address) -> Contact {
        Contact { host, port }
    }
}

impl From<Contact> for Address {
    fn from(Contact { host, port }: Contact) -> Address {
        Address { host, port }
    }
}
