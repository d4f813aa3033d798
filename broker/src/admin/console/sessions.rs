//! Who is signed in. Sessions live in this node's memory alone.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bobbin_security::sasl;

const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
/// A page that refreshes itself is never idle.
const MAX_AGE: Duration = Duration::from_secs(8 * 60 * 60);
const MAX_SESSIONS: usize = 1024;
/// So that one user cannot push everyone else out.
const MAX_SESSIONS_OF_USER: usize = 16;

/// A name and a password that the broker has taken. Each page logs in with them anew.
#[derive(Clone)]
pub(super) struct User {
    pub name: String,
    pub login: Arc<sasl::Client>,
}

struct Session {
    user: User,
    began_at: Instant,
    used_at: Instant,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    /// Returns the token for the cookie. With no room, the session that was used longest ago ends.
    pub fn begin(&self, user: User, now: Instant) -> String {
        let mut sessions = self.live(now);
        make_room(&mut sessions, MAX_SESSIONS_OF_USER, |session| session.user.name == user.name);
        make_room(&mut sessions, MAX_SESSIONS, |_| true);
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).expect("the kernel gives random bytes");
        let token = BASE64_URL_SAFE_NO_PAD.encode(secret);
        sessions.insert(token.clone(), Session { user, began_at: now, used_at: now });
        token
    }

    pub fn resume(&self, token: &str, now: Instant) -> Option<User> {
        let mut sessions = self.live(now);
        let session = sessions.get_mut(token)?;
        session.used_at = now;
        Some(session.user.clone())
    }

    pub fn end(&self, token: &str, now: Instant) {
        self.live(now).remove(token);
    }

    fn live(&self, now: Instant) -> MutexGuard<'_, HashMap<String, Session>> {
        let mut sessions = self.0.lock().expect("nothing panics with this lock");
        sessions.retain(|_, session| now - session.used_at < MAX_IDLE && now - session.began_at < MAX_AGE);
        sessions
    }
}

fn make_room(sessions: &mut HashMap<String, Session>, max: usize, counts: impl Fn(&Session) -> bool) {
    let counted: Vec<_> = sessions.iter().filter(|(_, session)| counts(session)).collect();
    let oldest = counted.iter().min_by_key(|(_, session)| session.used_at).map(|(token, _)| (*token).clone());
    if let Some(token) = oldest.filter(|_| counted.len() >= max) {
        sessions.remove(&token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(name: &str) -> User {
        let login = sasl::Client::with_password(sasl::Mechanism::Plain, name, "secret").unwrap();
        User { name: name.to_owned(), login: Arc::new(login) }
    }

    #[test]
    fn a_session_ends_when_idle_and_at_its_age_however_busy() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let [idle, busy] = ["a", "b"].map(|name| sessions.begin(user(name), start));
        assert!(sessions.resume(&busy, start + MAX_IDLE / 2).is_some());
        assert!(sessions.resume(&idle, start + MAX_IDLE).is_none());
        let ended_at =
            (2..100).map(|step| MAX_IDLE / 2 * step).find(|age| sessions.resume(&busy, start + *age).is_none());
        assert_eq!(ended_at, Some(MAX_AGE));
    }

    #[test]
    fn a_user_with_too_many_sessions_loses_its_own_oldest() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let other = sessions.begin(user("other"), start);
        let at = |step: usize| start + Duration::from_millis(step as u64 + 1);
        let own: Vec<_> = (0..=MAX_SESSIONS_OF_USER).map(|step| sessions.begin(user("busy"), at(step))).collect();
        let is_live = |token: &String| sessions.resume(token, at(100)).is_some();
        assert!(is_live(&other) && !is_live(&own[0]) && own[1..].iter().all(is_live));
    }

    #[test]
    fn sessions_are_bounded() {
        let (sessions, now) = (Sessions::default(), Instant::now());
        (0..MAX_SESSIONS + 3).for_each(|number| drop(sessions.begin(user(&number.to_string()), now)));
        assert_eq!(sessions.live(now).len(), MAX_SESSIONS);
    }
}
