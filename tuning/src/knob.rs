//! One thing that can be read and set, with its value as text. Whatever `read` gives, `write` takes.

use std::io;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::host::{Block, Host, Parameters};
use crate::{cpus, interrupts};

pub const RUNNING: &str = "running";
pub const STOPPED: &str = "stopped";

/// Declared in the order in which to restore them, since a driver may reset the later ones when an earlier one changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Knob {
    /// As `ethtool` takes it: `rx 512 tx 512`.
    Ethtool {
        block: Block,
        nic: String,
    },
    /// `equal N`, or the queue of each bucket.
    Rss {
        nic: String,
    },
    /// A list of CPUs. It goes by its name, since its number may change when the driver makes its queues anew.
    Interrupt {
        device: String,
        name: String,
    },
    /// A file with a mask of CPUs, given as a list.
    Mask(String),
    /// A file of words. If it lists choices, the value is the one in brackets.
    File(String),
    Irqbalance,
}

impl Knob {
    pub fn ethtool(nic: &str, block: Block) -> Knob {
        Knob::Ethtool { block, nic: nic.to_owned() }
    }

    pub fn read(&self, host: &dyn Host) -> io::Result<String> {
        let files = host.files();
        match self {
            Knob::Ethtool { block, nic } => Ok(spell_parameters(&host.parameters(nic, *block)?)),
            Knob::Rss { nic } => spell_rss(&host.rss_table(nic)?),
            Knob::Interrupt { device, name } => files.read(&affinity_path(host, device, name)?),
            Knob::Mask(path) => Ok(cpus::list(&cpus::parse_mask(&files.read(path)?).ok_or(Errno::EINVAL)?)),
            Knob::File(path) => {
                let text = files.read(path)?;
                let chosen = text.split(['[', ']']).nth(1).unwrap_or(&text);
                Ok(chosen.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            Knob::Irqbalance => Ok(if host.irqbalance_runs() { RUNNING } else { STOPPED }.to_owned()),
        }
    }

    /// Reads the value back, since a kernel or a driver may take one and keep another.
    pub fn set(&self, host: &dyn Host, value: &str) -> io::Result<()> {
        self.write(host, value)?;
        match self.read(host)? {
            kept if kept == value => Ok(()),
            kept => Err(io::Error::other(format!("the host took it, but has {kept}"))),
        }
    }

    fn write(&self, host: &dyn Host, value: &str) -> io::Result<()> {
        match self {
            Knob::Ethtool { block: Block::Coalescing, nic } => write_coalescing(host, nic, &parse_parameters(value)?),
            Knob::Ethtool { block, nic } => host.set_parameters(nic, *block, &parse_parameters(value)?),
            Knob::Rss { nic } => write_rss(host, nic, value),
            Knob::Interrupt { device, name } => host.write(&affinity_path(host, device, name)?, value),
            Knob::Mask(path) => {
                host.write(path, &cpus::mask(&cpus::parse_list(value).ok_or(Errno::EINVAL)?, &host.files().read(path)?))
            }
            Knob::File(path) => host.write(path, &value.replace(' ', "\t")),
            Knob::Irqbalance => host.set_irqbalance(value == RUNNING),
        }
    }

    /// The interface that it belongs to.
    pub fn nic(&self) -> Option<&str> {
        match self {
            Knob::Ethtool { nic, .. } | Knob::Rss { nic } => Some(nic),
            Knob::Interrupt { device: path, .. } | Knob::Mask(path) | Knob::File(path) => {
                path.strip_prefix("sys/class/net/")?.split('/').next()
            }
            Knob::Irqbalance => None,
        }
    }

    /// What it belongs to: an interface by its name, or a disk's queue by its folder.
    pub fn owner(&self) -> Option<&str> {
        match self {
            Knob::File(path) if path.starts_with("sys/block/") => {
                Some(&path[..path.rfind("/queue/")? + "/queue".len()])
            }
            _ => self.nic(),
        }
    }

    /// The owner whose other knobs may be reset when this is set: a driver makes its queues anew, and a scheduler
    /// starts from its defaults.
    pub fn resets(&self) -> Option<&str> {
        match self {
            Knob::Ethtool { .. } => self.owner(),
            Knob::File(path) if path.ends_with("/queue/scheduler") => self.owner(),
            _ => None,
        }
    }
}

/// Whether a knob's error says that there is no such knob.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP))
}

fn affinity_path(host: &dyn Host, device: &str, name: &str) -> io::Result<String> {
    Ok(interrupts::find(host.files(), device, name).ok_or(Errno::ENOENT)?.affinity_path())
}

/// Leaves out the limits, and each parameter whose limit says that the NIC has no such thing.
pub fn spell_parameters(parameters: &Parameters) -> String {
    let is_settable = |name: &str| !name.starts_with("max-") && parameters.get(&format!("max-{name}")) != Some(&0);
    let spelt = parameters.iter().filter(|(name, _)| is_settable(name)).map(|(name, value)| match value {
        0 if name.starts_with("adaptive-") => format!("{name} off"),
        _ if name.starts_with("adaptive-") => format!("{name} on"),
        _ => format!("{name} {value}"),
    });
    spelt.collect::<Vec<_>>().join(" ")
}

fn parse_parameters(text: &str) -> io::Result<Parameters> {
    let parse = |pair: &[&str]| match *pair {
        [name, "off"] => Some((name.to_owned(), 0)),
        [name, "on"] => Some((name.to_owned(), 1)),
        [name, number] => Some((name.to_owned(), number.parse().ok()?)),
        _ => None,
    };
    text.split(' ').collect::<Vec<_>>().chunks(2).map(|pair| parse(pair).ok_or(Errno::EINVAL.into())).collect()
}

/// Intel's drivers refuse a new wait together with the adaptive mode, and others reset the wait when the mode changes.
/// So the wait is set by itself, while the mode is off.
fn write_coalescing(host: &dyn Host, nic: &str, wanted: &Parameters) -> io::Result<()> {
    let set = |name: &str, value: Option<&u32>| match value {
        Some(value) if host.parameters(nic, Block::Coalescing)?.get(name).is_some_and(|now| now != value) => {
            host.set_parameters(nic, Block::Coalescing, &Parameters::from([(name.to_owned(), *value)]))
        }
        _ => Ok(()),
    };
    set("adaptive-rx", Some(&0))?;
    let wait = set("rx-usecs", wanted.get("rx-usecs"));
    set("adaptive-rx", wanted.get("adaptive-rx")).and(wait)
}

fn spell_rss(table: &[u32]) -> io::Result<String> {
    let queues = table.iter().max().ok_or(Errno::EOPNOTSUPP)?.saturating_add(1);
    Ok(match table.iter().copied().eq((0..queues).cycle().take(table.len())) {
        true => format!("equal {queues}"),
        false => table.iter().map(u32::to_string).collect::<Vec<_>>().join(" "),
    })
}

/// Tries the driver's own table first. Any other stays fixed, and keeps the number of queues from being lowered.
fn write_rss(host: &dyn Host, nic: &str, value: &str) -> io::Result<()> {
    let number = |text: &str| text.parse::<u32>().map_err(|_| Errno::EINVAL);
    let table: Vec<_> = match value.strip_prefix("equal ") {
        Some(queues) => (0..number(queues)?).cycle().take(host.rss_table(nic)?.len()).collect(),
        None => value.split(' ').map(number).collect::<Result<_, _>>()?,
    };
    if host.set_rss_table(nic, &[]).is_ok() && host.rss_table(nic)? == table {
        return Ok(());
    }
    host.set_rss_table(nic, &table)
}
