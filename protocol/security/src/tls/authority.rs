//! A certificate authority for tests and benchmarks, so that no private key is ever committed.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair, date_time_ymd,
};

/// A root with a new P-256 key.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A key and its certificate, good for a server and for a client.
#[derive(Clone)]
pub struct Issued {
    /// PKCS#8, not encrypted.
    pub key_pem: String,
    pub chain_pem: String,
}

impl Authority {
    pub fn new(name: &str) -> Authority {
        let mut params = params(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, new_key()).expect("a new key can sign"))
    }

    /// The certificate to trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate whose subject is `CN=<common_name>`. Each host is a name or an address, in ASCII.
    pub fn issue(&self, common_name: &str, hosts: &[&str]) -> Issued {
        self.sign(&params(common_name, hosts))
    }

    pub fn issue_expired(&self, common_name: &str, hosts: &[&str]) -> Issued {
        let mut params = params(common_name, hosts);
        params.not_after = date_time_ymd(2020, 1, 1);
        self.sign(&params)
    }

    fn sign(&self, params: &CertificateParams) -> Issued {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("a new key can sign");
        Issued { key_pem: key.serialize_pem(), chain_pem: certificate.pem() }
    }
}

fn params(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<String> = hosts.iter().map(|&host| host.to_owned()).collect();
    let mut params = CertificateParams::new(hosts).expect("hosts are ASCII");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("the system has random numbers")
}
