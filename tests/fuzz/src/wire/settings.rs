//! The text that configures a node, a topic or a group: files, variables, values, JAAS, and the patterns among them.
//!
//! ```text
//! input = reader: u8 | parts
//! ```

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bobbin_coordinator::Pattern;
use bobbin_protocol::Uuid;
use bobbin_security::sasl::{self, Mechanism, jaas};
use bobbin_security::{Properties, tls};
use bobbin_settings::{self as settings, BrokerSettings, Described, Edit, GroupSettings, Sources, TopicSettings};

use crate::Target;
use crate::input::{Input, join};

pub const TARGET: Target = Target {
    name: "settings",
    run,
    seeds,
    max_input_bytes: 2 << 10,
    // A short regular expression may compile to the library's limit of 10 MiB.
    base_memory_bytes: 96 << 20,
    mutations: 400,
};

const READERS: [fn(Input); 7] = [file, variables, overrides, edits, logins, mapping_rules, small_values];

static DEFAULTS: LazyLock<BrokerSettings> = LazyLock::new(|| BrokerSettings::from_pairs(&[]).expect("the defaults"));

type Texts = BTreeMap<String, String>;

fn run(input: &[u8]) {
    let mut input = Input(input);
    input.pick(&READERS)(input);
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn pair(part: &[u8]) -> (String, String) {
    let text = text(part);
    let (key, value) = text.split_once('=').unwrap_or((&text, ""));
    (key.to_owned(), value.to_owned())
}

/// Whether settings with this in them might have a node read a file that they name.
fn names_files(text: &str) -> bool {
    ["fileconfigprovider", "directoryconfigprovider", "credentials"].iter().any(|it| text.to_lowercase().contains(it))
}

fn file(input: Input) {
    let Ok(properties) = settings::parse_properties(input.0) else { return };
    if !properties.iter().any(|property| names_files(&property.value)) {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, input.0).expect("room for a small file");
        load(Sources { file: Some(file.path().to_owned()), ..Sources::default() });
    }
}

fn variables(input: Input) {
    if !names_files(&text(input.0)) {
        load(Sources { environment: input.parts().map(pair).collect(), ..Sources::default() });
    }
}

fn overrides(input: Input) {
    if !names_files(&text(input.0)) {
        load(Sources { overrides: input.parts().map(text).collect(), ..Sources::default() });
    }
}

fn load(sources: Sources) {
    match settings::load(sources) {
        Ok(loaded) => {
            loaded.warnings.iter().for_each(|warning| assert_is_one_line(warning));
            read_all(&loaded.settings);
        }
        Err(error) => assert_is_one_line(&error.to_string()),
    }
}

fn assert_is_one_line(message: &str) {
    assert!(!message.contains(['\n', '\r']), "this would be several lines of the log: {message:?}");
}

/// What has loaded must serve every reader.
fn read_all(node: &BrokerSettings) {
    _ = (node.node_id(), node.is_alone(), node.controllers(), node.controller_address(), node.inter_broker_listener());
    _ = (node.log_dirs(), node.metadata_log_dir(), node.super_users(), node.connection_overrides(), node.durability());
    _ = (node.admin_listener(), node.cluster_id(), TopicSettings::resolve(node, &Texts::new()));
    _ = [false, true].map(|to_controller| node.route(to_controller).map(|route| route.mechanism()));
    for listener in node.open_listeners() {
        _ = (listener.tls(), listener.mechanisms(), Mechanism::ALL.map(|it| listener.for_mechanism(it).sasl()));
    }
    _ = (settings::describe_broker(node), settings::describe_topic(node, &Texts::new()));
}

/// What a client may send: each part is an operation and `key=value`.
fn edits(input: Input) {
    let (mut topic, mut group, mut broker) = (Texts::new(), Texts::new(), Texts::new());
    for mut part in input.parts().map(Input) {
        let (operation, (name, value)) = (part.byte(), pair(part.0));
        let edit = [Edit::Set, Edit::Append, Edit::Subtract, |_| Edit::Delete][usize::from(operation % 4)](value);
        _ = settings::edit_topic(&mut topic, &name, &edit);
        _ = settings::edit_group(&mut group, &name, &edit);
        _ = settings::edit_broker(&mut broker, &name, &edit);
    }
    if settings::validate_topic(&topic).is_ok() {
        _ = (TopicSettings::resolve(&DEFAULTS, &topic), settings::describe_topic(&DEFAULTS, &topic));
    }
    if settings::validate_group(&DEFAULTS, &group).is_ok() {
        _ = (GroupSettings::parse(&group), settings::describe_group(&DEFAULTS, &group));
    }
    if settings::validate_dynamic(&DEFAULTS, &broker).is_ok() {
        _ = settings::validate_cluster_wide(&broker);
        read_all(&DEFAULTS.with_dynamic(&broker, &Texts::new()));
    }
}

/// The same text as a JAAS file and as `sasl.jaas.config`.
fn logins(input: Input) {
    let file = jaas::File::parse(&text(input.0), &Properties::from_iter([("user", "alice")]));
    let file = file.inspect_err(|error| assert!(error.starts_with("line "), "{error}")).unwrap_or_default();
    for settings in [Properties::default(), Properties::from_iter([("sasl.jaas.config", text(input.0))])] {
        _ = sasl::Server::new(Mechanism::Plain, &settings, file.server("inside"));
        _ = sasl::Client::new(Mechanism::ScramSha256, &settings, file.client());
    }
}

fn mapping_rules(mut input: Input) {
    let rules = Properties::from_iter([("ssl.principal.mapping.rules", text(input.part()))]);
    _ = tls::fuzzing::user(&rules, &text(input.part()));
}

fn small_values(mut input: Input) {
    let value = text(input.part());
    _ = Pattern::new(&value).map(|pattern| pattern.matches(&text(input.part())));
    if let Ok(id) = value.parse::<Uuid>() {
        assert_eq!(id.to_string(), value);
    }
    if let Ok(address) = settings::Address::parse(&value) {
        assert_eq!(settings::Address::parse(&address.to_string()), Ok(address));
    }
}

const SECURE_NODE: &str = "process.roles=broker,controller
node.id=1
controller.quorum.voters=1@a:9093,2@[::1]:9093,3@c:9093
listeners=INSIDE://:9092,OUT://0.0.0.0:9094,CONTROLLER://a:9093
advertised.listeners=INSIDE://a:9092,OUT://b:9094
listener.security.protocol.map=INSIDE:SASL_PLAINTEXT,OUT:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=INSIDE
controller.listener.names=CONTROLLER
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.out.ssl.keystore.location=store
listener.name.inside.plain.sasl.jaas.config=${env:LOGIN}
config.providers=env
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
super.users=User:a;User:CN=b,O=c
max.connections.per.ip.overrides=127.0.0.1:5,[::1]:6";

fn seeds() -> Vec<Vec<u8>> {
    let module = Mechanism::Plain.login_module();
    let entry = format!(r#"{module} required username="${{user}}" password='\101\t' user_a=b; // why"#);
    let lines: Vec<_> = SECURE_NODE.lines().filter(|line| !line.contains('$')).collect();
    let variable = |(key, value): (String, String)| format!("KAFKA_{}={value}", key.to_uppercase().replace('.', "_"));
    let mut variables: Vec<_> = SECURE_NODE.lines().map(|line| variable(pair(line.as_bytes()))).collect();
    variables.extend(["LOGIN=a".to_owned(), "KAFKA_OPTS=-Djava.security.auth.login.config=file:a -Db='c'".to_owned()]);
    let mut seeds = vec![
        join(&[0], &[lines.join("\n") + "\n# note\r\nlog.dirs : a,\\\n  \\u00e9"]),
        join(&[0], &[lines.join("\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()]),
        join(&[1], &variables),
        join(&[1], &["KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://a:9092", "CLUSTER_ID=a"]),
        join(&[2], &lines),
        join(&[3], &["\0cleanup.policy=compact", "\x01cleanup.policy=delete", "\x02cleanup.policy=compact"]),
        join(&[3], &["\0leader.replication.throttled.replicas=0:1,1:2"]),
        join(&[4], &[&entry]),
        join(&[4], &[format!("inside.KafkaServer {{ {entry}\n}}; /* a */ KafkaClient {{ {entry}\n}};")]),
        join(&[5], &[r"RULE:^CN=(?<n>\w+),OU=(.*)$/${n}@$2\$/L, RULE:(.*)/$1/U,DEFAULT", "CN=Alice,OU=b"]),
        join(&[6], &[r"(?i)^a[^\d[:alpha:]-]{1,3}\Qa.\E(?P<n>b|\x{41})*?\pN$", "a.a.b1"]),
        join(&[6], &[Uuid([7; 16]).to_string()]),
        join(&[6], &["[::1]:9092"]),
    ];
    let (none, line) = (Texts::new(), |it: Described| format!("{}={}", it.name, it.value.unwrap_or("1".to_owned())));
    let (topic, group) = (settings::describe_topic(&DEFAULTS, &none), settings::describe_group(&DEFAULTS, &none));
    let (fixed, dynamic): (Vec<_>, Vec<_>) =
        settings::describe_broker(&DEFAULTS).into_iter().partition(|setting| setting.read_only);
    seeds.extend(fixed.into_iter().map(|setting| join(&[2], &[line(setting)])));
    seeds.extend([dynamic, topic, group].concat().into_iter().map(|setting| join(&[3, 0], &[line(setting)])));
    seeds
}
