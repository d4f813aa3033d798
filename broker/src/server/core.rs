//! The thread of each shard, and how other threads reach it.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bobbin_protocol::ShardId;
use bobbin_settings::{BrokerSettings, keys};
use bobbin_shard::wire::Identity;
use bobbin_shard::{Job, Links, Shard};
use bobbin_storage::env::Priority;

use crate::api::SessionSlots;
use crate::net::{Accepted, Migrant, Network, PeerTransport};
use crate::quota::Ledger;
use crate::reactor::{self, JoinHandle, Mailbox, Options, Reactor, ReactorError, Sender};
use crate::security::Security;

type Order = Box<dyn FnOnce(&Rc<Network>) + Send>;

enum Mail {
    /// From another shard.
    Job(Job),
    /// From a thread that is no shard, or with a connection.
    Order(Order),
    Exit,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("cannot make a shard's mailbox: {0}")]
    Mailbox(#[from] io::Error),
    #[error(transparent)]
    Reactor(#[from] ReactorError),
}

/// The way to every shard, from any thread.
#[derive(Clone)]
pub(super) struct Cores(Arc<[Sender<Mail>]>);

impl Cores {
    /// Starts one shard for each of `cpus`, pinned where it names one.
    pub fn spawn(
        settings: &Arc<BrokerSettings>,
        identity: &Identity,
        security: &Arc<Security>,
        cpus: &[Option<usize>],
        network_bytes: usize,
    ) -> Result<(Cores, Vec<JoinHandle<()>>), SpawnError> {
        let (senders, mailboxes): (Vec<_>, Vec<_>) =
            cpus.iter().map(|_| reactor::mailbox()).collect::<Result<_, _>>()?;
        let cores = Cores(senders.into());
        let busy_poll = Duration::from_micros(settings.get(&keys::BUSY_POLL_US) as u64);
        let sessions = settings.get(&keys::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS) as usize;
        let session_slots = SessionSlots::new(sessions, network_bytes * cpus.len() / 4);
        let ledger = Ledger::new();
        let spawn = |((id, cpu), mailbox): ((ShardId, &Option<usize>), Mailbox<Mail>)| {
            let (settings, links) = (settings.clone(), Box::new(cores.clone()));
            let (identity, session_slots, cores) = (identity.clone(), session_slots.clone(), cores.clone());
            let (security, ledger) = (security.clone(), ledger.clone());
            reactor::spawn(Options { name: format!("shard-{id}"), cpu: *cpu, busy_poll }, move |reactor| async move {
                let peers = PeerTransport::new(reactor.clone(), security);
                let shard = Shard::new(id, reactor.env(), settings, links, Rc::new(peers.clone()), identity);
                let send_away = move |migrant| cores.migrate(migrant);
                let network =
                    Network::new(shard, reactor.clone(), peers, network_bytes, session_slots, send_away, ledger);
                run(&reactor, network, mailbox).await;
            })
        };
        let threads = (0..).map(ShardId).zip(cpus).zip(mailboxes).map(spawn).collect::<Result<_, _>>();
        let threads = threads.inspect_err(|_| cores.exit())?;
        Ok((cores, threads))
    }

    pub fn hand_over(&self, accepted: Accepted) {
        self.0[accepted.shard().index()].send(Mail::Order(Box::new(|network| network.adopt(accepted))));
    }

    fn migrate(&self, migrant: Migrant) {
        self.0[migrant.destination().index()].send(Mail::Order(Box::new(|network| migrant.arrive(network))));
    }

    /// Runs `work` on one shard, and blocks until it is done.
    pub fn on<F>(&self, shard: ShardId, work: impl FnOnce(Rc<Network>) -> F + Send + 'static) -> F::Output
    where
        F: Future<Output: Send> + 'static,
    {
        order(&self.0[shard.index()], work).recv().expect("shards run until they are told to exit")
    }

    /// The same, but `None` if it takes too long or the shard has ended.
    pub fn on_within<F>(
        &self,
        shard: ShardId,
        timeout: Duration,
        work: impl FnOnce(Rc<Network>) -> F + Send + 'static,
    ) -> Option<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        order(&self.0[shard.index()], work).recv_timeout(timeout).ok()
    }

    /// Runs `work` on all shards at once, and blocks until each is done. `None` if one takes too long.
    pub fn on_each<F>(
        &self,
        timeout: Duration,
        work: impl FnOnce(Rc<Network>) -> F + Clone + Send + 'static,
    ) -> Option<Vec<F::Output>>
    where
        F: Future<Output: Send> + 'static,
    {
        let results: Vec<_> = self.0.iter().map(|shard| order(shard, work.clone())).collect();
        results.into_iter().map(|result| result.recv_timeout(timeout).ok()).collect()
    }

    pub fn exit(&self) {
        self.0.iter().for_each(|shard| shard.send(Mail::Exit));
    }
}

impl Links for Cores {
    fn count(&self) -> u16 {
        self.0.len() as u16
    }

    fn send(&self, to: ShardId, job: Job) {
        self.0[to.index()].send(Mail::Job(job));
    }
}

fn order<F>(shard: &Sender<Mail>, work: impl FnOnce(Rc<Network>) -> F + Send + 'static) -> mpsc::Receiver<F::Output>
where
    F: Future<Output: Send> + 'static,
{
    let (done, result) = mpsc::channel();
    shard.send(Mail::Order(Box::new(move |network| {
        let work = work(network.clone());
        network.shard.env.runtime.spawn(Priority::Foreground, Box::pin(async move { drop(done.send(work.await)) }));
    })));
    result
}

async fn run(reactor: &Reactor, network: Rc<Network>, mailbox: Mailbox<Mail>) {
    let inbox = reactor.inbox(mailbox);
    loop {
        match inbox.next().await {
            Mail::Job(job) => job(&network.shard),
            Mail::Order(order) => order(&network),
            Mail::Exit => return,
        }
    }
}
