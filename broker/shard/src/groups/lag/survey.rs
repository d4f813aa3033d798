//! One pass over a shard's groups: gathers their commits, asks the leaders, and adds up the answers.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_coordinator::{Coordinator, GroupSummary};
use bobbin_protocol::{NodeId, Offset, ShardId, Str};
use futures_util::future::join_all;

use super::leader::{self, Behind, MAX_QUESTIONS, Question};
use super::{Report, TopicLag, link};
use crate::groups::Host;
use crate::pace::{Pace, SLICE};
use crate::waiting::within;
use crate::{Route, Shard};

/// A leader that takes longer is cut off or has stopped running.
const SILENCE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Survey {
    report: Report,
    /// Each with whether any of its partitions has been measured.
    rows: Vec<(TopicLag, bool)>,
    agendas: BTreeMap<NodeId, BTreeMap<ShardId, Agenda>>,
    commits: usize,
}

/// What one leading shard is to be asked.
#[derive(Default)]
struct Agenda {
    questions: Vec<Question>,
    /// The row that each question counts for.
    rows: Vec<usize>,
    /// To as many of the first questions as were answered.
    answers: Vec<Option<Behind>>,
}

/// Also says how many commits it has looked at.
pub(super) async fn run(shard: &Rc<Shard>) -> (Report, usize) {
    let (mut survey, mut pace) = (Survey::default(), Pace::new(shard));
    let hosts: Vec<_> = shard.groups.hosts.by_partition.borrow().values().cloned().collect();
    for host in hosts {
        survey.gather(shard, &host, &mut pace).await;
    }
    join_all(survey.agendas.iter_mut().map(|(node, agendas)| ask_node(shard, *node, agendas))).await;
    survey.add_up(&mut pace).await
}

/// Gives up at the first silence, which the node's other shards would most likely repeat.
async fn ask_node(shard: &Rc<Shard>, node: NodeId, agendas: &mut BTreeMap<ShardId, Agenda>) {
    for (&to, Agenda { questions, answers, .. }) in agendas {
        while answers.len() < questions.len() {
            let asked: Vec<_> = questions[answers.len()..].iter().take(MAX_QUESTIONS).copied().collect();
            let count = asked.len();
            let asking = async {
                match node == shard.node {
                    true => Some(leader::ask(shard, to, asked).await),
                    false => link::ask(shard, node, to, asked).await,
                }
            };
            let answered = within(&shard.env, SILENCE_LIMIT, asking).await.flatten();
            let Some(answered) = answered.filter(|it| (1..=count).contains(&it.len())) else { return };
            answers.extend(answered);
        }
    }
}

impl Survey {
    /// A coordinator that is loading, or that goes meanwhile, has no more groups to show.
    async fn gather(&mut self, shard: &Shard, host: &Host, pace: &mut Pace<'_>) {
        let mut last = None;
        while let Ok(Some(group)) = host.take(|coordinator| coordinator.group_after(last.as_deref())) {
            *self.report.states.entry(group.state).or_default() += 1;
            let mut place = Some((Str::default(), i32::MIN));
            while let Some(from) = place {
                let (image, before) = (shard.metadata.image(), self.commits);
                place = host.take(|coordinator| self.gather_slice(coordinator, &image, &group, from)).ok().flatten();
                pace.spend(1 + self.commits - before).await;
            }
            last = Some(group.id);
        }
    }

    /// Gives the place of the commit that comes next, if one does.
    fn gather_slice(
        &mut self,
        coordinator: &Coordinator,
        image: &Image,
        group: &GroupSummary,
        from: (Str, i32),
    ) -> Option<(Str, i32)> {
        let mut commits = coordinator.commits_from(&group.id, (&from.0, from.1));
        for (topic, index, offset) in commits.by_ref().take(SLICE) {
            self.commits += 1;
            // To clients, a negative offset is none.
            if offset >= Offset(0) {
                self.note(image, group, (topic, index), offset);
            }
        }
        commits.next().map(|(topic, index, _)| (topic.clone(), index))
    }

    fn note(&mut self, image: &Image, group: &GroupSummary, (topic, index): (&Str, i32), committed: Offset) {
        let leader = image.topic(topic).and_then(|topic| {
            let node = topic.partition(index)?.leader?;
            Some((node, Route::to_leader(topic, index, node).ok()?))
        });
        let Some((node, route)) = leader else { return self.report.unknown_partitions += 1 };
        if self.rows.last().is_none_or(|(row, _)| row.topic != *topic || row.group != group.id) {
            let (group, topic, members) = (group.id.clone(), topic.clone(), group.members);
            self.rows.push((TopicLag { group, topic, members, ..TopicLag::default() }, false));
        }
        let agenda = self.agendas.entry(node).or_default().entry(route.shard).or_default();
        agenda.questions.push(Question { partition: route.partition, epoch: route.epoch, committed });
        agenda.rows.push(self.rows.len() - 1);
    }

    async fn add_up(self, pace: &mut Pace<'_>) -> (Report, usize) {
        let Survey { mut report, mut rows, agendas, commits } = self;
        for agenda in agendas.into_values().flat_map(BTreeMap::into_values) {
            report.unknown_partitions += agenda.rows.len();
            for (row, answer) in agenda.rows.into_iter().zip(agenda.answers) {
                let Some(behind) = answer else { continue };
                let (lag, is_measured) = &mut rows[row];
                lag.records = lag.records.saturating_add(behind.records);
                lag.delay = lag.delay.max(Duration::from_millis(behind.delay_ms));
                *is_measured = true;
                report.unknown_partitions -= 1;
            }
            pace.spend(SLICE).await;
        }
        // No series is better than one that says that nothing waits.
        for (lag, _) in rows.into_iter().filter(|(_, is_measured)| *is_measured) {
            report.add(lag);
            pace.spend(1).await;
        }
        report.trim();
        (report, commits)
    }
}
