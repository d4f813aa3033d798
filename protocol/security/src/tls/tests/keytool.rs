//! The files that keytool writes. They take a JDK: `cargo test --workspace --lib -- --ignored keytool`.

use super::stores::assert_survives_damage;
use super::*;

fn keytool(shop: &Workshop, arguments: &str) {
    let program = std::env::var("JAVA_HOME").map_or("keytool".to_owned(), |home| format!("{home}/bin/keytool"));
    shop.run(&program, &format!("-J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt {arguments}"));
}

#[test]
#[ignore = "needs keytool"]
fn jks_has_two_passwords_and_needs_neither_to_be_trusted() {
    let shop = Workshop::new();
    keytool(
        &shop,
        "-genkeypair -keyalg EC -dname CN=alice -storetype JKS -keystore a -storepass sécret -keypass другой",
    );
    let store = shop.key_store("a", "sécret");
    assert!(refusal(&store).contains("ssl.key.password"));
    assert!(refusal(&shop.key_store("a", "a guess")).contains("store's password is wrong"));
    let keys = with(store, [("ssl.key.password", "другой")]);
    assert_eq!(admit(&keys, &shop.trust_store("a", "")).unwrap(), "CN=alice");
    assert_survives_damage(&shop, "a", "другой");
}

#[test]
#[ignore = "needs keytool"]
fn a_signed_key_and_its_root_are_read_in_each_format() {
    let shop = Workshop::new();
    shop.issue("middle", "/CN=middle", Some("ca"), "basicConstraints=CA:TRUE");
    let formats = [("jks", "-storetype JKS"), ("new", ""), ("old", "-J-Dkeystore.pkcs12.legacy")];
    for ((name, format), algorithm) in formats.into_iter().zip(["RSA -keysize 2048", "EC", "Ed25519"]) {
        let store = format!("{format} -keystore {name} -storepass secret -keypass secret");
        keytool(&shop, &format!("-genkeypair -keyalg {algorithm} -dname CN=alice {store}"));
        keytool(&shop, &format!("-certreq -file alice.csr {store}"));
        shop.sign("alice", Some("middle"), "");
        shop.write("reply", ["alice.crt", "middle.crt", "ca.crt"].map(|name| shop.read(name)).concat());
        keytool(&shop, &format!("-importcert -alias root -file ca.crt {store}"));
        keytool(&shop, &format!("-importcert -file reply {store}"));

        assert_eq!(admit(&shop.key_store(name, "secret"), &trusting(&shop.read("ca.crt"))).unwrap(), "CN=alice");
        assert_eq!(admit(&holding(&shop.chain(&["middle"])), &shop.trust_store(name, "secret")).unwrap(), "CN=middle");
    }
}
