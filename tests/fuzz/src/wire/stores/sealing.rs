//! Writes the stores that the product only reads. Every hash is iterated once.

use base64::prelude::*;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeEncrypt, KeyIvInit};
use ring::{digest, hmac, pbkdf2};

pub const PASSWORD: &str = "sécret";

const SALT: [u8; 20] = [5; 20];
const DATA: &str = "1.2.840.113549.1.7.1";

/// `contents` are shorter than 64 KiB.
pub fn der(tag: u8, contents: &[u8]) -> Vec<u8> {
    let length = match (contents.len() as u16).to_be_bytes() {
        [0, low @ ..0x80] => vec![low],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &length[..], contents].concat()
}

pub fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    der(0x30, &fields.concat())
}

pub fn oid(dotted: &str) -> Vec<u8> {
    der(6, dotted.parse::<x509_parser::asn1_rs::Oid>().expect("an OID").as_bytes())
}

pub fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

fn utf16_password() -> Vec<u8> {
    PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().to_vec()
}

/// One key with its chain.
pub fn jks<'a>(key: &[u8], chain: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let (password, sized) = (utf16_password(), |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat());
    let pads = std::iter::successors(Some(SALT.to_vec()), |pad| Some(sha1(&[&password, pad]))).skip(1).flatten();
    let hidden: Vec<_> = key.iter().zip(pads).map(|(byte, pad)| byte ^ pad).collect();
    let sealed = der(4, &[&SALT[..], &hidden, &sha1(&[&password, key])].concat());
    let chain: Vec<_> = chain.map(|der| [&b"\0\x05X.509"[..], &sized(der)].concat()).collect();
    let signed = [
        &b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x01\0\x01a\0\0\0\0\0\0\0\0"[..],
        &sized(&sequence(&[&sequence(&[&oid("1.3.6.1.4.1.42.2.17.1.1")]), &sealed])),
        &(chain.len() as u32).to_be_bytes(),
        &chain.concat(),
    ]
    .concat();
    [&signed[..], &sha1(&[&password, b"Mighty Aphrodite", &signed])].concat()
}

/// The algorithm's description, and the ciphertext: PBES2 with SHA-256 and AES-128.
fn encrypt(plain: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut key, iv) = ([0; 16], [9; 16]);
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, std::num::NonZeroU32::MIN, &SALT, PASSWORD.as_bytes(), &mut key);
    let parameters = sequence(&[&der(4, &SALT), &der(2, &[1]), &sequence(&[&oid("1.2.840.113549.2.9")])]);
    let derivation = sequence(&[&oid("1.2.840.113549.1.5.12"), &parameters]);
    let cipher = sequence(&[&oid("2.16.840.1.101.3.4.1.2"), &der(4, &iv)]);
    let hidden = cbc::Encryptor::<aes::Aes128>::new(&key.into(), &iv.into()).encrypt_padded_vec::<Pkcs7>(plain);
    (sequence(&[&oid("1.2.840.113549.1.5.13"), &sequence(&[&derivation, &cipher])]), hidden)
}

pub fn encrypted_key(key: &[u8]) -> Vec<u8> {
    let (algorithm, hidden) = encrypt(key);
    sequence(&[&algorithm, &der(4, &hidden)])
}

/// From bags that lie open, and bags to encrypt.
pub fn pkcs12(open: &[u8], secret: &[u8]) -> Vec<u8> {
    let data = |octets: &[u8]| sequence(&[&oid(DATA), &der(0xa0, &der(4, octets))]);
    let mut contents = data(&sequence(&[open]));
    if !secret.is_empty() {
        let (algorithm, hidden) = encrypt(&sequence(&[secret]));
        let encrypted = sequence(&[&der(2, &[0]), &sequence(&[&oid(DATA), &algorithm, &der(0x80, &hidden)])]);
        contents.extend(sequence(&[&oid("1.2.840.113549.1.7.6"), &der(0xa0, &encrypted)]));
    }
    let contents = sequence(&[&contents]);
    sequence(&[&der(2, &[3]), &data(&contents), &mac(&contents)])
}

/// RFC 7292, appendix B.2.
fn mac(contents: &[u8]) -> Vec<u8> {
    let block = |bytes: &[u8]| bytes.iter().copied().cycle().take(64).collect::<Vec<_>>();
    let key = sha1(&[&block(&[3]), &block(&SALT), &block(&[utf16_password(), vec![0, 0]].concat())]);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &key), contents);
    sequence(&[&sequence(&[&sequence(&[&oid("1.3.14.3.2.26")]), &der(4, tag.as_ref())]), &der(4, &SALT)])
}
