//! The files that openssl writes.

use super::*;

fn workshop() -> Workshop {
    let shop = Workshop::new();
    shop.issue("middle", "/CN=middle", Some("ca"), "basicConstraints=CA:TRUE");
    shop.issue("alice", "/CN=alice", Some("middle"), "");
    shop.write("issuers.crt", shop.read("ca.crt") + &shop.read("middle.crt"));
    shop
}

#[track_caller]
fn assert_is_alice(shop: &Workshop, keys: &Properties) {
    assert_eq!(admit(keys, &trusting(&shop.read("ca.crt"))).unwrap(), "CN=alice");
}

const EXPORT: &str = "pkcs12 -export -in alice.crt -inkey alice.key -certfile issuers.crt -out store";

#[test]
fn pkcs12_opens_under_each_scheme_and_only_with_its_password() {
    let shop = workshop();
    for scheme in [
        "",
        "-legacy",
        "-legacy -keypbe PBE-SHA1-2DES -certpbe PBE-SHA1-RC2-128 -nomaciter",
        "-keypbe AES-128-CBC -certpbe DES-EDE3-CBC -macalg sha512",
        "-keypbe AES-192-CBC -certpbe NONE -macalg sha384",
        "-keypbe NONE -certpbe NONE",
    ] {
        shop.openssl(&format!("{EXPORT} {scheme} -passout pass:sécret"));
        assert_is_alice(&shop, &shop.key_store("store", "sécret"));
        let refusal = refusal(&shop.key_store("store", "a guess"));
        assert!(refusal.contains("password is wrong") && !refusal.contains("a guess"), "{refusal}");
    }
    shop.openssl(&format!("{EXPORT} -passout pass:"));
    assert_is_alice(&shop, &shop.key_store("store", ""));
}

#[test]
fn a_key_in_pkcs12_may_have_a_password_of_its_own() {
    let shop = workshop();
    shop.openssl(&format!("{EXPORT} -certpbe NONE -nomac -passout pass:for-the-key"));
    let store = shop.key_store("store", "for-the-store");
    assert!(refusal(&store).contains("ssl.key.password"));
    assert_is_alice(&shop, &with(store, [("ssl.key.password", "for-the-key")]));
}

#[test]
fn a_key_store_that_serves_as_trust_store_does_not_trust_its_issuers() {
    let shop = workshop();
    shop.issue("bob", "/CN=bob", Some("ca"), "");
    let bob = holding(&shop.chain(&["bob"]));
    shop.openssl(&format!("{EXPORT} -passout pass:secret"));
    assert!(admit(&holding(&shop.chain(&["alice"])), &shop.trust_store("store", "secret")).is_ok());
    assert!(admit(&bob, &shop.trust_store("store", "secret")).is_err());
    shop.openssl("pkcs12 -export -nokeys -in ca.crt -out store -passout pass:secret");
    assert!(admit(&bob, &shop.trust_store("store", "secret")).is_ok());
    assert!(refusal(&shop.key_store("store", "secret")).contains("no private key"));
}

#[test]
fn pem_keys_open_in_each_form_from_a_file_or_from_one_line() {
    let shop = workshop();
    for conversion in [
        "ec",
        "ec -no_public",
        "pkcs8 -topk8",
        "pkcs8 -topk8 -v1 PBE-SHA1-3DES",
        "pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1",
        "pkcs8 -topk8 -v2 aes128 -v2prf hmacWithSHA512",
    ] {
        shop.openssl(&format!("{conversion} -in alice.key -out converted -passout pass:secret"));
        let issued = Issued { key_pem: shop.read("converted"), ..shop.chain(&["alice", "middle"]) };
        shop.write("store", format!("Bag Attributes\r\n{}\r\n{}", issued.chain_pem, issued.key_pem));
        let line = Issued { key_pem: issued.key_pem.replace('\n', " "), chain_pem: issued.chain_pem.replace('\n', "") };
        for keys in [shop.key_store("store", ""), holding(&line)] {
            assert_is_alice(&shop, &with(keys.clone(), [("ssl.key.password", "secret")]));
            if conversion.starts_with("pkcs8") {
                assert!(refusal(&keys).contains("Set ssl.key.password"));
                assert!(refusal(&with(keys, [("ssl.key.password", "a guess")])).contains("is wrong"));
            }
        }
    }
}

#[test]
fn each_kind_of_key_signs_or_is_refused_by_name() {
    let shop = workshop();
    let make = |kind: &str| {
        shop.openssl(&format!("req -new -newkey {kind} -nodes -subj /CN=alice -keyout alice.key -out alice.csr"));
        shop.sign("alice", Some("ca"), "");
        holding(&shop.chain(&["alice"]))
    };
    for kind in ["ed25519", "ec -pkeyopt ec_paramgen_curve:P-384", "rsa:2048"] {
        assert_is_alice(&shop, &make(kind));
    }
    shop.openssl("rsa -traditional -in alice.key -out alice.key");
    assert_is_alice(&shop, &holding(&shop.chain(&["alice"])));
    for kind in ["rsa:1024", "ec -pkeyopt ec_paramgen_curve:P-521"] {
        assert!(refusal(&make(kind)).contains("2048 to 4096"));
    }
}

#[test]
fn a_key_must_be_its_certificates() {
    let shop = workshop();
    shop.openssl("ec -no_public -in ca.key -out bare.key");
    for key in ["ca.key", "bare.key"] {
        let refusal = refusal(&holding(&Issued { key_pem: shop.read(key), ..shop.chain(&["alice"]) }));
        assert!(refusal.starts_with("ssl.keystore.key") && refusal.contains("CN=alice"), "{refusal}");
    }
}

#[test]
fn a_store_that_is_cut_short_or_damaged_is_an_error() {
    let shop = workshop();
    shop.openssl("pkcs12 -export -in alice.crt -inkey alice.key -out store -passout pass:a -iter 1 -certpbe NONE");
    assert_survives_damage(&shop, "store", "a");
    let whole = shop.read("alice.key") + &shop.read("alice.crt") + &shop.read("middle.crt");
    shop.write("store", &whole[..whole.len() - 40]);
    assert!(refusal(&shop.key_store("store", "")).contains("no END line"));
}

/// With no password there is no check of the whole file, so the damage reaches the parser.
pub fn assert_survives_damage(shop: &Workshop, name: &str, password: &str) {
    let whole = fs::read(shop.path(name)).unwrap();
    let unchecked = with(shop.key_store("damaged", ""), [("ssl.key.password", password)]);
    for at in 0..whole.len() {
        shop.write("damaged", &whole[..at]);
        refusal(&unchecked);
        let mut bytes = whole.clone();
        bytes[at] ^= 0x81;
        shop.write("damaged", bytes);
        if let Err(error) = Server::new(&unchecked) {
            assert!(error.problem.contains("damaged\": "), "{error}");
        }
    }
}
