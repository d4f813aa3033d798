//! What a broker answers on the wire. Every test here passes against Bobbin and against Kafka: see
//! [`bobbin_tests::Target`].

mod alter_configs;
mod altered_topics;
mod compaction;
mod compression;
mod configs;
mod connection;
mod consumer_groups;
mod delete_records;
mod describe_producers;
mod epochs;
mod fetch;
mod fetch_sessions;
mod group_deletion;
mod groups;
mod idempotence;
mod list_offsets;
mod log_dirs;
mod metadata;
mod offsets;
mod partitions;
mod produce;
mod retention;
mod round_trip;
mod topics;
mod transactions;
