//! Compares the codec with the `kafka-protocol` crate, at every version that both have.
//!
//! That crate follows an older Kafka and has no records of internal topics. `java_oracle` covers the rest.

mod samples;

use std::fmt::Debug;

use bobbin_protocol::{Reader, Request, Writer, frame, messages};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};
use samples::value::Value;
use samples::{Sampler, codec};

const SEEDS: u64 = 24;

/// Fields of versions that `kafka-protocol` lacks.
const NEWER_FIELDS: &[(&str, &[&str])] = &[
    ("AddRaftVoterRequest", &["ackwhencommitted"]),
    ("ApiVersionsRequest", &["clusterid", "nodeid"]),
    ("DeleteGroupsResponse", &["errormessage"]),
    ("DescribeLogDirsResponse", &["iscordoned"]),
    ("TxnOffsetCommitRequest", &["topicid"]),
    ("TxnOffsetCommitResponse", &["topicid"]),
    ("WriteTxnMarkersRequest", &["transactionversion"]),
];

fn compare<T: Message + Decodable + Encodable + Debug>(name: &str) {
    let subject = samples::subjects().into_iter().find(|subject| subject.name == name).unwrap();
    let newer = NEWER_FIELDS.iter().find(|(message, _)| *message == name).map_or(&[][..], |(_, fields)| fields);
    let versions = T::VERSIONS.min.max(*subject.versions.start())..=T::VERSIONS.max.min(*subject.versions.end());
    assert!(!versions.is_empty());
    for (version, seed) in versions.flat_map(|version| (0..SEEDS).map(move |seed| (version, seed))) {
        let case = format!("{name} version {version}, seed {seed}");
        let (ours, bytes) = (subject.sample)(&mut Sampler::new(seed, version));
        let mut rest = bytes.clone();
        let decoded = T::decode(&mut rest, version).expect(&case);
        assert_eq!(rest.len(), 0, "{case}");

        let mut text = format!("{decoded:?}");
        if name == "TxnOffsetCommitRequest" {
            // Kafka has since renamed the field.
            text = text.replace("generation_id:", "generation_id_or_member_epoch:");
        }
        let fields = Value::parse(&text).without(&|field| field == "unknowntaggedfields");
        assert_eq!(ours.without(&|field| newer.contains(&field)), fields, "{case}");
        assert_eq!(bytes, encode(&decoded, version), "{case}");
    }
}

fn compare_headers<R: Request, T: HeaderVersion, U: HeaderVersion>() {
    for version in R::VERSIONS {
        let header = theirs::RequestHeader::default()
            .with_request_api_key(R::KEY.0)
            .with_request_api_version(version)
            .with_correlation_id(77)
            .with_client_id(Some("me".into()));
        let expected = [encode(&header, T::header_version(version)), body(&R::default(), version)].concat();
        assert_eq!(framed(|writer| frame::write_request(writer, 77, Some("me"), version, &R::default())), expected);

        let header = header.with_unknown_tagged_field(9, "skipped".into());
        let header = if R::KEY.is_flexible(version) { header } else { header.with_unknown_tagged_fields([].into()) };
        let mut reader = Reader::new(encode(&header, T::header_version(version)));
        let ours = frame::RequestHeader { api_key: R::KEY, version, correlation_id: 77, client_id: Some("me".into()) };
        assert_eq!((frame::RequestHeader::decode(&mut reader), reader.remaining()), (Ok(ours), 0));

        let (header, response) = (theirs::ResponseHeader::default().with_correlation_id(77), R::Response::default());
        let expected = [encode(&header, U::header_version(version)), body(&response, version)].concat();
        assert_eq!(framed(|writer| frame::write_response::<R>(writer, 77, version, &response)), expected);

        let mut reader = Reader::new(expected.into());
        assert_eq!((frame::read_response::<R>(&mut reader, version).unwrap().0, reader.remaining()), (77, 0));
    }
}

fn encode(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

fn body(message: &impl bobbin_protocol::Message, version: i16) -> Bytes {
    let mut writer = Writer::default();
    message.encode(&mut writer, version);
    writer.into_bytes()
}

/// What follows the size, which must be right.
fn framed(write: impl FnOnce(&mut Writer)) -> Bytes {
    let mut writer = Writer::default();
    write(&mut writer);
    let mut bytes = writer.into_bytes();
    assert_eq!(bytes.get_u32() as usize, bytes.len());
    bytes
}

macro_rules! apis {
    ($($test:ident: $request:ident, $response:ident;)*) => {
        $(#[test]
        fn $test() {
            compare::<theirs::$request>(stringify!($request));
            compare::<theirs::$response>(stringify!($response));
            compare_headers::<messages::$request, theirs::$request, theirs::$response>();
        })*

        #[test]
        fn every_generated_request_is_listed() {
            let generated = samples::subjects().into_iter().map(|subject| subject.name);
            let requests: Vec<_> = generated.filter(|name| name.ends_with("Request")).collect();
            assert_eq!(requests, [$(stringify!($request)),*]);
        }
    };
}

apis! {
    add_offsets_to_txn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse;
    add_partitions_to_txn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse;
    add_raft_voter: AddRaftVoterRequest, AddRaftVoterResponse;
    alter_client_quotas: AlterClientQuotasRequest, AlterClientQuotasResponse;
    alter_configs: AlterConfigsRequest, AlterConfigsResponse;
    alter_partition_reassignments: AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse;
    alter_replica_log_dirs: AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse;
    alter_user_scram_credentials: AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse;
    api_versions: ApiVersionsRequest, ApiVersionsResponse;
    consumer_group_describe: ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse;
    consumer_group_heartbeat: ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse;
    create_acls: CreateAclsRequest, CreateAclsResponse;
    create_partitions: CreatePartitionsRequest, CreatePartitionsResponse;
    create_topics: CreateTopicsRequest, CreateTopicsResponse;
    delete_acls: DeleteAclsRequest, DeleteAclsResponse;
    delete_groups: DeleteGroupsRequest, DeleteGroupsResponse;
    delete_records: DeleteRecordsRequest, DeleteRecordsResponse;
    delete_topics: DeleteTopicsRequest, DeleteTopicsResponse;
    describe_acls: DescribeAclsRequest, DescribeAclsResponse;
    describe_client_quotas: DescribeClientQuotasRequest, DescribeClientQuotasResponse;
    describe_cluster: DescribeClusterRequest, DescribeClusterResponse;
    describe_configs: DescribeConfigsRequest, DescribeConfigsResponse;
    describe_groups: DescribeGroupsRequest, DescribeGroupsResponse;
    describe_log_dirs: DescribeLogDirsRequest, DescribeLogDirsResponse;
    describe_producers: DescribeProducersRequest, DescribeProducersResponse;
    describe_quorum: DescribeQuorumRequest, DescribeQuorumResponse;
    describe_topic_partitions: DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse;
    describe_transactions: DescribeTransactionsRequest, DescribeTransactionsResponse;
    describe_user_scram_credentials: DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse;
    elect_leaders: ElectLeadersRequest, ElectLeadersResponse;
    end_txn: EndTxnRequest, EndTxnResponse;
    fetch: FetchRequest, FetchResponse;
    find_coordinator: FindCoordinatorRequest, FindCoordinatorResponse;
    heartbeat: HeartbeatRequest, HeartbeatResponse;
    incremental_alter_configs: IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse;
    init_producer_id: InitProducerIdRequest, InitProducerIdResponse;
    join_group: JoinGroupRequest, JoinGroupResponse;
    leave_group: LeaveGroupRequest, LeaveGroupResponse;
    list_config_resources: ListConfigResourcesRequest, ListConfigResourcesResponse;
    list_groups: ListGroupsRequest, ListGroupsResponse;
    list_offsets: ListOffsetsRequest, ListOffsetsResponse;
    list_partition_reassignments: ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse;
    list_transactions: ListTransactionsRequest, ListTransactionsResponse;
    metadata: MetadataRequest, MetadataResponse;
    offset_commit: OffsetCommitRequest, OffsetCommitResponse;
    offset_delete: OffsetDeleteRequest, OffsetDeleteResponse;
    offset_fetch: OffsetFetchRequest, OffsetFetchResponse;
    offset_for_leader_epoch: OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse;
    produce: ProduceRequest, ProduceResponse;
    remove_raft_voter: RemoveRaftVoterRequest, RemoveRaftVoterResponse;
    sasl_authenticate: SaslAuthenticateRequest, SaslAuthenticateResponse;
    sasl_handshake: SaslHandshakeRequest, SaslHandshakeResponse;
    sync_group: SyncGroupRequest, SyncGroupResponse;
    txn_offset_commit: TxnOffsetCommitRequest, TxnOffsetCommitResponse;
    unregister_broker: UnregisterBrokerRequest, UnregisterBrokerResponse;
    write_txn_markers: WriteTxnMarkersRequest, WriteTxnMarkersResponse;
}

#[test]
fn consumer_protocol() {
    compare::<theirs::ConsumerProtocolSubscription>("ConsumerProtocolSubscription");
    compare::<theirs::ConsumerProtocolAssignment>("ConsumerProtocolAssignment");
}
