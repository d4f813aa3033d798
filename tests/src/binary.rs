//! Finds the `bobbin` binary that matches the sources under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The file that `BOBBIN_BIN` names, or else this workspace's binary, brought up to date.
pub fn bobbin_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| env::var_os("BOBBIN_BIN").map_or_else(build, PathBuf::from));
    &BINARY
}

/// Where data folders go. The system's temporary folder is often a tmpfs, which has no direct I/O.
pub(crate) fn scratch_dir() -> PathBuf {
    profile_dir().with_file_name("tmp")
}

/// A test runs as `<target>/<profile>/deps/<name>`.
fn profile_dir() -> PathBuf {
    let test = env::current_exe().expect("the test's own path");
    test.ancestors().nth(2).expect("a test inside Cargo's target folder").to_owned()
}

/// Cargo does not build another package's binary for a test, so one that is lying there may be stale.
fn build() -> PathBuf {
    let dir = profile_dir();
    let profile = dir.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test. ring's build script watches them, so all that uses it would be built again each time.
    let describes_the_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_the_test)) {
        cargo.env_remove(name);
    }
    let output = cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--workspace", "--bin", "bobbin", "--profile"])
        .arg(profile)
        .arg("--target-dir")
        .arg(dir.parent().expect("a profile folder inside the target folder"))
        .output()
        .expect("cannot run cargo to build bobbin; set BOBBIN_BIN to a built one");
    assert!(output.status.success(), "cannot build bobbin:\n{}", String::from_utf8_lossy(&output.stderr));
    dir.join("bobbin")
}
