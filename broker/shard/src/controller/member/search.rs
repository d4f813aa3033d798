//! Finds the active controller by asking all known controllers at once, so that a hung one delays nothing.

use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use bobbin_settings::Address;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::Shard;
use crate::controller::active::Service;
use crate::controller::messages::Greeting;
use crate::waiting::{either, within};
use crate::wire::{self, Channel, ConnectError, Purpose};

/// While an election is likely to be under way, each round's pause adds to the failover.
const EAGER_PAUSE: Duration = Duration::from_millis(15);
const EAGER_FOR: Duration = Duration::from_secs(1);
const PATIENT_PAUSE: Duration = Duration::from_millis(100);

const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Found {
    Here(Rc<Service>),
    There(Channel),
    /// This node is the only controller, and its log failed for this reason.
    Never(String),
}

enum Attempt {
    Active(Channel),
    Missed,
    /// It is of another cluster, or of a release that this one cannot talk to, or one does not let the other in.
    Foreign(ConnectError),
}

pub(super) async fn find(shard: &Rc<Shard>) -> Found {
    let member = &shard.controller.member;
    let never = || member.log_failure.borrow().clone().filter(|_| others(shard).is_empty()).map(Found::Never);
    let here = member.changed.until(|| shard.controller.service().map(Found::Here).or_else(never));
    either(here, async { Found::There(canvass(shard).await) }).await
}

/// The addresses of all controllers but this node.
pub(super) fn others(shard: &Shard) -> Vec<Address> {
    let settings = shard.settings.current();
    let mut own: Vec<_> =
        settings.controller_address().into_iter().chain(shard.quorum.address_of(shard.node)).collect();
    if settings.is_alone() {
        own.extend(settings.controllers().into_iter().map(|(_, address)| address));
    }
    let mut addresses = Vec::new();
    for address in shard.quorum.addresses().into_iter().chain(shard.controller.member.controllers.borrow().clone()) {
        if !own.contains(&address) && !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses
}

async fn canvass(shard: &Rc<Shard>) -> Channel {
    let runtime = &shard.env.runtime;
    let started_at = runtime.now();
    let (mut attempts, mut busy, mut foreign) = (FuturesUnordered::new(), Vec::new(), Vec::new());
    loop {
        let addresses = others(shard);
        for address in &addresses {
            if !busy.contains(address) {
                busy.push(address.clone());
                attempts.push(attempt(shard, address.clone()));
            }
        }
        let gather = async {
            while let Some((address, outcome)) = attempts.next().await {
                busy.retain(|other| *other != address);
                foreign.retain(|(other, _)| *other != address);
                match outcome {
                    Attempt::Active(channel) => return channel,
                    Attempt::Missed => {}
                    Attempt::Foreign(error) => foreign.push((address, error)),
                }
            }
            pending().await
        };
        let pause = if runtime.now() - started_at < EAGER_FOR { EAGER_PAUSE } else { PATIENT_PAUSE };
        if let Some(channel) = within(&shard.env, pause, gather).await {
            return channel;
        }
        note_foreign(shard, &addresses, &foreign);
    }
}

/// One controller of another cluster may be the one that is set up wrongly. If all are, it is this node.
fn note_foreign(shard: &Shard, addresses: &[Address], foreign: &[(Address, ConnectError)]) {
    if let Some(why) = foreign.iter().map(|(_, error)| error.to_string()).min() {
        let is_fatal_at = |address| foreign.iter().any(|(other, error)| other == address && error.is_fatal());
        shard.controller.member.note_obstacle(why, addresses.iter().all(is_fatal_at));
    }
}

async fn attempt(shard: &Rc<Shard>, address: Address) -> (Address, Attempt) {
    let outcome = match wire::connect(shard, &address, None, Purpose::Session).await {
        Ok(channel) => match within(&shard.env, GREETING_TIMEOUT, channel.recv::<Greeting>()).await {
            Some(Ok((greeting, _))) => {
                shard.controller.member.learn_of(greeting.controllers);
                // This node may be listed under another name than its own.
                let is_self = channel.peer().run_id == shard.identity.run_id && channel.peer().node == shard.node;
                if greeting.is_active && !is_self { Attempt::Active(channel) } else { Attempt::Missed }
            }
            _ => Attempt::Missed,
        },
        Err(error) if error.is_turned_away() => Attempt::Foreign(error),
        Err(_) => Attempt::Missed,
    };
    (address, outcome)
}
