//! This machine.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::net::if_::if_nametoindex;

use super::{Block, Files, Host, Parameters, ethtool};
use crate::Error;

const SERVICE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Live(Files);

impl Live {
    pub fn open() -> Result<Live, Error> {
        let root = File::open("/").map_err(|source| Error::Read { path: String::new(), source })?;
        Ok(Live(Files::unconfined(root)))
    }

    /// Sysfs shows the network namespace of whoever mounted it, while an ioctl goes to this process's.
    fn expect_same_namespace(&self, nic: &str) -> io::Result<()> {
        let in_sysfs = self.0.read(&format!("sys/class/net/{nic}/ifindex"))?;
        if !if_nametoindex(nic).is_ok_and(|index| index.to_string() == in_sysfs) {
            return Err(io::Error::other("/sys shows another network namespace than this process is in"));
        }
        Ok(())
    }
}

impl Host for Live {
    fn files(&self) -> &Files {
        &self.0
    }

    fn write(&self, path: &str, value: &str) -> io::Result<()> {
        if let Some((nic, _)) = path.strip_prefix("sys/class/net/").and_then(|rest| rest.split_once('/')) {
            self.expect_same_namespace(nic)?;
        }
        self.0.write(path, value)
    }

    fn parameters(&self, nic: &str, block: Block) -> io::Result<Parameters> {
        self.expect_same_namespace(nic)?;
        ethtool::parameters(nic, block)
    }

    fn set_parameters(&self, nic: &str, block: Block, changes: &Parameters) -> io::Result<()> {
        self.expect_same_namespace(nic)?;
        ethtool::set_parameters(nic, block, changes)
    }

    fn rss_table(&self, nic: &str) -> io::Result<Vec<u32>> {
        self.expect_same_namespace(nic)?;
        ethtool::rss_table(nic)
    }

    fn set_rss_table(&self, nic: &str, table: &[u32]) -> io::Result<()> {
        self.expect_same_namespace(nic)?;
        ethtool::set_rss_table(nic, table)
    }

    fn irqbalance_runs(&self) -> bool {
        let is_it = |pid: &usize| self.0.read(&format!("proc/{pid}/comm")).is_ok_and(|name| name == "irqbalance");
        self.0.numbered("proc", "").iter().any(is_it)
    }

    fn set_irqbalance(&self, runs: bool) -> io::Result<()> {
        let output = Command::new("systemctl").args([if runs { "start" } else { "stop" }, "irqbalance"]).output();
        let output = output.map_err(|error| io::Error::other(format!("cannot run systemctl: {error}")))?;
        if !output.status.success() {
            return Err(io::Error::other(format!("systemctl: {}", String::from_utf8_lossy(&output.stderr).trim())));
        }
        // Systemd calls a service started once it has forked, which is before the process has its name.
        let deadline = Instant::now() + SERVICE_PATIENCE;
        while self.irqbalance_runs() != runs && Instant::now() < deadline {
            thread::sleep(SERVICE_PATIENCE / 100);
        }
        Ok(())
    }

    fn try_io_uring(&self) -> io::Result<()> {
        io_uring::IoUring::new(1).map(drop)
    }

    fn identity(&self) -> io::Result<String> {
        let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |namespace| namespace.ino());
        Ok(format!("{}-{namespace}", self.0.read("proc/sys/kernel/random/boot_id")?))
    }

    fn is_live(&self) -> bool {
        true
    }
}
