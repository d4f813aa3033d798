//! Drives the controller on the first shard.

use std::path::PathBuf;
use std::rc::Rc;

use bobbin_cluster::Endpoint;
use bobbin_protocol::Uuid;

use crate::Shard;

#[derive(Default)]
pub struct Controller {}

pub struct Founding {
    pub dir: PathBuf,
    pub cluster_id: String,
    pub folder_id: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub shard_count: u16,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {}

pub async fn start(_: &Rc<Shard>, _: Founding) -> Result<(), StartError> {
    todo!()
}

pub async fn stop(_: &Shard) {}
