//! The broker that the tests of one binary share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::OnceLock;
use std::{env, panic};

use bobbin_client::Connection;

use crate::node::Node;
use crate::topic::{self, TestTopic};

static TARGET: OnceLock<Target> = OnceLock::new();

/// A Bobbin with two shards, or the one-node broker at `BOBBIN_TEST_BOOTSTRAP=host:port`.
///
/// That broker is taken to be Kafka, unless `BOBBIN_TEST_BROKER=bobbin`. It must run with
/// the short delays and intervals that `docs/testing.md` lists. Tests run in parallel, so each uses topics and groups
/// of its own: see [`crate::unique_name`].
pub struct Target {
    address: SocketAddr,
    is_kafka: bool,
    node: Option<Node>,
}

impl Target {
    pub fn get() -> &'static Self {
        TARGET.get_or_init(|| match env::var("BOBBIN_TEST_BOOTSTRAP") {
            Ok(bootstrap) => Self::running_at(&bootstrap),
            Err(_) => Self::start(),
        })
    }

    fn running_at(bootstrap: &str) -> Self {
        let address = bootstrap.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
        let address = address.unwrap_or_else(|| panic!("BOBBIN_TEST_BOOTSTRAP must be host:port, not {bootstrap:?}"));
        Self { address, is_kafka: env::var("BOBBIN_TEST_BROKER").as_deref() != Ok("bobbin"), node: None }
    }

    fn start() -> Self {
        let node = Node::start(&[]);
        // A static is never dropped, so the node cannot show its log that way.
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            report_panic(info);
            if let Some(node) = TARGET.get().and_then(|target| target.node.as_ref()) {
                node.show_log();
            }
        }));
        Self { address: node.address(), is_kafka: false, node: Some(node) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// For the few assertions on which Bobbin differs on purpose.
    pub fn is_kafka(&self) -> bool {
        self.is_kafka
    }

    pub fn connect(&self) -> Connection {
        topic::connect(self.address)
    }

    /// Makes a topic with a name of its own, and returns once it takes produces.
    pub fn create_topic(&self, partitions: i32, configs: &[(&str, &str)]) -> TestTopic {
        topic::create(&mut self.connect(), partitions, configs)
    }
}
