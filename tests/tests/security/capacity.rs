//! The limits on a node's partitions, and on those of a request.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_protocol::messages::list_offsets_request::ListOffsetsTopic;
use bobbin_protocol::messages::{CreateTopicsRequest, ListOffsetsRequest};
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

#[test]
fn a_very_long_name_may_stand_over_only_few_partitions() {
    let node = Node::start(&[]);
    let is_answered = |name_bytes, partitions| {
        let topic =
            ListOffsetsTopic { name: "t".repeat(name_bytes).into(), partitions: vec![Default::default(); partitions] };
        node.connect().call(&ListOffsetsRequest { topics: vec![topic], ..Default::default() }, 7).is_ok()
    };
    assert!(is_answered(10, 8001) && is_answered(32_000, 10));
    assert!(!is_answered(32_000, 8001));
    node.await_log("too many elements");
}
