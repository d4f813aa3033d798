//! Key stores and trust stores in JKS, PKCS#12 and PEM, and the check of a peer's chain of certificates.
//!
//! ```text
//! input = reader: u8 | choices | parts
//! ```

mod chains;
mod sealing;

use bobbin_security::{Properties, tls};

use crate::Target;
use crate::input::{Input, join};
use sealing::{PASSWORD, der, oid, sequence};

pub const TARGET: Target =
    Target { name: "stores", run, seeds, max_input_bytes: 4 << 10, base_memory_bytes: 512 << 10, mutations: 1000 };

/// All but the first seal what the input gives, so that it gets past digests and ciphers.
const READERS: [fn(Input); 5] = [any_file, jks, pkcs12, pem, chains::check];

fn run(input: &[u8]) {
    let mut input = Input(input);
    input.pick(&READERS)(input);
}

/// With no password for the store, nothing checks the whole of it.
fn any_file(mut input: Input) {
    let password = *input.pick(&["", PASSWORD]);
    open(password, input.0);
}

fn jks(mut input: Input) {
    open(PASSWORD, &sealing::jks(input.part(), input.parts()));
}

fn pkcs12(mut input: Input) {
    open(PASSWORD, &sealing::pkcs12(input.part(), input.part()));
}

fn pem(mut input: Input) {
    let key = sealing::pem("ENCRYPTED PRIVATE KEY", &sealing::encrypted_key(input.part()));
    open("", input.parts().fold(key, |text, der| text + &sealing::pem("CERTIFICATE", der)).as_bytes());
}

/// Says whether a listener can use `store` for its key and for its clients.
fn open(password: &str, store: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, store).expect("room for a small file");
    let path = file.path().to_str().expect("a path in UTF-8");
    let keys = [("ssl.keystore.location", path), ("ssl.keystore.password", password), ("ssl.key.password", PASSWORD)];
    let trusted = [("ssl.truststore.location", path), ("ssl.truststore.password", password)];
    let server = tls::Server::new(&Properties::from_iter(keys));
    let client = tls::Client::new(&Properties::from_iter(trusted));
    server.is_ok() && client.is_ok()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = chains::seeds(4);
    for (key, [leaf, issuer]) in chains::identities() {
        let attribute = |name, value: Vec<u8>| der(0x31, &sequence(&[&oid(name), &der(0x31, &value)]));
        let own = attribute("1.2.840.113549.1.9.21", der(4, b"id"));
        let trusted = attribute("2.16.840.1.113894.746875.1.1", oid("2.5.29.37.0"));
        let certificates = [certificate_bag(&leaf, &own), certificate_bag(&issuer, &trusted)].concat();
        let (plain, encrypted) = (bag(1, &key, &own), bag(2, &sealing::encrypted_key(&key), &own));
        let text = sealing::pem("PRIVATE KEY", &key) + &sealing::pem("CERTIFICATE", &leaf);
        let stores = [
            (PASSWORD, sealing::jks(&key, [&leaf[..], &issuer].into_iter())),
            (PASSWORD, sealing::pkcs12(&encrypted, &certificates)),
            ("", sealing::pkcs12(&[&plain[..], &certificates].concat(), &[])),
            ("", text.into_bytes()),
        ];
        for (password, store) in stores {
            assert!(open(password, &store), "a store that we made cannot be used");
            seeds.push(join(&[0, 0], &[store]));
        }
        seeds.extend([1, 3].map(|reader| join(&[reader], &[&key, &leaf, &issuer])));
        seeds.extend([&plain, &encrypted].map(|key| join(&[2], &[key, &certificates])));
    }
    // The older schemes, as far as their padding.
    for scheme in 3..=6 {
        let algorithm = oid(&format!("1.2.840.113549.1.12.1.{scheme}"));
        let algorithm = sequence(&[&algorithm, &sequence(&[&der(4, b"salt"), &der(2, &[1])])]);
        seeds.push(join(&[2], &[bag(2, &sequence(&[&algorithm, &der(4, &[7; 16])]), &[])]));
    }
    seeds
}

/// Of indefinite length, so that a mutation can grow it.
fn bag(kind: u8, value: &[u8], attributes: &[u8]) -> Vec<u8> {
    let kind = oid(&format!("1.2.840.113549.1.12.10.1.{kind}"));
    [&[0x30, 0x80], &kind[..], &der(0xa0, value), attributes, &[0, 0]].concat()
}

fn certificate_bag(certificate: &[u8], attributes: &[u8]) -> Vec<u8> {
    bag(3, &sequence(&[&oid("1.2.840.113549.1.9.22.1"), &der(0xa0, &der(4, certificate))]), attributes)
}
