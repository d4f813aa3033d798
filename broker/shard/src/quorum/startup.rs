//! Gets this node a log: its own from before, the first of a new cluster, or a blank one for a leader to fill.
//!
//! | the file is | if the node lists only itself                    | if it lists other controllers            |
//! |-------------|--------------------------------------------------|------------------------------------------|
//! | sound       | it goes on                                       | it goes on                               |
//! | missing     | it founds, or stops if it holds records          | it founds with them, or joins them       |
//! | damaged     | it stops                                         | it sets the file aside, and joins them   |

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::Voter;
use bobbin_cluster::quorum::{Breakdown, Founder, Log, Member, Move, Quorum, Status, Timing, Write};
use bobbin_protocol::NodeId;
use bobbin_settings::keys;
use bobbin_storage::env::Env;

use super::error::{Fault, StartError};
use super::tasks::{self, Scribe};
use super::{Contact, links, log, millis, pause, spawn};
use crate::Shard;

/// How often a node without a log says what it waits for.
const REMINDER: Duration = Duration::from_secs(10);

/// Opens the metadata log and takes part in the quorum from then on. It waits for no peer.
pub async fn start(first: &Rc<Shard>) -> Result<(), StartError> {
    let (seat, settings) = (&first.quorum, first.settings.current());
    if !settings.is_alone() {
        seat.listed.replace(settings.controllers().into_iter().map(|(id, at)| (id.map(NodeId), at)).collect());
    }
    if !settings.is_controller() {
        return Ok(());
    }
    let scribe = Scribe::new(settings.metadata_log_dir());
    let path = log::path_in(&scribe.dir);
    let is_sole = seat.listed.borrow().iter().all(|contact| links::is_own(first, contact));
    let started = if is_sole { start_sole(first, scribe).await } else { start_among_others(first, scribe).await };
    started.map_err(|fault| StartError { path, fault })
}

async fn start_sole(first: &Rc<Shard>, mut scribe: Scribe) -> Result<(), Fault> {
    let log = match read(first, &scribe.dir).await?.filter(|log| !log.is_blank()) {
        Some(log) => log,
        None => match find_trace(first, &scribe.dir).await? {
            Some(partition) => return Err(Fault::Missing { partition }),
            None => new_founder(first).found_alone(),
        },
    };
    begin(first, &mut scribe, log).await?;
    first.quorum.is_writing.set(true);
    let first = first.clone();
    spawn(&first.clone(), async move {
        let outcome = tasks::keep_log(&first, &mut scribe).await;
        tasks::conclude(&first, scribe, outcome);
    });
    Ok(())
}

async fn start_among_others(first: &Rc<Shard>, mut scribe: Scribe) -> Result<(), Fault> {
    let log = match read(first, &scribe.dir).await {
        Err(Fault::Damaged { position }) => {
            log::set_aside(&first.env, &scribe.dir).await?;
            let (path, name) = (log::path_in(&scribe.dir), log::SET_ASIDE_NAME);
            tracing::error!(
                "metadata log {path:?}: damaged at byte {position}. It is kept as {name}. This node has no vote until \
                 it has copied the log from the other controllers. Check the disk's health"
            );
            None
        }
        read => read?,
    };
    first.quorum.early_status.replace(Some(Status::Waiting));
    first.quorum.is_writing.set(true);
    links::dial_all(first);
    let first = first.clone();
    spawn(&first.clone(), async move {
        let outcome = take_part(&first, &mut scribe, log).await;
        tasks::conclude(&first, scribe, outcome);
    });
    Ok(())
}

async fn take_part(first: &Rc<Shard>, scribe: &mut Scribe, log: Option<Log>) -> Result<(), Fault> {
    let log = match log.map_or_else(|| Ok(new_founder(first)), Founder::resume) {
        Ok(founder) => found_or_join(first, scribe, founder).await?,
        Err(log) => Some(*log),
    };
    let Some(log) = log else { return Ok(()) };
    begin(first, scribe, log).await?;
    tasks::keep_log(first, scribe).await
}

async fn read(first: &Shard, dir: &Path) -> Result<Option<Log>, Fault> {
    let Some(stored) = log::recover(&first.env, dir).await? else { return Ok(None) };
    let log = Log::decode(me(first), &stored)?.at(first.settings.current().controller_address().as_ref());
    let (found, expected) = (log.cluster_id()?.to_string(), first.identity.cluster_id.clone());
    if found.is_empty() || found == expected { Ok(Some(log)) } else { Err(Fault::OtherCluster { found, expected }) }
}

fn me(first: &Shard) -> Voter {
    Voter { node: first.node, folder_id: first.identity.folder_id }
}

fn new_founder(first: &Shard) -> Founder {
    let address = first.settings.current().controller_address();
    Founder::new(Member::new(me(first), address.as_ref(), first.env.runtime.random()))
}

/// Stores the log, and only then lets peers hear of it.
async fn begin(first: &Rc<Shard>, scribe: &mut Scribe, log: Log) -> Result<(), Fault> {
    let (seat, runtime) = (&first.quorum, &first.env.runtime);
    let timing = Timing {
        fetch_timeout: millis(first, &keys::CONTROLLER_QUORUM_FETCH_TIMEOUT_MS),
        election_timeout: millis(first, &keys::CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS),
        backoff_max: millis(first, &keys::CONTROLLER_QUORUM_ELECTION_BACKOFF_MAX_MS),
    };
    let is_listed_voter = seat.listed.borrow().iter().any(|(node, _)| *node == Some(first.node));
    let wants_vote = is_listed_voter || first.settings.get(&keys::CONTROLLER_QUORUM_AUTO_JOIN_ENABLE);
    let mut quorum = Quorum::new(log, timing, wants_vote, runtime.random(), runtime.now());
    if let Some(Breakdown::Format(error)) = quorum.breakdown() {
        return Err(error.clone().into());
    }
    let whole = quorum.take_write(true).expect("a quorum begins by storing its log");
    scribe.write(first, &whole).await?;
    quorum.written(runtime.now());
    seat.quorum.replace(Some(quorum));
    seat.changed.notify();
    spawn(first, tasks::keep_time(first.clone()));
    Ok(())
}

/// `None` if the node stops first.
async fn found_or_join(first: &Shard, scribe: &mut Scribe, mut founder: Founder) -> Result<Option<Log>, Fault> {
    let (seat, runtime) = (&first.quorum, &first.env.runtime);
    seat.began_blank.set(true);
    let (mut trace, mut next_reminder) = (None, runtime.now() + REMINDER / 5);
    loop {
        // Until its journals are replayed, records may be there and nowhere else.
        if trace.is_none() && (first.partitions.store().is_some() || !first.settings.current().is_broker()) {
            trace = Some(find_trace(first, &scribe.dir).await?);
        }
        seat.early_status.replace(Some(founder.status(trace == Some(None))));
        let listed = seat.listed.borrow().clone();
        let statuses: Vec<_> = listed.iter().map(|contact| links::status_of(first, contact)).collect();
        match founder.consider(&statuses) {
            Some(Move::Begin(log)) => return Ok(Some(log)),
            Some(Move::Pledge(log)) => scribe.write(first, &Write::Replace(log.encode())).await?,
            None if !pause(first).await => return Ok(None),
            None if runtime.now() >= next_reminder => {
                next_reminder = runtime.now() + REMINDER;
                remind(trace.as_ref().and_then(Option::as_deref), &listed, &statuses);
            }
            None => {}
        }
    }
}

fn remind(trace: Option<&Path>, listed: &[Contact], statuses: &[Option<Status>]) {
    let describe = |((_, address), status): (&Contact, &Option<Status>)| match status {
        None => format!("{address} does not answer"),
        Some(Status::Empty { member, .. }) => format!("{address} is node {} and empty", member.voter.node),
        Some(_) => format!("{address} is starting, or has lost its log"),
    };
    let states = listed.iter().zip(statuses).map(describe).collect::<Vec<_>>().join("; ");
    match trace {
        Some(trace) => tracing::warn!(
            "waiting for a controller to copy the metadata log from: {states}. This node founds no new cluster, \
             because {trace:?} is left of an earlier one. To start afresh, empty its data folders"
        ),
        None => tracing::warn!(
            "waiting to join a cluster, or to found one once all listed controllers are up, empty, and list the \
             same ones: {states}"
        ),
    }
}

/// Something that shows that the node was part of a cluster. Folders of topics that the metadata lacks are deleted, so
/// a lost metadata log must never pass for a new cluster.
async fn find_trace(first: &Shard, dir: &Path) -> io::Result<Option<PathBuf>> {
    if first.env.disk.list(dir).await?.iter().any(|entry| entry.name == log::SET_ASIDE_NAME) {
        return Ok(Some(dir.join(log::SET_ASIDE_NAME)));
    }
    find_partition(&first.env, &first.settings.log_dirs()).await
}

/// A folder that holds a segment.
async fn find_partition(env: &Env, log_dirs: &[PathBuf]) -> io::Result<Option<PathBuf>> {
    let is_partition = |name: &str| name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok());
    for dir in log_dirs {
        // Storage takes a folder that cannot be listed offline, and deletes nothing in it.
        let Ok(entries) = env.disk.list(dir).await else { continue };
        for entry in entries.iter().filter(|entry| entry.is_dir && is_partition(&entry.name)) {
            let folder = dir.join(&entry.name);
            if env.disk.list(&folder).await?.iter().any(|file| file.name.ends_with(".log") && file.len > 0) {
                return Ok(Some(folder));
            }
        }
    }
    Ok(None)
}
