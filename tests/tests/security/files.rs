//! What other users of a node's machine can read.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bobbin_tests::Node;

#[test]
fn only_its_owner_can_read_the_metadata_log() {
    let mut node = Node::start(&[]);
    let log = node.data_dir().join("metadata.log");
    let mode = || fs::metadata(&log).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);

    node.kill();
    fs::set_permissions(&log, Permissions::from_mode(0o644)).unwrap();
    node.restart(&[]);
    assert_eq!(mode(), 0o600, "a start makes an open one private");
}
