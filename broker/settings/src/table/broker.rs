//! The broker settings that code reads, each under a typed key. `security` and `unsupported` hold the rest.

use super::def::*;

/// The one class that Kafka comes with. Bobbin cannot load another.
const REPLICA_SELECTORS: &[&str] = &["org.apache.kafka.common.replica.RackAwareReplicaSelector"];

/// Kafka takes its own two by name or by class.
const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];

table! {
    from row 0;
    Status::InEffect => {
        NODE_ID: i32 = int("node.id").at_least(0),
            "This node's number in the cluster.";
        BROKER_ID: i32 = int("broker.id").or("-1"),
            "Another name for node.id.";
        BROKER_RACK: Option<String> = string("broker.rack"),
            "This node's rack. A partition's replicas are spread over racks.";
        PROCESS_ROLES: Option<Vec<String>> = list("process.roles").one_of(&["broker", "controller"]),
            "What this node does. By default, both.";
        CONTROLLER_QUORUM_VOTERS: Vec<String> = list("controller.quorum.voters").or(""),
            "The controllers that found the cluster, and where to find them, as id@host:port.";
        CONTROLLER_QUORUM_BOOTSTRAP_SERVERS: Vec<String> = list("controller.quorum.bootstrap.servers").or(""),
            "The same as host:port, where controller.quorum.voters is not set.";
        CONTROLLER_QUORUM_AUTO_JOIN_ENABLE: bool = boolean("controller.quorum.auto.join.enable").or("false"),
            "Whether a new controller becomes a voter by itself, once it has caught up.";
        CONTROLLER_QUORUM_FETCH_TIMEOUT_MS: i32 = int("controller.quorum.fetch.timeout.ms").or("2000").at_least(0),
            "How long the active controller may be silent before another stands for election.";
        CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS: i32 = int("controller.quorum.election.timeout.ms").or("1000")
            .at_least(0),
            "How long an election may go undecided before the next.";
        CONTROLLER_QUORUM_ELECTION_BACKOFF_MAX_MS: i32 = int("controller.quorum.election.backoff.max.ms").or("1000")
            .at_least(0),
            "The most random delay before an election.";
        CONTROLLER_QUORUM_REQUEST_TIMEOUT_MS: i32 = int("controller.quorum.request.timeout.ms").or("2000").at_least(0),
            "How long a controller has to answer another node.";
        CONTROLLER_QUORUM_RETRY_BACKOFF_MS: i32 = int("controller.quorum.retry.backoff.ms").or("20").at_least(0),
            "The pause before another attempt to reach a controller.";
        BROKER_HEARTBEAT_INTERVAL_MS: i32 = int("broker.heartbeat.interval.ms").or("2000").at_least(1),
            "The longest time between a node's heartbeats to the active controller.";
        BROKER_SESSION_TIMEOUT_MS: i32 = int("broker.session.timeout.ms").or("9000").at_least(1),
            "A broker that is silent for this long is fenced. One whose process is gone is fenced at once.";
        INITIAL_BROKER_REGISTRATION_TIMEOUT_MS: i32 = int("initial.broker.registration.timeout.ms").or("60000"),
            "How long a starting broker waits for a controller before it gives up.";
        CONTROLLED_SHUTDOWN_ENABLE: bool = boolean("controlled.shutdown.enable").or("true"),
            "Whether a broker hands its partitions to other leaders before it stops.";
        AUTO_LEADER_REBALANCE_ENABLE: bool = boolean("auto.leader.rebalance.enable").or("true"),
            "Whether leadership returns to each partition's preferred replica by itself.";
        LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS: i64 = long("leader.imbalance.check.interval.seconds").or("300")
            .at_least(1),
            "How often it does.";
        UNCLEAN_LEADER_ELECTION_ENABLE: bool = boolean("unclean.leader.election.enable").or("false").dynamic(),
            "Default for a topic's unclean.leader.election.enable.";
        MIN_INSYNC_REPLICAS: i32 = int("min.insync.replicas").or("1").at_least(1).dynamic(),
            "Default for a topic's min.insync.replicas. A new cluster stores it as its dynamic default.";
        REPLICA_LAG_TIME_MAX_MS: i64 = long("replica.lag.time.max.ms").or("30000").at_least(1),
            "A follower that has not caught up for this long leaves the in-sync set.";
        REPLICA_SELECTOR_CLASS: Option<String> = string("replica.selector.class").one_of(REPLICA_SELECTORS),
            "Set it to send each consumer to an in-sync replica in its own client.rack.";
        LEADER_REPLICATION_THROTTLED_RATE: i64 = long("leader.replication.throttled.rate").or(NEVER).at_least(0)
            .dynamic().internal(),
            "Bytes a second that the node sends to throttled replicas that are catching up.";
        FOLLOWER_REPLICATION_THROTTLED_RATE: i64 = long("follower.replication.throttled.rate").or(NEVER).at_least(0)
            .dynamic().internal(),
            "Bytes a second that the node's throttled replicas receive while they catch up.";
        INTER_BROKER_LISTENER_NAME: Option<String> = string("inter.broker.listener.name"),
            "The listener that other brokers replicate to. By default, security.inter.broker.protocol.";
        CONTROLLER_LISTENER_NAMES: Option<Vec<String>> = list("controller.listener.names"),
            "The listeners that are for controllers, not for clients.";
        LISTENERS: Vec<String> = list("listeners").or("PLAINTEXT://:9092").dynamic(),
            "Where to accept connections, as NAME://host:port. No host means every address.";
        ADVERTISED_LISTENERS: Option<Vec<String>> = list("advertised.listeners"),
            "The address that clients are given for each listener, if not the one it listens on.";
        LISTENER_SECURITY_PROTOCOL_MAP: String = string("listener.security.protocol.map")
            .or("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT").dynamic(),
            "Each listener's protocol, as NAME:PROTOCOL. A protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.";
        LOG_DIRS: Option<Vec<String>> = list("log.dirs"),
            "The folders that hold records, one for each disk.";
        LOG_DIR: Vec<String> = list("log.dir").or("/tmp/kafka-logs"),
            "The folders that hold records, where log.dirs is not set.";
        METADATA_LOG_DIR: Option<String> = string("metadata.log.dir"),
            "The folder that holds cluster metadata, if not the first of log.dirs.";
        SOCKET_LISTEN_BACKLOG_SIZE: i32 = int("socket.listen.backlog.size").or("50").at_least(1),
            "How many connections may wait to be accepted. A listener that other nodes use has room for 1024 more.";
        SOCKET_RECEIVE_BUFFER_BYTES: i32 = int("socket.receive.buffer.bytes").or("102400"),
            "Each client socket's receive buffer; -1 leaves it to the kernel.";
        SOCKET_SEND_BUFFER_BYTES: i32 = int("socket.send.buffer.bytes").or("102400"),
            "Each client socket's send buffer; -1 leaves it to the kernel.";
        SOCKET_REQUEST_MAX_BYTES: i32 = int("socket.request.max.bytes").or("104857600").at_least(1),
            "A larger request closes its connection.";
        QUEUED_MAX_REQUEST_BYTES: i64 = long("queued.max.request.bytes").or("-1"),
            "Memory for requests not yet answered; -1 takes a share of memory.bytes.";
        CONNECTIONS_MAX_IDLE_MS: i64 = long("connections.max.idle.ms").or("600000"),
            "A connection that is silent for this long is closed.";
        AUTO_CREATE_TOPICS_ENABLE: bool = boolean("auto.create.topics.enable").or("true"),
            "Whether asking for a missing topic's metadata may create it.";
        DELETE_TOPIC_ENABLE: bool = boolean("delete.topic.enable").or("true"),
            "Whether topics may be deleted.";
        NUM_PARTITIONS: i32 = int("num.partitions").or("1").at_least(1),
            "Partitions in a topic whose creator gives no count.";
        DEFAULT_REPLICATION_FACTOR: i32 = int("default.replication.factor").or("1"),
            "Replicas of a topic whose creator gives no count.";
        MESSAGE_MAX_BYTES: i32 = int("message.max.bytes").or("1048588").at_least(0).dynamic(),
            "Default for a topic's max.message.bytes.";
        MAX_DECOMPRESSED_MESSAGE_BYTES: i32 = int("max.decompressed.message.bytes").or("2147483639")
            .between(1, 2_147_483_639).dynamic(),
            "Default for a topic's max.decompressed.message.bytes.";
        LOG_MESSAGE_TIMESTAMP_TYPE: String = string("log.message.timestamp.type").or("CreateTime")
            .one_of(&["CreateTime", "LogAppendTime"]).dynamic(),
            "Default for a topic's message.timestamp.type.";
        LOG_MESSAGE_TIMESTAMP_BEFORE_MAX_MS: i64 = long("log.message.timestamp.before.max.ms").or(NEVER).at_least(0)
            .dynamic(),
            "Default for a topic's message.timestamp.before.max.ms.";
        LOG_MESSAGE_TIMESTAMP_AFTER_MAX_MS: i64 = long("log.message.timestamp.after.max.ms").or("3600000").at_least(0)
            .dynamic(),
            "Default for a topic's message.timestamp.after.max.ms.";
        COMPRESSION_TYPE: String = string("compression.type").or("producer").one_of(CODECS).dynamic(),
            "Default for a topic's compression.type.";
        COMPRESSION_GZIP_LEVEL: i32 = int("compression.gzip.level").or("-1").rule(Rule::GzipLevel).dynamic(),
            "Default for a topic's compression.gzip.level.";
        COMPRESSION_LZ4_LEVEL: i32 = int("compression.lz4.level").or("9").between(1, 17).dynamic(),
            "Default for a topic's compression.lz4.level.";
        COMPRESSION_ZSTD_LEVEL: i32 = int("compression.zstd.level").or("3").between(-131_072, 22).dynamic(),
            "Default for a topic's compression.zstd.level.";
        LOG_SEGMENT_BYTES: i32 = int("log.segment.bytes").or("1073741824").at_least(1_048_576).dynamic(),
            "Default for a topic's segment.bytes.";
        LOG_ROLL_MS: Option<i64> = long("log.roll.ms").dynamic(),
            "Default for a topic's segment.ms.";
        LOG_ROLL_HOURS: i32 = int("log.roll.hours").or("168").at_least(1),
            "The same in hours, where log.roll.ms is not set.";
        LOG_ROLL_JITTER_MS: Option<i64> = long("log.roll.jitter.ms").dynamic(),
            "Default for a topic's segment.jitter.ms.";
        LOG_ROLL_JITTER_HOURS: i32 = int("log.roll.jitter.hours").or("0").at_least(0),
            "The same in hours, where log.roll.jitter.ms is not set.";
        LOG_INDEX_INTERVAL_BYTES: i32 = int("log.index.interval.bytes").or("4096").at_least(0).dynamic(),
            "Default for a topic's index.interval.bytes.";
        LOG_INDEX_SIZE_MAX_BYTES: i32 = int("log.index.size.max.bytes").or("10485760").at_least(4).dynamic(),
            "Default for a topic's segment.index.bytes.";
        LOG_FLUSH_INTERVAL_MESSAGES: i64 = long("log.flush.interval.messages").or(NEVER).at_least(1).dynamic(),
            "Default for a topic's flush.messages.";
        LOG_FLUSH_INTERVAL_MS: Option<i64> = long("log.flush.interval.ms").dynamic(),
            "Default for a topic's flush.ms.";
        LOG_FLUSH_SCHEDULER_INTERVAL_MS: i64 = long("log.flush.scheduler.interval.ms").or(NEVER),
            "Default for a topic's flush.ms, where log.flush.interval.ms is not set.";
        LOG_CLEANUP_POLICY: Vec<String> = list("log.cleanup.policy").or("delete").one_of(&["compact", "delete"])
            .dynamic(),
            "Default for a topic's cleanup.policy.";
        LOG_RETENTION_MS: Option<i64> = long("log.retention.ms").dynamic(),
            "Default for a topic's retention.ms.";
        LOG_RETENTION_MINUTES: Option<i32> = int("log.retention.minutes"),
            "The same in minutes, where log.retention.ms is not set.";
        LOG_RETENTION_HOURS: i32 = int("log.retention.hours").or("168"),
            "The same in hours, where neither of the other two is set.";
        LOG_RETENTION_BYTES: i64 = long("log.retention.bytes").or("-1").dynamic(),
            "Default for a topic's retention.bytes.";
        LOG_RETENTION_CHECK_INTERVAL_MS: i64 = long("log.retention.check.interval.ms").or("300000").at_least(1),
            "How often to look for segments past their retention.";
        LOG_INITIAL_TASK_DELAY_MS: i64 = long("log.initial.task.delay.ms").or("30000").at_least(0).internal(),
            "How long after the start retention first looks.";
        LOG_SEGMENT_DELETE_DELAY_MS: i64 = long("log.segment.delete.delay.ms").or("60000").at_least(0).dynamic(),
            "Default for a topic's file.delete.delay.ms.";
        LOG_CLEANER_ENABLE: bool = boolean("log.cleaner.enable").or("true"),
            "Whether topics are compacted at all.";
        LOG_CLEANER_BACKOFF_MS: i64 = long("log.cleaner.backoff.ms").or("15000").at_least(0).dynamic(),
            "How long the cleaner rests when no partition is due.";
        LOG_CLEANER_DEDUPE_BUFFER_SIZE: i64 = long("log.cleaner.dedupe.buffer.size").or("134217728")
            .at_least(1_048_576).dynamic(),
            "The most memory for the cleaner's maps of keys, over all shards. A small memory.bytes leaves less.";
        LOG_CLEANER_IO_MAX_BYTES_PER_SECOND: f64 = double("log.cleaner.io.max.bytes.per.second")
            .or("1.7976931348623157E308").rule(Rule::Positive).dynamic(),
            "How fast the cleaner may read and write, over all shards.";
        LOG_CLEANER_DELETE_RETENTION_MS: i64 = long("log.cleaner.delete.retention.ms").or("86400000").at_least(0)
            .dynamic(),
            "Default for a topic's delete.retention.ms.";
        LOG_CLEANER_MIN_CLEANABLE_RATIO: f64 = double("log.cleaner.min.cleanable.ratio").or("0.5")
            .rule(Rule::Fraction(1.0)).dynamic(),
            "Default for a topic's min.cleanable.dirty.ratio.";
        LOG_CLEANER_MIN_COMPACTION_LAG_MS: i64 = long("log.cleaner.min.compaction.lag.ms").or("0").at_least(0)
            .dynamic(),
            "Default for a topic's min.compaction.lag.ms.";
        LOG_CLEANER_MAX_COMPACTION_LAG_MS: i64 = long("log.cleaner.max.compaction.lag.ms").or(NEVER).at_least(1)
            .dynamic(),
            "Default for a topic's max.compaction.lag.ms.";
        FETCH_MAX_BYTES: i32 = int("fetch.max.bytes").or("57671680").at_least(1024),
            "The most record bytes in one fetch response, unless its first batch is larger.";
        MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS: i32 = int("max.incremental.fetch.session.cache.slots").or("1000")
            .at_least(0),
            "How many fetch sessions the node remembers.";
        MAX_REQUEST_PARTITION_SIZE_LIMIT: i32 = int("max.request.partition.size.limit").or("2000").at_least(1),
            "The most partitions in one page of DescribeTopicPartitions.";
        PRODUCER_ID_EXPIRATION_MS: i32 = int("producer.id.expiration.ms").or("86400000").at_least(1).dynamic(),
            "An idempotent producer that is silent for this long is forgotten.";
        PRODUCER_ID_EXPIRATION_CHECK_INTERVAL_MS: i32 = int("producer.id.expiration.check.interval.ms").or("600000")
            .at_least(1).internal(),
            "How often to look for producers to forget.";
        GROUP_INITIAL_REBALANCE_DELAY_MS: i32 = int("group.initial.rebalance.delay.ms").or("3000"),
            "How long an empty classic group waits for more members before its first rebalance.";
        GROUP_MIN_SESSION_TIMEOUT_MS: i32 = int("group.min.session.timeout.ms").or("6000"),
            "The shortest session timeout that a classic group member may ask for.";
        GROUP_MAX_SESSION_TIMEOUT_MS: i32 = int("group.max.session.timeout.ms").or("1800000"),
            "The longest session timeout that a classic group member may ask for.";
        GROUP_MAX_SIZE: i32 = int("group.max.size").or("2147483647").at_least(1),
            "The most members in one classic group.";
        GROUP_COORDINATOR_REBALANCE_PROTOCOLS: Vec<String> = list("group.coordinator.rebalance.protocols")
            .or("classic,consumer,streams").one_of(&["consumer", "classic", "share", "streams"]),
            "The group protocols that are on. It must hold classic. Bobbin has neither share nor streams.";
        GROUP_CONSUMER_ASSIGNORS: Vec<String> = list("group.consumer.assignors").or("uniform,range").one_of(ASSIGNORS),
            "The assignors that members of a consumer group may ask for. The first is the default.";
        GROUP_CONSUMER_MAX_SIZE: i32 = int("group.consumer.max.size").or("2147483647").at_least(1),
            "The most members in one consumer group.";
        GROUP_CONSUMER_MIGRATION_POLICY: String = string("group.consumer.migration.policy").or("bidirectional")
            .rule(Rule::AnyCaseOf(&["DISABLED", "DOWNGRADE", "UPGRADE", "BIDIRECTIONAL"])),
            "Whether a group with members may move from the classic protocol (upgrade) and back (downgrade).";
        GROUP_CONSUMER_SESSION_TIMEOUT_MS: i32 = int("group.consumer.session.timeout.ms").or("45000").at_least(1),
            "Default for a group's consumer.session.timeout.ms.";
        GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS: i32 = int("group.consumer.min.session.timeout.ms").or("45000")
            .at_least(1),
            "The least that it may be.";
        GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS: i32 = int("group.consumer.max.session.timeout.ms").or("60000")
            .at_least(1),
            "The most that it may be.";
        GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS: i32 = int("group.consumer.heartbeat.interval.ms").or("5000").at_least(1),
            "Default for a group's consumer.heartbeat.interval.ms.";
        GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS: i32 = int("group.consumer.min.heartbeat.interval.ms").or("5000")
            .at_least(1),
            "The least that it may be.";
        GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS: i32 = int("group.consumer.max.heartbeat.interval.ms").or("15000")
            .at_least(1),
            "The most that it may be.";
        GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS: i32 = int("group.consumer.assignment.interval.ms").or("1000")
            .at_least(0).dynamic(),
            "Default for a group's consumer.assignment.interval.ms.";
        GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS: i32 = int("group.consumer.min.assignment.interval.ms").or("0")
            .at_least(0),
            "The least that it may be.";
        GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS: i32 = int("group.consumer.max.assignment.interval.ms").or("15000")
            .at_least(0),
            "The most that it may be.";
        OFFSET_METADATA_MAX_BYTES: i32 = int("offset.metadata.max.bytes").or("4096"),
            "The longest note that may be committed with an offset.";
        OFFSETS_COMMIT_TIMEOUT_MS: i32 = int("offsets.commit.timeout.ms").or("5000").at_least(1),
            "How long an offset commit may wait for its write.";
        OFFSETS_RETENTION_MINUTES: i32 = int("offsets.retention.minutes").or("10080").at_least(1),
            "How long an empty group's offsets are kept.";
        OFFSETS_RETENTION_CHECK_INTERVAL_MS: i64 = long("offsets.retention.check.interval.ms").or("600000").at_least(1),
            "How often to look for offsets past their retention.";
        OFFSETS_TOPIC_NUM_PARTITIONS: i32 = int("offsets.topic.num.partitions").or("50").at_least(1),
            "Partitions in __consumer_offsets, fixed when it is created.";
        OFFSETS_TOPIC_REPLICATION_FACTOR: i16 = short("offsets.topic.replication.factor").or("3").at_least(1),
            "Replicas of __consumer_offsets. Groups work only once there are that many nodes.";
        OFFSETS_TOPIC_SEGMENT_BYTES: i32 = int("offsets.topic.segment.bytes").or("104857600").at_least(1),
            "The segment.bytes of __consumer_offsets.";
        OFFSETS_TOPIC_COMPRESSION_CODEC: i32 = int("offsets.topic.compression.codec").or("0").between(0, 4),
            "The codec of __consumer_offsets: 0 none, 1 gzip, 2 snappy, 3 lz4, 4 zstd.";
        TRANSACTION_MAX_TIMEOUT_MS: i32 = int("transaction.max.timeout.ms").or("900000").at_least(1),
            "The longest transaction timeout that a producer may ask for.";
        TRANSACTION_STATE_LOG_NUM_PARTITIONS: i32 = int("transaction.state.log.num.partitions").or("50").at_least(1),
            "Partitions in __transaction_state.";
        TRANSACTION_STATE_LOG_REPLICATION_FACTOR: i16 = short("transaction.state.log.replication.factor").or("3")
            .at_least(1),
            "Replicas of __transaction_state.";
        TRANSACTION_STATE_LOG_MIN_ISR: i32 = int("transaction.state.log.min.isr").or("2").at_least(1),
            "The min.insync.replicas of __transaction_state.";
        TRANSACTION_STATE_LOG_SEGMENT_BYTES: i32 = int("transaction.state.log.segment.bytes").or("104857600")
            .at_least(1),
            "The segment.bytes of __transaction_state.";
        TRANSACTION_PARTITION_VERIFICATION_ENABLE: bool = boolean("transaction.partition.verification.enable")
            .or("true").dynamic(),
            "Whether a write by the older transaction protocol is refused if its partition is not in the transaction.";
        TRANSACTIONAL_ID_EXPIRATION_MS: i32 = int("transactional.id.expiration.ms").or("604800000").at_least(1),
            "A transactional id that has had no transaction for this long is forgotten.";
        NUM_SHARDS: Option<i32> = int("num.shards").between(1, 1024).own(),
            "Reactor threads. By default, one for each CPU that the process may use.";
        SHARD_CPUS: Option<String> = string("shard.cpus").rule(Rule::Cpus).own(),
            "The CPUs to pin shards to, such as 2-5,8. By default, the first ones allowed.";
        MEMORY_BYTES: Option<i64> = long("memory.bytes").at_least(16_777_216).own(),
            "The budget for all buffers and caches. By default, a quarter of the cgroup's or host's memory.";
        LOG_DURABILITY: String = string("log.durability").or("fsync").one_of(&["fsync", "page-cache"]).own(),
            "What an acknowledged record survives: power loss (fsync) or the death of the process (page-cache).";
        BUSY_POLL_US: i32 = int("busy.poll.us").or("0").between(0, 1_000_000).own(),
            "How long an idle shard spins before it sleeps.";
        ADMIN_LISTENER: String = string("admin.listener").or("127.0.0.1:9180").rule(Rule::Address).own(),
            "The host:port of /healthz, /readyz, /metrics and the web console. Empty turns them off.";
        ADMIN_CONSOLE_ENABLE: bool = boolean("admin.console.enable").or("true").own(),
            "Whether admin.listener serves the web console.";
        ADMIN_CONSOLE_RECORDS_ENABLE: Option<bool> = boolean("admin.console.records.enable").own(),
            "Whether the console shows what records hold. By default, only after a login or on a loopback address.";
        ADMIN_CONSOLE_HOSTS: Vec<String> = list("admin.console.hosts").or("").own(),
            "More host names by which browsers may reach the console, such as a proxy's.";
        ADMIN_CONSOLE_LISTENER_NAME: Option<String> = string("admin.console.listener.name").own(),
            "The listener through which the console logs users in and reads. By default, it chooses one.";
        LOGGING_FORMAT: String = string("logging.format").or("text").one_of(&["text", "json"]).own(),
            "How the lines on stderr are written.";
        LOGGING_SLOW_REQUEST_MS: i32 = int("logging.slow.request.ms").or("1000").at_least(-1).dynamic().own(),
            "A request that takes this long is logged, with the time of each stage; -1 logs none.";
        CLUSTER_ID: Option<String> = string("cluster.id").rule(Rule::ClusterId).own(),
            "The id that a new cluster takes and that existing data must have. By default, random on a node alone.";
        SHARD_AWARE_LISTENER_NAMES: Vec<String> = list("shard.aware.listener.names").or("").own(),
            "The listeners that show each shard as a broker. Shard k listens on the listener's port plus k.";
    }
}
