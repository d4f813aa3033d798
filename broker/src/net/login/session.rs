//! What a login is good for, and for how long.

use std::time::{Duration, SystemTime};

use bobbin_security::sasl::Mechanism;

/// A connection may log in again only this often, as with Kafka.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// Its times are those of the shards' common clock.
pub(super) struct Session {
    pub mechanism: Mechanism,
    pub ends_at: Option<Duration>,
    /// When the client last asked to renew it.
    pub renewal_asked_at: Option<Duration>,
    /// It was checked without the cluster's current users, and is good only for a node's hello.
    pub is_provisional: bool,
}

impl Session {
    pub fn may_renew(&self, now: Duration) -> bool {
        self.ends_at.is_some() && self.renewal_asked_at.is_none_or(|at| now.saturating_sub(at) >= MIN_RENEWAL_INTERVAL)
    }

    pub fn has_ended(&self, now: Duration) -> bool {
        self.ends_at.is_some_and(|end| now > end)
    }
}

/// A session ends with its token, and after `connections.max.reauth.ms` at the latest.
pub(super) fn lifetime(max: Option<Duration>, token_expires: Option<SystemTime>, now: SystemTime) -> Option<Duration> {
    let token_left = token_expires.map(|at| at.duration_since(now).unwrap_or_default());
    max.into_iter().chain(token_left).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earlier_of_the_token_and_the_setting_ends_a_session() {
        let (now, seconds) = (SystemTime::now(), Duration::from_secs);
        assert_eq!(lifetime(None, None, now), None);
        assert_eq!(lifetime(Some(seconds(5)), None, now), Some(seconds(5)));
        assert_eq!(lifetime(None, Some(now + seconds(9)), now), Some(seconds(9)));
        assert_eq!(lifetime(Some(seconds(5)), Some(now + seconds(9)), now), Some(seconds(5)));
        assert_eq!(lifetime(Some(seconds(5)), Some(now + seconds(2)), now), Some(seconds(2)));
        assert_eq!(lifetime(Some(seconds(5)), Some(now - seconds(2)), now), Some(Duration::ZERO));
    }

    #[test]
    fn a_session_that_ends_can_be_renewed_once_a_second() {
        let at = Duration::from_millis;
        let mut session =
            Session { mechanism: Mechanism::Plain, ends_at: None, renewal_asked_at: None, is_provisional: false };
        assert!(!session.may_renew(at(0)));
        session.ends_at = Some(at(100));
        assert!(session.may_renew(at(0)) && session.may_renew(at(200)));
        session.renewal_asked_at = Some(at(200));
        assert!(!session.may_renew(at(1199)) && session.may_renew(at(1200)));
    }
}
