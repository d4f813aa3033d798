//! The quota on partitions created and deleted (KIP-599), around the controller's requests of the same names.
//!
//! A topic is let through whatever its size while nothing is owed. Only those that the controller would accept count.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bobbin_cluster::{Deletion, Growth, NewTopic, Refusal, Topic, TopicRef};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_settings::keys;
use bobbin_shard::{Shard, controller};

use super::Meter;
use super::meter::Tab;
use super::plan::Allowance;

/// What becomes of a change beyond the quota.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excess {
    Refused,
    /// For clients too old to know the error: the change is made, and they are throttled.
    Throttled,
}

impl Excess {
    pub fn refused_if(knows_the_error: bool) -> Excess {
        if knows_the_error { Excess::Refused } else { Excess::Throttled }
    }
}

type Results<T> = Vec<(Str, Result<T, Refusal>)>;

#[derive(Clone, Copy)]
struct Mutations<'a> {
    tab: &'a Tab,
    allowance: &'a Allowance,
    excess: Excess,
}

impl Mutations<'_> {
    fn admit(self, partitions: usize) -> Result<(), Refusal> {
        let now = self.tab.runtime.now();
        let owed = self.allowance.debt(now);
        if self.excess == Excess::Refused && !owed.is_zero() {
            self.tab.throttle(owed, now);
            return Err(Refusal::new(ErrorCode::THROTTLING_QUOTA_EXCEEDED, ""));
        }
        let owed = self.allowance.fill(partitions as f64, now);
        if self.excess == Excess::Throttled {
            self.tab.throttle(owed, now);
        }
        Ok(())
    }

    /// Refuses those of a trial's successes that do not fit.
    fn ration<T>(self, trial: &mut Results<T>, partitions: impl Fn(&Str, &T) -> usize) {
        for (name, result) in trial {
            if let Ok(Err(refusal)) = result.as_ref().map(|outcome| self.admit(partitions(name, outcome))) {
                *result = Err(refusal);
            }
        }
    }
}

/// Takes the successes out of `trial`, and gives their names.
fn take_passed<T>(trial: &mut Results<T>) -> BTreeSet<Str> {
    trial.extract_if(.., |(_, result)| result.is_ok()).map(|(name, _)| name).collect()
}

impl Meter {
    fn mutations(&self, excess: Excess) -> Option<Mutations<'_>> {
        let tab = self.0.as_deref()?;
        Some(Mutations { tab, allowance: tab.plan.mutations.as_ref()?, excess })
    }

    pub async fn create_topics(
        &self,
        shard: &Rc<Shard>,
        mut topics: Vec<NewTopic>,
        validate_only: bool,
        excess: Excess,
    ) -> Result<Results<Topic>, Refusal> {
        let Some(mutations) = self.mutations(excess) else {
            return controller::create_topics(shard, topics, validate_only).await;
        };
        let mut results = controller::create_topics(shard, topics.clone(), true).await?;
        mutations.ration(&mut results, |_, topic| topic.partitions.len());
        if !validate_only {
            let passed = take_passed(&mut results);
            topics.retain(|topic| passed.contains(&topic.name));
            results.extend(controller::create_topics(shard, topics, false).await?);
        }
        Ok(results)
    }

    pub async fn create_partitions(
        &self,
        shard: &Rc<Shard>,
        mut topics: Vec<Growth>,
        validate_only: bool,
        excess: Excess,
    ) -> Result<Results<()>, Refusal> {
        let Some(mutations) = self.mutations(excess) else {
            return controller::create_partitions(shard, topics, validate_only).await;
        };
        let mut results = controller::create_partitions(shard, topics.clone(), true).await?;
        let image = shard.metadata.image();
        let wanted: BTreeMap<_, _> = topics.iter().map(|topic| (topic.name.clone(), topic.count as usize)).collect();
        let present = |name: &Str| image.topic(name).map_or(0, |topic| topic.partitions.len());
        mutations.ration(&mut results, |name, ()| wanted.get(name).map_or(0, |it| it.saturating_sub(present(name))));
        if !validate_only {
            let passed = take_passed(&mut results);
            topics.retain(|topic| passed.contains(&topic.name));
            results.extend(controller::create_partitions(shard, topics, false).await?);
        }
        Ok(results)
    }

    pub async fn delete_topics(
        &self,
        shard: &Rc<Shard>,
        mut topics: Vec<TopicRef>,
        excess: Excess,
    ) -> Result<Vec<Deletion>, Refusal> {
        let Some(mutations) = self.mutations(excess) else { return controller::delete_topics(shard, topics).await };
        let (image, mut verdicts) = (shard.metadata.image(), BTreeMap::new());
        topics.retain(|wanted| {
            let topic = match wanted {
                TopicRef::Name(name) => image.topic(name),
                TopicRef::Id(id) => image.topic_by_id(*id),
            };
            topic.is_none_or(|topic| {
                let judge = || {
                    let result = mutations.admit(topic.partitions.len());
                    Deletion { name: Some(topic.name.clone()), id: topic.id, result }
                };
                verdicts.entry(topic.id).or_insert_with(judge).result.is_ok()
            })
        });
        let mut deletions = controller::delete_topics(shard, topics).await?;
        deletions.extend(verdicts.into_values().filter(|deletion| deletion.result.is_err()));
        Ok(deletions)
    }

    /// Leaves out topics beyond the quota, and throttles nobody: the client asks for them again by itself.
    pub async fn auto_create_topics(&self, shard: &Rc<Shard>, mut names: Vec<Str>) -> Result<(), ErrorCode> {
        if let Some(Mutations { tab, allowance, .. }) = self.mutations(Excess::Refused) {
            let (now, partitions) = (tab.runtime.now(), shard.settings.get(&keys::NUM_PARTITIONS));
            names.retain(|_| allowance.debt(now).is_zero().then(|| allowance.fill(partitions.into(), now)).is_some());
        }
        controller::auto_create_topics(shard, names).await
    }
}
