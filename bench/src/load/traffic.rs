//! The event loop: sends what is due and takes in what has arrived, one turn at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Context, Result, bail};
use mio::Events;

use super::Job;
use super::clients::Clients;
use super::clock::{Clock, Nanos, Poller, SECOND, TIMER};
use super::link::{Link, REQUEST_TIMEOUT};
use super::meter::Meter;
use super::request::Encoder;
use crate::admin::{Admin, Topic};
use crate::workload::Rate;

/// At full load, producers wait while a subscription has this much unread, so that what is counted was also read.
const MAX_UNREAD_BYTES: u64 = 8 << 20;
const MAX_EVENTS: usize = 1024;
/// The requests sent between two looks at the sockets.
const SENDS_PER_TURN: usize = 256;

pub struct Traffic {
    pub clients: Clients,
    pub meter: Meter,
    /// Records due after this are not sent.
    pub horizon: Nanos,
    topics: Vec<Topic>,
    poller: Poller,
    events: Events,
    encoder: Encoder,
    /// The producers that have room for a request, by when it is due. `queued` says who is in it.
    queue: BinaryHeap<Reverse<(Nanos, usize)>>,
    queued: Vec<bool>,
    paced: bool,
    max_lag: u64,
    max_records: u64,
    consumers_paused: bool,
}

impl Traffic {
    pub fn connect(admin: &mut Admin, job: &Job) -> Result<Traffic> {
        let workload = job.workload;
        let encoder = Encoder::new(workload)?;
        let topics: Vec<_> = job.topics.iter().map(|name| admin.describe(name)).collect::<Result<_>>()?;
        let poller = Poller::new(job.spins)?;
        let clients = Clients::connect(admin, job, &topics, poller.registry())?;
        let paced = workload.rate != Rate::Full;
        let unread_records =
            (MAX_UNREAD_BYTES / workload.record_bytes as u64).max(1) * u64::from(workload.subscriptions);
        Ok(Traffic {
            meter: Meter::new(Clock::start(), workload.subscriptions > 0, job.host.is_some()),
            horizon: Nanos::MAX,
            topics,
            poller,
            events: Events::with_capacity(MAX_EVENTS),
            encoder,
            queue: BinaryHeap::new(),
            queued: vec![false; clients.producers.len()],
            paced,
            max_lag: if paced { u64::MAX } else { unread_records },
            max_records: job.max_records,
            consumers_paused: true,
            clients,
        })
    }

    pub fn start_producers(&mut self, start: Nanos, rate: Rate, tick: Nanos) {
        if let Rate::Fixed(rate) = rate {
            self.clients.pace(start, rate, tick);
        }
        (0..self.queued.len()).for_each(|place| self.enqueue(place));
    }

    pub fn pause_consumers(&mut self) {
        self.consumers_paused = true;
    }

    pub fn resume_consumers(&mut self, now: Nanos) -> Result<()> {
        self.consumers_paused = false;
        self.clients.consumers.iter_mut().try_for_each(|consumer| {
            consumer.resume(now).with_context(|| blame("fetching", &self.topics[consumer.topic], &consumer.link))
        })
    }

    /// Waits until something happens, or `until` at the latest, and deals with it. Returns the time afterwards.
    pub fn turn(&mut self, before: Nanos, until: Nanos) -> Result<Nanos> {
        let until = self.next_send(before).map_or(until, |due| due.min(until));
        let slept = self.poller.wait(&mut self.events, before, until).context("cannot wait for the sockets")?;
        let woke = self.meter.clock.now();
        let handled = self.handle_events()?;
        let (now, sent) = self.send_due()?;
        self.meter.totals.idle += match (slept, handled || sent) {
            (_, false) => now - before,
            (true, true) => woke - before,
            (false, true) => 0,
        };
        Ok(now)
    }

    /// Whether every record up to the horizon has been sent and acknowledged.
    pub fn is_settled(&self) -> bool {
        self.meter.totals.sent == self.meter.totals.acknowledged
            && self.clients.producers.iter().all(|producer| producer.overdue(self.horizon) == 0)
    }

    pub fn give_up_on_unsent(&mut self, now: Nanos) {
        self.clients.producers.iter_mut().for_each(|producer| producer.give_up(&mut self.meter, now, self.horizon));
        self.max_records = 0;
    }

    pub fn consumers_have_caught_up(&self) -> bool {
        self.clients.consumers.iter().all(|consumer| consumer.has_caught_up(&self.clients.lag))
    }

    pub fn check_timeouts(&self, now: Nanos) -> Result<()> {
        let producers = self.clients.producers.iter().map(|producer| (producer.waiting_since(), &producer.route.link));
        let consumers = self.clients.consumers.iter().map(|consumer| (consumer.waiting_since(), &consumer.link));
        match producers.chain(consumers).find(|(since, _)| since.is_some_and(|since| now > since + REQUEST_TIMEOUT)) {
            Some((_, link)) => bail!("broker {} has not answered for {} s", link.address(), REQUEST_TIMEOUT / SECOND),
            None => Ok(()),
        }
    }

    fn handle_events(&mut self) -> Result<bool> {
        let mut handled = false;
        // Taken out so that handlers can borrow the rest. An empty list allocates nothing.
        let events = std::mem::replace(&mut self.events, Events::with_capacity(0));
        for event in events.iter().filter(|event| event.token() != TIMER) {
            let (place, Clients { producers, consumers, lag, .. }) = (event.token().0, &mut self.clients);
            if let Some(producer) = producers.get_mut(place) {
                let result = producer.handle_event(event, &mut self.meter, lag);
                result.with_context(|| blame("producing", &self.topics[producer.route.topic], &producer.route.link))?;
                self.enqueue(place);
            } else {
                let consumer = &mut consumers[place - producers.len()];
                let result = consumer.handle_event(event, self.consumers_paused, &mut self.meter, lag);
                result.with_context(|| blame("fetching", &self.topics[consumer.topic], &consumer.link))?;
            }
            // A real producer refills a slot at once, and does not wait for its neighbours' replies to be read.
            self.send_due()?;
            handled = true;
        }
        self.events = events;
        Ok(handled)
    }

    /// Returns the time afterwards, and whether anything was sent.
    fn send_due(&mut self) -> Result<(Nanos, bool)> {
        let (mut now, mut sends) = (self.meter.clock.now(), 0);
        while sends < SENDS_PER_TURN
            && self.next_send(now).is_some_and(|due| due <= now)
            && let Some(Reverse((_, place))) = self.queue.pop()
        {
            let producer = &mut self.clients.producers[place];
            let result = producer.send(&mut self.encoder, &mut self.meter, now, now.min(self.horizon));
            result.with_context(|| blame("producing", &self.topics[producer.route.topic], &producer.route.link))?;
            self.queued[place] = false;
            self.enqueue(place);
            (now, sends) = (self.meter.clock.now(), sends + 1);
        }
        Ok((now, sends > 0))
    }

    fn next_send(&self, now: Nanos) -> Option<Nanos> {
        let &Reverse((due, _)) = self.queue.peek()?;
        let wanted = if self.paced { due <= self.horizon } else { now < self.horizon };
        (wanted && self.meter.totals.sent < self.max_records && self.clients.lag.records() <= self.max_lag)
            .then_some(due)
    }

    fn enqueue(&mut self, place: usize) {
        if let Some(due) = self.clients.producers[place].next_send().filter(|_| !self.queued[place]) {
            self.queue.push(Reverse((due, place)));
            self.queued[place] = true;
        }
    }
}

fn blame(doing: &str, topic: &Topic, link: &Link) -> String {
    format!("{doing} records of topic {} on broker {}", topic.name, link.address())
}
