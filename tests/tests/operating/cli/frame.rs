use std::fs::{self, File};

use bobbin_security::{Properties, Protocol};
use bobbin_tests::{Node, secure};
use serde_json::Value;

use super::{Cli, Ran};

#[test]
fn the_exit_code_tells_a_mistake_from_a_refusal() {
    let cli = Cli::shared();
    cli.run("topic list -b localhost").fails(2, "HOST:PORT");
    cli.run("topic list --command-config /no/such/file").fails(2, "/no/such/file: cannot read it");
    cli.run("topic list --timeout 5").fails(2, "30s");
    cli.run("topic alter orders").fails(2, "--partitions");
    let error: Value = cli.run("topic describe no-such-topic --json").fails(1, "").stderr.parse().unwrap();
    assert_eq!(error["code"], "UNKNOWN_TOPIC_OR_PARTITION");
    let full = File::options().write(true).open("/dev/full").unwrap();
    Ran::of(cli.command("topic list").stdout(full).spawn().unwrap()).fails(1, "cannot write the output");
}

#[test]
fn a_properties_file_gives_the_address_tls_and_the_login() {
    let node = Node::builder().secured(Protocol::SaslSsl).start();
    let (cli, folder) = (Cli(node.address()), tempfile::tempdir().unwrap());
    let run = |properties: &Properties| {
        let lines = properties.iter().map(|(key, value)| format!("{key}={}\n", value.replace('\n', "\\n")));
        let file = folder.path().join("client.properties");
        fs::write(&file, lines.collect::<String>() + &format!("bootstrap.servers={}", cli.0)).unwrap();
        let mut command = cli.command("topic list --json --command-config");
        Ran::of(command.arg(file).env_remove("BOBBIN_BOOTSTRAP_SERVER").spawn().unwrap())
    };
    let right = secure::client(Protocol::SaslSsl, secure::USERS[0]);
    assert_eq!(run(&right).text(), "[]\n");

    let mut wrong = right.clone();
    secure::set_login(&mut wrong, "PLAIN", secure::USERS[0], "guess");
    assert!(!run(&wrong).fails(3, "SASL_AUTHENTICATION_FAILED").stderr.contains("guess"));
    cli.run("topic list").fails(3, "--command-config");
    wrong.set("security.protocol", "TLS");
    run(&wrong).fails(2, "client.properties: security.protocol");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Cli::shared().run(&format!("completions {shell}")).text();
        assert!(["reset", "if-not-exists", "command-config"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
