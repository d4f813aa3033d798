//! The `range` assignor. It gives exactly what Kafka's does, since applications that join topics rely on the layout.

use super::{Assignment, Pool, Subscriber};

pub(super) fn assign(subscribers: &[Subscriber], pools: Vec<Pool>) -> Vec<Assignment> {
    let mut assignments = vec![Assignment::new(); subscribers.len()];
    for Pool { mut members, topics } in pools {
        members.sort_by_key(|&member| rank(&subscribers[member]));
        for (topic, count) in topics {
            let (share, extras) = (count / members.len(), count % members.len());
            let start = |place: usize| (place * share + place.min(extras)) as i32;
            for (place, &member) in members.iter().enumerate().take(count) {
                assignments[member].insert(topic, (start(place)..start(place + 1)).collect());
            }
        }
    }
    assignments
}

/// Static members come first, by instance id, so that one that returns under a new member id gets the same partitions.
fn rank<'a>(subscriber: &Subscriber<'a>) -> (bool, &'a str) {
    (subscriber.instance_id.is_none(), subscriber.instance_id.unwrap_or(subscriber.member_id))
}
