//! Writes a certificate's subject as Java's `X500Principal.getName` does. ACLs and mapping rules hold that exact text.

use std::net::IpAddr;

use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, GeneralName, X509Certificate, X509Name};

/// RFC 2253 has no others. An email address, for one, comes out as an OID and hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn rfc2253(name: &X509Name<'_>) -> String {
    let mut parts: Vec<String> =
        name.iter().map(|part| part.iter().map(attribute).collect::<Vec<_>>().join("+")).collect();
    parts.reverse();
    parts.join(",")
}

pub fn alternatives(certificate: &X509Certificate<'_>) -> Vec<String> {
    let address = |bytes: &[u8]| {
        <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
    };
    let show = |name: &GeneralName<'_>| match name {
        GeneralName::DNSName(host) => format!("DNS:{host}"),
        GeneralName::IPAddress(bytes) if let Ok(address) = address(bytes) => format!("IP:{address}"),
        other => other.to_string(),
    };
    let extension = certificate.subject_alternative_name().ok().flatten();
    let mut names: Vec<_> = extension.iter().flat_map(|names| &names.value.general_names).map(show).collect();
    names.sort();
    names
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (oid, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|&(_, keyword)| keyword);
    match (keyword, text(value)) {
        (Some(keyword), Some(text)) => format!("{keyword}={}", escape(&text)),
        _ => {
            let der = value.to_der_vec().unwrap_or_default();
            let digits: String = der.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{digits}", keyword.unwrap_or(&oid))
        }
    }
}

/// `None` for bytes that are not text. To replace them would give two subjects one name.
pub fn text(value: &Any<'_>) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(value.data.to_vec()).ok()
        }
        Tag::T61String => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (pairs, []) = value.data.as_chunks() else { return None };
            char::decode_utf16(pairs.iter().copied().map(u16::from_be_bytes)).collect::<Result<_, _>>().ok()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    const BLANK: [char; 2] = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(BLANK).len()..text.trim_end_matches(BLANK).len();
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
