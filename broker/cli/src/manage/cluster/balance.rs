//! The steps of `rebalance` and `drain`: wait for earlier moves, measure, plan, check, move, and clear up.

use std::thread;
use std::time::Duration;

use bobbin_client::Cluster;
use clap::value_parser;

use super::layout::{Layout, Partition};
use super::mover::Mover;
use super::plan::{self, Goal, Move};
use super::survey::{self, Disks};
use super::{preview, remark, removal, throttle};
use crate::manage::ongoing::Ongoing;
use crate::manage::{Failure, Outcome, Session, text};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// The most bytes a second that each node sends, and receives, for copies, such as 50MB [default: no limit]
    #[arg(long, value_name = "RATE", value_parser = throttle::parse_rate)]
    throttle: Option<i64>,

    /// How long to measure traffic. With 0s, only counts and sizes matter
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = text::parse_duration)]
    sample: Duration,

    /// How many partitions to copy at a time
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = value_parser!(u16).range(1..=500))]
    batch: u16,
}

pub fn run(cluster: &mut Cluster, goal: Goal<'_>, arguments: &Arguments, session: &Session) -> Outcome {
    let rate = arguments.throttle.filter(|_| !arguments.dry_run);
    let layout = survey::layout(cluster)?;
    if let Goal::Drain(nodes) = goal {
        removal::check_exist(&layout, nodes)?;
    }
    if arguments.throttle.is_some() {
        throttle::check_none_stands(cluster, &layout)?;
    }
    await_earlier_moves(cluster, &layout, arguments, session)?;
    let (layout, moves) = prepare(cluster, goal, arguments.sample, session)?;
    if !session.is_json() && !moves.is_empty() {
        session.show(&(), |page| {
            if arguments.dry_run {
                preview::write_moves(page, &layout, &moves);
            }
            preview::write_summary(page, &layout, &moves);
        })?;
    }
    if !arguments.dry_run {
        let mover = Mover::new(session, &layout, rate.is_some())?;
        let throttled = rate.map_or(Ok(()), |rate| throttle::set_rate(cluster, &layout, rate));
        let moved = throttled.map_err(Failure::from).and_then(|()| mover.run(cluster, &moves, arguments.batch.into()));
        let cleared = rate.map_or(Ok(()), |_| clear_throttle(cluster, session));
        moved.and(cleared)?;
        // The plan knew nothing of topics that were made since.
        if let Goal::Drain(nodes) = goal {
            let now = survey::layout(cluster)?;
            removal::check_empty(cluster, &now, nodes)?;
        }
    }
    let verdict = match (goal, moves.is_empty(), arguments.dry_run) {
        (Goal::Balance, true, _) => "No move would make the cluster more even.",
        (Goal::Drain(_), true, _) => "There is nothing to drain.",
        (_, false, true) => "Nothing was changed. Run without --dry-run to make these moves.",
        (Goal::Balance, false, false) => "Rebalanced.",
        (Goal::Drain(_), false, false) => "Drained. A node gets replicas of new topics for as long as it runs.",
    };
    session.show(&preview::json(&layout, &moves, !arguments.dry_run && !moves.is_empty()), |page| page.line(verdict))
}

/// Copies that could not be cancelled keep their throttle.
fn clear_throttle(cluster: &mut Cluster, session: &Session) -> Outcome {
    let cleared = Ongoing::list(cluster).and_then(|ongoing| match ongoing.count() == 0 {
        true => throttle::clear(cluster).map(|()| true),
        false => Ok(false),
    });
    if !matches!(cleared, Ok(true)) {
        remark(session, "The throttle is still set. Running the command again with --throttle clears it.");
    }
    Ok(cleared.map(drop)?)
}

/// They may be those of a run that was killed, so a new rate applies to them.
fn await_earlier_moves(cluster: &mut Cluster, layout: &Layout, arguments: &Arguments, session: &Session) -> Outcome {
    let count = Ongoing::list(cluster)?.count();
    if count == 0 {
        return Ok(());
    }
    let moving = text::counted(count, "partition");
    if arguments.dry_run {
        return Err(Failure::Failed(format!("a reassignment of {moving} is under way. A plan must wait for its end")));
    }
    if let Some(rate) = arguments.throttle {
        throttle::set_rate(cluster, layout, rate)?;
    }
    remark(session, format!("Waiting for an earlier reassignment of {moving}."));
    while Ongoing::list(cluster)?.count() > 0 {
        thread::sleep(POLL);
    }
    // Planning may yet fail, and must not leave a throttle behind.
    arguments.throttle.map_or(Ok(()), |_| clear_throttle(cluster, session))
}

fn prepare(
    cluster: &mut Cluster,
    goal: Goal<'_>,
    sample: Duration,
    session: &Session,
) -> Result<(Layout, Vec<Move>), Failure> {
    let mut layout = survey::layout(cluster)?;
    check_health(&layout, goal)?;
    let mut disks = Disks::read(cluster, &layout)?;
    if let Some((_, error)) = disks.errors.pop_first() {
        return Err(error.into());
    }
    if let Goal::Drain(nodes) = goal {
        removal::check_none_hidden(&layout, &disks, nodes)?;
    }
    layout.partitions.iter_mut().for_each(|partition| partition.size_bytes = disks.size(&partition.name));
    if !sample.is_zero() && !layout.partitions.is_empty() && console::user_attended_stderr() {
        remark(session, format!("Measuring traffic for {sample:?}."));
    }
    survey::sample(cluster, &mut layout, &disks, sample)?;
    let moves = plan::plan(&layout, goal).map_err(Failure::Failed)?;
    check_room(&moves, &disks)?;
    Ok((layout, moves))
}

/// A drain is the cure for a dead node, so it needs only a leader to copy from.
fn check_health(layout: &Layout, goal: Goal<'_>) -> Outcome {
    let is_unfit = |it: &&Partition| match goal {
        Goal::Balance => it.leader.is_none() || it.in_sync.len() < it.replicas.len(),
        Goal::Drain(nodes) => it.leader.is_none() && nodes.iter().any(|node| it.place_on(*node).is_some()),
    };
    let Some(Partition { name, leader, .. }) = layout.partitions.iter().find(is_unfit) else { return Ok(()) };
    Err(Failure::Failed(match leader {
        None => format!("{name} has no leader to copy from. Start a node that holds it, or delete its topic"),
        Some(_) => format!("{name} is under-replicated. Wait for it to catch up, or drain the node that is gone"),
    }))
}

/// What a node gives away does not count, since it may go last.
fn check_room(moves: &[Move], disks: &Disks) -> Outcome {
    for (node, free) in &disks.free_bytes {
        let arriving = moves.iter().filter(|it| it.added().any(|added| added == *node));
        let needed = arriving.map(|it| it.partition.size_bytes).fold(0, u64::saturating_add);
        if needed > *free {
            let (needed, free) = (text::bytes(needed), text::bytes(*free));
            return Err(Failure::Failed(format!("node {node} would get {needed}, and has only {free} free")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bobbin_client::TopicPartition;
    use bobbin_protocol::NodeId;

    use super::super::layout::Place;
    use super::*;

    #[test]
    fn a_node_is_given_no_more_than_it_has_free() {
        let on = |id| vec![Place { node: NodeId(id), shard: 0 }];
        let (name, in_sync) = (TopicPartition::new("t", 0), Vec::new());
        let partition = Partition { name, replicas: on(1), leader: None, in_sync, size_bytes: 10, bytes_per_second: 0 };
        let moves = [Move { partition, target: on(2) }];
        let disks = |free| Disks { free_bytes: [(NodeId(1), 0), (NodeId(2), free)].into(), ..Disks::default() };
        assert_eq!([9, 10].map(|free| check_room(&moves, &disks(free)).is_ok()), [false, true]);
    }
}
