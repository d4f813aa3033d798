//! SaslHandshake, versions 0 and 1, where no login can begin: on a listener without SASL, or in a session that never
//! expires. `net::login` answers all others.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::Call;

pub(super) async fn handle(_: Call, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, mechanisms: Vec::new() }
}
