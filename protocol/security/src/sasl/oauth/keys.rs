//! Keeps a provider's keys current, on a thread of its own, so that a slow provider does not hold up logins.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::endpoint::Endpoint;
use super::key_set::{Claims, KeySet, Unverified};
use super::setting;
use crate::{ConfigError, Properties};

pub(super) const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

/// A token with an unknown key makes us look for new keys, but anyone can send one. So it does only this often.
const EARLY_REFRESH_GAP: Duration = Duration::from_secs(10);

/// How long the login that caused such a look waits for it.
const EARLY_REFRESH_WAIT: Duration = Duration::from_secs(1);

/// A file costs little to read, and whoever removes a key from it expects that to count at once.
const FILE_REFRESH: Duration = Duration::from_secs(1);

/// The thread ends when this is dropped.
pub(super) struct Keys {
    current: Arc<Mutex<Arc<KeySet>>>,
    /// Asks for a refresh. The thread drops what it is sent once it has tried.
    refresh: Sender<Sender<()>>,
    last_asked: Mutex<Option<Instant>>,
}

struct Source {
    endpoint: Endpoint,
    period: Duration,
    first_backoff: Duration,
    max_backoff: Duration,
}

impl Keys {
    pub(super) fn new(endpoint: Endpoint, settings: &Properties) -> Result<Keys, ConfigError> {
        let source = Source::new(endpoint, settings)?;
        let keys = source.first_fetch().map_err(|problem| ConfigError::new(URL, problem))?;
        let current = Arc::new(Mutex::new(Arc::new(keys)));
        let (refresh, requests) = mpsc::channel();
        let shared = current.clone();
        std::thread::Builder::new()
            .name("oauth-keys".to_owned())
            .spawn(move || source.keep_current(&shared, &requests))
            .map_err(|error| ConfigError::new(URL, format!("cannot start a thread to refresh the keys: {error}")))?;
        Ok(Keys { current, refresh, last_asked: Mutex::new(None) })
    }

    pub(super) fn verify(&self, token: &str) -> Result<Claims, Unverified> {
        let current = || lock(&self.current).clone();
        match current().verify(token) {
            Err(Unverified::UnknownKey) if self.refresh_early() => current().verify(token),
            outcome => outcome,
        }
    }

    fn refresh_early(&self) -> bool {
        {
            let mut last_asked = lock(&self.last_asked);
            if last_asked.is_some_and(|asked| asked.elapsed() < EARLY_REFRESH_GAP) {
                return false;
            }
            *last_asked = Some(Instant::now());
        }
        let (trying, tried) = mpsc::channel();
        self.refresh.send(trying).is_ok() && tried.recv_timeout(EARLY_REFRESH_WAIT) != Err(RecvTimeoutError::Timeout)
    }
}

impl Source {
    fn new(endpoint: Endpoint, settings: &Properties) -> Result<Source, ConfigError> {
        let millis = |key, default: u64| setting(settings, key, default).map(|ms| Duration::from_millis(ms.max(1)));
        let period = millis("sasl.oauthbearer.jwks.endpoint.refresh.ms", 3_600_000)?;
        Ok(Source {
            period: if matches!(endpoint, Endpoint::File(_)) { period.min(FILE_REFRESH) } else { period },
            first_backoff: millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", 100)?,
            max_backoff: millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", 10_000)?,
            endpoint,
        })
    }

    fn fetch(&self) -> Result<KeySet, String> {
        KeySet::parse(&self.endpoint.read()?).map_err(|problem| format!("{} {problem}", self.endpoint))
    }

    /// A provider may be starting just as we are, so it gets until the longest backoff has passed.
    fn first_fetch(&self) -> Result<KeySet, String> {
        let began = Instant::now();
        let mut backoff = self.first_backoff;
        loop {
            let patient = matches!(self.endpoint, Endpoint::Web(_));
            match self.fetch() {
                Ok(keys) if keys.is_empty() => {
                    return Err(format!("{} has no RSA, P-256, P-384 or Ed25519 key for signatures", self.endpoint));
                }
                Err(_) if patient && began.elapsed() + backoff < self.max_backoff => std::thread::sleep(backoff),
                outcome => return outcome,
            }
            backoff = backoff.saturating_mul(2);
        }
    }

    fn keep_current(&self, current: &Mutex<Arc<KeySet>>, requests: &Receiver<Sender<()>>) {
        let mut backoff: Option<Duration> = None;
        loop {
            let _waiting_login = match requests.recv_timeout(backoff.unwrap_or(self.period)) {
                Err(RecvTimeoutError::Disconnected) => return,
                request => request.ok(),
            };
            backoff = match (self.fetch(), backoff) {
                (Ok(keys), _) => {
                    *lock(current) = Arc::new(keys);
                    None
                }
                (Err(problem), None) => {
                    tracing::warn!("{URL}: {problem}. The keys that we have stay in use while we try again");
                    Some(self.first_backoff)
                }
                (Err(_), Some(last)) => Some(last.saturating_mul(2).min(self.max_backoff)),
            };
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
