//! Reads PEM as Kafka does. A value in a properties file has lost its line ends, so any space will do for them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;

use super::password;
use crate::tls::asn1::Fields;

pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = sections(text).filter(|(label, _)| label.ends_with("CERTIFICATE"));
    let certificates: Vec<_> = found.map(|(_, body)| decode(body).map(Into::into)).collect::<Result<_, _>>()?;
    if certificates.is_empty() {
        return Err("it holds no certificate between BEGIN and END lines".to_owned());
    }
    Ok(certificates)
}

pub fn key(text: &str, password: Option<&str>) -> Result<Vec<u8>, String> {
    let found: Vec<_> = sections(text).filter(|(label, _)| label.ends_with("PRIVATE KEY")).collect();
    let [(label, body)] = found.as_slice() else {
        return Err(format!("it must hold one private key between BEGIN and END lines, and holds {}", found.len()));
    };
    if body.contains("DEK-Info:") {
        return Err("its key has OpenSSL's own old encryption. `openssl pkcs8 -topk8` converts it".to_owned());
    }
    let der = decode(body)?;
    if !label.starts_with("ENCRYPTED") {
        return Ok(der);
    }
    password::decrypt_key(&Fields::parse(&der)?, password.ok_or("its key is encrypted. Set ssl.key.password")?)
}

/// The label and the body of each. Text between sections, such as OpenSSL's bag attributes, is passed over.
fn sections(text: &str) -> impl Iterator<Item = (String, &str)> {
    text.split("-BEGIN").skip(1).map(|section| {
        let (label, rest) = section.split_once('-').unwrap_or((section, ""));
        // A file that is still being written must not pass for a shorter one: this body does not decode.
        let body = rest.split_once("-END").map_or("-", |(body, _)| body.trim_matches('-'));
        (label.split_whitespace().collect::<Vec<_>>().join(" "), body)
    })
}

fn decode(body: &str) -> Result<Vec<u8>, String> {
    let digits: String = body.split_whitespace().collect();
    STANDARD.decode(digits).map_err(|_| "a section is not Base64, or has no END line".to_owned())
}
