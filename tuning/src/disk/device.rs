//! What the kernel tells about the disk and the file system under a folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};

/// The CPUs that finish requests to the folder's disk. Empty if it is no plain PCI disk.
pub fn interrupt_cpus(folder: &Path) -> Vec<usize> {
    let Some(device) = device(folder) else { return Vec::new() };
    let mut ancestors = device.ancestors().map(|ancestor| names_in(&ancestor.join("msi_irqs")));
    let irqs = ancestors.find(|irqs| !irqs.is_empty()).unwrap_or_default();
    let irqs = irqs.iter().map(|irq| Path::new("/proc/irq").join(irq));
    let queues = irqs.filter(|irq| names_in(irq).iter().any(|name| is_request_queue(name)));
    let mut cpus: Vec<_> = queues.filter_map(|irq| line(&irq.join("effective_affinity_list"))?.parse().ok()).collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}

/// A device's other interrupts, such as NVMe's queue 0, are for its set-up.
fn is_request_queue(interrupt: &str) -> bool {
    interrupt.contains("-req.") || (interrupt.starts_with("nvme") && !interrupt.ends_with("q0"))
}

/// Such as "vda, virtio_blk, 1 queue, write back cache, scheduler none".
pub fn describe(folder: &Path) -> Option<String> {
    let device = device(folder)?;
    // A partition has no queue of its own.
    let disk = device.ancestors().find(|ancestor| ancestor.join("queue").is_dir())?;
    let name_of = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    let driver = || name_of(&fs::read_link(disk.join("device/driver")).ok()?);
    let queues = names_in(&disk.join("mq")).len();
    let scheduler = |all: String| Some(format!("scheduler {}", all.split_once('[')?.1.split_once(']')?.0));
    let parts = [
        name_of(disk),
        line(&disk.join("device/model")).or_else(driver),
        (queues > 0).then(|| format!("{queues} queue{}", if queues == 1 { "" } else { "s" })),
        line(&disk.join("queue/write_cache")).map(|cache| format!("{cache} cache")),
        line(&disk.join("queue/scheduler")).and_then(scheduler),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn is_memory(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC)
}

/// Such as "ext4 (rw,relatime)".
pub fn file_system(folder: &Path) -> Option<String> {
    mounted(&fs::read_to_string("/proc/self/mountinfo").ok()?, &device_number(folder)?)
}

fn mounted(mountinfo: &str, device_number: &str) -> Option<String> {
    let mount = mountinfo.lines().find(|mount| mount.split(' ').nth(2) == Some(device_number))?;
    let (general, particular) = mount.split_once(" - ")?;
    Some(format!("{} ({})", particular.split(' ').next()?, general.split(' ').nth(5)?))
}

fn device_number(folder: &Path) -> Option<String> {
    let device = fs::metadata(folder).ok()?.dev();
    Some(format!("{}:{}", major(device), minor(device)))
}

fn device(folder: &Path) -> Option<PathBuf> {
    Path::new("/sys/dev/block").join(device_number(folder)?).canonicalize().ok()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

fn line(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_request_queues_count() {
        assert!(["virtio1-req.0", "nvme0q1", "nvme0q10"].into_iter().all(is_request_queue));
        assert!(!["virtio1-config", "nvme0q0", "smp_affinity"].into_iter().any(is_request_queue));
    }

    #[test]
    fn the_file_system_is_found_by_its_device() {
        let mounts = "20 1 0:19 / /proc rw - proc proc rw\n21 1 254:0 / / rw,noatime shared:1 - ext4 /dev/vda rw\n";
        assert_eq!(mounted(mounts, "254:0").as_deref(), Some("ext4 (rw,noatime)"));
        assert_eq!(mounted(mounts, "254:1"), None);
    }
}
