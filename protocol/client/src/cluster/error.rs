//! What can go wrong with a cluster, split by whether waiting may help.

use bobbin_protocol::batch::BatchError;
use bobbin_protocol::{ApiKey, ErrorCode, Offset};

use crate::{ClientError, Failure, TopicPartition};

/// Its text quotes brokers and users: escape it before showing it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connection(#[from] ClientError),
    #[error("{subject}: {} ({code})", message.as_deref().unwrap_or(meaning(*code)))]
    Refused { subject: String, code: ErrorCode, message: Option<String> },
    #[error("broker {address} offers no version of {api} that this needs")]
    Unsupported { address: String, api: ApiKey },
    #[error("the response to {0} leaves out what was asked for")]
    Incomplete(ApiKey),
    #[error("{partition} cannot be read at offset {offset}: {error}")]
    Unreadable { partition: TopicPartition, offset: Offset, error: BatchError },
}

impl Error {
    /// Turns a response's error fields into a result. `subject` is what they are about, such as `topic orders`.
    pub fn check(subject: impl ToString, code: ErrorCode, message: Option<&str>) -> Result<(), Error> {
        let message = || message.map(|text| text.trim().trim_end_matches('.')).filter(|text| !text.is_empty());
        if !code.is_error() {
            return Ok(());
        }
        Err(Error::Refused { subject: subject.to_string(), code, message: message().map(str::to_owned) })
    }

    /// The same for a leader's answer. It may not yet know a new topic, so only metadata can say that one is unknown.
    pub(crate) fn check_leader(subject: &TopicPartition, code: ErrorCode, message: Option<&str>) -> Result<(), Error> {
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Err(Error::refused(subject, ErrorCode::NOT_LEADER_OR_FOLLOWER)),
            _ => Error::check(subject, code, message),
        }
    }

    pub fn refused(subject: impl ToString, code: ErrorCode) -> Error {
        Error::Refused { subject: subject.to_string(), code, message: None }
    }

    /// The code that a broker answered with, to a request or to a login.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Error::Refused { code, .. } => Some(*code),
            Error::Connection(ClientError { failure: Failure::LoginRefused { code, .. }, .. }) => Some(*code),
            _ => None,
        }
    }

    /// Whether an election, a restart or a moment's wait may end it.
    pub fn is_transient(&self) -> bool {
        match self {
            Error::Connection(ClientError { failure, .. }) => {
                matches!(failure, Failure::Connect(_) | Failure::Closed | Failure::TimedOut(_) | Failure::Io(_))
            }
            Error::Refused { code, .. } => TRANSIENT.contains(code),
            _ => false,
        }
    }
}

const TRANSIENT: &[ErrorCode] = &[
    ErrorCode::BROKER_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::FENCED_LEADER_EPOCH,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::NOT_CONTROLLER,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::REBOOTSTRAP_REQUIRED,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::THROTTLING_QUOTA_EXCEEDED,
    ErrorCode::UNKNOWN_LEADER_EPOCH,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
];

/// For the many responses that carry a code and no message.
fn meaning(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::GROUP_ID_NOT_FOUND => "it does not exist",
        ErrorCode::INVALID_TOPIC_EXCEPTION => "the name is not valid, or is an internal topic's",
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::GROUP_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => "this user's ACLs do not allow that",
        ErrorCode::LEADER_NOT_AVAILABLE | ErrorCode::NOT_LEADER_OR_FOLLOWER => "it has no leader",
        ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NOT_COORDINATOR => "it has no coordinator",
        ErrorCode::BROKER_NOT_AVAILABLE => "it is not among the live brokers",
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
            "fewer replicas are in sync than min.insync.replicas"
        }
        ErrorCode::OFFSET_OUT_OF_RANGE => "the offset is not in the log",
        ErrorCode::OFFSET_NOT_AVAILABLE => "its leader does not yet serve the offset",
        ErrorCode::MESSAGE_TOO_LARGE => "a record is larger than the topic's max.message.bytes",
        ErrorCode::NON_EMPTY_GROUP | ErrorCode::UNKNOWN_MEMBER_ID => "the group has members; stop them first",
        ErrorCode::REQUEST_TIMED_OUT => "the broker ran out of time",
        _ => "the broker refused",
    }
}
