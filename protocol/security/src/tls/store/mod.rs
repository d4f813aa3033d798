//! Finds the key store and the trust store that settings name, and reads them.
//!
//! A file's format is told from its first bytes. Java does the same for JKS and PKCS#12, and many a `.jks` is really
//! PKCS#12, which has been keytool's default since Java 9.

mod jks;
mod password;
mod pem;
mod pkcs12;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use rustls::pki_types::CertificateDer;

use super::certificate;
use crate::{ConfigError, Properties};

/// All of Java's public authorities take under 200 KiB.
const MAX_FILE_BYTES: u64 = 16 << 20;

const KEY: &str = "ssl.keystore.key";
const CHAIN: &str = "ssl.keystore.certificate.chain";
const KEY_PASSWORD: &str = "ssl.key.password";
const CERTIFICATES: &str = "ssl.truststore.certificates";

/// The settings that describe one store's file.
pub struct Names {
    pub location: &'static str,
    kind: &'static str,
    password: &'static str,
}

pub const KEYS: Names =
    Names { location: "ssl.keystore.location", kind: "ssl.keystore.type", password: "ssl.keystore.password" };
pub const TRUSTED: Names =
    Names { location: "ssl.truststore.location", kind: "ssl.truststore.type", password: "ssl.truststore.password" };

pub struct KeyEntry {
    /// PKCS#8, PKCS#1 or SEC1, in the clear.
    pub key: Vec<u8>,
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
}

pub fn files(properties: &Properties) -> Vec<PathBuf> {
    [KEYS, TRUSTED].iter().filter_map(|names| properties.text(names.location)).map(PathBuf::from).collect()
}

/// Gives the key store's entries to `adopt`, whose complaints are then reported against that store.
pub fn keys<T>(
    properties: &Properties,
    adopt: impl FnOnce(Vec<KeyEntry>) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    let key_password = properties.text(KEY_PASSWORD);
    match (properties.text(KEY), properties.text(CHAIN)) {
        (Some(key), Some(chain)) => {
            refuse_file(properties, &KEYS, KEY)?;
            let chain = pem::certificates(chain).map_err(|problem| ConfigError::new(CHAIN, problem))?;
            let adopted = pem::key(key, key_password).and_then(|key| adopt(vec![KeyEntry { key, chain }]));
            adopted.map(Some).map_err(|problem| ConfigError::new(KEY, problem))
        }
        (Some(_), None) => Err(ConfigError::new(CHAIN, format!("it must be set along with {KEY}"))),
        (None, Some(_)) => Err(ConfigError::new(KEY, format!("it must be set along with {CHAIN}"))),
        (None, None) => open(properties, &KEYS, |format, bytes, password| {
            let key_password = key_password.or(password);
            adopt(match format {
                Format::Jks => jks::keys(bytes, password, key_password.unwrap_or_default())?,
                Format::Pkcs12 => pkcs12::keys(bytes, password, key_password.unwrap_or_default())?,
                Format::Pem => {
                    let text = String::from_utf8_lossy(bytes);
                    vec![KeyEntry { key: pem::key(&text, key_password)?, chain: pem::certificates(&text)? }]
                }
            })
        }),
    }
}

/// At least one certificate, unless the settings give no trust store.
pub fn trusted(properties: &Properties) -> Result<Option<Vec<CertificateDer<'static>>>, ConfigError> {
    if let Some(text) = properties.text(CERTIFICATES) {
        refuse_file(properties, &TRUSTED, CERTIFICATES)?;
        let certificates = pem::certificates(text).and_then(readable);
        return certificates.map(Some).map_err(|problem| ConfigError::new(CERTIFICATES, problem));
    }
    open(properties, &TRUSTED, |format, bytes, password| {
        readable(match format {
            Format::Jks => jks::trusted(bytes, password)?,
            Format::Pkcs12 => pkcs12::trusted(bytes, password)?,
            Format::Pem => pem::certificates(&String::from_utf8_lossy(bytes))?,
        })
    })
}

fn readable(certificates: Vec<CertificateDer<'static>>) -> Result<Vec<CertificateDer<'static>>, String> {
    match certificates.iter().position(|der| certificate::parse(der).is_err()) {
        Some(index) => Err(format!("its certificate number {} is damaged", index + 1)),
        None if certificates.is_empty() => Err("it holds no trusted certificate".to_owned()),
        None => Ok(certificates),
    }
}

fn refuse_file(properties: &Properties, names: &Names, inline: &str) -> Result<(), ConfigError> {
    match properties.text(names.location) {
        Some(_) => Err(ConfigError::new(names.location, format!("{inline} is set too. Keep one of the two"))),
        None => Ok(()),
    }
}

enum Format {
    Jks,
    Pkcs12,
    Pem,
}

fn open<T>(
    properties: &Properties,
    names: &Names,
    parse: impl FnOnce(Format, &[u8], Option<&str>) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    let kind = properties.text(names.kind).unwrap_or("JKS");
    if !["JKS", "PKCS12", "PEM"].iter().any(|known| known.eq_ignore_ascii_case(kind)) {
        let problem = format!("{kind:?} is not JKS, PKCS12 or PEM. `keytool -importkeystore` converts a store");
        return Err(ConfigError::new(names.kind, problem));
    }
    let password = properties.text(names.password);
    let Some(path) = properties.text(names.location) else {
        return match password {
            Some(_) => Err(ConfigError::new(names.location, format!("it is not set, though {} is", names.password))),
            None => Ok(None),
        };
    };
    let parsed =
        read(path).map_err(|error| error.to_string()).and_then(|bytes| parse(format(&bytes)?, &bytes, password));
    parsed.map(Some).map_err(|problem| ConfigError::new(names.location, format!("cannot use {path:?}: {problem}")))
}

/// A pipe would block, and a device might never end.
fn read(path: &str) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is not a file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn format(bytes: &[u8]) -> Result<Format, String> {
    match bytes {
        _ if bytes.starts_with(&jks::MAGIC) => Ok(Format::Jks),
        // A sequence too long for a length of one byte.
        [0x30, 0x80..=0x84, ..] => Ok(Format::Pkcs12),
        _ if String::from_utf8_lossy(bytes).contains("-BEGIN") => Ok(Format::Pem),
        _ => Err("it is not JKS, PKCS#12 or PEM".to_owned()),
    }
}
