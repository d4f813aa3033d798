//! Looks at data folders, and moves partitions between them.

use bobbin_client::Connection;
use bobbin_protocol::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use bobbin_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use bobbin_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};
use bobbin_protocol::{ErrorCode, Str};

use crate::wait_for;

pub const DESCRIBE_VERSION: i16 = 5;
pub const ALTER_VERSION: i16 = 2;

pub fn describe_request(topic: &Str, partitions: &[i32]) -> DescribeLogDirsRequest {
    let topic = DescribableLogDirTopic { topic: topic.clone(), partitions: partitions.to_vec() };
    DescribeLogDirsRequest { topics: Some(vec![topic]) }
}

pub fn alter_request(topic: &Str, partition: i32, path: &str) -> AlterReplicaLogDirsRequest {
    let topics = vec![AlterReplicaLogDirTopic { name: topic.clone(), partitions: vec![partition] }];
    AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: Str::copy_from(path), topics }] }
}

pub fn ask_move(connection: &mut Connection, topic: &Str, partition: i32, path: &str) -> ErrorCode {
    let response = connection.call(&alter_request(topic, partition, path), ALTER_VERSION).expect("AlterReplicaLogDirs");
    response.results[0].partitions[0].error_code
}

/// The partition's folder, once no move is under way.
pub fn settled_dir(connection: &mut Connection, topic: &Str, partition: i32) -> Str {
    wait_for("the move to end", || {
        let response = connection.call(&describe_request(topic, &[partition]), DESCRIBE_VERSION);
        let dirs = response.expect("DescribeLogDirs").results;
        let holding: Vec<_> = dirs.iter().filter(|dir| !dir.topics.is_empty()).collect();
        let [dir] = holding[..] else { return None };
        dir.topics[0].partitions.iter().all(|copy| !copy.is_future_key).then(|| dir.log_dir.clone())
    })
}
