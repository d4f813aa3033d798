//! Nothing leads out of `--root`. A second tree stands for what lies outside.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::trees::{Tree, tune_under};

#[test]
fn no_link_leads_out_of_a_tree() {
    let (tree, outside) = (Tree::cloud_vm(), Tree::cloud_vm());
    let upwards =
        Path::new("../../../../../../../../../..").join(outside.path("proc/sys/vm").strip_prefix("/").unwrap());
    for (folder, target) in [("proc/sys/net", outside.path("proc/sys/net")), ("proc/sys/vm", upwards)] {
        fs::remove_dir_all(tree.path(folder)).unwrap();
        symlink(target, tree.path(folder)).unwrap();
    }
    let shared = "sys/block/vda/queue/scheduler";
    fs::remove_file(tree.path(shared)).unwrap();
    fs::hard_link(outside.path(shared), tree.path(shared)).unwrap();
    fs::create_dir_all(tree.path("run/bobbin-tune")).unwrap();
    symlink(outside.path(shared), tree.path("run/bobbin-tune/saved.json.new")).unwrap();

    let before = outside.snapshot();
    let ran = tree.tune("apply");
    assert!(ran.code == 0 && ran.output.contains("Cannot read it: not a plain file"), "{}", ran.output);
    assert_eq!(tree.get("sys/class/net/ens3/queues/rx-0/rps_cpus"), "f");
    fs::remove_dir_all(tree.path("run")).unwrap();
    symlink(outside.path(""), tree.path("run")).unwrap();
    assert_eq!(tree.tune("apply --profile latency").code, 2);
    assert!(outside.snapshot() == before && !outside.path("bobbin-tune").exists());
}

#[test]
fn no_saved_path_leads_out_of_a_tree() {
    let (tree, outside) = (Tree::cloud_vm(), Tree::cloud_vm());
    tree.tune("apply --only vm.swappiness");
    let (file, path) = ("run/bobbin-tune/saved.json", "proc/sys/vm/swappiness");
    tree.put(file, &tree.get(file).replace(path, outside.path(path).to_str().unwrap()));
    outside.put(path, "5");
    assert_eq!((tree.tune("undo").code, outside.get(path).as_str()), (0, "5"));
}

/// Only `check` is tried, since it would change nothing even if it were let through.
#[test]
fn this_machine_is_not_a_tree() {
    for root in ["/", "/proc/self/root", "/sys", "/proc"] {
        let ran = tune_under(Path::new(root), "check");
        assert!(ran.code == 2 && ran.errors.contains("a tree must be a copy"), "{root}: {}", ran.errors);
    }
}
