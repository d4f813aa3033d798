//! Tells the log what has changed in the cluster: nodes, topics, leaders and in-sync sets.
//!
//! Each node compares the images that it serves by, so its log needs no other to be read. That is done on a thread of
//! its own: a failover changes thousands of partitions, at the moment when the shards have most to do.

mod nodes;
mod partitions;

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_protocol::NodeId;
use bobbin_shard::Shard;
use bobbin_storage::env::Priority;

/// Bounds the old images that are kept alive. The changes of one that finds no room are told with the next.
const QUEUED_IMAGES: usize = 16;
const RETRY: Duration = Duration::from_millis(10);

pub(crate) struct Events {
    follower: Follower,
    thread: JoinHandle<()>,
}

/// The first shard's end. `None` stops the thread.
#[derive(Clone)]
pub(crate) struct Follower(SyncSender<Option<Arc<Image>>>);

impl Events {
    pub fn start(node: NodeId) -> io::Result<Events> {
        let (sender, images) = mpsc::sync_channel::<Option<Arc<Image>>>(QUEUED_IMAGES);
        let thread = thread::Builder::new().name("events".to_owned()).spawn(move || {
            images.into_iter().map_while(|image| image).reduce(|old, new| {
                nodes::tell(&old, &new);
                partitions::tell(node, &old, &new);
                new
            });
        })?;
        Ok(Events { follower: Follower(sender), thread })
    }

    pub fn follower(&self) -> Follower {
        self.follower.clone()
    }

    /// Returns once all changes so far have been told.
    pub fn stop(self) {
        self.follower.0.send(None).ok();
        self.thread.join().expect("a panic ends the process");
    }
}

impl Follower {
    /// The image that the shard has now is no news.
    pub fn follow(self, first: Rc<Shard>) {
        let runtime = first.env.runtime.clone();
        let following = async move {
            loop {
                let image = first.metadata.image();
                let version = image.version;
                match self.0.try_send(Some(image)) {
                    Ok(()) => first.metadata.until(|image| image.version != version).await,
                    Err(TrySendError::Full(_)) => first.env.runtime.sleep(RETRY).await,
                    Err(TrySendError::Disconnected(_)) => return,
                }
            }
        };
        runtime.spawn(Priority::Foreground, Box::pin(following));
    }
}
