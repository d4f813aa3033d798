//! A network interface: its queues, and which shards each queue should serve.

use crate::cpus::{self, Cpus};
use crate::host::{Block, Files, Host, Parameters};
use crate::interrupts::{self, Interrupt};
use crate::knob::Knob;

/// Far more than any NIC has. Each queue gets lines in the report, so a count that is nonsense is cut to this.
const MAX_QUEUES: usize = 65_535;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Queues {
    pub receive: usize,
    pub send: usize,
}

impl Queues {
    pub fn of(channels: &Parameters) -> Queues {
        let count = |name| channels.get(name).map_or(0, |count| *count as usize);
        let side = |name| (count("combined") + count(name)).min(MAX_QUEUES);
        Queues { receive: side("rx"), send: side("tx") }
    }
}

pub struct Nic {
    pub name: String,
    /// The folder of its PCI device.
    pub device: String,
    /// The shards' CPUs, with the best for its interrupts first.
    shards: Vec<usize>,
}

impl Nic {
    /// The interfaces that have a device and are switched on. That takes a bond's ports, and not the bond.
    pub fn physical(files: &Files) -> Vec<String> {
        let is_on = |name: &str| {
            let flags = files.read(&format!("sys/class/net/{name}/flags")).unwrap_or_default();
            i32::from_str_radix(flags.trim_start_matches("0x"), 16).is_ok_and(|flags| flags & libc::IFF_UP != 0)
        };
        let names = files.names("sys/class/net").into_iter();
        names.filter(|name| files.exists(&format!("sys/class/net/{name}/device")) && is_on(name)).collect()
    }

    pub fn new(files: &Files, name: &str, shards: &Cpus) -> Nic {
        let mut device = format!("sys/class/net/{name}/device");
        // A virtio device is the child of a PCI device.
        if !files.exists(&format!("{device}/msi_irqs")) && files.exists(&format!("{device}/../msi_irqs")) {
            device += "/..";
        }
        let read = |path: String| files.read(&path).ok().and_then(|text| cpus::parse_list(&text)).unwrap_or_default();
        let local = read(format!("{device}/local_cpulist"));
        // A second thread of a core adds little to the first, but more than a core across the interconnect.
        let earlier_threads = |cpu: usize| {
            let core = read(format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
            core.range(..cpu).filter(|sibling| shards.contains(sibling)).count()
        };
        let mut ranked: Vec<_> = shards.iter().copied().collect();
        ranked.sort_by_cached_key(|cpu| (!local.contains(cpu), earlier_threads(*cpu)));
        Nic { name: name.to_owned(), device, shards: ranked }
    }

    pub fn path(&self, file: &str) -> String {
        format!("sys/class/net/{}/{file}", self.name)
    }

    /// Some drivers show more queues in sysfs than they have channels, for traffic classes.
    pub fn queues(&self, host: &dyn Host) -> Queues {
        let channels = host.parameters(&self.name, Block::Channels).map(|channels| Queues::of(&channels)).ok();
        let count = |prefix, channels: Option<usize>| {
            let shown = host.files().numbered(&self.path("queues"), prefix).len();
            shown.min(channels.filter(|count| *count > 0).unwrap_or(shown))
        };
        Queues { receive: count("rx-", channels.map(|it| it.receive)), send: count("tx-", channels.map(|it| it.send)) }
    }

    /// The CPU that should take a queue's interrupts.
    pub fn cpu_of(&self, queue: usize) -> usize {
        self.shards[queue % self.shards.len()]
    }

    /// The shards are dealt out to the queues in turn, so each has exactly one, and first the one that interrupts it.
    pub fn shards_of(&self, queue: usize, queues: usize) -> Cpus {
        self.shards.iter().copied().skip(queue).step_by(queues).collect()
    }

    /// In the order of their queues.
    pub fn queue_interrupts(&self, files: &Files) -> Vec<(usize, Interrupt)> {
        let all = interrupts::of_device(files, &self.device).into_iter();
        let mut found: Vec<_> = all.filter_map(|it| Some((it.nic_queue(&self.name)?, it))).collect();
        found.sort_by_key(|(queue, _)| *queue);
        found
    }

    /// All that its driver may reset when it makes the queues anew.
    pub fn dependents(&self, files: &Files) -> Vec<Knob> {
        let queue_files = |prefix: &'static str, file: &'static str| {
            let queues = files.numbered(&self.path("queues"), prefix).into_iter();
            queues.map(move |queue| self.path(&format!("queues/{prefix}{queue}/{file}")))
        };
        let mut knobs = vec![Knob::ethtool(&self.name, Block::Coalescing), Knob::Rss { nic: self.name.clone() }];
        knobs.extend(self.queue_interrupts(files).into_iter().map(|(_, interrupt)| self.affinity(interrupt)));
        knobs.extend(queue_files("rx-", "rps_cpus").chain(queue_files("tx-", "xps_cpus")).map(Knob::Mask));
        knobs.extend(queue_files("rx-", "rps_flow_cnt").map(Knob::File));
        knobs
    }

    pub fn affinity(&self, interrupt: Interrupt) -> Knob {
        Knob::Interrupt { device: self.device.clone(), name: interrupt.name }
    }
}
