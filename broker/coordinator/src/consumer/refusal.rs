//! Why a consumer group turns a request away.

use bobbin_protocol::messages::ConsumerGroupHeartbeatResponse;
use bobbin_protocol::{ErrorCode, Str};

use crate::step::TooLarge;

pub(crate) struct Refusal {
    code: ErrorCode,
    message: Str,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<Str>) -> Refusal {
        Refusal { code, message: message.into() }
    }
}

impl From<TooLarge> for Refusal {
    fn from(_: TooLarge) -> Refusal {
        let message = "The subscription or assignment is too large to store. \
                       Raise max.message.bytes of __consumer_offsets, or subscribe to less.";
        Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, message)
    }
}

impl From<Refusal> for ErrorCode {
    fn from(refusal: Refusal) -> ErrorCode {
        refusal.code
    }
}

impl From<Refusal> for ConsumerGroupHeartbeatResponse {
    fn from(Refusal { code, message }: Refusal) -> ConsumerGroupHeartbeatResponse {
        ConsumerGroupHeartbeatResponse { error_code: code, error_message: Some(message), ..Default::default() }
    }
}
