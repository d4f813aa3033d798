//! SCRAM (RFC 5802 and 7677). As in Kafka, passwords are hashed as they are written, without SASLprep.

mod client;
mod credential;
mod server;

use base64::prelude::*;
use ring::rand::{SecureRandom, SystemRandom};

pub(super) use client::{Greeted, Proved};
pub use credential::{ScramCredential, ScramHash};
pub(super) use server::Challenged;

pub(super) fn nonce() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random::<24>())
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

/// The example exchange of RFC 7677, section 3.
#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
    const HASH: ScramHash = ScramHash::Sha256;

    fn credential(_: &str) -> Option<ScramCredential> {
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        Some(ScramCredential::from_password(HASH, "pencil", salt, 4096))
    }

    fn greet() -> (Greeted, String) {
        Greeted::new(HASH, "user", "pencil", CLIENT_NONCE.to_owned())
    }

    /// Whether the server takes a final message that starts with `unproved` and is signed with the right password.
    fn accepts(first: &str, unproved: &str) -> bool {
        let Ok((server, challenge)) = Challenged::new(HASH, first, SERVER_NONCE, &credential) else { return false };
        let stored = credential("user").unwrap();
        let signed = format!("{},{challenge},{unproved}", first.splitn(3, ',').nth(2).unwrap());
        let client_key = HASH.client_key(&HASH.salted_password("pencil", &stored.salt, 4096));
        let proof = BASE64_STANDARD.encode(xor(&client_key, &HASH.hmac(&stored.stored_key, &signed)));
        server.check(&format!("{unproved},p={proof}"), &credential).is_ok()
    }

    #[test]
    fn both_ends_say_what_the_rfc_says() {
        let (client, first) = greet();
        let (server, challenge) = Challenged::new(HASH, &first, SERVER_NONCE, &credential).ok().unwrap();
        let (client, last) = client.answer(&challenge).unwrap();
        assert_eq!(last, format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE},p={PROOF}"));
        assert_eq!(server.check(&last, &credential).ok().unwrap(), SIGNATURE);
        assert_eq!(client.check(SIGNATURE), Ok(()));
        assert!(client.check(&SIGNATURE.replace('6', "7")).is_err());
        assert!(server.check(&last, &|_| None).is_err(), "the user was deleted in between");
        assert!(server.check(&last.replace(PROOF, ""), &credential).is_err());
    }

    #[test]
    fn only_the_full_nonce_and_that_of_old_librdkafka_pass() {
        let first = "n,,n=user,r=abc";
        assert!(accepts(first, &format!("c=biws,r=abc{SERVER_NONCE}")));
        assert!(accepts(first, &format!("c=biws,r=abcabc{SERVER_NONCE}")));
        assert!(!accepts(first, &format!("c=biws,r=xabc{SERVER_NONCE}")));
        assert!(!accepts(first, &format!("c=biws,r={SERVER_NONCE}")));
        assert!(!accepts(first, "c=biws,r=abc"));
    }

    #[test]
    fn headers_and_extensions() {
        let cases = [
            ("n,,n=user,r=abc,trace=1,tokenauth=false", "n,,", true),
            ("n,a=user,n=user,r=abc", "n,a=user,", true),
            ("n,a=user,n=user,r=abc", "n,user,", true),
            ("y,,n=user,r=abc", "y,,", true),
            ("y,,n=user,r=abc", "n,,", false),
            ("n,a=admin,n=user,r=abc", "n,a=admin,", false),
            ("n,,n=user,r=abc,tokenauth=true", "n,,", false),
            ("p=tls-unique,,n=user,r=abc", "p=tls-unique,,", false),
            ("n,,m=must,n=user,r=abc", "n,,", false),
            ("n,,n=us=er,r=abc", "n,,", false),
        ];
        for (first, header, expected) in cases {
            let unproved = format!("c={},r=abc{SERVER_NONCE}", BASE64_STANDARD.encode(header));
            assert_eq!(accepts(first, &unproved), expected, "{first} and {header}");
        }
    }

    #[test]
    fn a_client_refuses_a_weak_endless_or_replayed_challenge() {
        for (nonce, iterations) in [(CLIENT_NONCE, 1), (CLIENT_NONCE, u32::MAX), ("other", 4096)] {
            assert!(greet().0.answer(&format!("r={nonce}x,s=c2FsdA==,i={iterations}")).is_err());
        }
    }
}
