//! Reads PKCS#12 (RFC 7292). Unlike the libraries for it, this lets the key have a password of its own, as Java does.
//!
//! ```text
//! store    { version, content { contents... }, MAC? }
//! content  { DATA, [0] octets }  or  { ENCRYPTED_DATA, [0] { version, { type, algorithm, [0] octets } } }
//! octets   { bags... }
//! bag      { kind, [0] value, { { attribute, { value } }... }? }
//! ```

use rustls::pki_types::CertificateDer;

use super::{KeyEntry, password};
use crate::tls::asn1::{Damaged, Fields};
use crate::tls::certificate;

const DATA: &str = "1.2.840.113549.1.7.1";
const ENCRYPTED_DATA: &str = "1.2.840.113549.1.7.6";
const PLAIN_KEY_BAG: &str = "1.2.840.113549.1.12.10.1.1";
const ENCRYPTED_KEY_BAG: &str = "1.2.840.113549.1.12.10.1.2";
const CERTIFICATE_BAG: &str = "1.2.840.113549.1.12.10.1.3";
/// The attribute that a key and its certificate share.
const LOCAL_KEY_ID: &str = "1.2.840.113549.1.9.21";
/// The attribute with which keytool marks a trusted certificate.
const TRUSTED_USAGE: &str = "2.16.840.1.113894.746875.1.1";

#[derive(Default)]
struct Bags {
    keys: Vec<Key>,
    certificates: Vec<Certificate>,
}

struct Key {
    der: Vec<u8>,
    encrypted: bool,
    id: Option<Vec<u8>>,
}

struct Certificate {
    der: CertificateDer<'static>,
    key_id: Option<Vec<u8>>,
    trusted: bool,
}

pub fn keys(bytes: &[u8], password: Option<&str>, key_password: &str) -> Result<Vec<KeyEntry>, String> {
    let bags = Bags::read(bytes, password)?;
    let entry = |key: &Key| {
        let chain = bags.certificate_of(key).map(|leaf| bags.chain_from(&leaf.der)).unwrap_or_default();
        let key = if key.encrypted {
            password::decrypt_key(&Fields::parse(&key.der)?, key_password)?
        } else {
            key.der.clone()
        };
        Ok(KeyEntry { key, chain })
    };
    bags.keys.iter().map(entry).collect()
}

/// Java trusts the marked certificates and each key's own. `openssl pkcs12 -nokeys` makes a store with neither, whose
/// purpose is plain all the same.
pub fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<CertificateDer<'static>>, String> {
    let bags = Bags::read(bytes, password)?;
    let own = bags.keys.iter().filter_map(|key| bags.certificate_of(key));
    let mut trusted: Vec<_> = bags.certificates.iter().filter(|certificate| certificate.trusted).chain(own).collect();
    if trusted.is_empty() {
        trusted.extend(&bags.certificates);
    }
    Ok(trusted.into_iter().map(|certificate| certificate.der.clone()).collect())
}

impl Bags {
    /// With no password the MAC goes unchecked, as in Java.
    fn read(bytes: &[u8], password: Option<&str>) -> Result<Bags, String> {
        let store = Fields::parse(bytes)?;
        let contents = store.inside(1)?.inside(1)?.octets(0)?;
        if let (Some(password), Ok(_)) = (password, store.get(2)) {
            password::check_mac(&store.inside(2)?, password, &contents)?;
        }
        let mut bags = Bags::default();
        for content in Fields::parse(&contents)?.inside_each()? {
            let octets = open(&content, password.unwrap_or_default())?;
            Fields::parse(&octets)?.inside_each()?.iter().try_for_each(|bag| bags.add(bag))?;
        }
        Ok(bags)
    }

    fn add(&mut self, bag: &Fields<'_>) -> Result<(), Damaged> {
        let attributes = if bag.get(2).is_ok() { bag.inside(2)?.inside_each()? } else { Vec::new() };
        let attribute = |oid| attributes.iter().find(|attribute| attribute.oid(0).is_ok_and(|found| found == oid));
        let id = attribute(LOCAL_KEY_ID).map(|id| Ok(id.inside(1)?.octets(0)?.into_owned())).transpose()?;
        match bag.oid(0)?.as_str() {
            kind @ (PLAIN_KEY_BAG | ENCRYPTED_KEY_BAG) => {
                self.keys.push(Key { der: bag.get(1)?.data.to_vec(), encrypted: kind == ENCRYPTED_KEY_BAG, id });
            }
            CERTIFICATE_BAG => {
                let der = bag.inside(1)?.inside(0)?.inside(1)?.octets(0)?.into_owned().into();
                self.certificates.push(Certificate { der, key_id: id, trusted: attribute(TRUSTED_USAGE).is_some() });
            }
            _ => {}
        }
        Ok(())
    }

    /// With no ids at all, that is the first certificate.
    fn certificate_of(&self, key: &Key) -> Option<&Certificate> {
        self.certificates.iter().find(|certificate| certificate.key_id == key.id)
    }

    /// The store keeps no order, so each certificate is followed by one with its issuer's name.
    fn chain_from(&self, leaf: &CertificateDer<'static>) -> Vec<CertificateDer<'static>> {
        const MAX_LENGTH: usize = 10;
        let mut chain = vec![leaf];
        while let Some(Ok(last)) = chain.last().map(|&der| certificate::parse(der)) {
            let mut unused = self.certificates.iter().map(|other| &other.der).filter(|der| !chain.contains(der));
            let is_issuer = |der: &[u8]| certificate::parse(der).is_ok_and(|c| certificate::names_as_issuer(&last, &c));
            match unused.find(|der| is_issuer(der)) {
                Some(issuer) if chain.len() < MAX_LENGTH && !certificate::names_as_issuer(&last, &last) => {
                    chain.push(issuer);
                }
                _ => break,
            }
        }
        chain.into_iter().cloned().collect()
    }
}

fn open(content: &Fields<'_>, password: &str) -> Result<Vec<u8>, String> {
    match content.oid(0)?.as_str() {
        DATA => Ok(content.inside(1)?.octets(0)?.into_owned()),
        ENCRYPTED_DATA => {
            let encrypted = content.inside(1)?.inside(0)?.inside(1)?;
            let plain = password::decrypt(&encrypted.inside(1)?, password, &encrypted.octets(2)?)?;
            plain.ok_or_else(|| password::WRONG_FOR_STORE.to_owned())
        }
        _ => Err("it is protected by something other than a password".to_owned()),
    }
}
