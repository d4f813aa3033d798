//! The certificate of a broker that serves TLS.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bobbin_client::Security;
use bobbin_security::tls::Authority;

use super::launch::{as_setting, owned};

/// Writes new stores into `folder`. Gives the settings for a broker on loopback to use them, and a client that trusts it.
pub fn create(folder: &Path) -> Result<(Vec<(String, String)>, Security)> {
    let authority = Authority::new("bobbin-bench");
    let issued = authority.issue("broker", &["127.0.0.1"]);
    let (keys, trusted) = (as_setting(&folder.join("keys.pem"))?, as_setting(&folder.join("trusted.pem"))?);
    fs::write(&keys, issued.key_pem + &issued.chain_pem)?;
    fs::write(&trusted, authority.pem())?;
    let trust = [("ssl.truststore.type", "PEM"), ("ssl.truststore.location", &*trusted)];
    let own = [
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.location", &*keys),
        ("inter.broker.listener.name", "SSL"),
        ("listener.security.protocol.map", "SSL:SSL,CONTROLLER:PLAINTEXT"),
    ];
    let client = trust.into_iter().chain([("security.protocol", "SSL")]).collect();
    Ok(([owned(&own), owned(&trust)].concat(), Security::from_properties(&client)?))
}
