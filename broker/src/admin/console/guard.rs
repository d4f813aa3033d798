//! Keeps other web sites out. Their pages run in the operator's browser, and so can reach what it can reach.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bobbin_settings::{BrokerSettings, keys};

use super::{Console, SetupError};

/// No script runs, whatever a page holds, and nothing loads from elsewhere.
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

const UNKNOWN_HOST: &str =
    "the console does not know this host name. Use the node's address, or add the name to admin.console.hosts\n";

/// The names by which a browser may ask. A site that points its own name at this node (DNS rebinding) has none of them.
pub(super) struct Hosts(Vec<String>);

impl Hosts {
    pub fn new(settings: &BrokerSettings) -> Result<Hosts, SetupError> {
        let mut names = settings.get(&keys::ADMIN_CONSOLE_HOSTS);
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if let Some(bad) = names.iter().find(|name| !is_name(name)) {
            return Err(SetupError::Host(bad.clone()));
        }
        names.push("localhost".to_owned());
        names.extend(settings.admin_listener().map(|address| address.host));
        names.extend(settings.listeners().into_iter().filter_map(|listener| listener.advertised_host));
        names.extend(nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok()));
        names.retain(|name| !name.is_empty());
        Ok(Hosts(names))
    }

    /// Any port will do, since a tunnel changes it.
    fn admit(&self, header: &str) -> bool {
        let Some(authority) = header.parse::<Authority>().ok().filter(|_| !header.contains('@')) else { return false };
        let host = authority.host();
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.0.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

pub(super) async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let mut response = if !text(request.headers(), "host").is_some_and(|host| console.hosts.admit(host)) {
        (StatusCode::MISDIRECTED_REQUEST, UNKNOWN_HOST).into_response()
    } else if !request.method().is_safe() && is_from_another_site(request.headers()) {
        (StatusCode::FORBIDDEN, "the console takes forms only from its own pages\n").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A browser sends one of these two headers with a form, and no page can forge them. Without either it is no browser.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
    headers.contains_key(header::ORIGIN) && origin.map(|(_, host)| host) != text(headers, "host")
}

/// Whether the browser talks to a proxy in front of us over TLS.
pub(super) fn is_over_tls(headers: &HeaderMap) -> bool {
    text(headers, "origin").is_some_and(|origin| origin.starts_with("https://"))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_and_known_names_are_admitted() {
        let settings = [("admin.console.hosts", "Ops.example"), ("advertised.listeners", "PLAINTEXT://n1.example:1")];
        let hosts = Hosts::new(&BrokerSettings::from_pairs(&settings).unwrap()).unwrap();
        for host in ["localhost", "LOCALHOST:1", "10.1.2.3:9180", "[::1]:9180", "ops.example", "n1.example:80"] {
            assert!(hosts.admit(host), "{host}");
        }
        for host in ["", ":80", "x.example", "localhost.x.example", "127.0.0.1.x.example", "x.example@localhost"] {
            assert!(!hosts.admit(host), "{host}");
        }
    }
}
