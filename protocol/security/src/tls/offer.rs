//! The versions and cipher suites that one end offers.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::version::{TLS12, TLS13};
use rustls::{ConfigBuilder, ConfigSide, SupportedCipherSuite, SupportedProtocolVersion, WantsVerifier, WantsVersions};

use crate::{ConfigError, Properties};

const PROTOCOLS: &str = "ssl.enabled.protocols";
const SUITES: &str = "ssl.cipher.suites";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far less to build than aws-lc")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn begin<Side: ConfigSide>(
    properties: &Properties,
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> Result<ConfigBuilder<Side, WantsVerifier>, ConfigError> {
    let (mut versions, mut cipher_suites) = (versions(properties)?, suites(properties)?);
    // As in Java, a list of suites for TLS 1.2 alone turns TLS 1.3 off.
    versions.retain(|&version| cipher_suites.iter().any(|suite| suite.version() == version));
    cipher_suites.retain(|suite| versions.contains(&suite.version()));
    builder(Arc::new(CryptoProvider { cipher_suites, ..provider() }))
        .with_protocol_versions(&versions)
        .map_err(|_| ConfigError::new(SUITES, format!("none of them belongs to a version in {PROTOCOLS}")))
}

/// Old settings still list TLS 1.0 and 1.1, which Java has turned off too.
fn versions(properties: &Properties) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    let mut versions = Vec::new();
    for name in properties.list(PROTOCOLS) {
        match name {
            "TLSv1.3" => versions.push(&TLS13),
            "TLSv1.2" => versions.push(&TLS12),
            "TLSv1.1" | "TLSv1" | "SSLv3" | "SSLv2Hello" => {}
            _ => return Err(ConfigError::new(PROTOCOLS, format!("{name:?} is neither TLSv1.2 nor TLSv1.3"))),
        }
    }
    match properties.text(PROTOCOLS) {
        None => Ok(vec![&TLS13, &TLS12]),
        Some(_) if versions.is_empty() => Err(ConfigError::new(PROTOCOLS, "it must include TLSv1.2 or TLSv1.3")),
        Some(_) => Ok(versions),
    }
}

fn suites(properties: &Properties) -> Result<Vec<SupportedCipherSuite>, ConfigError> {
    let all = ring::DEFAULT_CIPHER_SUITES;
    if properties.text(SUITES).is_none() {
        return Ok(all.to_vec());
    }
    let find = |name: &str| all.iter().copied().find(|suite| java_name(suite) == name);
    let chosen: Vec<_> = properties.list(SUITES).filter_map(find).collect();
    if chosen.is_empty() {
        let names: Vec<_> = all.iter().map(java_name).collect();
        return Err(ConfigError::new(SUITES, format!("it must include one of {}", names.join(", "))));
    }
    let lacking: Vec<_> = properties.list(SUITES).filter(|name| find(name).is_none()).collect();
    if !lacking.is_empty() {
        tracing::warn!("{SUITES}: these are not supported, and will not be offered: {lacking:?}");
    }
    Ok(chosen)
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
