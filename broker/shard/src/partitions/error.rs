//! Why an operation on a partition failed, and what Kafka calls that.

use bobbin_protocol::batch::Rejection;
use bobbin_protocol::{ErrorCode, Str};
use bobbin_storage::{LogError, SequenceError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum PartitionError {
    /// The partition was deleted, or its leadership changed. The client looks it up again.
    #[error("this broker no longer leads the partition")]
    NotLeader,
    #[error("the batch is not valid: {}", .0.code)]
    Rejected(Box<Rejection>),
    /// Nothing was appended. The code and the message are those that the request's version expects.
    #[error("the batch is not known to be part of an open transaction: {0}")]
    Transaction(ErrorCode, Option<Str>),
    /// Nothing was appended.
    #[error("fewer replicas are in sync than min.insync.replicas asks for")]
    NotEnoughReplicas,
    /// The batch is in the leader's log, and may yet be committed.
    #[error("the followers did not acknowledge the batch in time")]
    TimedOut,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl PartitionError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NotLeader | Self::Log(LogError::Closed | LogError::Truncating | LogError::StaleLeaderEpoch(_)) => {
                ErrorCode::NOT_LEADER_OR_FOLLOWER
            }
            Self::Log(LogError::Invalid(_)) => ErrorCode::INVALID_RECORD,
            Self::Transaction(code, _) => *code,
            Self::NotEnoughReplicas => ErrorCode::NOT_ENOUGH_REPLICAS,
            Self::TimedOut => ErrorCode::REQUEST_TIMED_OUT,
            Self::Rejected(rejection) => rejection.code,
            Self::Log(LogError::Sequence(SequenceError::OutOfOrder { .. })) => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            Self::Log(LogError::Sequence(SequenceError::StaleEpoch { .. })) => ErrorCode::INVALID_PRODUCER_EPOCH,
            Self::Log(LogError::Sequence(SequenceError::StaleCoordinator { .. })) => {
                ErrorCode::TRANSACTION_COORDINATOR_FENCED
            }
            Self::Log(LogError::Sequence(SequenceError::InTransaction { .. })) => ErrorCode::INVALID_TXN_STATE,
            Self::Log(LogError::OutOfRange) => ErrorCode::OFFSET_OUT_OF_RANGE,
            Self::Log(LogError::BatchLargerThanSegment) => ErrorCode::RECORD_LIST_TOO_LARGE,
            Self::Log(
                LogError::Damaged { .. } | LogError::Io { .. } | LogError::Full { .. } | LogError::Offline { .. },
            ) => ErrorCode::KAFKA_STORAGE_ERROR,
        }
    }
}
