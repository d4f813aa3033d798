//! Whole logins with passwords, from settings to principal.

use std::time::SystemTime;

use proptest::prelude::*;

use super::*;
use crate::Properties;

/// It has all that SCRAM must escape.
const USER: &str = "al,i=ce=2C é";
const PASSWORD: &str = "hunter2 ü";
const WITH_PASSWORDS: [Mechanism; 3] = [Mechanism::Plain, Mechanism::ScramSha256, Mechanism::ScramSha512];

pub(super) fn with_entry(mechanism: Mechanism, options: &str) -> Properties {
    [(jaas::KEY, format!("{} required {options};", mechanism.login_module()))].into_iter().collect()
}

/// The server's last step.
pub(super) fn log_in(client: &Client, server: &Server, scram: &dyn Fn(&str) -> Option<ScramCredential>) -> Step {
    let (mut client, mut server) = (client.begin(), server.begin());
    let mut challenge = Vec::new();
    loop {
        let step = server.step(&client.step(&challenge).unwrap().unwrap(), SystemTime::now(), scram);
        match &step {
            Step::Challenge(next) => challenge.clone_from(next),
            Step::Done { reply, .. } => {
                assert_eq!(client.step(reply), Ok(None));
                return step;
            }
            Step::Failed { .. } => return step,
        }
    }
}

fn server(mechanism: Mechanism) -> Server {
    Server::new(mechanism, &with_entry(mechanism, &format!(r#""user_{USER}"="{PASSWORD}" user_open="""#)), None)
        .unwrap()
}

fn log_in_as(mechanism: Mechanism, user: &str, password: &str) -> Step {
    let settings = with_entry(mechanism, &format!(r#"username="{user}" password="{password}""#));
    let stored = mechanism.scram().map(|hash| ScramCredential::from_password(hash, PASSWORD, b"salt".to_vec(), 4096));
    let find = |name: &str| stored.clone().filter(|_| name == USER);
    log_in(&Client::new(mechanism, &settings, None).unwrap(), &server(mechanism), &find)
}

#[test]
fn the_right_password_gives_the_principal() {
    for mechanism in WITH_PASSWORDS {
        let step = log_in_as(mechanism, USER, PASSWORD);
        assert!(matches!(&step, Step::Done { principal, expires: None, .. } if principal.name() == USER), "{step:?}");
    }
}

#[test]
fn only_the_log_tells_a_wrong_password_from_an_unknown_user() {
    for mechanism in WITH_PASSWORDS {
        let outcomes = [log_in_as(mechanism, USER, "hunter3"), log_in_as(mechanism, r"eve\nforged", PASSWORD)];
        let [Step::Failed { for_client: told, for_log: wrong }, Step::Failed { for_client, for_log }] = outcomes else {
            panic!("{outcomes:?}")
        };
        assert_eq!(told, for_client);
        assert_eq!(wrong, format!("wrong password for user {USER:?}"));
        assert_eq!(for_log, r#"unknown user "eve\nforged""#);
    }
}

#[test]
fn plain_refuses_in_kafkas_words() {
    let cases = [
        ("alice".to_owned(), "expected 3 tokens, got 1"),
        ("\0a\0b\0c\0d".to_owned(), "expected 3 tokens, got 4"),
        ("\0\0secret".to_owned(), "username not specified"),
        ("\0open\0".to_owned(), "password not specified"),
        (format!("admin\0{USER}\0{PASSWORD}"), "different from username"),
    ];
    for (message, expected) in cases {
        let step = server(Mechanism::Plain).begin().step(message.as_bytes(), SystemTime::now(), &|_| None);
        assert!(matches!(&step, Step::Failed { for_client, .. } if for_client.ends_with(expected)), "{step:?}");
    }
}

#[test]
fn an_exchange_gives_no_second_try() {
    let mut exchange = server(Mechanism::Plain).begin();
    for password in ["guess", PASSWORD] {
        let step = exchange.step(format!("\0{USER}\0{password}").as_bytes(), SystemTime::now(), &|_| None);
        assert!(matches!(step, Step::Failed { .. }));
    }
}

#[test]
fn the_setting_goes_before_the_file() {
    let text = format!("KafkaServer {{ {} required username=file password=p; }};", Mechanism::Plain.login_module());
    let file = jaas::File::parse(&text, &Properties::default()).unwrap();
    let user = |settings| {
        Client::new(Mechanism::ScramSha256, &settings, file.server("A")).unwrap().password().unwrap().0.to_owned()
    };
    assert_eq!(user(Properties::default()), "file");
    assert_eq!(user(with_entry(Mechanism::ScramSha256, "username=setting password=p")), "setting");
}

#[test]
fn a_missing_entry_is_named() {
    let errors = [
        Server::new(Mechanism::Plain, &Properties::default(), None).err(),
        Client::new(Mechanism::Plain, &with_entry(Mechanism::Plain, "username=a"), None).err(),
    ];
    assert!(errors.iter().all(|error| error.as_ref().is_some_and(|error| error.problem.contains("PlainLoginModule"))));
}

proptest! {
    #[test]
    fn scrambled_messages_let_nobody_in(
        messages in ["(n,,n=a,r=|n,a=|,r=|=2C|[a,=é\0]){0,8}", "(c=biws|,r=|,p=|[a,=é]){0,8}"],
    ) {
        let stored = ScramCredential { salt: vec![1], stored_key: vec![], server_key: vec![], iterations: 4096 };
        for mechanism in WITH_PASSWORDS {
            let mut exchange = server(mechanism).begin();
            for message in &messages {
                let step = exchange.step(message.as_bytes(), SystemTime::now(), &|_| Some(stored.clone()));
                prop_assert!(!matches!(step, Step::Done { .. }), "{step:?}");
            }
        }
    }
}
