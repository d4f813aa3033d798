//! The web console: pages that only read, rendered here, with no script.
//!
//! Placement and health come from this node's metadata image. Offsets, groups and records come through a Kafka
//! listener, as they would to any client, under the visitor's own login. Read [`access`] first, then [`visit`].

mod access;
mod guard;
mod history;
mod html;
mod login;
mod pages;
mod problem;
mod sessions;
mod throttle;
mod visit;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use bobbin_cluster::{Image, QuorumView};
use bobbin_settings::{BrokerSettings, keys};
use tokio::sync::Semaphore;

use self::guard::Hosts;
use self::history::History;
use self::html::{Frame, Page};
use self::problem::Problem;
use self::sessions::Sessions;
use self::throttle::Throttle;
use self::visit::{Fields, Visit};
use super::connections::Peer;
use crate::metrics::Pulse;

/// Each takes a thread, connections to the brokers, and the memory of one fetch.
const MAX_PAGES_AT_ONCE: usize = 4;
/// Apart from pages, so that strangers' guesses do not hold up those who are signed in.
const MAX_LOGINS_AT_ONCE: usize = 2;
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(10);

/// What the console may ask of its node. Each call may block briefly, and gives `None` if no answer comes.
pub trait Insight: Send + Sync {
    fn outlook(&self) -> Option<Outlook>;

    /// As the active controller tells it.
    fn quorum(&self) -> Option<QuorumView>;

    /// One from each shard.
    fn pulses(&self) -> Option<Vec<Pulse>>;
}

/// What the node knows at one moment.
pub struct Outlook {
    pub image: Arc<Image>,
    pub settings: Arc<BrokerSettings>,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("admin.console.hosts: {0:?} is not a host name. Give names alone, with no scheme, port or wildcard")]
    Host(String),
    #[error("admin.console.listener.name: this node has no listener for clients named {0:?}. Choose from `listeners`")]
    NoSuchListener(String),
    #[error(
        "admin.console.listener.name: this node checks who its clients are, but listener {0:?} takes no passwords. \
         Choose one with SCRAM or PLAIN"
    )]
    NoPasswords(String),
}

struct Console {
    insight: Arc<dyn Insight>,
    node: i32,
    /// Whether only this machine can reach `admin.listener`.
    is_on_loopback: bool,
    hosts: Hosts,
    sessions: Sessions,
    throttle: Throttle,
    history: Arc<History>,
    page_turns: Arc<Semaphore>,
    login_turns: Arc<Semaphore>,
}

/// Has no routes if the console is turned off.
pub(super) fn router(
    settings: &BrokerSettings,
    insight: Arc<dyn Insight>,
    is_on_loopback: bool,
) -> Result<Router, SetupError> {
    if !settings.get(&keys::ADMIN_CONSOLE_ENABLE) {
        return Ok(Router::new());
    }
    access::check(settings)?;
    let console = Arc::new(Console {
        history: History::new(insight.clone()),
        insight,
        node: settings.node_id(),
        is_on_loopback,
        hosts: Hosts::new(settings)?,
        sessions: Sessions::default(),
        throttle: Throttle::new(Instant::now()),
        page_turns: Arc::new(Semaphore::new(MAX_PAGES_AT_ONCE)),
        login_turns: Arc::new(Semaphore::new(MAX_LOGINS_AT_ONCE)),
    });
    // All paths are in one folder and all links are relative, so a proxy may serve them under any prefix.
    let router = Router::new()
        .route("/", page(pages::overview))
        .route("/nodes", page(pages::nodes))
        .route("/topics", page(pages::topics))
        .route("/topic", page(pages::topic))
        .route("/records", page(pages::records))
        .route("/record", page(pages::record))
        .route("/groups", page(pages::groups))
        .route("/group", page(pages::group))
        .route("/login", get(login::show_form).post(login::sign_in))
        .route("/logout", post(login::sign_out))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("html/style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("html/icon.svg")));
    Ok(router.route_layer(from_fn_with_state(console.clone(), guard::guard)).with_state(console))
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Console>> {
    get(async move || ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=300")], text))
}

type Render = fn(&mut Visit, &Fields) -> Result<Page, Problem>;

/// The only way to a page, so none can be reached without a [`Visit`].
fn page(render: Render) -> MethodRouter<Arc<Console>> {
    get(async move |State(console): State<Arc<Console>>, peer: Peer, headers: HeaderMap, RawQuery(query): RawQuery| {
        let fields = Fields::parse(query.unwrap_or_default().as_bytes());
        let turns = console.page_turns.clone();
        let answer = in_turn(turns, move || console.answer(render, peer, &headers, &fields));
        answer.await.unwrap_or_else(|problem| problem.respond(&Frame::default()))
    })
}

impl Console {
    fn answer(&self, render: Render, peer: Peer, headers: &HeaderMap, fields: &Fields) -> Result<Response, Problem> {
        let mut visit = Visit::begin(self, peer, login::token(self, headers))?;
        let frame = visit.frame();
        Ok(match render(&mut visit, fields) {
            Ok(page) => frame.around(page).into_response(),
            Err(problem) => problem.respond(&frame),
        })
    }
}

/// Runs `work` on a thread of its own, since the admin thread must stay free for probes. The turn lasts until the work
/// ends, even if the browser has gone.
async fn in_turn<T: Send + 'static>(
    turns: Arc<Semaphore>,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let Ok(Ok(turn)) = tokio::time::timeout(MAX_WAIT_FOR_TURN, turns.acquire_owned()).await else {
        return Err(Problem::Busy);
    };
    let working = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    working.await.unwrap_or(Err(Problem::Busy))
}
