//! Reads the metadata log of a stopped node.

use std::path::{Path, PathBuf};

use bobbin_cluster::{Image, Quorum, Voter};
use bobbin_storage::env::Env;

use super::error::{Fault, StartError};
use super::log;

/// What a start would make of the metadata log.
pub enum Stored {
    Missing { file: PathBuf },
    Damaged { file: PathBuf, position: u64 },
    Sound(Box<Image>),
}

/// Changes nothing. An error says nothing about damage: the file cannot be read, or is not for this node or release.
pub async fn inspect(env: &Env, dir: &Path, me: Voter) -> Result<Stored, StartError> {
    let file = log::path_in(dir);
    let image = match log::recover(env, dir).await {
        Ok(None) => return Ok(Stored::Missing { file }),
        Err(Fault::Damaged { position }) => return Ok(Stored::Damaged { file, position }),
        Ok(Some(stored)) => replay(me, &stored),
        Err(fault) => Err(fault),
    };
    image.map(|image| Stored::Sound(Box::new(image))).map_err(|fault| StartError { path: file, fault })
}

fn replay(me: Voter, stored: &[bytes::Bytes]) -> Result<Image, Fault> {
    let (mut quorum, mut image) = Quorum::restore(me, stored)?;
    while let Some(step) = quorum.step() {
        step.committed.iter().try_for_each(|entry| image.apply(entry))?;
        quorum.finish(step);
    }
    Ok(image)
}
