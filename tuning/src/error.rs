//! Why a run could not take place. A value that the host refuses is not an error, but a line of the report.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {} as a tree: {source}", .path.display())]
    Root { path: PathBuf, source: io::Error },
    #[error("cannot read /{path}: {source}. A host needs /sys mounted, and a tree needs a copy of that file")]
    Read { path: String, source: io::Error },
    #[error(
        "no area or setting is named {0:?}. The areas are net, nic, irq, disk, cpu, memory and limits, and \
         `bobbin tune check` lists the settings"
    )]
    UnknownSetting(String),
    #[error("no interface is named {name:?}. There are {known:?}")]
    UnknownInterface { name: String, known: Vec<String> },
    #[error("shard.cpus names CPU {cpu}, but only {online} are online")]
    OfflineCpu { cpu: usize, online: String },
    #[error("cannot keep the replaced values in /{path}: {source}. This takes root, and a /run that can be written")]
    Save { path: String, source: io::Error },
    #[error("cannot read the replaced values in /{path}: {source}. Mend that file, or remove it to give them up")]
    Damaged { path: String, source: io::Error },
    #[error("another `bobbin tune` is changing this host. Try again when it has ended")]
    Busy,
}
