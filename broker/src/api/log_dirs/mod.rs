//! Requests about the folders of `log.dirs`.

mod alter_replica_log_dirs;
mod describe_log_dirs;

use std::path::{Path, PathBuf};

use bobbin_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(AlterReplicaLogDirsRequest, alter_replica_log_dirs::handle, needs: [Alter on Cluster]),
    api!(DescribeLogDirsRequest, describe_log_dirs::handle, needs: [Describe on Cluster]),
];

/// The name by which clients know a data folder: absolute, with links left as they are.
fn public_name(root: &Path) -> String {
    let absolute = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
    absolute.components().collect::<PathBuf>().to_string_lossy().into_owned()
}
