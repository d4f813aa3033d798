//! Listeners' own settings, the ways between nodes, and secrets.

use bobbin_security::Protocol;
use bobbin_security::sasl::Mechanism;

use super::*;

const TWO_LISTENERS: &str = "listeners=A://:1,B_2://:2\nlistener.security.protocol.map=A:SSL,B_2:SASL_SSL\n\
                             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256\n";
const BROKER: &str = "process.roles=broker\ncontroller.quorum.voters=2@c:1\ncontroller.listener.names=C\n";
const PROVIDERS: &str = "config.providers=file,dir,env\n\
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n\
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n";

fn loaded(lines: &[&str], environment: &[(&str, &str)]) -> Loaded {
    load_with(&format!("{MINIMAL}{}", lines.concat()), environment, &[]).unwrap()
}

fn listener<'a>(settings: &'a BrokerSettings, name: &str) -> ListenerSettings<'a> {
    settings.open_listeners().find(|listener| listener.name() == name).unwrap()
}

fn tls(settings: &BrokerSettings, name: &str, key: &str) -> Option<String> {
    listener(settings, name).tls().unwrap().get(key).map(str::to_owned)
}

#[test]
fn the_longest_prefix_wins() {
    let lines = "connections.max.reauth.ms=1\nlistener.name.b_2.connections.max.reauth.ms=2\n\
                 ssl.key.password=all\nlistener.name.a.ssl.key.password=\nlistener.name.a.max.connections=7";
    let variable = ("KAFKA_LISTENER_NAME_B__2_SCRAM___SHA___256_CONNECTIONS_MAX_REAUTH_MS", "3");
    let Loaded { settings, warnings } = loaded(&[TWO_LISTENERS, lines], &[variable]);
    assert_eq!(warnings, [""; 0]);
    let (a, b) = (listener(&settings, "A"), listener(&settings, "B_2"));
    let views = [a, b.for_mechanism(Mechanism::Plain), b.for_mechanism(Mechanism::ScramSha256)];
    assert_eq!(views.map(|view| view.get(&keys::CONNECTIONS_MAX_REAUTH_MS)), [1, 2, 3]);
    assert_eq!(["A", "B_2"].map(|name| tls(&settings, name, "ssl.key.password").unwrap()), ["", "all"]);
    assert_eq!(["A", "B_2"].map(|name| settings.for_listener(name, &keys::MAX_CONNECTIONS)), [7, i32::MAX]);
}

#[test]
fn what_kafka_ignores_without_a_prefix_is_ignored_with_a_warning() {
    let lines = "ssl.client.auth=required\nsasl.jaas.config=x\nlistener.name.A.ssl.keystore.type=PEM";
    let Loaded { settings, warnings } = loaded(&[TWO_LISTENERS, lines], &[]);
    assert_eq!(["A", "B_2"].map(|name| tls(&settings, name, "ssl.client.auth")), [Some("required".to_owned()), None]);
    assert!(
        listener(&settings, "B_2").for_mechanism(Mechanism::Plain).sasl().unwrap().get("sasl.jaas.config").is_none()
    );
    assert_says(&warnings[0], &["these settings: listener.name.A.ssl.keystore.type, sasl.jaas.config."]);
}

#[test]
fn protections_that_nothing_uses_get_a_warning() {
    assert_says(&warnings("ssl.client.auth=required")[0], &["no listener", "ssl.client.auth"]);
    assert_says(&warnings("super.users=\"User:a\"")[0], &["line 4", "the quotes are part"]);
    assert_says(&warnings("super.users=User:a")[0], &["ACLs are off"]);
    assert_says(&warnings("listener.name.plaintext.num.partitions=2")[0], &["no effect", "all listeners share"]);
}

#[test]
fn a_lacking_mechanism_is_named() {
    assert_says(&refusal("listeners=SASL_SSL://:1"), &["sasl.enabled.mechanisms", "GSSAPI, Kafka's default"]);
    let own = refusal(&format!("listener.name.b_2.sasl.enabled.mechanisms=PLAIN,AWS_MSK_IAM\n{TWO_LISTENERS}"));
    assert_says(&own, &["line 4", "listener.name.b_2.sasl.enabled.mechanisms", "AWS_MSK_IAM"]);
}

#[test]
fn a_broker_knows_how_to_reach_each_kind_of_node() {
    let lines = "listeners=SSL://:1\nlistener.security.protocol.map=SSL:SSL,C:SASL_PLAINTEXT\n\
                 security.inter.broker.protocol=SSL\n";
    let settings = loaded(&[BROKER, lines, "sasl.mechanism.controller.protocol=PLAIN"], &[]).settings;
    let way = |to_controller| {
        let route = settings.route(to_controller).unwrap();
        (route.listener.name(), route.listener.protocol(), route.mechanism().unwrap())
    };
    assert_eq!(way(true), ("C", Protocol::SaslPlaintext, Some(Mechanism::Plain)));
    assert_eq!(way(false), ("SSL", Protocol::Ssl, None));
    assert_says(&refusal(&[BROKER, lines].concat()), &["sasl.mechanism.controller.protocol", "GSSAPI"]);
}

#[test]
fn ways_between_nodes_that_cannot_work_are_refused() {
    let sasl = "listeners=B://:1\nlistener.security.protocol.map=B:SASL_SSL,C:SSL\ninter.broker.listener.name=B\n\
                sasl.enabled.mechanisms=PLAIN\n";
    for (lines, more, why) in [
        (sasl, "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512", "does not offer SCRAM-SHA-512"),
        (sasl, "security.inter.broker.protocol=SSL", "inter.broker.listener.name is set too"),
        ("listeners=SSL://:1\n", "security.inter.broker.protocol=SSL", "C has no protocol"),
    ] {
        assert_says(&refusal(&[BROKER, lines, more].concat()), &[why]);
    }
}

#[test]
fn lists_of_users_and_of_hosts_are_read_or_refused() {
    let lines = "super.users=User:CN=a,O=b; User:c;\nmax.connections.per.ip.overrides=h:1, [::1]:2,::2:3";
    let settings = loaded(&[lines], &[]).settings;
    assert_eq!(settings.super_users(), ["User:CN=a,O=b", "User:c"]);
    assert_eq!(settings.connection_overrides(), [("h".into(), 1), ("::1".into(), 2), ("::2".into(), 3)]);
    for line in ["super.users=admin", "max.connections.per.ip.overrides=h", "max.connections.per.ip=0"] {
        assert_says(&refusal(line), &["line 4", line.split('=').next().unwrap()]);
    }
}

#[test]
fn providers_fill_in_values_and_store_secrets_follow_their_files() {
    let dir = tempfile::tempdir().unwrap();
    let at = dir.path().display();
    fs::write(dir.path().join("values"), "count=3\nrack=${env:ZONE}").unwrap();
    fs::write(dir.path().join("password"), "first\n").unwrap();
    let lines = format!(
        "num.partitions=${{file:{at}/values:count}}\nssl.key.password=${{dir:{at}:password}}\n\
         broker.rack=${{env:ZONE}}-${{dir:{at}:password}}-${{other:x}}-${{file:{at}/values:rack}}"
    );
    let Loaded { settings, warnings } = loaded(&[TWO_LISTENERS, PROVIDERS, &lines], &[("ZONE", "north")]);
    assert_eq!(warnings, [""; 0]);
    assert_eq!(settings.get(&keys::NUM_PARTITIONS), 3);
    assert_eq!(settings.get(&keys::BROKER_RACK).unwrap(), "north-first-${other:x}-${env:ZONE}");
    assert_eq!(tls(&settings, "A", "ssl.key.password").unwrap(), "first");
    fs::write(dir.path().join("password"), "second").unwrap();
    assert_eq!(tls(&settings, "A", "ssl.key.password").unwrap(), "second");
}

#[test]
fn a_provider_that_cannot_answer_stops_the_start_and_shows_no_secret() {
    let dir = tempfile::tempdir().unwrap();
    let (at, inside) = (dir.path().display(), dir.path().join("in"));
    fs::create_dir(&inside).unwrap();
    for file in [dir.path().join("outside"), inside.join("file")] {
        fs::write(file, "key=hunter2").unwrap();
    }
    std::os::unix::fs::symlink("../outside", inside.join("link")).unwrap();
    let limits = format!(
        "config.providers.file.param.allowed.paths={at}/in\nconfig.providers.dir.param.allowed.paths={at}/in\n\
         config.providers.env.param.allowlist.pattern=OPEN"
    );
    for (reference, why) in [
        (format!("file:{at}/in/file:key"), "Not a number"),
        (format!("file:{at}/in/file:other"), "no property \"other\""),
        (format!("file:{at}/in/../outside:key"), "allowed.paths"),
        (format!("file:{at}/in/link:key"), "allowed.paths"),
        (format!("file:{at}/in:key"), "not a regular file"),
        (format!("dir:{at}/in:../outside"), "not the name of a file"),
        ("env:OPEN_NOT".to_owned(), "allowlist.pattern"),
    ] {
        let text = format!("{MINIMAL}num.partitions=${{{reference}}}\n{PROVIDERS}{limits}");
        let said = load_with(&text, &[("OPEN_NOT", "hunter2")], &[]).unwrap_err().to_string();
        assert_says(&said, &["line 4", why]);
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert_says(&refusal("config.providers.v.class=a.Vault\nconfig.providers=v"), &["line 4", "Java plug-ins"]);
}

#[test]
fn a_client_cannot_read_through_a_provider() {
    let settings = loaded(&[TWO_LISTENERS, PROVIDERS], &[("SECRET", "hunter2")]).settings;
    for key in ["config.providers", "config.providers.x.class"] {
        assert_says(&validate_dynamic(&settings, &map(&[(key, "x")])).unwrap_err().to_string(), &["only at start"]);
    }
    let own = map(&[
        ("listener.name.a.ssl.key.password", "${env:SECRET}"),
        ("listener.name.a.ssl.keystore.certificate.chain", "MIIB${env:SECRET}"),
        ("listener.name.a.ssl.keystore.location", "${env:SECRET}"),
    ]);
    assert_eq!(validate_dynamic(&settings, &own), Ok(()));
    let settings = settings.with_dynamic(&own, &BTreeMap::new());
    let tls = listener(&settings, "A").tls().unwrap();
    let resolved = tls.iter().filter(|(_, value)| value.contains("hunter2"));
    assert_eq!(resolved.map(|(key, _)| key).collect::<Vec<_>>(), ["ssl.key.password"]);
    assert!(!format!("{:?}", describe_broker(&settings)).contains("hunter2"));
}

#[test]
fn the_text_of_a_clients_reference_never_becomes_a_password() {
    let settings = loaded(&[TWO_LISTENERS, PROVIDERS], &[("SECRET", "hunter2")]).settings;
    let key = "listener.name.b_2.plain.sasl.jaas.config";
    let jaas = |text| {
        let settings = settings.with_dynamic(&map(&[(key, text)]), &BTreeMap::new());
        let sasl = listener(&settings, "B_2").for_mechanism(Mechanism::Plain).sasl();
        sasl.map(|sasl| sasl.get("sasl.jaas.config").unwrap().to_owned()).map_err(|error| error.to_string())
    };
    for text in ["${env:SECRET}", r#"user_a="${" user_b="${env:SECRET}";"#] {
        assert_says(&jaas(text).unwrap_err(), &[key, "refer to a provider"]);
    }
    assert_eq!(jaas(r#"user_a="${odd:one}";"#).unwrap(), r#"user_a="${odd:one}";"#);
}

#[test]
fn a_node_that_relies_on_revocation_does_not_start() {
    let option = |value| format!("-Xmx1g -Dcom.sun.net.ssl.checkRevocation={value}");
    let start = |lines, value| load_with(&format!("{MINIMAL}{lines}"), &[("KAFKA_OPTS", &option(value))], &[]);
    assert_says(&start(TWO_LISTENERS, "true").unwrap_err().to_string(), &["KAFKA_OPTS", "checkRevocation"]);
    assert!(start(TWO_LISTENERS, "false").is_ok() && start("", "true").is_ok());
}

#[test]
fn the_images_file_name_outranks_a_location_in_either_order() {
    let (name, location) = (("KAFKA_SSL_TRUSTSTORE_FILENAME", "a.jks"), ("KAFKA_SSL_TRUSTSTORE_LOCATION", "/b.jks"));
    for variables in [[name, location], [location, name]] {
        let settings = loaded(&[TWO_LISTENERS], &variables).settings;
        assert_eq!(tls(&settings, "A", "ssl.truststore.location").unwrap(), "/etc/kafka/secrets/a.jks");
    }
}

#[test]
fn dynamic_security_settings_follow_kafkas_rules() {
    let settings = loaded(&[TWO_LISTENERS], &[]).settings;
    for (key, why) in [
        ("ssl.keystore.location", "only per-listener using the listener prefix: [ssl.keystore.location]"),
        ("listener.name.b_2.oauthbearer.sasl.oauthbearer.jwks.endpoint.url", "Cannot update these configs dynamically"),
        ("super.users", "Cannot update these configs dynamically"),
        ("listener.name.a.message.max.bytes", "no effect"),
    ] {
        assert_says(&validate_dynamic(&settings, &map(&[(key, "1")])).unwrap_err().to_string(), &[why]);
    }
    assert!(validate_cluster_wide(&map(&[("listener.name.a.ssl.keystore.location", "x")])).is_err());
    assert_eq!(validate_cluster_wide(&map(&[("listener.name.a.max.connections", "1")])), Ok(()));
}

#[test]
fn a_listeners_setting_is_described_above_the_nodes() {
    let lines = "max.connections=9\nlistener.name.a.max.connections=8\nlistener.name.a.ssl.key.password=hunter2";
    let key = "listener.name.a.max.connections";
    let settings = loaded(&[TWO_LISTENERS, lines], &[]).settings.with_dynamic(&map(&[(key, "7")]), &BTreeMap::new());
    let described = describe_broker(&settings);
    let find = |name| described.iter().find(|setting| setting.name == name).unwrap();
    let values: Vec<_> = find(key).synonyms.iter().map(|synonym| synonym.value.as_deref().unwrap()).collect();
    assert_eq!((find(key).source, values), (Source::DynamicBroker, vec!["7", "8", "9", "2147483647"]));
    assert!(find("listener.name.a.ssl.key.password").sensitive && !format!("{described:?}").contains("hunter2"));
}

#[test]
fn the_jvms_own_stores_are_named_as_ignored() {
    let options = "-Djavax.net.ssl.trustStore=/a.jks -Djavax.net.ssl.trustStorePassword=hunter2";
    let said = loaded(&[TWO_LISTENERS], &[("KAFKA_OPTS", options)]).warnings.concat();
    assert_says(&said, &["-Djavax.net.ssl.trustStore has no effect", "ssl.truststore.location"]);
    assert!(!said.contains("hunter2") && !said.contains("keyStore"), "{said}");
}

#[test]
fn advertised_listeners_in_the_environment_imply_listeners_unless_those_are_set() {
    let advertised = ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://kafka:29092, SSL://[::1]:9093");
    let bound = |lines, variables: &[_]| {
        let listeners = loaded(&[lines], variables).settings.listeners();
        listeners.iter().map(|it| format!("{} {}", it.host, it.port)).collect::<Vec<_>>()
    };
    assert_eq!(bound("", &[advertised]), ["0.0.0.0 29092", ":: 9093"]);
    assert_eq!(bound("", &[advertised, ("KAFKA_LISTENERS", "")]), ["0.0.0.0 29092", ":: 9093"]);
    assert_eq!(bound("", &[advertised, ("KAFKA_LISTENERS", "PLAINTEXT://a:1,SSL://b:2")]), ["a 1", "b 2"]);
    assert_eq!(bound("listeners=PLAINTEXT://a:1,SSL://b:2", &[advertised]), ["a 1", "b 2"]);
    assert_eq!(bound("advertised.listeners=PLAINTEXT://kafka:29092", &[]), bound("", &[]));
}

#[test]
fn no_listener_of_a_lone_node_stands_in_for_the_one_between_brokers() {
    let lone = "listeners=A://:1,C://:2\nlistener.security.protocol.map=A:PLAINTEXT,C:PLAINTEXT\n\
                controller.listener.names=C\n";
    let joinable = format!("{lone}controller.quorum.voters=1@localhost:2\n");
    for name in ["", "inter.broker.listener.name=TYPO"] {
        assert_says(&refusal(&format!("{joinable}{name}")), &["inter.broker.listener.name", "must name a listener"]);
        assert_ne!(loaded(&[lone, name], &[]).settings.inter_broker_listener(), "A");
    }
    assert_eq!(loaded(&[&joinable, "inter.broker.listener.name=a"], &[]).settings.inter_broker_listener(), "A");
}
