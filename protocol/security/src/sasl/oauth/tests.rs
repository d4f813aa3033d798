//! Tokens against a validator, and both ends against a provider on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::key_set::{KeySet, Unverified};
use super::{Issuer, Tokens, keys};
use crate::sasl::tests::{log_in, with_entry};
use crate::sasl::{Client, Mechanism, Server, Step, jaas};
use crate::{Properties, tls};

const NOW: u64 = 2_000_000_000;
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Good claims with `changes`, where null removes one.
fn claims(changes: &Value) -> String {
    let mut claims = json!({"sub": "alice", "iss": "us", "aud": "kafka", "iat": NOW, "exp": NOW + 100});
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims.to_string()
}

fn good_token(issuer: &Issuer) -> String {
    issuer.sign(&claims(&json!({})))
}

fn settings(keys_url: &str) -> Properties {
    let expected = [("sasl.oauthbearer.expected.issuer", "us"), ("sasl.oauthbearer.expected.audience", "bus, kafka")];
    let impatient = ("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "1");
    expected.into_iter().chain([impatient, (keys::URL, keys_url)]).collect()
}

fn file_of(text: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let url = format!("file://{}", file.path().display());
    (file, url)
}

fn server(settings: &Properties) -> Server {
    Server::new(Mechanism::OauthBearer, settings, None).unwrap()
}

/// The user and the end of its session, or what the client is told.
fn present(server: &Server, token: &str) -> Result<(String, SystemTime), String> {
    let message = format!("n,,\x01host=a\x01auth=Bearer {token}\x01\x01");
    match server.begin().step(message.as_bytes(), at(NOW), &|_| None) {
        Step::Done { principal, expires, .. } => Ok((principal.name().to_owned(), expires.unwrap())),
        Step::Failed { for_client, .. } => {
            Err(serde_json::from_str::<Value>(&for_client).unwrap()["error_description"].as_str().unwrap().to_owned())
        }
        Step::Challenge(_) => panic!("a challenge"),
    }
}

/// Gives these answers in turn, and then refuses connections. Returns its URL and the requests that it got.
fn provider(answers: Vec<(u16, String)>, tls: Option<tls::Server>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http{}://{}/oauth", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
    let (report, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for (answer, socket) in answers.into_iter().zip(listener.incoming().flatten()) {
            let _ = match &tls {
                Some(tls) => {
                    let connection = rustls::ServerConnection::new(tls.config()).unwrap();
                    serve(rustls::StreamOwned::new(connection, socket), answer, &report)
                }
                None => serve(socket, answer, &report),
            };
        }
    });
    (url, requests)
}

fn serve(stream: impl Read + Write, answer: (u16, String), report: &mpsc::Sender<String>) -> std::io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut request)? > 2 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let _ = report.send(request);
    let (status, body) = answer;
    write!(stream.get_mut(), "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn each_claim_is_checked() {
    let issuer = Issuer::new();
    let (_file, url) = file_of(&issuer.jwks());
    let server = server(&settings(&url));
    let cases = [
        (json!({}), Ok(NOW + 100)),
        (json!({"aud": ["web", "bus"], "nbf": NOW + 30}), Ok(NOW + 100)),
        (json!({"exp": NOW - 29}), Ok(NOW + 1)),
        (json!({"exp": 1e300}), Ok(253_402_300_799)),
        (json!({"exp": NOW - 30}), Err("the token has expired")),
        (json!({"exp": -1}), Err("the token has expired")),
        (json!({"exp": null}), Err("the token has no exp claim")),
        (json!({"iat": null}), Err("the token has no iat claim")),
        (json!({"nbf": NOW + 31}), Err("the token is not valid yet")),
        (json!({"nbf": "soon"}), Err("the token is not valid yet")),
        (json!({"aud": "web"}), Err("the token is for another audience")),
        (json!({"aud": null}), Err("the token is for another audience")),
        (json!({"iss": "them"}), Err("the token is from another issuer")),
        (json!({"iss": null}), Err("the token is from another issuer")),
        (json!({"sub": " "}), Err("the token has no sub claim")),
    ];
    for (changes, expected) in cases {
        let expected = expected.map(|end| ("alice".to_owned(), at(end))).map_err(str::to_owned);
        assert_eq!(present(&server, &issuer.sign(&claims(&changes))), expected, "{changes}");
    }
}

#[test]
fn only_the_providers_signature_counts() {
    let issuer = Issuer::new();
    let keys = KeySet::parse(issuer.jwks().as_bytes()).unwrap();
    let (token, as_admin) = (good_token(&issuer), claims(&json!({"sub": "admin"})));
    let parts: Vec<&str> = token.split('.').collect();
    let public_key_as_secret = jsonwebtoken::EncodingKey::from_secret(issuer.jwks().as_bytes());
    let cases = [
        (Issuer::unsigned(&as_admin), Unverified::Unsigned),
        (Issuer::unsigned(&as_admin) + parts[2], Unverified::Unsigned),
        (format!("{}.{}.", parts[0], parts[1]), Unverified::Unsigned),
        (format!("{}.{}.{}", parts[0], BASE64_URL_SAFE_NO_PAD.encode(&as_admin), parts[2]), Unverified::Forged),
        (format!("{token}.{}", parts[2]), Unverified::Forged),
        (good_token(&Issuer::new()), Unverified::UnknownKey),
        (jsonwebtoken::encode(&Default::default(), &json!({}), &public_key_as_secret).unwrap(), Unverified::UnknownKey),
        ("opaque".to_owned(), Unverified::Malformed),
    ];
    assert!(keys.verify(&token).is_ok());
    for (token, expected) in cases {
        assert_eq!(keys.verify(&token).err(), Some(expected), "{token}");
    }
}

#[test]
fn a_check_is_left_out_only_on_request() {
    let issuer = Issuer::new();
    let (_file, url) = file_of(&issuer.jwks());
    let mut settings = Properties::default();
    let steps = [
        (keys::URL, keys::URL, url.as_str()),
        ("sasl.oauthbearer.expected.audience", "sasl.oauthbearer.allow.unverified.audience", "true"),
        ("sasl.oauthbearer.expected.issuer", "sasl.oauthbearer.allow.unverified.issuer", "TRUE"),
    ];
    for (missing, key, value) in steps {
        assert_eq!(Server::new(Mechanism::OauthBearer, &settings, None).err().unwrap().key, missing);
        settings.set(key, value);
    }
    settings.set("sasl.oauthbearer.sub.claim.name", "azp");
    let token = issuer.sign(&claims(&json!({"iss": "them", "aud": null, "azp": "billing"})));
    assert_eq!(present(&server(&settings), &token).unwrap().0, "billing");
}

#[test]
fn unusable_keys_stop_the_start() {
    let for_encryption = Issuer::new().jwks().replace(r#""kty""#, r#""use":"enc","kty""#);
    for (answer, expected) in [
        ((200, for_encryption), "has no RSA"),
        ((200, r#"{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}"#.to_owned()), "has no RSA"),
        ((200, "<html>".to_owned()), "is not JSON"),
        ((200, " ".repeat((1 << 20) + 1)), "is longer than"),
        ((404, String::new()), "answered 404"),
    ] {
        let url = provider(vec![answer], None).0 + "?key=hunter2";
        let error = Server::new(Mechanism::OauthBearer, &settings(&url), None).err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

fn await_outcome(server: &Server, issuer: &Issuer, let_in: bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while present(server, &good_token(issuer)).is_ok() != let_in {
        assert!(Instant::now() < deadline, "the keys did not change");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn an_unknown_key_causes_one_early_refresh() {
    let (old, new) = (Issuer::new(), Issuer::new());
    let (url, requests) = provider(vec![(200, old.jwks()), (200, new.jwks()), (200, old.jwks())], None);
    let server = server(&settings(&url));
    await_outcome(&server, &new, true);
    assert!(present(&server, &good_token(&old)).is_err());
    assert_eq!(requests.try_iter().count(), 2);
}

#[test]
fn keys_outlast_an_outage_and_go_when_the_provider_drops_them() {
    let issuer = Issuer::new();
    let (file, url) = file_of(&issuer.jwks());
    let mut settings = settings(&url);
    settings.set("sasl.oauthbearer.jwks.endpoint.refresh.ms", "1");
    let from_file = server(&settings);
    std::fs::write(&file, r#"{"keys":[]}"#).unwrap();
    await_outcome(&from_file, &issuer, false);

    let (url, requests) = provider(vec![(200, issuer.jwks()), (500, String::new()), (200, "{}".to_owned())], None);
    settings.set(keys::URL, url);
    let from_web = server(&settings);
    assert_eq!(requests.iter().count(), 3);
    assert!(present(&from_web, &good_token(&issuer)).is_ok());
}

#[test]
fn https_trusts_the_store_of_the_jaas_entry() {
    let authority = tls::Authority::new("provider");
    let issued = authority.issue("provider", &["127.0.0.1"]);
    let identity = [
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.key", &issued.key_pem),
        ("ssl.keystore.certificate.chain", &issued.chain_pem),
    ];
    for (trusted, expected) in [(authority.pem(), true), (tls::Authority::new("other").pem(), false)] {
        let tls = tls::Server::new(&identity.into_iter().collect()).unwrap();
        let mut settings = settings(&provider(vec![(200, Issuer::new().jwks())], Some(tls)).0);
        let options = format!("ssl.truststore.type=PEM ssl.truststore.certificates={trusted:?}");
        settings.set(jaas::KEY, with_entry(Mechanism::OauthBearer, &options).get(jaas::KEY).unwrap());
        let error = Server::new(Mechanism::OauthBearer, &settings, None).err();
        assert_eq!(error.is_none(), expected, "{error:?}");
    }
}

#[test]
fn a_client_reads_its_token_file_for_each_login() {
    let issuer = Issuer::new();
    let ((_keys, keys_url), (token, token_url)) = (file_of(&issuer.jwks()), file_of(""));
    let client = Client::new(Mechanism::OauthBearer, &[(TOKEN_URL, token_url)].into_iter().collect(), None).unwrap();
    for user in ["alice", "bob"] {
        std::fs::write(&token, issuer.sign(&claims(&json!({"sub": user, "exp": u32::MAX}))) + "\n").unwrap();
        let step = log_in(&client, &server(&settings(&keys_url)), &|_| None);
        assert!(matches!(&step, Step::Done { principal, .. } if principal.name() == user), "{step:?}");
    }
}

#[test]
fn a_granted_token_is_renewed_early_and_used_until_it_expires() {
    let token = good_token(&Issuer::new());
    let refusal = (401, json!({"error": "invalid_client", "echo": "s3 cret"}).to_string());
    let (url, requests) =
        provider(vec![(200, json!({"access_token": token}).to_string()), refusal.clone(), refusal], None);
    let mut settings =
        with_entry(Mechanism::OauthBearer, "clientId=app clientSecret='s3 cret' scope='a b/c' extension_zone=1");
    settings.set(TOKEN_URL, &url);
    let tokens = Tokens::new(&settings, &jaas::Section::in_force(&settings, None).unwrap()).unwrap();

    let message = Ok(format!("n,,\x01auth=Bearer {token}\x01zone=1\x01\x01"));
    assert_eq!(tokens.message(at(NOW)), message);
    let request = requests.recv().unwrap();
    assert!(request.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode("app:s3 cret"))), "{request}");
    assert!(request.ends_with("\r\ngrant_type=client_credentials&scope=a+b%2Fc"), "{request}");
    for (age, asked) in [(79, 0), (81, 1), (81, 0)] {
        assert_eq!(tokens.message(at(NOW + age)), message);
        assert_eq!(requests.try_iter().count(), asked, "at the age of {age} s");
    }
    assert_eq!(tokens.message(at(NOW + 1000)), Err(format!(r#"{url} answered 401 Unauthorized: "invalid_client""#)));
}
