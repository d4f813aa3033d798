//! What clients do, and how they fare.

use std::time::Duration;

use super::{Metric, table};
use crate::metrics::denials;

pub(super) const REQUESTS: &[Metric] = table! {
    requests: Counter [api] |it| it.by_api(|tally| tally.durations.count()), "Requests handled.";
    request_errors: Counter [api, error] |it| it.errors(),
        "Replies that held an error, under Kafka's name for it. A reply counts once for each kind that it holds.";
    request_duration_seconds: Histogram [api] |it| it.by_api(|tally| tally.durations),
        "From a request's arrival to its answer: every stage but `send`.";
    request_stage_seconds: Histogram [api, stage] |it| it.stages(), "The time that requests spend in each stage.";
    slow_requests: Counter [shard] |it| it.counters.slow_requests.get(),
        "Requests that took logging.slow.request.ms or more, not counting the stage `wait`.";
    throttles: Counter [shard] |it| it.counters.throttles.get(), "Times that a quota kept a connection from being read.";
    throttled_seconds: Counter [shard] |it| Duration::from_micros(it.counters.throttled_us.get()), "The sum of those pauses.";
    login_failures: Counter [mechanism] |it| it.failed_logins(),
        "Failed logins: by SASL mechanism, `TLS` for a refused handshake, or `none` before a mechanism was agreed.";
    authorization_denials: Counter [] |_it| denials::denials(), "Rights that a request needed, and ACLs denied.";
};

pub(super) const GROUPS: &[Metric] = table! {
    groups: Gauge [state] |it| it.lag.states.iter().map(|(state, count)| ([state], *count as u64)).collect(),
        "Groups that the node coordinates.";
    group_members: Gauge [group] |it| it.lag.members().map(|(group, count)| ([group], count as u64)).collect(),
        "Members of a group whose lag is shown.";
    group_lag_records: Gauge [group, topic] |it| it.by_group_and_topic(|lag| lag.records),
        "Offsets from a group's commits to the high watermarks, over a topic's partitions.";
    group_lag_seconds: Gauge [group, topic] |it| it.by_group_and_topic(|lag| lag.delay),
        "The age of the oldest record that the group has not committed.";
    group_lag_unknown_partitions: Gauge [] |it| it.lag.unknown_partitions as u64,
        "Committed offsets left out of the lag, because their partition's leader gave no answer.";
    group_lag_omitted: Gauge [] |it| it.lag.omitted as u64,
        "Pairs of group and topic left out, for their number or a group id of over 255 bytes.";
    group_lag_age_seconds: Gauge [] |it| it.lag.age, "Time since the lag that is shown was measured.";
    transactions: Counter [outcome] |it| it.transactions(),
        "Transactions that the node has ended: `committed`, `aborted` by a producer, or `timed_out`.";
    transaction_errors: Counter [] |it| it.transaction_errors(),
        "Replies that failed a transaction: its producer was fenced, unknown or denied, or its state or timeout invalid.";
};

pub(super) const CONNECTIONS: &[Metric] = table! {
    connections: Gauge [shard] |it| it.counters.connections(), "Open connections of clients.";
    connections_opened: Counter [shard] |it| it.counters.connections_opened.get(), "New connections that the shard has taken on.";
    connection_moves: Counter [shard] |it| it.counters.connections_moved_in.get(),
        "Connections that have moved to the shard, because it owns nearly all of their records.";
    connections_refused: Counter [shard] |it| it.counters.connections_refused.get(),
        "New connections closed because their address had too many, or made them too fast.";
    connections_dropped: Counter [reason] |it| it.dropped_connections(),
        "Connections that the broker closed later: `idle`, `bad_request`, `login` (failed, slow or expired), `no_room` \
         (memory or max.connections), `stalled` (in sending or reading), or `failed_produce` (with acks=0).";
    accept_paused_seconds: Counter [shard] |it| Duration::from_micros(it.counters.accept_paused_us.get()),
        "Time for which the shard's ports took no connection, at max.connections or max.connection.creation.rate.";
    received_bytes: Counter [shard] |it| it.counters.received_bytes.get(), "Bytes read from clients.";
    sent_bytes: Counter [shard] |it| it.counters.sent_bytes.get(), "Bytes sent to clients.";
    zero_copy_sends: Counter [shard] |it| it.reactor.zero_copy.sends, "Sends that lent their bytes to the kernel (SENDMSG_ZC).";
    zero_copy_sent_bytes: Counter [shard] |it| it.reactor.zero_copy.sent_bytes, "Bytes in those sends.";
    zero_copy_fallbacks: Counter [shard] |it| it.reactor.zero_copy.fallbacks,
        "Connections that went back to plain sends, because the kernel copied anyway or has no zero copy.";
    zero_copy_over_limit: Counter [shard] |it| it.reactor.zero_copy.over_limit,
        "Large sends that were copied, for lack of locked memory or because the connection had 4 MiB on loan.";
    peer_connections: Gauge [shard] |it| it.peers.connections_opened.get() - it.peers.connections_closed.get(),
        "Open connections with other nodes.";
    peer_received_bytes: Counter [shard] |it| it.peers.received_bytes.get(), "Bytes read from other nodes, metadata included.";
    peer_sent_bytes: Counter [shard] |it| it.peers.sent_bytes.get(), "Bytes sent to other nodes, metadata included.";
};
