//! SaslAuthenticate, versions 0 to 2, where no login is under way. `net::login` answers all others.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::api::Call;

pub(super) async fn handle(_: Call, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("No login is under way on this connection.".into()),
        ..Default::default()
    }
}
