//! The limit on a node's partitions.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::CreateTopicsRequest;
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_tests::Node;

#[test]
fn a_topic_that_does_not_fit_is_refused_by_the_name_of_the_limit() {
    let node = Node::start(&[("max.partitions.per.node", "3")]);
    let topic = |(name, num_partitions): (&'static str, i32)| CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor: 1,
        ..Default::default()
    };
    let topics = [("two", 2), ("two-more", 2), ("one", 1)].map(topic).to_vec();
    let results = node.connect().call(&CreateTopicsRequest { topics, ..Default::default() }, 7).unwrap().topics;
    let codes: Vec<_> = results.iter().map(|result| result.error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::POLICY_VIOLATION, ErrorCode::NONE]);
    let message = results[1].error_message.as_deref().unwrap();
    assert!(message.starts_with("Broker 1 would have 4 partitions, and max.partitions.per.node is 3."), "{message}");
}
