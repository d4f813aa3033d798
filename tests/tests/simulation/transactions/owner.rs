//! A transactional id, which one producer after another holds, and the group of the same name that has its offset.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};
use bobbin_shard::transactions;

use super::Number;
use crate::committer::{self, NO_OFFSET};
use crate::coordinators::{Answered, to_transaction_coordinator};
use crate::world::World;

pub struct Owner {
    pub id: Str,
    /// The offset is of its first partition.
    pub topic: Str,
    /// Each epoch that was given out, and to the producer with which serial.
    holders: RefCell<BTreeMap<ProducerRef, u64>>,
    /// The transactions whose offset was taken, each with the highest epoch that the group's coordinator may have had.
    offsets: RefCell<BTreeMap<Number, LeaderEpoch>>,
}

impl Owner {
    pub fn new(world: &World, topic: Str) -> Rc<Owner> {
        let mut owners = world.owners.borrow_mut();
        let id = format!("owner-{}", owners.len()).into();
        let owner = Rc::new(Owner { id, topic, holders: RefCell::default(), offsets: RefCell::default() });
        owners.push(owner.clone());
        owner
    }

    pub fn give(&self, world: &World, producer: ProducerRef, serial: u64) {
        let mut holders = self.holders.borrow_mut();
        let is_known = holders.keys().any(|known| known.id == producer.id);
        assert!(is_known || world.producer_ids.borrow_mut().insert(producer.id), "{producer:?} has another's id");
        let holder = *holders.entry(producer).or_insert(serial);
        assert!(holder == serial, "{}: {producer:?} was given to two producers", self.id);
    }

    pub fn has_fenced(&self, producer: ProducerRef) -> bool {
        self.holders.borrow().keys().any(|other| other.id == producer.id && other.epoch > producer.epoch)
    }

    pub fn offset_taken(&self, number: Number, epoch: LeaderEpoch) {
        self.offsets.borrow_mut().insert(number, epoch);
    }

    /// A stable offset is that of the last transaction to commit one.
    pub async fn check_offset(&self, world: &Rc<World>) -> Result<(), ErrorCode> {
        let mut committed = self.offsets.borrow().clone();
        committed.retain(|number, _| world.outcomes.is_committed(*number));
        let Answered { answer: offset, epochs } = committer::fetch(world, &self.id, Some(&self.topic)).await?;
        if offset != NO_OFFSET {
            world.outcomes.learn(Number(offset), true, format_args!("{} has its offset", self.id));
        }
        for (number, _) in committed.range(Number(offset + 1)..).filter(|(_, epoch)| *epoch <= epochs.start()) {
            world.outcomes.learn(*number, false, format_args!("{} has the older offset {offset}", self.id));
        }
        world.history.count("stable offsets");
        Ok(())
    }

    pub async fn check_idle(&self, world: &Rc<World>) -> Result<(), String> {
        let id = self.id.clone();
        let describe = async move |shard: Rc<_>| transactions::describe(&shard, id).await;
        let description = async { to_transaction_coordinator(world, &self.id)?.send(describe).in_time(world).await };
        match description.await.map_err(|code| format!("describing {} gets {code}", self.id))? {
            None if self.holders.borrow().is_empty() => Ok(()),
            Some(it) if matches!(it.state, "Empty" | "CompleteCommit" | "CompleteAbort") => Ok(()),
            other => Err(format!("{} is {other:?}", self.id)),
        }
    }
}
