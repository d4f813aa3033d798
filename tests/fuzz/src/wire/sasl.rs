//! Both ends of PLAIN, SCRAM and OAUTHBEARER. Nobody gets in, and no server is believed, without the secret.
//!
//! ```text
//! input = login: u8 | choices | parts
//! ```
//!
//! An input cannot know a nonce or make a signature, so this file puts them in.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use bobbin_security::Properties;
use bobbin_security::sasl::{self, Client, Mechanism, ScramCredential, ScramHash, Server, Step};
use ring::signature::{Ed25519KeyPair, KeyPair};
use ring::{digest, hmac};

use crate::Target;
use crate::input::{Input, join};

pub const TARGET: Target =
    Target { name: "sasl", run, seeds, max_input_bytes: 2 << 10, base_memory_bytes: 256 << 10, mutations: 2000 };

const LOGINS: [fn(Input); 5] = [plain, scram_server, scram_client, bearer, key_set];

const USER: &str = "al,ice";
const PASSWORD: &str = "hunter2";
const SALT: &[u8] = b"salt";
/// In a SCRAM message, it stands for the nonce that the other end has chosen.
const NONCE: &str = "%";
const SCRAM_LOGIN: [&str; 2] = ["n,,n=al=2Cice,r=abc", "c=biws,r=%"];
const CLAIMS: &str = r#"{"sub":"alice","iss":"us","aud":["kafka"],"iat":1,"nbf":1e3,"exp":2000.5}"#;
const NOW_SECONDS: u64 = 2000;

fn run(input: &[u8]) {
    let mut input = Input(input);
    input.pick(&LOGINS)(input);
}

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(NOW_SECONDS)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The user that `step` lets in.
fn admitted(step: Step) -> Option<String> {
    match step {
        Step::Done { principal, expires, .. } => {
            assert!(expires.is_none_or(|end| end > now()));
            return Some(principal.name().to_owned());
        }
        Step::Failed { for_log, .. } => assert!(!for_log.contains(char::is_control), "{for_log:?}"),
        Step::Challenge(_) => panic!("the exchange should have ended"),
    }
    None
}

fn plain(input: Input) {
    let entry = format!(r#"{} required "user_{USER}"={PASSWORD} user_open="";"#, Mechanism::Plain.login_module());
    let server = Server::new(Mechanism::Plain, &Properties::from_iter([("sasl.jaas.config", entry)]), None);
    let user = admitted(server.expect("a valid entry").begin().step(input.0, now(), &|_| None));
    let is_right = ["", USER].iter().any(|acting_as| input.0 == format!("{acting_as}\0{USER}\0{PASSWORD}").as_bytes());
    assert_eq!(user.as_deref(), is_right.then_some(USER));
}

fn scram_server(mut input: Input) {
    let whole = input.0;
    let (mechanism, hash, algorithm) = *input.pick(&[
        (Mechanism::ScramSha256, ScramHash::Sha256, hmac::HMAC_SHA256),
        (Mechanism::ScramSha512, ScramHash::Sha512, hmac::HMAC_SHA512),
    ]);
    let (password, first) = (*input.pick(&[PASSWORD, "a guess"]), input.part());
    let find = |user: &str| (user == USER).then(|| ScramCredential::from_password(hash, PASSWORD, SALT.to_vec(), 1));
    let mut exchange = Server::new(mechanism, &Properties::default(), None).expect("no settings").begin();
    let challenge = match exchange.step(first, now(), &find) {
        Step::Challenge(challenge) => text(&challenge),
        other => return assert_eq!(admitted(other), None),
    };
    let nonce = &challenge["r=".len()..challenge.find(',').expect("a salt")];
    let unproved = text(input.part()).replacen(NONCE, nonce, 2);
    let signed = format!("{},{challenge},{unproved}", text(first).splitn(3, ',').last().expect("a body"));
    let proof = proof(algorithm, &hash.salted_password(password, SALT, 1), &signed);
    let last = [format!("{unproved},p={}", BASE64_STANDARD.encode(proof)).as_bytes(), input.part()].concat();
    match admitted(exchange.step(&last, now(), &find)) {
        Some(user) => assert!(user == USER && password == PASSWORD && unproved.contains(nonce)),
        None => assert!(whole != join(&[0, 0], &SCRAM_LOGIN), "a sound login was refused"),
    }
}

/// RFC 5802, section 3.
fn proof(algorithm: hmac::Algorithm, salted_password: &[u8], signed: &str) -> Vec<u8> {
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes());
    let client_key = sign(salted_password, "Client Key");
    let signature = sign(digest::digest(algorithm.digest_algorithm(), client_key.as_ref()).as_ref(), signed);
    client_key.as_ref().iter().zip(signature.as_ref()).map(|(left, right)| left ^ right).collect()
}

fn scram_client(mut input: Input) {
    let mut exchange = Client::with_password(Mechanism::ScramSha256, USER, PASSWORD).expect("a password").begin();
    let first = text(&exchange.step(&[]).ok().flatten().expect("a first message"));
    let challenge = text(input.part()).replacen(NONCE, first.rsplit_once("r=").expect("a nonce").1, 1);
    // These are only slow. Larger counts must be refused.
    let is_slow = |field: &str| matches!(field.strip_prefix("i=").map(str::parse), Some(Ok(4097..=100_000)));
    if !challenge.split(',').any(is_slow) && exchange.step(challenge.as_bytes()).is_ok() {
        assert!(exchange.step(input.part()).is_err(), "a server that knows no secret was believed");
    }
}

/// The provider's key, and a stranger's.
static KEYS: LazyLock<[Ed25519KeyPair; 2]> =
    LazyLock::new(|| [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).expect("any seed will do")));

static BEARER_SERVER: LazyLock<Server> = LazyLock::new(|| {
    // The server keeps the keys that it has when their file goes.
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, jwks()).expect("room for a small file");
    let settings = Properties::from_iter([
        ("sasl.oauthbearer.jwks.endpoint.url", format!("file:{}", file.path().display())),
        ("sasl.oauthbearer.expected.issuer", "us".to_owned()),
        ("sasl.oauthbearer.expected.audience", "kafka".to_owned()),
    ]);
    Server::new(Mechanism::OauthBearer, &settings, None).expect("valid settings")
});

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn jwks() -> String {
    let (x, n) = (encode(KEYS[0].public_key()), encode([0xc1; 256]));
    format!(
        r#"{{"keys":[{{"kty":"OKP","crv":"Ed25519","kid":"a","use":"sig","alg":"EdDSA","x":"{x}"}},
        {{"kty":"EC","crv":"P-256","kid":"b","x":"{x}","y":"{x}"}},{{"kty":"RSA","kid":"c","n":"{n}","e":"AQAB"}}]}}"#
    )
}

/// From the parts `header` and `claims`.
fn token(input: &mut Input, key: &Ed25519KeyPair) -> String {
    let signed = format!("{}.{}", encode(input.part()), encode(input.part()));
    format!("{signed}.{}", encode(key.sign(signed.as_bytes())))
}

fn bearer(mut input: Input) {
    let (whole, signer) = (input.0, *input.pick(&[0, 1]));
    let token = token(&mut input, &KEYS[signer]);
    let message = [input.part(), token.as_bytes(), input.part()].concat();
    match admitted(BEARER_SERVER.begin().step(&message, now(), &|_| None)) {
        Some(user) => assert!(signer == 0 && !user.is_empty()),
        None => assert!(whole != bearer_login(0, "EdDSA", "a"), "a sound login was refused"),
    }
}

/// Signed by a stranger, whose key no input knows.
fn key_set(mut input: Input) {
    let token = token(&mut input, &KEYS[1]);
    assert!(!sasl::is_signed_by(input.part(), &token));
}

fn header(algorithm: &str, key: &str) -> String {
    format!(r#"{{"alg":"{algorithm}","kid":"{key}"}}"#)
}

fn bearer_login(signer: u8, algorithm: &str, key: &str) -> Vec<u8> {
    join(&[signer], &[&header(algorithm, key), CLAIMS, "n,a=alice,\x01host=a\x01auth=Bearer ", "\x01\x01"])
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![
        join(&[0], &[format!("\0{USER}\0{PASSWORD}")]),
        join(&[0], &[format!("{USER}\0{USER}\0{PASSWORD}")]),
        join(&[2], &["r=%more,s=c2FsdA==,i=4096", "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="]),
    ];
    for choice in [0, 1] {
        seeds.push(join(&[1, 0, choice], &SCRAM_LOGIN));
        seeds.push(join(&[1, 1, choice], &["y,,n=al=2Cice,r=abc,tokenauth=false", "c=eSws,r=abc%,x=y"]));
        for (algorithm, key) in [("EdDSA", "a"), ("ES256", "b"), ("RS256", "c"), ("HS256", "a"), ("none", "a")] {
            seeds.push(join(&[3], &[bearer_login(choice, algorithm, key)]));
        }
    }
    let key_sets = [("EdDSA", "a"), ("ES256", "b"), ("PS256", "c")];
    seeds.extend(key_sets.map(|(algorithm, key)| join(&[4], &[&header(algorithm, key), CLAIMS, &jwks()])));
    seeds
}
