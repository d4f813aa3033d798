//! Incremental fetches, in which both sides leave out what has not changed (KIP-227).

use bobbin_client::Connection;
use bobbin_protocol::messages::fetch_request::ForgottenTopic;
use bobbin_protocol::messages::{FetchRequest, FetchResponse};
use bobbin_protocol::{ErrorCode, Request, Uuid};
use bobbin_tests::records::produce;
use bobbin_tests::{Target, TestTopic};

use crate::fetch::{answers, assert_parked, fetch_from, offsets_in, waiting};

const VERSION: i16 = *FetchRequest::VERSIONS.end();
const OPEN: i32 = 0;
const CLOSE: i32 = -1;

/// A session over partitions 0 and 1 of a topic that has three, all empty.
struct Session {
    topic: TestTopic,
    connection: Connection,
    version: i16,
    id: i32,
    next_epoch: i32,
}

impl Session {
    fn open(version: i16) -> Session {
        let (topic, mut connection) = (Target::get().create_topic(3, &[]), Target::get().connect());
        let request = FetchRequest { session_epoch: OPEN, ..fetch_from(&topic, &[(0, 0), (1, 0)]) };
        let response = connection.call(&request, version).unwrap();
        let id = response.session_id;
        assert_ne!(id, 0, "v{version}");
        assert_eq!(listed(response), [(0, vec![]), (1, vec![])], "v{version}");
        Session { topic, connection, version, id, next_epoch: 1 }
    }

    /// The session's next request, which adds or moves these partitions.
    fn request(&mut self, offsets: &[(i32, i64)]) -> FetchRequest {
        let changes = if offsets.is_empty() { FetchRequest::default() } else { fetch_from(&self.topic, offsets) };
        self.next_epoch += 1;
        FetchRequest { session_id: self.id, session_epoch: self.next_epoch - 1, ..changes }
    }

    fn call(&mut self, request: &FetchRequest) -> FetchResponse {
        self.connection.call(request, self.version).unwrap()
    }

    #[track_caller]
    fn next(&mut self, offsets: &[(i32, i64)]) -> Vec<(i32, Vec<i64>)> {
        let request = self.request(offsets);
        let response = self.call(&request);
        assert_eq!((response.error_code, response.session_id), (ErrorCode::NONE, self.id));
        listed(response)
    }

    fn produce(&self, partition: i32) {
        produce(&mut Target::get().connect(), &self.topic, partition, &["value"]);
    }
}

/// Each partition in a response, with the offsets of its records.
fn listed(response: FetchResponse) -> Vec<(i32, Vec<i64>)> {
    answers(response).iter().map(|answer| (answer.partition_index, offsets_in(answer))).collect()
}

#[track_caller]
fn assert_refused(response: FetchResponse, code: ErrorCode) {
    assert_eq!((response.error_code, response.session_id, response.responses), (code, 0, vec![]));
}

#[test]
fn only_partitions_with_news_are_listed_at_every_version() {
    for version in 7..=VERSION {
        let mut session = Session::open(version);
        assert_eq!(session.next(&[]), []);
        session.produce(1);
        assert_eq!(session.next(&[]), [(1, vec![0])]);
        assert_eq!(session.next(&[]), [(1, vec![0])], "the offset moves only when the client says so");
        assert_eq!(session.next(&[(1, 1)]), []);
    }
}

#[test]
fn partitions_are_added_and_forgotten() {
    for version in [12, VERSION] {
        let mut session = Session::open(version);
        assert_eq!(session.next(&[(2, 0)]), [(2, vec![])], "a new partition is listed even if it is idle");
        session.produce(0);
        session.produce(2);
        let forgotten =
            ForgottenTopic { topic: session.topic.name.clone(), topic_id: session.topic.id, partitions: vec![0] };
        let request = FetchRequest { forgotten_topics_data: vec![forgotten], ..session.request(&[]) };
        assert_eq!(listed(session.call(&request)), [(2, vec![0])]);
        assert_eq!(session.next(&[(2, 1)]), []);
    }
}

#[test]
fn a_session_ends_with_its_last_partition() {
    let mut session = Session::open(VERSION);
    let forgotten = ForgottenTopic { topic_id: session.topic.id, partitions: vec![0, 1], ..Default::default() };
    let request = FetchRequest { forgotten_topics_data: vec![forgotten], ..session.request(&[]) };
    assert_refused(session.call(&request), ErrorCode::NONE);
    let request = session.request(&[]);
    assert_refused(session.call(&request), ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
}

#[test]
fn a_moved_high_watermark_is_news_even_without_records() {
    let mut session = Session::open(VERSION);
    session.produce(0);
    assert_eq!(session.next(&[(0, 1)]), [(0, vec![])]);
    assert_eq!(session.next(&[]), []);
}

#[test]
fn an_error_is_listed_every_time() {
    let mut session = Session::open(VERSION);
    let mut first = session.request(&[(1, 5)]);
    let absent = TestTopic { id: Uuid::random(|| fastrand::u64(..)), ..session.topic.clone() };
    first.topics.extend(fetch_from(&absent, &[(0, 0)]).topics);
    for request in [first, session.request(&[])] {
        let codes: Vec<_> = answers(session.call(&request)).iter().map(|answer| answer.error_code).collect();
        assert_eq!(codes, [ErrorCode::OFFSET_OUT_OF_RANGE, ErrorCode::UNKNOWN_TOPIC_ID]);
    }
}

#[test]
fn partitions_take_turns_when_the_limit_fits_only_one() {
    let mut session = Session::open(VERSION);
    session.produce(0);
    session.produce(1);
    for expected in [0, 1, 0, 1] {
        let request = FetchRequest { max_bytes: 1, ..session.request(&[]) };
        let served = listed(session.call(&request)).into_iter().filter(|(_, offsets)| !offsets.is_empty());
        assert_eq!(served.map(|(partition, _)| partition).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn an_incremental_fetch_waits_on_partitions_that_it_does_not_name() {
    let mut session = Session::open(VERSION);
    let request = waiting(1, session.request(&[]));
    session.connection.send(&request, VERSION).unwrap();
    assert_parked(&mut session.connection);
    session.produce(1);
    assert_eq!(listed(session.connection.receive::<FetchRequest>(VERSION).unwrap()), [(1, vec![0])]);
}

#[test]
fn a_wrong_epoch_is_refused_and_the_session_lives_on() {
    let mut session = Session::open(VERSION);
    assert_eq!(session.next(&[]), []);
    for session_epoch in [1, 3] {
        let request = FetchRequest { session_id: session.id, session_epoch, ..Default::default() };
        assert_refused(session.call(&request), ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    }
    assert_eq!(session.next(&[]), []);
}

#[test]
fn a_full_fetch_closes_the_session_that_it_names() {
    for session_epoch in [CLOSE, OPEN] {
        let mut session = Session::open(VERSION);
        let full = FetchRequest { session_id: session.id, session_epoch, ..fetch_from(&session.topic, &[(2, 0)]) };
        let response = session.call(&full);
        assert_ne!(response.session_id, session.id);
        assert_eq!(response.session_id == 0, session_epoch == CLOSE);
        assert_eq!(listed(response), [(2, vec![])]);
        let request = session.request(&[]);
        assert_refused(session.call(&request), ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    }
}

#[test]
fn a_session_cannot_change_between_names_and_ids() {
    for (opened_at, continued_at) in [(12, 13), (13, 12)] {
        let mut session = Session { version: continued_at, ..Session::open(opened_at) };
        let request = session.request(&[]);
        assert_refused(session.call(&request), ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
    }
}
