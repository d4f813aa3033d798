//! DescribeLogDirs and AlterReplicaLogDirs. These pass with one data folder or several.

use bobbin_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest, DescribeLogDirsResponse};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::log_dirs::{ALTER_VERSION, DESCRIBE_VERSION, alter_request, ask_move, describe_request, settled_dir};
use bobbin_tests::records::{batch_of, consume_all, produce};
use bobbin_tests::{Target, unique_name};

/// The index, size, lag and future flag of each replica of `topic`, in whatever folder.
fn replicas(response: &DescribeLogDirsResponse, topic: &Str) -> Vec<(i32, i64, i64, bool)> {
    let topics = response.results.iter().flat_map(|dir| &dir.topics).filter(|found| found.name == *topic);
    let partitions = topics.flat_map(|topic| &topic.partitions);
    let mut found: Vec<_> =
        partitions.map(|it| (it.partition_index, it.partition_size, it.offset_lag, it.is_future_key)).collect();
    found.sort_unstable();
    found
}

#[test]
fn every_version_gives_sizes_and_lists_empty_partitions() {
    let (topic, mut connection) = (Target::get().create_topic(3, &[]), Target::get().connect());
    produce(&mut connection, &topic, 1, &["some", "records"]);
    let size = batch_of(&["some", "records"]).len() as i64;
    for version in DescribeLogDirsRequest::VERSIONS {
        let response = connection.call(&DescribeLogDirsRequest { topics: None }, version).unwrap();
        assert_eq!(response.error_code, ErrorCode::NONE);
        assert_eq!(replicas(&response, &topic.name), [(0, 0, 0, false), (1, size, 0, false), (2, 0, 0, false)]);
        for dir in &response.results {
            assert!(dir.error_code == ErrorCode::NONE && dir.log_dir.starts_with('/') && !dir.is_cordoned);
            match version {
                4.. => assert!(0 < dir.usable_bytes && dir.usable_bytes <= dir.total_bytes),
                _ => assert_eq!((dir.usable_bytes, dir.total_bytes), (-1, -1)),
            }
        }
    }
}

#[test]
fn only_partitions_that_are_named_and_exist_are_described() {
    let (topic, mut connection) = (Target::get().create_topic(3, &[]), Target::get().connect());
    let response = connection.call(&describe_request(&topic.name, &[2, 2, 7, -1]), DESCRIBE_VERSION).unwrap();
    assert_eq!(replicas(&response, &topic.name), [(2, 0, 0, false)]);
    let none = DescribeLogDirsRequest { topics: Some(Vec::new()) };
    for request in [none, describe_request(&topic.name, &[]), describe_request(&unique_name("absent"), &[0])] {
        let dirs = connection.call(&request, DESCRIBE_VERSION).unwrap().results;
        assert!(!dirs.is_empty() && dirs.iter().all(|dir| dir.topics.is_empty() && !dir.error_code.is_error()));
    }
}

#[test]
fn every_version_puts_a_partition_in_the_folder_named() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    let dirs = connection.call(&describe_request(&topic.name, &[]), DESCRIBE_VERSION).unwrap().results;
    let mut produced = 0;
    for version in AlterReplicaLogDirsRequest::VERSIONS {
        for dir in &dirs {
            let response = connection.call(&alter_request(&topic.name, 0, &dir.log_dir), version).unwrap();
            assert_eq!(response.results[0].topic_name, topic.name);
            assert_eq!(response.results[0].partitions[0].error_code, ErrorCode::NONE);
            assert_eq!(settled_dir(&mut connection, &topic.name, 0), dir.log_dir);
            assert_eq!(produce(&mut connection, &topic, 0, &["record"]), produced);
            produced += 1;
        }
    }
    assert_eq!(consume_all(&mut connection, &topic, 0).len() as i64, produced);
}

#[test]
fn a_wrong_folder_is_reported_before_a_wrong_partition() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    let (dir, absent) = (settled_dir(&mut connection, &topic.name, 0), unique_name("absent"));
    for path in ["/no/such/folder", "", &dir[1..], &format!("{dir}/"), &format!("{dir}/.")] {
        assert_eq!(ask_move(&mut connection, &topic.name, 0, path), ErrorCode::LOG_DIR_NOT_FOUND, "{path:?}");
    }
    assert_eq!(ask_move(&mut connection, &absent, 0, "/no/such/folder"), ErrorCode::LOG_DIR_NOT_FOUND);
    for (name, partition) in [(&absent, 0), (&topic.name, 1), (&topic.name, -1)] {
        assert_eq!(ask_move(&mut connection, name, partition, &dir), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    }
}

#[test]
fn of_two_folders_for_one_partition_the_last_counts() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    let mut request = alter_request(&topic.name, 0, "/no/such/folder");
    request.dirs.extend(alter_request(&topic.name, 0, &settled_dir(&mut connection, &topic.name, 0)).dirs);
    let results = connection.call(&request, ALTER_VERSION).unwrap().results;
    let codes: Vec<_> = results.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE]);
}
