use bobbin_protocol::messages::ConsumerGroupHeartbeatRequest;

use super::*;
use crate::RecordError;
use crate::records::{GroupRecord, OffsetRecord};

const GROUP_KEY: &[u8] = b"\0\x02\0\x01g";

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

#[test]
fn a_stable_group_comes_back_as_it_was() {
    let mut rig = Rig::new(no_delay());
    let [_, follower] = rig.settle([instance("a"), dynamic()]);
    let before = rig.coordinator.describe(GROUP).reply;
    rig.reload();
    assert_eq!(rig.coordinator.describe(GROUP).reply, before);
    let sync = rig.sync(&follower, &[]);
    assert_eq!(rig.synced(sync).assignment, follower.member_id.as_bytes());
}

#[test]
fn restored_members_get_one_whole_session() {
    let mut rig = Rig::new(no_delay());
    rig.settle([dynamic()]);
    rig.pass(SESSION_MS - 1);
    rig.reload();
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), ("Stable".into(), 1));
    rig.pass(1);
    assert_eq!(rig.state(), ("Empty".into(), 0));
}

#[test]
fn an_emptied_group_keeps_counting_generations() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.settle([dynamic()]);
    assert_eq!(rig.leave(&member).after, rig.coordinator.outbox().written());
    rig.reload();
    assert_eq!(rig.gather([dynamic()])[0].generation_id, 3);
}

#[test]
fn a_group_tombstone_removes_a_group_that_has_no_offsets() {
    let mut rig = Rig::new(no_delay());
    rig.settle([dynamic()]);
    rig.log.push(Entry::Record { key: GROUP_KEY.to_vec(), value: None, producer: None });
    rig.reload();
    assert_eq!(rig.state().0, "Dead");
}

#[test]
fn every_offset_version_is_read() {
    let (offset, epoch, time) = (&5i64.to_be_bytes()[..], &7i32.to_be_bytes()[..], &99i64.to_be_bytes()[..]);
    let values = [
        [&[0, 0], offset, &string("m"), time].concat(),
        [&[0, 1], offset, &string("m"), time, &100i64.to_be_bytes()].concat(),
        [&[0, 2], offset, &string("m"), time].concat(),
        [&[0, 3], offset, epoch, &string("m"), time].concat(),
        [&[0, 4], offset, epoch, b"\x02m", time, &[2, 0, 16], &[1; 16], b"\x09\x03new"].concat(),
    ];
    for (version, value) in values.iter().enumerate() {
        let record = OffsetRecord::parse(value).unwrap();
        assert_eq!((record.offset.0, &*record.metadata, record.committed_at_ms), (5, "m", 99));
        assert_eq!(record.leader_epoch.0, if version >= 3 { 7 } else { -1 });
        assert_eq!(record.expires_at_ms, (version == 1).then_some(100));
        assert_eq!(record.topic_id, (version == 4).then_some(TopicId(Uuid([1; 16]))));
    }
}

#[test]
fn the_oldest_and_the_flexible_group_versions_are_read() {
    let (one, timeout) = (&1i32.to_be_bytes()[..], &9000i32.to_be_bytes()[..]);
    let head = [&[0, 0], &string("consumer")[..], one, &string("range"), &string("m"), one].concat();
    let oldest = [&head[..], &string("m"), &string("c"), &string("/h"), timeout, one, b"s", one, b"a"].concat();
    let head = [b"\0\x04\x09consumer", one, b"\x06range\x02m", &[0xff; 8], b"\x02"].concat();
    let flexible = [&head[..], b"\x02m\0\x02c\x03/h", &[0xff; 4], timeout, b"\x02s\x02a\0\0"].concat();
    let record = GroupRecord::parse(&oldest).unwrap();
    assert_eq!((record.members[0].session_timeout_ms, &record.members[0].assignment[..]), (9000, &b"a"[..]));
    assert_eq!(GroupRecord::parse(&flexible), Ok(record));
}

#[test]
fn long_metadata_survives() {
    let mut rig = Rig::new(no_delay());
    let mut commit = commit_of("t", &[(0, 1)]);
    commit.topics[0].partitions[0].committed_metadata = Some("€".repeat(4096).into());
    assert_eq!(rig.commit(&commit), [OK]);
    assert_eq!(*OffsetRecord::parse(rig.log[0].record().unwrap().1.unwrap()).unwrap().metadata, "€".repeat(4096));
}

#[test]
fn records_from_a_newer_release_are_named_as_such() {
    assert_eq!(Replay::default().apply(Some(b"\0\x63\0\x01g"), None), Err(RecordError::UnknownType(99)));
    assert_eq!(Replay::default().apply(Some(GROUP_KEY), Some(b"\0\x05")), Err(RecordError::UnknownVersion(5)));
}

#[test]
fn a_cut_record_is_an_error() {
    let mut rig = Rig::new(no_delay());
    rig.commit(&commit_of("t", &[(0, 1)]));
    rig.settle([instance("a")]);
    rig.beat(&ConsumerGroupHeartbeatRequest { group_id: "other".into(), ..consumer::joining("m") });
    for (key, value) in rig.log.iter().filter_map(Entry::record) {
        let value = value.unwrap();
        for length in 0..value.len() {
            assert_eq!(Replay::default().apply(Some(key), Some(&value[..length])), Err(RecordError::Malformed));
        }
    }
}

#[test]
fn a_huge_member_count_is_an_error_and_not_an_allocation() {
    let value = [&[0, 0][..], &string(""), &[0; 4], &[0xff; 4], &i32::MAX.to_be_bytes()].concat();
    assert_eq!(GroupRecord::parse(&value), Err(RecordError::Malformed));
}
