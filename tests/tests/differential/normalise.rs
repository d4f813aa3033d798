//! Everything in which two answers may differ and still count as equal.

use bobbin_protocol::{ErrorCode, Uuid};
use bobbin_tests::records::now_ms;

use crate::broker::Broker;
use crate::requests::OFFSETS_TOPIC;
use crate::value::Value;

/// What is needed to read one broker's answer.
pub struct Context<'a> {
    pub broker: &'a Broker,
    /// In the order that the topics were made.
    pub topic_ids: &'a [Uuid],
    pub step_starts_ms: &'a [i64],
    pub recompresses: bool,
}

struct Rule {
    /// The words in docs/compatibility.md that allow it.
    documented: &'static str,
    /// Each is `field` or `Struct.field`.
    fields: &'static [&'static str],
    apply: fn(&mut Value, &Context),
}

const OWN_VALUES: &str = "Ids, ports, paths, disk space and clock times";

/// A field's rules apply in this order, after those of the fields inside it.
const RULES: &[Rule] = &[
    Rule { documented: OWN_VALUES, fields: &["topic_id"], apply: numbered_topic },
    Rule { documented: OWN_VALUES, fields: &["port", "cluster_id", "log_dir"], apply: own_identity },
    Rule { documented: OWN_VALUES, fields: &["InitProducerIdResponse.producer_id"], apply: any_amount },
    Rule { documented: OWN_VALUES, fields: &["producer_id"], apply: numbered_producer },
    Rule { documented: OWN_VALUES, fields: &["total_bytes", "usable_bytes"], apply: any_amount },
    Rule {
        documented: OWN_VALUES,
        fields: &[
            "log_append_time_ms",
            "timestamp",
            "base_timestamp",
            "max_timestamp",
            "last_timestamp",
            "transaction_start_time_ms",
        ],
        apply: step_of_clock_time,
    },
    Rule {
        documented: "Words error messages and the documentation of settings in its own way",
        fields: &["error_message", "batch_index_error_message", "documentation"],
        apply: any_text,
    },
    Rule {
        documented: "Words error messages and the documentation of settings in its own way",
        fields: &["AlterPartitionReassignmentsResponse.error_message", "ReassignablePartitionResponse.error_message"],
        apply: |message, _| *message = Value::atom("any"),
    },
    Rule {
        documented: "Compresses to other bytes",
        fields: &["partition_size", "size_bytes"],
        apply: |size, context| {
            if context.recompresses {
                any_amount(size, context);
            }
        },
    },
    Rule {
        documented: "Batches the records of `__consumer_offsets` in its own way",
        fields: &["DescribeLogDirsResult.topics"],
        apply: any_size_of_internal_topics,
    },
    Rule {
        documented: "Gives a message and the log start offset with more of its refusals",
        fields: &["partition_responses"],
        apply: code_alone_of_refusal,
    },
    Rule {
        documented: "Lists only the aborted transactions that overlap the records",
        fields: &["FetchableTopicResponse.partitions"],
        apply: no_aborts_past_records,
    },
    Rule {
        documented: "Marks no marker as having log-append time",
        fields: &["BatchHeader.attributes"],
        apply: marker_of_either_time,
    },
    Rule {
        documented: "Beside no records, lists aborted transactions as null or as empty",
        fields: &["FetchableTopicResponse.partitions"],
        apply: no_aborts_without_records,
    },
    Rule {
        documented: "Answers a topic that is named with no partitions with an empty entry",
        fields: &[
            "ProduceResponse.responses",
            "ListOffsetsResponse.topics",
            "OffsetCommitResponse.topics",
            "DeleteRecordsResponse.topics",
            "TxnOffsetCommitResponse.topics",
            "results_by_topic_v3_and_below",
        ],
        apply: without_empty_topics,
    },
    Rule { documented: "puts unknown partitions last", fields: &["FetchResponse.responses"], apply: one_entry_a_topic },
    Rule {
        documented: "Lists topics, partitions, groups and settings in the request's order, or by name",
        fields: &[
            "responses",
            "results",
            "configs",
            "config_resources",
            "replica_election_results",
            "active_producers",
            "partition_responses",
            "ListGroupsResponse.groups",
            "DescribeGroupsResponse.groups",
            "MetadataResponse.topics",
            "CreateTopicsResponse.topics",
            "ListOffsetsResponse.topics",
            "DeleteRecordsResponse.topics",
            "OffsetCommitResponse.topics",
            "OffsetFetchResponse.topics",
            "OffsetFetchResponseGroup.topics",
            "DescribeLogDirsResult.topics",
            "partitions",
            "results_by_topic_v3_and_below",
            "results_by_partition",
            "aborted_transactions",
            "TxnOffsetCommitResponse.topics",
            "TransactionState.topics",
            "unknown_state_filters",
        ],
        apply: |list, _| list.items().sort(),
    },
];

pub fn normalise(answer: &mut Value, context: &Context) {
    answer.visit(&mut |owner, name, value| {
        let names_it = |field: &&str| *field == name || field.split_once('.') == Some((owner, name));
        RULES.iter().filter(|rule| rule.fields.iter().any(names_it)).for_each(|rule| (rule.apply)(value, context));
    });
}

fn numbered_topic(id: &mut Value, context: &Context) {
    match context.topic_ids.iter().position(|own| *id == Value::of(own)) {
        Some(number) => *id = Value::atom(format_args!("the id of topic {number}")),
        None if *id != Value::of(&Uuid::ZERO) => *id = Value::atom("no topic's id"),
        None => {}
    }
}

fn numbered_producer(id: &mut Value, context: &Context) {
    if let Some(number) = context.broker.producers.iter().position(|own| id.number() == Some(own.id)) {
        *id = Value::atom(format_args!("the id of producer {number}"));
    }
}

fn code_alone_of_refusal(partitions: &mut Value, _: &Context) {
    for partition in partitions.items() {
        if *partition.field("error_code") != Value::of(&ErrorCode::NONE) {
            *partition.field("error_message") = Value::atom("any");
            *partition.field("log_start_offset") = Value::atom("any");
        }
    }
}

fn no_aborts_past_records(partitions: &mut Value, _: &Context) {
    for partition in partitions.items() {
        let last = partition.field("records").items().last_mut().and_then(|batch| {
            let header = batch.field("header");
            let base_offset = header.field("base_offset").to_string();
            let base_offset: i64 = base_offset.strip_prefix("Offset(")?.strip_suffix(')')?.parse().ok()?;
            Some(base_offset + header.field("last_offset_delta").number()?)
        });
        if let Value::List(aborted) = partition.field("aborted_transactions") {
            aborted.retain_mut(|it| it.field("first_offset").number() <= last);
        }
    }
}

fn marker_of_either_time(attributes: &mut Value, _: &Context) {
    const MARKER: i64 = 0x30;
    const LOG_APPEND_TIME: i64 = 0x08;
    if attributes.number() == Some(MARKER | LOG_APPEND_TIME) {
        *attributes = Value::of(&MARKER);
    }
}

fn no_aborts_without_records(partitions: &mut Value, _: &Context) {
    let empty = Value::List(Vec::new());
    for partition in partitions.items() {
        if *partition.field("records") == empty && *partition.field("aborted_transactions") == empty {
            *partition.field("aborted_transactions") = Value::atom("None");
        }
    }
}

/// A topic's partitions are its last field.
fn without_empty_topics(topics: &mut Value, _: &Context) {
    let Value::List(topics) = topics else { return };
    let is_empty = |(_, partitions): &(String, Value)| *partitions == Value::List(Vec::new());
    topics.retain(|topic| !matches!(topic, Value::Struct(_, fields) if fields.last().is_some_and(is_empty)));
}

fn own_identity(value: &mut Value, Context { broker, .. }: &Context) {
    if [Value::of(&broker.address.port()), Value::of(&broker.cluster_id), Value::of(&broker.log_dir)].contains(value) {
        *value = Value::atom("its own");
    }
}

fn any_amount(value: &mut Value, _: &Context) {
    if value.number().is_some_and(|number| number >= 0) {
        *value = Value::atom("zero or more");
    }
}

/// The times that the test puts in records are far from the present.
fn step_of_clock_time(time: &mut Value, context: &Context) {
    let Some(time_ms) = time.number().filter(|&time_ms| time_ms <= now_ms()) else { return };
    if let Some(step) = context.step_starts_ms.iter().rposition(|&start_ms| start_ms <= time_ms) {
        *time = Value::atom(format_args!("the time of step {step}"));
    }
}

/// Null, empty and neither stay three different things.
fn any_text(text: &mut Value, _: &Context) {
    if ![Value::atom("None"), Value::of(&"")].contains(text) {
        *text = Value::atom("some text");
    }
}

fn any_size_of_internal_topics(topics: &mut Value, context: &Context) {
    for topic in topics.items() {
        if [OFFSETS_TOPIC, "__transaction_state"].iter().any(|name| *topic.field("name") == Value::of(name)) {
            topic.field("partitions").items().iter_mut().for_each(|it| any_amount(it.field("partition_size"), context));
        }
    }
}

fn one_entry_a_topic(topics: &mut Value, _: &Context) {
    let name = |topic: &mut Value| (topic.field("topic").clone(), topic.field("topic_id").clone());
    let mut merged: Vec<Value> = Vec::new();
    for topic in topics.items() {
        let Some(at) = merged.iter_mut().position(|earlier| name(earlier) == name(topic)) else {
            merged.push(topic.clone());
            continue;
        };
        let mut partitions = [merged[at].field("partitions").items(), topic.field("partitions").items()].concat();
        partitions.sort();
        *merged[at].field("partitions") = Value::List(partitions);
    }
    *topics = Value::List(merged);
}

#[test]
fn every_rule_is_documented() {
    let page = include_str!("../../../docs/compatibility.md");
    for Rule { documented, .. } in RULES {
        assert!(page.contains(documented), "docs/compatibility.md does not say {documented:?}");
    }
}
