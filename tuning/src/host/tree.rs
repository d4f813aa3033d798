//! A folder that stands for a machine: `proc/` and `sys/` as the kernel lays them out, and plain files for the rest.
//!
//! | file | holds |
//! |---|---|
//! | `ethtool/<nic>/channels`, `rings`, `coalescing` | A line `<name> <number>` for each parameter |
//! | `ethtool/<nic>/rss` | The queue of each bucket |
//! | `services/irqbalance` | `running` or `stopped` |

use std::io;
use std::path::Path;

use nix::errno::Errno;

use super::{Block, Files, Host, Parameters};
use crate::Error;

const IRQBALANCE: &str = "services/irqbalance";

pub struct Tree(Files);

impl Tree {
    pub fn open(root: &Path) -> Result<Tree, Error> {
        Files::confined(root).map(Tree).map_err(|source| Error::Root { path: root.to_owned(), source })
    }
}

impl Host for Tree {
    fn files(&self) -> &Files {
        &self.0
    }

    /// In a file that lists choices, it moves the brackets, as the kernel would.
    fn write(&self, path: &str, value: &str) -> io::Result<()> {
        let text = self.0.read(path)?;
        if !text.contains('[') {
            return self.0.write(path, value);
        }
        let choices = text.split_whitespace().map(|word| word.trim_matches(['[', ']']));
        if !choices.clone().any(|choice| choice == value) {
            return Err(Errno::EINVAL.into());
        }
        let marked = choices.map(|choice| if choice == value { format!("[{choice}]") } else { choice.to_owned() });
        self.0.write(path, &marked.collect::<Vec<_>>().join(" "))
    }

    fn parameters(&self, nic: &str, block: Block) -> io::Result<Parameters> {
        let text = self.0.read(&block_path(nic, block))?;
        let parse = |line: &str| line.split_once(' ').and_then(|(name, n)| Some((name.to_owned(), n.parse().ok()?)));
        text.lines().map(|line| parse(line).ok_or(Errno::EINVAL.into())).collect()
    }

    fn set_parameters(&self, nic: &str, block: Block, changes: &Parameters) -> io::Result<()> {
        let path = block_path(nic, block);
        let changed = |line: &str| match line.split(' ').next().and_then(|name| changes.get_key_value(name)) {
            Some((name, value)) => format!("{name} {value}"),
            None => line.to_owned(),
        };
        self.0.write(&path, &self.0.read(&path)?.lines().map(changed).collect::<Vec<_>>().join("\n"))
    }

    fn rss_table(&self, nic: &str) -> io::Result<Vec<u32>> {
        let text = self.0.read(&format!("ethtool/{nic}/rss"))?;
        text.split_whitespace().map(|queue| queue.parse().map_err(|_| Errno::EINVAL.into())).collect()
    }

    fn set_rss_table(&self, nic: &str, table: &[u32]) -> io::Result<()> {
        // There is no driver to have a table of its own.
        if table.is_empty() {
            return Err(Errno::EOPNOTSUPP.into());
        }
        self.0.write(&format!("ethtool/{nic}/rss"), &table.iter().map(u32::to_string).collect::<Vec<_>>().join(" "))
    }

    fn irqbalance_runs(&self) -> bool {
        self.0.read(IRQBALANCE).is_ok_and(|state| state == "running")
    }

    fn set_irqbalance(&self, runs: bool) -> io::Result<()> {
        self.0.write(IRQBALANCE, if runs { "running" } else { "stopped" })
    }

    fn try_io_uring(&self) -> io::Result<()> {
        match self.0.read("proc/sys/kernel/io_uring_disabled").as_deref() {
            Ok("2") => Err(Errno::EPERM.into()),
            _ => Ok(()),
        }
    }

    fn identity(&self) -> io::Result<String> {
        Ok("saved".to_owned())
    }

    fn is_live(&self) -> bool {
        false
    }
}

fn block_path(nic: &str, block: Block) -> String {
    let name = match block {
        Block::Channels => "channels",
        Block::Rings => "rings",
        Block::Coalescing => "coalescing",
    };
    format!("ethtool/{nic}/{name}")
}
