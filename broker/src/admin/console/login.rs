//! Signing in and out. The listener judges the password, as it would a client's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{COOKIE, RETRY_AFTER, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use bobbin_security::sasl;
use maud::html;
use tokio::time::{sleep_until, timeout};

use super::access::{self, Access};
use super::html::{Frame, Page, Section, Tone, banner};
use super::problem::Problem;
use super::sessions::User;
use super::visit::{self, Fields};
use super::{Console, Peer, guard, in_turn, throttle};
use crate::security::audit;

const MAX_FORM_BYTES: usize = 8 << 10;
const FORM_TIMEOUT: Duration = Duration::from_secs(10);
/// More mechanisms are tried for a user who exists, and the time that a refusal takes should not tell. So each
/// takes this long, on top of the listener's delay for every mechanism.
const REFUSAL_TIME: Duration = Duration::from_millis(500);
const COOKIE_FLAGS: &str = "HttpOnly; SameSite=Strict";

enum Verdict {
    Admitted(User),
    Refused { after: Duration },
}

/// Browsers share cookies between the ports of a host, and several nodes may be reached through one.
fn cookie_name(console: &Console) -> String {
    format!("bobbin-session-{}", console.node)
}

pub(super) fn token<'a>(console: &Console, headers: &'a HeaderMap) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut cookies = lines.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    let own = cookie_name(console);
    cookies.find_map(|(name, value)| (name == own).then_some(value))
}

pub(super) async fn show_form(State(console): State<Arc<Console>>) -> Response {
    let asking = in_turn(console.login_turns.clone(), move || {
        match Access::of(&console.insight.outlook().ok_or(Problem::Silent)?.settings) {
            Access::Login(_) => Ok(form(None)),
            _ => Err(Problem::Elsewhere("./")),
        }
    });
    asking.await.unwrap_or_else(|problem| problem.respond(&Frame::default()))
}

pub(super) async fn sign_in(
    State(console): State<Arc<Console>>,
    peer: Peer,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let Ok(Ok(body)) = timeout(FORM_TIMEOUT, to_bytes(body, MAX_FORM_BYTES)).await else {
        return (StatusCode::BAD_REQUEST, form(Some("The form was too large, or too slow."))).into_response();
    };
    let (fields, began_at) = (Fields::parse(&body), Instant::now());
    if !console.throttle.spend(peer.0.ip(), began_at) {
        let page = form(Some("Too many wrong passwords have come from your address. Wait a little."));
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, throttle::INTERVAL.as_secs())], page).into_response();
    }
    let judge = console.clone();
    match in_turn(console.login_turns.clone(), move || log_in(&judge, peer, &fields)).await {
        Ok(Verdict::Admitted(user)) => admit(&console, user, peer, &headers),
        Ok(Verdict::Refused { after }) => {
            sleep_until((began_at + after).into()).await;
            (StatusCode::FORBIDDEN, form(Some("The name or the password is wrong."))).into_response()
        }
        // No listener has seen the password, so it was no guess.
        Err(problem @ (Problem::Starting | Problem::Silent)) => {
            console.throttle.refund(peer.0.ip());
            problem.respond(&Frame::default())
        }
        Err(problem @ (Problem::Cluster(_) | Problem::Stores(_))) => {
            tracing::warn!(reason = problem.text(), "the console cannot check a password");
            Problem::NoJudge.respond(&Frame::default())
        }
        Err(problem) => problem.respond(&Frame::default()),
    }
}

/// The listener's own line in the audit log has only this node's address.
fn log_in(console: &Console, peer: Peer, fields: &Fields) -> Result<Verdict, Problem> {
    let outlook = console.insight.outlook().ok_or(Problem::Silent)?;
    let Access::Login(listener) = Access::of(&outlook.settings) else { return Err(Problem::Elsewhere("./")) };
    let [name, password] = ["user", "password"].map(|field| fields.get(field).unwrap_or_default());
    let mechanisms = access::mechanisms_for(name, listener, &outlook.image);
    for login in mechanisms.into_iter().filter_map(|it| sasl::Client::with_password(it, name, password)).map(Arc::new) {
        match visit::connect(&outlook, listener, Some(login.clone())) {
            Ok(_) => return Ok(Verdict::Admitted(User { name: name.to_owned(), login })),
            Err(problem) if problem.is_wrong_password() => {}
            Err(problem) => return Err(problem),
        }
    }
    audit::failed_login("admin.listener", peer.0, "console", &format!("wrong name or password for user {name}"));
    let most_tries = access::password_mechanisms(listener).len() as u32;
    Ok(Verdict::Refused { after: REFUSAL_TIME + access::refusal_delay(listener) * most_tries })
}

fn admit(console: &Console, user: User, peer: Peer, headers: &HeaderMap) -> Response {
    console.throttle.refund(peer.0.ip());
    end_session(console, headers);
    tracing::info!(user = user.name.as_str(), address = %peer.0, "signed in to the console");
    let (name, token) = (cookie_name(console), console.sessions.begin(user, Instant::now()));
    let secure = if guard::is_over_tls(headers) { "; Secure" } else { "" };
    ([(SET_COOKIE, format!("{name}={token}; {COOKIE_FLAGS}{secure}"))], Redirect::to("./")).into_response()
}

pub(super) async fn sign_out(State(console): State<Arc<Console>>, headers: HeaderMap) -> Response {
    end_session(&console, &headers);
    let cookie = format!("{}=; Max-Age=0; {COOKIE_FLAGS}", cookie_name(&console));
    ([(SET_COOKIE, cookie)], Redirect::to("login")).into_response()
}

fn end_session(console: &Console, headers: &HeaderMap) {
    if let Some(token) = token(console, headers) {
        console.sessions.end(token, Instant::now());
    }
}

fn form(complaint: Option<&str>) -> Response {
    let body = html! {
        form.login.card method="post" action="login" {
            div { h1 { "Sign in" } p.faint { "With your Kafka name and password." } }
            @if let Some(complaint) = complaint { (banner(Tone::Bad, html! { (complaint) })) }
            label { "User" input name="user" autocomplete="username" autocapitalize="none" required autofocus; }
            label { "Password" input name="password" type="password" autocomplete="current-password" required; }
            button.primary { "Sign in" }
        }
    };
    Frame::default().around(Page::new(Section::None, "Sign in", body)).into_response()
}
