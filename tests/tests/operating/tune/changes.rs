//! `apply` and `undo`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::trees::Tree;

fn set_mode(tree: &Tree, path: &str, mode: u32) {
    fs::set_permissions(tree.path(path), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn apply_does_what_was_planned_once_and_undo_restores_every_byte() {
    for tree in [Tree::server(), Tree::cloud_vm()] {
        let before = tree.snapshot();
        let count = |(_, lines): (i32, Vec<String>), status| lines.iter().filter(|it| it.starts_with(status)).count();
        let planned = count(tree.lines("plan"), "change ");
        assert!(planned > 10 && tree.snapshot() == before);
        assert_eq!(count(tree.lines("apply"), "changed "), planned);
        assert_eq!(tree.get("proc/sys/net/ipv4/tcp_rmem"), "4096\t131072\t16777216");
        assert_eq!(tree.tune("check").code, 0);

        let applied = tree.snapshot();
        assert_eq!(count(tree.lines("apply"), "changed "), 0);
        assert!(tree.snapshot() == applied);

        // The values to go back to are still those from before the first apply.
        assert_eq!(tree.tune("apply --profile latency --override num.shards=2").code, 0);
        assert_eq!(tree.tune("undo").code, 0);
        assert!(tree.snapshot() == before);
        assert_eq!(tree.tune("undo").output, "Nothing to undo.\n");
    }
}

#[test]
fn only_and_interface_narrow_both_apply_and_undo() {
    let tree = Tree::server();
    let (_, lines) = tree.lines("apply --only nic.rfs,vm.swappiness --interface ens1f1");
    assert_eq!(lines, ["changed nic.rfs [ens1f1 rx 0] 0 -> 32768", "changed vm.swappiness [] 60 -> 1"]);
    assert_eq!(tree.lines("undo --only nic --interface ens1f0").1, [""; 0]);
    assert_eq!(tree.lines("undo --only memory").1, ["restored vm.swappiness [] 1 -> 60"]);
    assert_eq!(tree.lines("undo").1, ["restored nic.rfs [ens1f1 rx 0] 32768 -> 0"]);
}

#[test]
fn a_refusal_is_reported_stops_nothing_else_and_is_not_undone() {
    let (tree, path) = (Tree::cloud_vm(), "proc/sys/vm/swappiness");
    set_mode(&tree, path, 0o444);
    let ran = tree.tune("apply --only memory");
    assert_eq!(ran.code, 1);
    assert!(ran.output.contains("Permission denied") && ran.output.ends_with("2 changed, 1 refused\n"));
    set_mode(&tree, path, 0o644);
    tree.put(path, "30");
    assert_eq!((tree.tune("undo").code, tree.get(path).as_str()), (0, "30"));
}

#[test]
fn what_undo_is_refused_stays_saved() {
    let (tree, path) = (Tree::cloud_vm(), "proc/sys/vm/swappiness");
    tree.tune("apply --only vm.swappiness");
    set_mode(&tree, path, 0o444);
    assert_eq!(tree.lines("undo"), (1, vec!["refused vm.swappiness [] 1 -> 60".to_owned()]));
    set_mode(&tree, path, 0o644);
    assert_eq!((tree.tune("undo").code, tree.get(path).as_str()), (0, "60"));
}

#[test]
fn nothing_changes_after_a_mistake_or_when_nothing_can_be_saved() {
    let cases = [
        (None, "apply --only net,nics", "no area or setting is named \"nics\""),
        (None, "apply --interface ../ens3", "no interface is named \"../ens3\""),
        (None, "apply --override shard.cpus=2-4", "names CPU 4, but only 0-3 are online"),
        (None, "apply --profile fast", "expected latency or throughput"),
        (Some("run"), "apply", "cannot keep the replaced values"),
        (Some("run/bobbin-tune/saved.json"), "apply", "cannot read the replaced values"),
        (Some("sys/devices/system/cpu/online"), "apply", "not a list of CPUs"),
    ];
    for (spoilt, arguments, expected) in cases {
        let tree = Tree::cloud_vm();
        spoilt.inspect(|path| tree.put(path, "nonsense"));
        let (before, ran) = (tree.snapshot(), tree.tune(arguments));
        assert!(ran.code == 2 && ran.errors.contains(expected), "{arguments}: {}", ran.errors);
        assert!(tree.snapshot() == before);
    }
}
