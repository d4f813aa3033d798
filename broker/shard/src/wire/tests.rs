use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use bobbin_storage::env::{Env, Signal};
use bobbin_storage::sim::{Process, Sim};
use futures_util::FutureExt;
use rkyv::{Archive, Deserialize, Serialize};

use super::handshake::judge;
use super::hello::{Answer, VERSIONS};
use super::inbox::Inbox;
use super::message::MAX_FRAME_BYTES;
use super::*;

const PIPE_BYTES: usize = 64 << 10;

#[derive(Archive, Serialize, Deserialize, Debug, PartialEq)]
enum Note {
    Number(u64),
    Text(String),
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    is_closed: Cell<bool>,
    sends: Cell<usize>,
    changed: Signal,
}

/// Hands out what has arrived in pieces of random size.
struct End {
    env: Env,
    incoming: Rc<Pipe>,
    outgoing: Rc<Pipe>,
}

impl Stream for End {
    fn recv(&self, mut buffer: BytesMut) -> LocalFuture<(io::Result<usize>, BytesMut)> {
        assert!(buffer.len() < buffer.capacity(), "a receive needs room");
        let (pipe, random) = (self.incoming.clone(), self.env.runtime.random() as usize);
        Box::pin(async move {
            pipe.changed.until(|| (!pipe.bytes.borrow().is_empty() || pipe.is_closed.get()).then_some(())).await;
            let count = pipe.bytes.borrow().len().min(buffer.capacity() - buffer.len()).min(1 << (random % 18));
            buffer.extend(pipe.bytes.borrow_mut().drain(..count));
            pipe.changed.notify();
            (Ok(count), buffer)
        })
    }

    fn send(&self, parts: Vec<Bytes>) -> LocalFuture<(io::Result<usize>, Vec<Bytes>)> {
        let pipe = self.outgoing.clone();
        Box::pin(async move {
            let room = pipe.changed.until(|| Some(PIPE_BYTES - pipe.bytes.borrow().len()).filter(|it| *it > 0)).await;
            let mut rest = Bytes::from(parts.concat());
            let sent = rest.split_to(room.min(rest.len()));
            pipe.bytes.borrow_mut().extend(&sent[..]);
            pipe.sends.update(|sends| sends + 1);
            pipe.changed.notify();
            (Ok(sent.len()), Vec::from_iter((!rest.is_empty()).then_some(rest)))
        })
    }

    fn shutdown(&self) {
        self.outgoing.is_closed.set(true);
        self.outgoing.changed.notify();
    }
}

struct Rig {
    sim: Sim,
    _process: Process,
    near: Channel,
    far: Channel,
    /// From the near end to the far one.
    pipe: Rc<Pipe>,
}

fn rig(seed: u64) -> Rig {
    let sim = Sim::new(seed);
    let (process, pipe, back) = (sim.process(&sim.disk()), Rc::<Pipe>::default(), Rc::<Pipe>::default());
    let [near, far] = [(&back, &pipe), (&pipe, &back)].map(|(incoming, outgoing)| {
        let end = End { env: process.env(), incoming: incoming.clone(), outgoing: outgoing.clone() };
        Channel::open(&process.env().runtime, Rc::new(end), identity("c", 2), Bytes::new(), BytesMut::new())
    });
    Rig { sim, _process: process, near, far, pipe }
}

fn identity(cluster_id: &str, node: i32) -> Identity {
    Identity { cluster_id: cluster_id.to_owned(), node: NodeId(node), folder_id: Uuid([7; 16]), run_id: 9 }
}

fn hello() -> Hello {
    let purpose = Purpose::Replication { from: ShardId(3), to: ShardId(4) };
    Hello { versions: VERSIONS, from: identity("c", 2), expected: Some(NodeId(1)), purpose }
}

#[test]
fn messages_arrive_whole_and_in_order_however_the_bytes_are_cut() {
    for seed in 0..20 {
        let (rig, mut random) = (rig(seed), fastrand::Rng::with_seed(seed));
        let mut part = |fill| Bytes::from(vec![fill; random.usize(..300_000) >> random.usize(..18)]);
        let payloads: Vec<Vec<Bytes>> = (0..30).map(|number| (0..number % 4).map(&mut part).collect()).collect();
        (0..).zip(&payloads).for_each(|(number, payload)| rig.near.send(&Note::Number(number), payload.clone()));
        let mut held = Vec::new();
        for (number, payload) in (0..).zip(&payloads) {
            // A receive that is given up loses nothing.
            let early = rig.far.recv::<Note>().now_or_never();
            let (note, received) = early.unwrap_or_else(|| rig.sim.block_on(rig.far.recv())).unwrap();
            assert!(note == Note::Number(number) && received == payload.concat(), "seed {seed}, message {number}");
            held.extend((number % 3 == 0).then_some((received, payload)));
        }
        assert!(held.iter().all(|(received, payload)| *received == payload.concat()), "seed {seed}");
        assert_eq!(rig.near.queued_bytes(), 0);
    }
}

#[test]
fn all_that_is_queued_leaves_in_one_send() {
    let rig = rig(1);
    (0..10).for_each(|number| rig.near.send(&Note::Number(number), vec![vec![1; 2000].into()]));
    rig.sim.block_on(rig.near.drained_to(0));
    assert_eq!(rig.pipe.sends.get(), 1);
}

#[test]
fn last_words_arrive_before_the_close() {
    let Rig { sim, _process, near, far, .. } = rig(1);
    near.send(&Note::Text("bye".to_owned()), Vec::new());
    drop(near);
    assert_eq!(sim.block_on(far.recv()), Ok((Note::Text("bye".to_owned()), Bytes::new())));
    sim.block_on(far.closed());
    assert_eq!(sim.block_on(far.recv::<Note>()), Err(ChannelError::ClosedByPeer));
}

#[test]
fn a_reader_that_stalls_holds_its_peer_back_but_not_its_close() {
    let rig = rig(1);
    (0..100).for_each(|number| rig.near.send(&Note::Number(number), vec![vec![1; 10_000].into()]));
    rig.sim.run_for(Duration::from_secs(60));
    assert!(rig.near.queued_bytes() > 800_000);
    rig.near.close();
    rig.sim.run_for(Duration::from_secs(60));
    assert!(rig.pipe.is_closed.get() && rig.near.queued_bytes() == 0);
}

#[test]
fn a_bad_frame_ends_the_channel() {
    let garbage = [&[0, 0, 0, 16, 0, 0, 0, 0][..], &[0xff; 16]].concat();
    let too_large = ChannelError::TooLarge(2 * u32::MAX as usize);
    for (bytes, error) in
        [(garbage, ChannelError::Malformed), (vec![0; 8], ChannelError::Malformed), (vec![0xff; 8], too_large)]
    {
        let rig = rig(1);
        rig.pipe.bytes.borrow_mut().extend(bytes);
        assert_eq!(rig.sim.block_on(rig.far.recv::<Note>()), Err(error));
        rig.sim.block_on(rig.near.closed());
    }
}

#[test]
fn a_frame_over_the_limit_is_not_sent() {
    let rig = rig(1);
    rig.near.send(&Note::Number(0), vec![vec![0; 1 << 20].into(); MAX_FRAME_BYTES >> 20]);
    assert_eq!(rig.sim.block_on(rig.far.recv::<Note>()), Err(ChannelError::ClosedByPeer));
}

#[test]
fn a_frame_takes_memory_only_as_its_bytes_arrive() {
    let header = [0, MAX_FRAME_BYTES as u32].map(u32::to_be_bytes).concat();
    assert!(Inbox::starting_with(header[..].into()).lend().unwrap().capacity() <= 32 << 10);
}

#[test]
fn receive_buffers_are_used_again() {
    let rig = rig(1);
    let places = (0..300).map(|number| {
        rig.near.send(&Note::Number(number), vec![vec![1; 20_000].into()]);
        rig.sim.block_on(rig.far.recv::<Note>()).unwrap().1.as_ptr() as usize
    });
    assert!(places.skip(100).collect::<std::collections::BTreeSet<_>>().len() < 20);
}

#[test]
fn a_hello_is_read_back_only_when_it_is_whole() {
    let frame = hello().frame();
    assert_eq!(Hello::parse(&frame[4..]), Some(hello()));
    assert_eq!(Hello::parse(&[&frame[4..], b"a later release's field"].concat()), Some(hello()));
    assert!((4..frame.len()).all(|end| Hello::parse(&frame[4..end]).is_none()));
    let two_lines = Hello { from: identity("c\nERROR", 2), ..hello() };
    assert_eq!(Hello::parse(&two_lines.frame()[4..]), None);
}

#[test]
fn only_the_wrong_cluster_or_release_is_fatal() {
    let verdict = |hello: Hello| match judge(&identity("c", 1), &hello) {
        Ok(version) => Ok(version),
        Err(answer) => match Answer::parse(&answer.frame()[4..]) {
            Some(Answer::Declined { is_fatal, .. }) => Err(is_fatal),
            other => panic!("{other:?}"),
        },
    };
    assert_eq!(verdict(Hello { versions: 1..=9, ..hello() }), Ok(*VERSIONS.end()));
    assert_eq!(verdict(Hello { versions: 8..=9, ..hello() }), Err(true));
    assert_eq!(verdict(Hello { versions: 0..=0, ..hello() }), Err(true));
    assert_eq!(verdict(Hello { from: identity("d", 2), ..hello() }), Err(true));
    assert_eq!(verdict(Hello { expected: Some(NodeId(3)), ..hello() }), Err(false));
}
