//! A node stays up, and keeps what it had, through requests of every API that decode but make little sense.
//!
//! `BOBBIN_SEED` is the first seed and `BOBBIN_SEEDS` their number. Each has a node of its own.

use std::time::Duration;

use bobbin_client::Connection;
use bobbin_fuzz::{Api, Oddities};
use bobbin_tests::Node;
use bobbin_tests::records::{consume_all, produce};

const ROUNDS: usize = 20;
/// A request may rightly be parked, or have no answer. It is then left behind with its connection.
const ANSWER_WITHIN: Duration = Duration::from_millis(30);

const SETTINGS: &[(&str, &str)] = &[
    ("num.shards", "2"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("offsets.topic.num.partitions", "2"),
    ("transaction.state.log.num.partitions", "2"),
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "100"),
    ("log.cleaner.backoff.ms", "100"),
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
];

fn send_oddities(node: &mut Node, mut oddities: Oddities, seed: u64) {
    let (mut rng, mut connection) = (fastrand::Rng::with_seed(seed), None::<Connection>);
    let mut apis: Vec<_> = Api::all().collect();
    for _ in 0..ROUNDS {
        rng.shuffle(&mut apis);
        for api in &apis {
            assert!(node.is_running(), "the node has ended:\n{}", node.log());
            let version = rng.i16(api.key.versions());
            let mut open = connection.take().unwrap_or_else(|| node.connect());
            open.set_timeout(ANSWER_WITHIN);
            if let Ok(response) = open.send_raw(&api.request(&mut oddities, version)).and_then(|()| open.receive_raw())
            {
                assert_eq!(api.learn(&mut oddities, response, version), Ok(()), "{} version {version}", api.key);
                connection = Some(open);
            }
        }
    }
}

#[test]
fn no_request_that_decodes_harms_a_node() {
    for seed in bobbin_fuzz::seeds() {
        println!("BOBBIN_SEED={seed}");
        let mut node = Node::start(SETTINGS);
        let kept = node.create_topic(1, &[("retention.ms", "-1")]);
        produce(&mut node.connect(), &kept, 0, &["kept"]);
        send_oddities(&mut node, Oddities::new(seed).sparing(kept.id), seed);
        assert_eq!(consume_all(&mut node.connect(), &kept, 0).len(), 1);
        assert!(!node.log().contains("panicked"), "{}", node.log());
        // What the requests have stored must be fit to be read back.
        node.kill();
        node.restart(&[]);
        assert_eq!(consume_all(&mut node.connect(), &kept, 0).len(), 1);
    }
}
