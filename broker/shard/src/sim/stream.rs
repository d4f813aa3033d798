//! A connection that behaves as TCP does: ordered bytes, cut into any pieces, behind a bounded window.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use bobbin_storage::env::{LocalFuture, Priority, Signal};
use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::network::{Plug, SimNetwork};
use crate::wire::Stream;

/// Each connection draws one. The smallest is less than many a frame.
const WINDOWS_BYTES: [usize; 4] = [2 << 10, 16 << 10, 256 << 10, 256 << 10];

/// One in so many sends and receives moves fewer bytes than it could.
const CALLS_FOR_A_SHORT_ONE: u64 = 8;

/// Room that a full buffer is given, as a real socket gives it.
const MIN_GROWTH_BYTES: usize = 4096;

enum Packet {
    Data(Bytes),
    Finish,
    Reset,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    Closed,
    Reset,
}

#[derive(Default)]
struct End {
    phase: Phase,
    /// On their way to the other end, each with the earliest time of its arrival.
    travelling: VecDeque<(Duration, Packet)>,
    travelling_bytes: usize,
    has_carrier: bool,
    /// The last send left a rest, so the next may start in the middle of a message.
    is_midway: bool,
    unread: BytesMut,
    has_seen_finish: bool,
}

struct Connection {
    network: SimNetwork,
    window_bytes: usize,
    plugs: [Rc<Plug>; 2],
    ends: [RefCell<End>; 2],
    changed: [Signal; 2],
}

/// One end of a connection, with no claim on it.
#[derive(Clone)]
struct Side {
    connection: Rc<Connection>,
    index: usize,
}

pub(super) struct SimStream(Side);

impl SimStream {
    pub fn pair(network: &SimNetwork, plugs: [Rc<Plug>; 2]) -> [SimStream; 2] {
        let window_bytes = WINDOWS_BYTES[network.random_below(WINDOWS_BYTES.len() as u64) as usize];
        let (ends, changed) = Default::default();
        let connection = Rc::new(Connection { network: network.clone(), window_bytes, plugs, ends, changed });
        [0, 1].map(|index| SimStream(Side { connection: connection.clone(), index }))
    }
}

impl Stream for SimStream {
    fn recv(&self, mut buffer: BytesMut) -> LocalFuture<(io::Result<usize>, BytesMut)> {
        let side = self.0.clone();
        Box::pin(async move { (side.changed().until(|| side.try_recv(&mut buffer)).await, buffer) })
    }

    fn send(&self, mut parts: Vec<Bytes>) -> LocalFuture<(io::Result<usize>, Vec<Bytes>)> {
        let side = self.0.clone();
        if !side.end().is_midway {
            parts = side.connection.network.tampered(parts);
        }
        Box::pin(async move { (side.changed().until(|| side.try_send(&mut parts)).await, parts) })
    }

    fn shutdown(&self) {
        self.0.close();
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Side {
    fn end(&self) -> RefMut<'_, End> {
        self.connection.ends[self.index].borrow_mut()
    }

    fn changed(&self) -> &Signal {
        &self.connection.changed[self.index]
    }

    fn plug(&self) -> &Plug {
        &self.connection.plugs[self.index]
    }

    fn other(&self) -> Side {
        Side { connection: self.connection.clone(), index: 1 - self.index }
    }

    /// At least one of `bytes`, if there are any.
    fn some_of(&self, bytes: usize) -> usize {
        let network = &self.connection.network;
        let is_short = bytes > 1 && network.random_below(CALLS_FOR_A_SHORT_ONE) == 0;
        if is_short { 1 + network.random_below(bytes as u64) as usize } else { bytes }
    }

    fn try_recv(&self, buffer: &mut BytesMut) -> Option<io::Result<usize>> {
        let mut end = self.end();
        if end.unread.is_empty() {
            return match end.phase {
                Phase::Open if !end.has_seen_finish => None,
                Phase::Reset if !end.has_seen_finish => Some(Err(ErrorKind::ConnectionReset.into())),
                _ => Some(Ok(0)),
            };
        }
        if buffer.len() == buffer.capacity() {
            buffer.reserve(MIN_GROWTH_BYTES);
        }
        let count = self.some_of(end.unread.len().min(buffer.capacity() - buffer.len()));
        let window_may_be_full = end.unread.len() + self.other().end().travelling_bytes >= self.connection.window_bytes;
        buffer.put_slice(&end.unread[..count]);
        end.unread.advance(count);
        if window_may_be_full {
            self.other().changed().notify();
        }
        Some(Ok(count))
    }

    fn try_send(&self, parts: &mut Vec<Bytes>) -> Option<io::Result<usize>> {
        if self.end().phase != Phase::Open {
            return Some(Err(ErrorKind::BrokenPipe.into()));
        }
        let used_bytes = self.end().travelling_bytes + self.other().end().unread.len();
        let room_bytes = self.connection.window_bytes.checked_sub(used_bytes).filter(|room| *room > 0)?;
        let count = self.some_of(room_bytes.min(parts.iter().map(Bytes::len).sum()));
        let mut data = BytesMut::with_capacity(count);
        for part in parts.iter_mut() {
            data.put_slice(&part.split_to(part.len().min(count - data.len())));
        }
        parts.retain(|part| !part.is_empty());
        self.end().is_midway = !parts.is_empty();
        self.post(Packet::Data(data.freeze()));
        Some(Ok(count))
    }

    /// A kernel sends what it has and then the end of the stream, or a reset if bytes were left unread.
    fn close(&self) {
        if self.end().phase != Phase::Open {
            return;
        }
        self.end().phase = Phase::Closed;
        let has_unread = !std::mem::take(&mut self.end().unread).is_empty();
        if self.plug().has_lost_power() {
            self.drop_unsent();
        } else if has_unread {
            self.drop_unsent();
            self.post(Packet::Reset);
        } else {
            self.post(Packet::Finish);
        }
        self.changed().notify();
    }

    /// Some packets may have left the host already.
    fn drop_unsent(&self) {
        let mut end = self.end();
        let sent = self.connection.network.random_below(end.travelling.len() as u64 + 1);
        end.travelling.truncate(sent as usize);
    }

    fn post(&self, packet: Packet) {
        let network = &self.connection.network;
        let (time, packet) = match network.transit_time(self.plug().node, self.other().plug().node) {
            Some(time) => (time, packet),
            None => {
                self.receive(Packet::Reset);
                (Duration::ZERO, Packet::Reset)
            }
        };
        let mut end = self.end();
        if let Packet::Data(data) = &packet {
            end.travelling_bytes += data.len();
        }
        end.travelling.push_back((network.runtime().now() + time, packet));
        if !std::mem::replace(&mut end.has_carrier, true) {
            network.runtime().spawn(Priority::Foreground, Box::pin(self.clone().carry()));
        }
    }

    /// Takes this end's packets to the other, for as long as there are any.
    async fn carry(self) {
        let (network, other) = (&self.connection.network, self.other());
        let next_due = || self.end().travelling.front().map(|(due, _)| *due);
        while let Some(due) = next_due() {
            network.runtime().sleep_until(due).await;
            network.passage(self.plug().node, other.plug().node).await;
            let Some((_, packet)) = self.end().travelling.pop_front() else { break };
            if let Packet::Data(data) = &packet {
                self.end().travelling_bytes -= data.len();
            }
            other.receive(packet);
        }
        self.end().has_carrier = false;
    }

    fn receive(&self, packet: Packet) {
        let is_open = self.end().phase == Phase::Open;
        match packet {
            Packet::Data(data) if is_open => self.end().unread.put_slice(&data),
            Packet::Data(_) => self.post(Packet::Reset),
            Packet::Finish => self.end().has_seen_finish = true,
            Packet::Reset if is_open => {
                self.end().phase = Phase::Reset;
                self.drop_unsent();
            }
            Packet::Reset => {}
        }
        self.changed().notify();
    }
}
