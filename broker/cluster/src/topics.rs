//! The topics of an image, in small parts that it shares with the images before and after it.
//!
//! Each change to the metadata makes a new image, which every shard then compares with the last. With shared parts,
//! neither the copy nor the comparison visits the topics that did not change.

use std::fmt;
use std::sync::Arc;

use bobbin_protocol::TopicId;
use rustc_hash::FxHashMap;

use crate::Topic;

/// With the most topics that a node may hold, a run is about as long as the list of runs.
const RUN_MAX: usize = 512;

/// Topics that are neighbours by name, in that order. None is empty.
type Run = Arc<Vec<Arc<Topic>>>;

/// The controller picks ids, so a client cannot aim at this hash.
type Bucket = Arc<FxHashMap<TopicId, Arc<Topic>>>;

#[derive(Clone, Default)]
pub(crate) struct Topics {
    runs: Vec<Run>,
    /// By [`bucket_of`].
    buckets: Vec<Option<Bucket>>,
    count: usize,
}

impl Topics {
    pub fn by_name(&self, name: &str) -> Option<&Arc<Topic>> {
        let run = self.runs.get(self.run_of(name))?;
        run.get(place_in(run, name).ok()?)
    }

    pub fn by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.buckets.get(bucket_of(id))?.as_ref()?.get(&id)
    }

    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> + Clone {
        let mut all = self.runs.iter().flat_map(|run| run.iter());
        (0..self.count).map(move |_| all.next().expect("every topic is counted"))
    }

    /// Those that `other` lacks or has another version of, in order of name.
    pub fn unlike<'a>(&'a self, other: &'a Topics) -> impl Iterator<Item = &'a Arc<Topic>> {
        let is_shared = |topic: &Arc<Topic>| other.by_id(topic.id).is_some_and(|theirs| Arc::ptr_eq(topic, theirs));
        self.runs_unlike(other).flat_map(|run| run.iter()).filter(move |topic| !is_shared(topic))
    }

    fn runs_unlike<'a>(&'a self, other: &'a Topics) -> impl Iterator<Item = &'a Run> {
        let mut next = 0;
        self.runs.iter().filter(move |run| {
            let is_at = |at: usize| other.runs.get(at).is_some_and(|theirs| Arc::ptr_eq(run, theirs));
            // Most runs follow the same one in both, which saves the search.
            let at = if is_at(next) { next } else { other.run_of(&run[0].name) };
            next = at + 1;
            !is_at(at)
        })
    }

    /// Replaces any that has its id or its name.
    pub fn put(&mut self, topic: Arc<Topic>) {
        self.take(topic.id);
        if let Some(namesake) = self.by_name(&topic.name) {
            self.take(namesake.id);
        }
        self.bucket_mut(topic.id).insert(topic.id, topic.clone());
        self.count += 1;
        let at = self.run_of(&topic.name);
        let Some(run) = self.runs.get_mut(at).map(Arc::make_mut) else { return self.runs.push(vec![topic].into()) };
        let (Ok(place) | Err(place)) = place_in(run, &topic.name);
        run.insert(place, topic);
        if run.len() > RUN_MAX {
            let later = run.split_off(RUN_MAX / 2);
            self.runs.insert(at + 1, later.into());
        }
    }

    pub fn take(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        self.by_id(id)?;
        let topic = self.bucket_mut(id).remove(&id)?;
        self.count -= 1;
        let at = self.run_of(&topic.name);
        let run = Arc::make_mut(&mut self.runs[at]);
        run.remove(place_in(run, &topic.name).expect("a topic that has an id has a name"));
        if run.is_empty() {
            self.runs.remove(at);
        }
        Some(topic)
    }

    /// The run that has this name or would take it, unless there is none at all.
    fn run_of(&self, name: &str) -> usize {
        self.runs.get(1..).map_or(0, |later| later.partition_point(|run| *run[0].name <= *name))
    }

    fn bucket_mut(&mut self, id: TopicId) -> &mut FxHashMap<TopicId, Arc<Topic>> {
        let at = bucket_of(id);
        self.buckets.resize(self.buckets.len().max(at + 1), None);
        Arc::make_mut(self.buckets[at].get_or_insert_default())
    }
}

fn place_in(run: &[Arc<Topic>], name: &str) -> Result<usize, usize> {
    run.binary_search_by(|topic| str::cmp(&topic.name, name))
}

/// An id's last byte is random.
fn bucket_of(id: TopicId) -> usize {
    id.0.0[15].into()
}

impl PartialEq for Topics {
    fn eq(&self, other: &Topics) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use bobbin_protocol::Uuid;

    use super::*;

    fn id(number: u32) -> TopicId {
        TopicId(Uuid(u128::from(number).to_be_bytes()))
    }

    fn topic(number: u32, name: u32) -> Arc<Topic> {
        Arc::new(Topic { id: id(number), name: format!("{name:06}").into(), ..Topic::default() })
    }

    #[test]
    fn a_change_to_one_topic_among_many_copies_and_compares_only_its_own_parts() {
        let mut old = Topics::default();
        (0..20_000).for_each(|number| old.put(topic(number, number)));
        let mut new = old.clone();
        new.put(topic(7000, 7000));

        assert_eq!([new.runs_unlike(&old).count(), old.runs_unlike(&new).count()], [1, 1]);
        assert!(new.unlike(&old).map(|topic| topic.id).eq([id(7000)]));
        let copied = old.iter().filter(|topic| Arc::strong_count(topic) > 2).count();
        assert!(copied <= RUN_MAX + 20_000 / 256 + 1, "{copied}");
    }

    #[test]
    fn any_series_of_changes_agrees_with_a_plain_map() {
        let (mut topics, mut model) = (Topics::default(), BTreeMap::<_, Arc<Topic>>::new());
        // Two strides that share no factor with the ranges, so that ids and names meet in ever new pairs.
        let mut steps = (0..).map(|step: u32| (step * 389 % 2003, step * 761 % 1999));
        for (puts, takes) in [(1500, 0), (1, 0), (300, 300), (0, 1), (0, 2003), (700, 10)] {
            let (earlier, earlier_model) = (topics.clone(), model.clone());
            for new in steps.by_ref().take(puts).map(|(number, name)| topic(number, name)) {
                model.retain(|_, topic| topic.id != new.id);
                model.insert(new.name.clone(), new.clone());
                topics.put(new);
            }
            for (number, _) in steps.by_ref().take(takes) {
                let expected = model.extract_if(.., |_, topic| topic.id == id(number)).next();
                assert_eq!(topics.take(id(number)), expected.map(|(_, topic)| topic));
            }
            assert!(topics.iter().eq(model.values()) && earlier.iter().eq(earlier_model.values()));
            assert!(model.values().all(|it| [topics.by_name(&it.name), topics.by_id(it.id)] == [Some(it); 2]));
            assert!(earlier_model.keys().all(|name| topics.by_name(name) == model.get(name)));
            let is_new = |it: &&Arc<Topic>| earlier_model.get(&it.name).is_none_or(|was| !Arc::ptr_eq(was, it));
            assert!(topics.unlike(&earlier).eq(model.values().filter(is_new)));
        }
    }
}
