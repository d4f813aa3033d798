//! Whether the console asks for a login, and through which listener it reaches the cluster.
//!
//! It lets nobody in more easily than the node's listeners do: where it cannot ask for what they ask, it is closed.

use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_security::sasl::Mechanism;
use bobbin_security::{Properties, tls};
use bobbin_settings::{BrokerSettings, ListenerSettings, keys};

use super::SetupError;
use crate::security::scram::stored_as;

const NO_BROKER: &str = "This node is only a controller. Open the console of a broker.";
const NO_PASSWORDS: &str = "This node checks who its clients are, and has no listener on which a name and a password \
    are enough. The console needs one with SCRAM or PLAIN. If that also asks for a certificate, name it in \
    admin.console.listener.name.";
const RECORDS_OFF: &str = "This console does not show records, because admin.console.records.enable is false.";
const RECORDS_EXPOSED: &str = "This console does not show records, because it asks for no login and admin.listener is \
    open to a network. To show them to all who can reach it, set admin.console.records.enable=true. \
    `bobbin consume` prints them too.";

pub(super) enum Access<'a> {
    /// No listener asks who a client is, and there are no ACLs.
    Open(ListenerSettings<'a>),
    Login(ListenerSettings<'a>),
    /// With the reason, for anyone to read.
    Closed(&'static str),
}

impl Access<'_> {
    /// Asked for each page, since `ssl.client.auth` can change while the node runs.
    pub fn of(settings: &BrokerSettings) -> Access<'_> {
        let identifies = |listener: ListenerSettings| listener.protocol().has_sasl() || asks_for_certificate(listener);
        let is_guarded = settings.has_authorizer() || settings.open_listeners().any(identifies);
        let (mut candidates, between_brokers) = (candidates(settings), settings.inter_broker_listener());
        if !settings.is_broker() {
            return Access::Closed(NO_BROKER);
        }
        if !is_guarded {
            // The node is sure to reach the address that it gives other brokers.
            candidates.sort_by_key(|it| (it.name() != between_brokers, it.protocol().has_tls()));
            return candidates.first().copied().map_or(Access::Closed(NO_BROKER), Access::Open);
        }
        let is_chosen = settings.get(&keys::ADMIN_CONSOLE_LISTENER_NAME).is_some();
        candidates.retain(|it| !password_mechanisms(*it).is_empty() && (is_chosen || !requires_certificate(*it)));
        // People's passwords are more likely to be known to a listener for clients.
        candidates.sort_by_key(|it| it.name() == between_brokers);
        candidates.first().copied().map_or(Access::Closed(NO_PASSWORDS), Access::Login)
    }
}

pub(super) fn check(settings: &BrokerSettings) -> Result<(), SetupError> {
    match (settings.get(&keys::ADMIN_CONSOLE_LISTENER_NAME), Access::of(settings)) {
        (Some(name), _) if candidates(settings).is_empty() => Err(SetupError::NoSuchListener(name)),
        (Some(name), Access::Closed(_)) => Err(SetupError::NoPasswords(name)),
        _ => Ok(()),
    }
}

/// Why records are not shown, if they are not. An operator who opens `admin.listener` for scrapes must not thereby
/// publish every topic.
pub(super) fn why_no_records(settings: &BrokerSettings, is_private: bool) -> Option<&'static str> {
    match settings.get(&keys::ADMIN_CONSOLE_RECORDS_ENABLE) {
        Some(is_enabled) => (!is_enabled).then_some(RECORDS_OFF),
        None => (!is_private).then_some(RECORDS_EXPOSED),
    }
}

/// Standard listeners come first, as they take fewer connections.
fn candidates(settings: &BrokerSettings) -> Vec<ListenerSettings<'_>> {
    let (chosen, mut listeners) = (settings.get(&keys::ADMIN_CONSOLE_LISTENER_NAME), settings.listeners());
    listeners.retain(|it| !it.is_controller && chosen.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&it.name)));
    listeners.sort_by_key(|listener| listener.is_shard_aware);
    listeners.iter().filter_map(|listener| settings.open_listeners().find(|it| it.name() == listener.name)).collect()
}

fn asks_for_certificate(listener: ListenerSettings) -> bool {
    listener.protocol().has_tls() && !listener.get(&keys::SSL_CLIENT_AUTH).eq_ignore_ascii_case("none")
}

fn requires_certificate(listener: ListenerSettings) -> bool {
    listener.protocol().has_tls() && listener.get(&keys::SSL_CLIENT_AUTH).eq_ignore_ascii_case("required")
}

/// How long the listener holds back its answer to a wrong password.
pub(super) fn refusal_delay(listener: ListenerSettings) -> Duration {
    Duration::from_millis(listener.get(&keys::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS).unsigned_abs().into())
}

pub(super) fn password_mechanisms(listener: ListenerSettings) -> Vec<Mechanism> {
    listener.mechanisms().into_iter().flatten().filter(|mechanism| *mechanism != Mechanism::OauthBearer).collect()
}

/// Those that may know `user`. Trying the others would put a failed login in the audit log for each good one.
pub(super) fn mechanisms_for(user: &str, listener: ListenerSettings, image: &Image) -> Vec<Mechanism> {
    let offered = password_mechanisms(listener);
    let may_know =
        |it: &Mechanism| it.scram().is_none_or(|hash| image.scram_credential(user, stored_as(hash)).is_some());
    let mut likely: Vec<_> = offered.iter().copied().filter(may_know).collect();
    likely.sort_by_key(|mechanism| mechanism.scram().is_none());
    if likely.is_empty() { offered.into_iter().take(1).collect() } else { likely }
}

/// From the listener's stores as they are now. The node's own key is shown only where nothing else gets in.
pub(super) fn tls_client(listener: ListenerSettings) -> Result<Option<tls::Client>, String> {
    if !listener.protocol().has_tls() {
        return Ok(None);
    }
    let (all, needs_key) = (listener.tls().map_err(|error| error.to_string())?, requires_certificate(listener));
    let needed: Properties = all.iter().filter(|(key, _)| needs_key || !key.starts_with("ssl.key")).collect();
    tls::Client::new(&needed).map(Some).map_err(|error| listener.blame(error).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a node with the listeners A, which is between brokers, and B.
    fn access(protocols: [&str; 2], more: &[(&str, &str)]) -> String {
        let map = format!("A:{},B:{},CONTROLLER:PLAINTEXT", protocols[0], protocols[1]);
        let mut pairs = vec![
            ("listeners", "A://:1,B://:2"),
            ("listener.security.protocol.map", &map),
            ("inter.broker.listener.name", "A"),
            ("sasl.enabled.mechanisms", "PLAIN"),
            ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
        ];
        pairs.extend(more);
        let settings = BrokerSettings::from_pairs(&pairs).unwrap();
        match (check(&settings), Access::of(&settings)) {
            (Err(_), _) => "refused".to_owned(),
            (_, Access::Open(listener)) => format!("open on {}", listener.name()),
            (_, Access::Login(listener)) => format!("login on {}", listener.name()),
            (_, Access::Closed(_)) => "closed".to_owned(),
        }
    }

    #[test]
    fn any_authentication_or_authorizer_calls_for_a_login_or_closes_the_console() {
        let acls = ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
        let certificates = ("listener.name.b.ssl.client.auth", "required");
        let tokens = ("listener.name.b.sasl.enabled.mechanisms", "OAUTHBEARER");
        let choose = |name| ("admin.console.listener.name", name);
        for (protocols, more, expected) in [
            (["PLAINTEXT", "SSL"], &[][..], "open on A"),
            (["PLAINTEXT", "SSL"], &[choose("b")], "open on B"),
            (["PLAINTEXT", "SSL"], &[choose("c")], "refused"),
            (["PLAINTEXT", "SSL"], &[acls], "closed"),
            (["PLAINTEXT", "SSL"], &[certificates], "closed"),
            (["PLAINTEXT", "SSL"], &[("ssl.client.auth", "requested")], "closed"),
            (["PLAINTEXT", "SASL_SSL"], &[], "login on B"),
            (["PLAINTEXT", "SASL_SSL"], &[choose("A")], "refused"),
            (["PLAINTEXT", "SASL_SSL"], &[tokens], "closed"),
            (["PLAINTEXT", "SASL_SSL"], &[certificates], "closed"),
            (["PLAINTEXT", "SASL_SSL"], &[certificates, choose("B")], "login on B"),
            (["SASL_PLAINTEXT", "SASL_SSL"], &[], "login on B"),
            (["SASL_PLAINTEXT", "PLAINTEXT"], &[], "login on A"),
        ] {
            assert_eq!(access(protocols, more), expected, "{protocols:?} with {more:?}");
        }
    }
}
