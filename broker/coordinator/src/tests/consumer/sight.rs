//! A regular expression matches, for each member, only the topics that it may describe.

use super::*;

fn rig(hidden: &'static [(&'static str, &'static str)]) -> Rig {
    let mut rig =
        Rig::new(Config { consumer: ConsumerConfig { has_authorizer: true, ..config().consumer }, ..config() });
    rig.topics.hidden = hidden;
    rig
}

fn matching_all(id: &str) -> Beat {
    Beat { subscribed_topic_names: None, subscribed_topic_regex: Some(".*".into()), ..joining(id) }
}

impl Rig {
    /// As [`Rig::told`], from a user that has the member's name.
    fn told_as_user(&mut self, request: &Beat) -> (i32, Option<Share>) {
        let address = Ipv4Addr::LOCALHOST.into();
        let viewer = Some(Viewer { principal: request.member_id.clone(), address, sees_by_default: true });
        let joiner = Joiner { viewer, ..joiner(1, 0) };
        let reply = self.request(|it, now, topics| it.consumer_heartbeat(now, request, &joiner, topics)).reply;
        assert_eq!(reply.error_code, OK, "{:?}", reply.error_message);
        (reply.member_epoch, share_of(&reply))
    }

    fn target_topics(&self) -> Vec<Vec<&'static str>> {
        let members = self.consumers().members.into_iter().map(|member| member.target_assignment.topic_partitions);
        members.map(|topics| topics.iter().map(|topic| known_name(&topic.topic_name)).collect()).collect()
    }
}

#[test]
fn a_match_follows_the_members_rights_as_they_change() {
    let mut rig = rig(&[("a", "u")]);
    assert_eq!(rig.told_as_user(&matching_all("a")), (2, Some(of_t(0..4))));
    rig.set_topics(TOPICS);
    let (epoch, share) = rig.told_as_user(&beat("a", 2));
    assert_eq!((epoch, share.unwrap().len()), (3, 8));
    rig.set_topics(Topics { hidden: &[("a", "u")], ..TOPICS });
    assert_eq!(rig.told_as_user(&beat("a", 3)).1, Some(of_t(0..4)));
}

#[test]
fn a_new_topic_that_nobody_may_see_causes_no_rebalance() {
    let mut rig = rig(&[("a", "tv")]);
    rig.told_as_user(&matching_all("a"));
    rig.set_topics(Topics { named: &[("t", 1), ("u", 2), ("tv", 3)], ..rig.topics });
    assert_eq!(rig.told_as_user(&beat("a", 2)), (2, None));
}

#[test]
fn members_that_share_a_pattern_keep_their_own_rights() {
    let mut rig = rig(&[("a", "u"), ("b", "t")]);
    rig.told_as_user(&matching_all("a"));
    rig.told_as_user(&matching_all("b"));
    assert_eq!(rig.target_topics(), [["t"], ["u"]]);
    rig.set_topics(Topics { hidden: &[("a", "t"), ("b", "u")], ..TOPICS });
    rig.told_as_user(&beat("b", 3));
    assert_eq!(rig.target_topics(), [["u"], ["t"]]);
}

#[test]
fn a_load_neither_rebalances_nor_reveals_a_topic() {
    let mut rig = rig(&[("a", "u"), ("b", "u")]);
    rig.told_as_user(&matching_all("a"));
    rig.told_as_user(&matching_all("b"));
    rig.reload();
    rig.told_as_user(&beat("b", 3));
    assert_eq!((rig.consumers().group_epoch, rig.target_topics()), (3, vec![vec!["t"], vec!["t"]]));
}
