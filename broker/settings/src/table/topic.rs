//! Every topic setting. All of Kafka's are accepted and described, so that tools can copy topics between clusters.

use super::def::*;

table! {
    from row 0;
    Status::InEffect => {
        MAX_MESSAGE_BYTES: i32 = int("max.message.bytes").or("1048588").at_least(0).inherits("message.max.bytes"),
            "The largest batch that a producer may send, as stored.";
        MAX_DECOMPRESSED_MESSAGE_BYTES: i32 = int("max.decompressed.message.bytes").or("2147483639")
            .between(1, 2_147_483_639).inherits("max.decompressed.message.bytes"),
            "The most that one compressed record may expand to.";
        MESSAGE_TIMESTAMP_TYPE: String = string("message.timestamp.type").or("CreateTime")
            .one_of(&["CreateTime", "LogAppendTime"]).inherits("log.message.timestamp.type"),
            "Whether records keep the producer's time or get the broker's.";
        MESSAGE_TIMESTAMP_BEFORE_MAX_MS: i64 = long("message.timestamp.before.max.ms").or(NEVER).at_least(0)
            .inherits("log.message.timestamp.before.max.ms"),
            "How far in the past a record's time may be.";
        MESSAGE_TIMESTAMP_AFTER_MAX_MS: i64 = long("message.timestamp.after.max.ms").or("3600000").at_least(0)
            .inherits("log.message.timestamp.after.max.ms"),
            "How far in the future a record's time may be.";
        COMPRESSION_TYPE: String = string("compression.type").or("producer").one_of(CODECS)
            .inherits("compression.type"),
            "The codec that batches are stored in; producer keeps the one they came in.";
        COMPRESSION_GZIP_LEVEL: i32 = int("compression.gzip.level").or("-1").rule(Rule::GzipLevel)
            .inherits("compression.gzip.level"),
            "The level used when the broker compresses with gzip.";
        COMPRESSION_LZ4_LEVEL: i32 = int("compression.lz4.level").or("9").between(1, 17)
            .inherits("compression.lz4.level"),
            "The level used when the broker compresses with lz4.";
        COMPRESSION_ZSTD_LEVEL: i32 = int("compression.zstd.level").or("3").between(-131_072, 22)
            .inherits("compression.zstd.level"),
            "The level used when the broker compresses with zstd.";
        SEGMENT_BYTES: i32 = int("segment.bytes").or("1073741824").at_least(1_048_576).inherits("log.segment.bytes"),
            "A segment is closed before it grows past this size.";
        INTERNAL_SEGMENT_BYTES: Option<i32> = int("internal.segment.bytes").internal(),
            "Replaces segment.bytes and may be smaller, for tests.";
        SEGMENT_MS: i64 = long("segment.ms").or("604800000").at_least(1).inherits("log.roll.ms"),
            "A segment is closed once its records span this long.";
        SEGMENT_JITTER_MS: i64 = long("segment.jitter.ms").or("0").at_least(0).inherits("log.roll.jitter.ms"),
            "Up to this much is taken off segment.ms, so that partitions do not roll together.";
        INDEX_INTERVAL_BYTES: i32 = int("index.interval.bytes").or("4096").at_least(0)
            .inherits("log.index.interval.bytes"),
            "Record bytes between two index entries. Less than 32768 counts as 32768.";
        SEGMENT_INDEX_BYTES: i32 = int("segment.index.bytes").or("10485760").at_least(4)
            .inherits("log.index.size.max.bytes"),
            "A segment is closed before its index, at 32 bytes an entry, grows past this size.";
        FLUSH_MESSAGES: i64 = long("flush.messages").or(NEVER).at_least(1).inherits("log.flush.interval.messages"),
            "With log.durability=page-cache, sync after this many records.";
        FLUSH_MS: i64 = long("flush.ms").or(NEVER).at_least(0).inherits("log.flush.interval.ms"),
            "With log.durability=page-cache, sync a record within this long.";
        CLEANUP_POLICY: Vec<String> = list("cleanup.policy").or("delete").one_of(&["compact", "delete"])
            .inherits("log.cleanup.policy"),
            "Whether old records are deleted, compacted by key, or both. With compact, records need a key.";
        RETENTION_MS: i64 = long("retention.ms").or("604800000").at_least(-1).inherits("log.retention.ms"),
            "How long records are kept; -1 is for ever.";
        RETENTION_BYTES: i64 = long("retention.bytes").or("-1").inherits("log.retention.bytes"),
            "How much of each partition is kept; -1 is all of it.";
        FILE_DELETE_DELAY_MS: i64 = long("file.delete.delay.ms").or("60000").at_least(0)
            .inherits("log.segment.delete.delay.ms"),
            "How long a dropped segment's files stay on disk.";
        DELETE_RETENTION_MS: i64 = long("delete.retention.ms").or("86400000").at_least(0)
            .inherits("log.cleaner.delete.retention.ms"),
            "How long compaction keeps a tombstone.";
        MIN_COMPACTION_LAG_MS: i64 = long("min.compaction.lag.ms").or("0").at_least(0)
            .inherits("log.cleaner.min.compaction.lag.ms"),
            "A younger record is not compacted.";
        MAX_COMPACTION_LAG_MS: i64 = long("max.compaction.lag.ms").or(NEVER).at_least(1)
            .inherits("log.cleaner.max.compaction.lag.ms"),
            "An older record makes its partition due for compaction.";
        MIN_CLEANABLE_DIRTY_RATIO: f64 = double("min.cleanable.dirty.ratio").or("0.5").rule(Rule::Fraction(1.0))
            .inherits("log.cleaner.min.cleanable.ratio"),
            "The share of uncompacted bytes that makes a partition due for compaction.";
        MIN_INSYNC_REPLICAS: i32 = int("min.insync.replicas").or("1").at_least(1).inherits("min.insync.replicas"),
            "How many replicas must be in sync, or all if there are fewer, for a produce with acks=all.";
        UNCLEAN_LEADER_ELECTION_ENABLE: bool = boolean("unclean.leader.election.enable").or("false")
            .inherits("unclean.leader.election.enable"),
            "Whether a replica that is out of sync may lead when no other can, which loses records.";
        LEADER_REPLICATION_THROTTLED_REPLICAS: Vec<String> = list("leader.replication.throttled.replicas").or("")
            .rule(Rule::Replicas),
            "The replicas whose outgoing replication is throttled.";
        FOLLOWER_REPLICATION_THROTTLED_REPLICAS: Vec<String> = list("follower.replication.throttled.replicas").or("")
            .rule(Rule::Replicas),
            "The replicas whose incoming replication is throttled.";
    }
    Status::NoEffect(Lack::Preallocation) => {
        PREALLOCATE: bool = boolean("preallocate").or("false").inherits("log.preallocate"),
            "Whether a new segment takes its full size at once.";
    }
    Status::NoEffect(Lack::OtherGroups) => {
        ERRORS_DEADLETTERQUEUE_GROUP_ENABLE: bool = boolean("errors.deadletterqueue.group.enable").or("false"),
            "Whether share groups may use the topic for records that they give up on.";
    }
    Status::NoEffect(Lack::TieredStorage) => {
        LOCAL_RETENTION_MS: i64 = long("local.retention.ms").or("-2").at_least(-2).inherits("log.local.retention.ms"),
            "How long records stay on local disk once copied to remote storage.";
        LOCAL_RETENTION_BYTES: i64 = long("local.retention.bytes").or("-2").at_least(-2)
            .inherits("log.local.retention.bytes"),
            "How much stays on local disk once copied to remote storage.";
        REMOTE_COPY_LAG_MS: i64 = long("remote.copy.lag.ms").or("0").at_least(-1).inherits("log.remote.copy.lag.ms"),
            "How old a segment gets before it is copied to remote storage.";
        REMOTE_COPY_LAG_BYTES: i64 = long("remote.copy.lag.bytes").or("-1").at_least(-1)
            .inherits("log.remote.copy.lag.bytes"),
            "How much is written after a segment before it is copied to remote storage.";
        REMOTE_LOG_COPY_DISABLE: bool = boolean("remote.log.copy.disable").or("false"),
            "Whether copying to remote storage is paused.";
        REMOTE_LOG_DELETE_ON_DISABLE: bool = boolean("remote.log.delete.on.disable").or("false"),
            "Whether turning remote storage off deletes what is there.";
    }
    Status::Refused(Lack::TieredStorage) => {
        REMOTE_STORAGE_ENABLE: bool = boolean("remote.storage.enable").or("false"),
            "Whether old segments move to remote storage.";
    }
}
