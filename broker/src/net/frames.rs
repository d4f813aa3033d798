//! Cuts a connection's bytes into requests, within the shard's memory budget.
//!
//! One receive usually brings several whole requests, and each is handed on as a slice of the receive buffer. A request
//! too large for that buffer gets a buffer of its own, and is read no further while the budget has no room for that.

use std::pin::pin;
use std::time::Duration;

use bobbin_shard::Credit;
use bobbin_shard::wire::Hello;
use bytes::{Buf, Bytes, BytesMut};
use futures_util::future::{Either, select};

use super::Network;
use super::connection::Closed;
use super::link::Link;
use super::tls::RECORD_BYTES;
use super::watchdog::Activity;

const PREFIX_BYTES: usize = 4;
/// Every connection has this much. It holds any request but a produce, as a rule.
pub(super) const FIRST_WINDOW_BYTES: usize = 4 << 10;
/// Beyond this, a larger receive saves no time and leaves the CPU's cache.
const MAX_WINDOW_BYTES: usize = 256 << 10;
/// A large request gets this many times the room that it has filled. A size prefix alone must not reserve the budget.
const GROWTH: usize = 8;

pub(super) struct Frame {
    pub request: Bytes,
    pub credit: Credit,
}

pub(super) struct Frames<'a> {
    network: &'a Network,
    link: &'a Link,
    activity: &'a Activity,
    buffer: BytesMut,
    /// The size of the receive buffer. It doubles, budget allowing, whenever it proves too small.
    window_bytes: usize,
    window_credit: Option<Credit>,
    /// A connection that has not been let in keeps its first buffer.
    may_widen: bool,
    received_at: Duration,
}

impl<'a> Frames<'a> {
    pub fn new(network: &'a Network, link: &'a Link, activity: &'a Activity) -> Frames<'a> {
        let (buffer, window_bytes) = (BytesMut::new(), FIRST_WINDOW_BYTES);
        let received_at = network.reactor.turned_at();
        Frames { network, link, activity, buffer, window_bytes, window_credit: None, may_widen: false, received_at }
    }

    /// When the end of the latest request reached this shard.
    pub fn received_at(&self) -> Duration {
        self.received_at
    }

    pub fn allow_widening(&mut self) {
        self.may_widen = true;
    }

    /// Starts with bytes that another shard has received.
    pub fn resume(&mut self, unread: BytesMut) {
        self.window_credit = Some(self.network.read_ahead.charge(unread.capacity()));
        self.buffer = unread;
    }

    /// What has been received beyond the last request. It is a copy, so that the window goes with its credit.
    pub fn into_unread(self) -> BytesMut {
        BytesMut::from(&self.buffer[..])
    }

    /// The next request, or `None` once the client has closed its side.
    pub async fn next(&mut self) -> Result<Option<Frame>, Closed> {
        if !self.fill(PREFIX_BYTES).await? {
            return Ok(None);
        }
        let size_bytes = self.take_size(self.network.max_request_bytes, "socket.request.max.bytes")?;
        if size_bytes > self.window_bytes {
            return Box::pin(self.next_large(size_bytes)).await;
        }
        if !self.fill(size_bytes).await? {
            return Ok(None);
        }
        let request = self.buffer.split_to(size_bytes).freeze();
        Ok(Some(Frame { request, credit: self.network.requests.charge(size_bytes) }))
    }

    /// The same before a login. A stranger does not draw on the budget for requests, where it could keep others waiting.
    pub async fn next_at_most(&mut self, max_bytes: usize) -> Result<Option<Frame>, Closed> {
        if !self.fill(PREFIX_BYTES).await? {
            return Ok(None);
        }
        let (network, size_bytes) = (self.network, self.take_size(max_bytes, "sasl.server.max.receive.size")?);
        let mut room_bytes = size_bytes.min(self.window_bytes);
        while self.buffer.len() < size_bytes {
            if !network.crowd.loiter(room_bytes, self.fill(room_bytes)).await?? {
                return Ok(None);
            }
            room_bytes = size_bytes.min(room_bytes * GROWTH);
        }
        Ok(Some(Frame { request: self.take_large(size_bytes), credit: network.requests.charge(size_bytes) }))
    }

    #[inline]
    fn take_size(&mut self, max_bytes: usize, setting: &'static str) -> Result<usize, Closed> {
        let declared = self.buffer.get_i32();
        match usize::try_from(declared) {
            Ok(bytes) if bytes <= max_bytes => Ok(bytes),
            _ => Err(Closed::BadSize { declared, max_bytes, setting }),
        }
    }

    /// Whether the next request is another node's hello. It stays unread.
    pub async fn is_at_hello(&mut self) -> Result<bool, Closed> {
        const KEY: [u8; 2] = Hello::KEY.to_be_bytes();
        let may_be_one = |mut prefix: &[u8]| (KEY.len()..=Hello::MAX_BYTES).contains(&(prefix.get_u32() as usize));
        Ok(self.fill(PREFIX_BYTES).await?
            && may_be_one(&self.buffer)
            && self.fill(PREFIX_BYTES + KEY.len()).await?
            && self.buffer[PREFIX_BYTES..].starts_with(&KEY))
    }

    /// Reads the request that [`Frames::is_at_hello`] has found. A node sends no more until it is answered.
    pub async fn hello(&mut self) -> Result<Hello, Closed> {
        let frame = self.next().await?.ok_or(Closed::ByClient)?;
        Hello::parse(&frame.request).filter(|_| self.buffer.is_empty()).ok_or(Closed::BadHello)
    }

    async fn next_large(&mut self, size_bytes: usize) -> Result<Option<Frame>, Closed> {
        let (network, is_encrypted) = (self.network, self.link.session_bytes().is_some());
        let reading = pin!(self.read_large(size_bytes));
        // While it waits for the budget, TLS may hold a record for it.
        if is_encrypted { network.crowd.loiter(RECORD_BYTES, reading).await? } else { reading.await }
    }

    async fn read_large(&mut self, size_bytes: usize) -> Result<Option<Frame>, Closed> {
        let (network, mut credit) = (self.network, self.network.requests.charge(0));
        let mut room_bytes = self.window_bytes;
        loop {
            if !unless_hoarding(network, pin!(self.fill(room_bytes))).await? {
                return Ok(None);
            }
            if room_bytes == size_bytes {
                break;
            }
            room_bytes = size_bytes.min(room_bytes * GROWTH);
            // Only a request that has come may join the line for memory. Those that stall would take turns in holding it.
            if network.requests.try_draw(room_bytes).is_none() {
                let arrival = async { Ok(self.link.arrival_of(size_bytes.saturating_sub(self.buffer.len())).await?) };
                unless_hoarding(network, pin!(arrival)).await?;
            }
            credit.grow(room_bytes).await;
        }
        Ok(Some(Frame { request: self.take_large(size_bytes), credit }))
    }

    /// The large buffer goes with its request and its credit.
    fn take_large(&mut self, size_bytes: usize) -> Bytes {
        let request = self.buffer.split_to(size_bytes).freeze();
        self.buffer = BytesMut::from(&self.buffer[..]);
        request
    }

    /// Receives until the buffer holds `bytes`. False if the stream ends first.
    async fn fill(&mut self, bytes: usize) -> Result<bool, Closed> {
        while self.buffer.len() < bytes {
            self.make_room(bytes);
            let (received, buffer) = self.link.recv(std::mem::take(&mut self.buffer)).await;
            self.buffer = buffer;
            match received? {
                0 => return Ok(false),
                count => self.received(count),
            }
        }
        Ok(true)
    }

    /// Reuses the buffer once no request refers to it, which is at once for a produce to this shard's partitions.
    fn make_room(&mut self, wanted_bytes: usize) {
        let capacity = wanted_bytes.max(self.window_bytes);
        let reclaimed = self.buffer.try_reclaim(capacity - self.buffer.len());
        if !reclaimed && self.buffer.capacity() < wanted_bytes.max(self.window_bytes / 4) {
            let mut fresh = BytesMut::with_capacity(capacity);
            fresh.extend_from_slice(&self.buffer);
            self.buffer = fresh;
        }
    }

    fn received(&mut self, bytes: usize) {
        self.activity.moved_bytes();
        self.received_at = self.network.reactor.turned_at();
        self.network.counters.received_bytes.add(bytes as u64);
        if bytes > self.window_bytes / 2
            && self.window_bytes < MAX_WINDOW_BYTES
            && self.may_widen
            && let Some(credit) = self.network.read_ahead.try_draw(self.window_bytes * 2)
        {
            self.window_bytes *= 2;
            self.window_credit = Some(credit);
        }
    }
}

/// Waits for a client, but not for long while others wait for memory.
async fn unless_hoarding<T>(
    network: &Network,
    waiting: impl Future<Output = Result<T, Closed>> + Unpin,
) -> Result<T, Closed> {
    match select(waiting, pin!(network.impatience(&network.requests))).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(_) => Err(Closed::Hoarding),
    }
}
