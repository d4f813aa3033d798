//! Why a page cannot be shown.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use bobbin_client::{ClientError, Error, Failure};
use bobbin_protocol::ErrorCode;
use maud::html;

use super::html::{Frame, Page, Section, Tone, banner, format};

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    /// Another page, by its relative address, is the one to see.
    #[error("See {0}.")]
    Elsewhere(&'static str),
    #[error("{0}")]
    Closed(&'static str),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("This node is starting, or has not joined its cluster. Its log says what it waits for.")]
    Starting,
    #[error("This node does not answer in time. Its log may say why.")]
    Silent,
    #[error("The console is busy.")]
    Busy,
    #[error("The brokers took too long.")]
    TooSlow,
    /// For a stranger, who must not learn of the node's files and addresses.
    #[error("The console cannot check passwords now. This node's log says why.")]
    NoJudge,
    #[error("The console cannot load its TLS settings: {0}")]
    Stores(String),
    #[error("The console cannot read from the cluster: {0}.{advice}", advice = advice(.0))]
    Cluster(#[from] Error),
}

impl Problem {
    pub fn is_wrong_password(&self) -> bool {
        matches!(self, Problem::Cluster(error) if error.code() == Some(ErrorCode::SASL_AUTHENTICATION_FAILED))
    }

    pub fn respond(self, frame: &Frame) -> Response {
        if let Problem::Elsewhere(page) = self {
            return Redirect::to(page).into_response();
        }
        let status = self.status();
        let title = match status {
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::BAD_REQUEST => "Not understood",
            _ => "Not available",
        };
        let body = banner(Tone::Warn, html! { h1 { (title) } p { (self.text()) } });
        (status, frame.around(Page::new(Section::None, title, body).live(self.is_passing()))).into_response()
    }

    /// If so its page refreshes, or one bad moment would stop a live page for good.
    fn is_passing(&self) -> bool {
        match self {
            Problem::Starting | Problem::Silent | Problem::Busy => true,
            Problem::Cluster(error) => error.is_transient(),
            _ => false,
        }
    }

    /// It may quote what a visitor or a client chose.
    pub fn text(&self) -> String {
        format::visible(self.to_string().as_bytes(), 1024)
    }

    fn status(&self) -> StatusCode {
        match self {
            Problem::BadRequest(_) => StatusCode::BAD_REQUEST,
            Problem::Closed(_) | Problem::Forbidden(_) => StatusCode::FORBIDDEN,
            Problem::NotFound(_) => StatusCode::NOT_FOUND,
            Problem::Cluster(error) => match error.code() {
                Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::GROUP_AUTHORIZATION_FAILED) => {
                    StatusCode::FORBIDDEN
                }
                Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::GROUP_ID_NOT_FOUND) => StatusCode::NOT_FOUND,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            },
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

fn advice(error: &Error) -> &'static str {
    match error {
        Error::Connection(ClientError { failure: Failure::Connect(_), .. }) => {
            " If this node cannot reach that listener's advertised addresses, set admin.console.listener.name."
        }
        Error::Connection(ClientError { failure: Failure::Tls(_), .. }) => {
            " The listener's trust store must hold the authority of the brokers' own certificates."
        }
        _ => "",
    }
}
