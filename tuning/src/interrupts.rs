//! Finds a device's interrupts, and tells from its name which queue each one serves.

use crate::host::Files;

/// What stands before the queue's number, in lower case. The kernel has no rule for this, so each driver has its own.
const NIC_QUEUE_MARKS: &[&str] = &["-txrx-", "-rxtx-", "-rx-", "-tx-", "-fp-", "_comp", "-input.", "-output."];

#[derive(Clone)]
pub struct Interrupt {
    pub number: usize,
    pub name: String,
}

impl Interrupt {
    pub fn affinity_path(&self) -> String {
        format!("proc/irq/{}/smp_affinity_list", self.number)
    }

    pub fn nic_queue(&self, nic: &str) -> Option<usize> {
        let (stem, queue) = split_number(self.name.split('@').next()?)?;
        let is_marked = NIC_QUEUE_MARKS.iter().any(|mark| stem.to_lowercase().ends_with(mark));
        // Intel's flow director has a queue 0 of its own.
        ((is_marked || stem == format!("{nic}-")) && !stem.contains("fdir")).then_some(queue)
    }

    /// As the block layer counts. The driver's queue 0 is for administration.
    pub fn nvme_queue(&self) -> Option<usize> {
        let (stem, queue) = split_number(&self.name)?;
        queue.checked_sub(1).filter(|_| stem.starts_with("nvme") && stem.ends_with('q'))
    }
}

fn split_number(name: &str) -> Option<(&str, usize)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// Those in use, of the PCI device in this folder. Each handler has a folder by its name in `/proc/irq/N`.
pub fn of_device(files: &Files, device: &str) -> Vec<Interrupt> {
    let handlers = |number| {
        let names = files.names(&format!("proc/irq/{number}")).into_iter();
        let names = names.filter(move |name| files.is_folder(&format!("proc/irq/{number}/{name}")));
        names.map(move |name| Interrupt { number, name })
    };
    files.numbered(&format!("{device}/msi_irqs"), "").into_iter().flat_map(handlers).collect()
}

pub fn find(files: &Files, device: &str, name: &str) -> Option<Interrupt> {
    let mut numbers = files.numbered(&format!("{device}/msi_irqs"), "").into_iter();
    let number = numbers.find(|number| files.is_folder(&format!("proc/irq/{number}/{name}")))?;
    Some(Interrupt { number, name: name.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Interrupt {
        Interrupt { number: 0, name: name.to_owned() }
    }

    #[test]
    fn a_queue_is_told_from_a_drivers_other_interrupts() {
        let queues = ["eth0-TxRx-12", "ice-eth0-TxRx-12", "eth0-Tx-Rx-12", "eth0-rx-12", "eth0-fp-12", "eth0-12"];
        for name in queues.into_iter().chain(["mlx5_comp12@pci:0000:3b:00.1", "virtio2-input.12", "virtio2-output.12"])
        {
            assert_eq!(named(name).nic_queue("eth0"), Some(12), "{name}");
        }
        let others = ["eth0", "mlx5_async0@pci:0000:3b:00.1", "ena-mgmnt@pci:0000:00:05.0", "virtio2-config"];
        for name in others.into_iter().chain(["i40e-0000:3b:00.0:misc", "i40e-0000:3b:00.0:fdir-TxRx-0"]) {
            assert_eq!(named(name).nic_queue("eth0"), None, "{name}");
        }
        assert_eq!(["nvme1q0", "nvme1q1", "eth0-1"].map(|name| named(name).nvme_queue()), [None, Some(0), None]);
    }
}
