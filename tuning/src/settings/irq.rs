//! Which CPUs take the interrupts of NICs and NVMe drives.

use std::collections::BTreeSet;

use super::nic::expected_queues;
use crate::cpus::{self, Cpus};
use crate::finding::{Finding, Status};
use crate::interrupts::{self, Interrupt};
use crate::knob::Knob;
use crate::nic::Nic;
use crate::survey::Survey;

pub fn nic(survey: &Survey) -> Vec<Finding> {
    survey.nics.iter().flat_map(|nic| of_nic(survey, nic)).collect()
}

fn of_nic(survey: &Survey, nic: &Nic) -> Vec<Finding> {
    let interrupts = nic.queue_interrupts(survey.files);
    let Some(named) = interrupts.last().map(|(queue, _)| queue.saturating_add(1)) else {
        return vec![Finding::remark(Status::Absent, "No interrupt of its own is named after a queue").of(&nic.name)];
    };
    let expected = expected_queues(survey, nic);
    let queues = expected.receive.max(expected.send);
    let place = |(queue, interrupt): (usize, Interrupt)| {
        place(survey, nic.affinity(interrupt.clone()), &interrupt, &Cpus::from([nic.cpu_of(queue)])).of(&interrupt.name)
    };
    let mut findings: Vec<_> = interrupts.into_iter().filter(|(queue, _)| *queue < queues).map(place).collect();
    if named < queues && expected != nic.queues(survey.host) {
        let note = "New queues have no interrupts yet. Apply places them; a script must be made again";
        findings.push(Finding::remark(Status::Advice, note).of(&nic.name));
    }
    findings
}

pub fn nvme(survey: &Survey) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::new());
    for disk in survey.files.names("sys/block").iter().filter(|name| name.starts_with("nvme")) {
        let device = format!("sys/block/{disk}/device/device");
        let local = survey.cpu_list(&format!("{device}/local_cpulist")).unwrap_or_default();
        for interrupt in interrupts::of_device(survey.files, &device) {
            let Some(queue) = interrupt.nvme_queue() else { continue };
            let Some(submitters) = survey.cpu_list(&format!("sys/block/{disk}/mq/{queue}/cpu_list")) else { continue };
            // The namespaces of one drive share its interrupts.
            if seen.insert(interrupt.number) {
                findings.push(of_nvme_queue(survey, &device, &interrupt, &submitters, &local).of_nth(disk, queue));
            }
        }
    }
    findings
}

fn of_nvme_queue(survey: &Survey, device: &str, interrupt: &Interrupt, submitters: &Cpus, local: &Cpus) -> Finding {
    // Where a drive has several interrupts the kernel has done this, and lets nobody change it. Older kernels show
    // that only by refusing, so a placement that looks like theirs is left alone.
    let present = survey.cpu_list(&interrupt.affinity_path()).map(|cpus| &cpus & &survey.online);
    let serves_everyone = survey.online.is_subset(submitters);
    if !serves_everyone && present.is_some_and(|present| present.is_subset(submitters)) {
        return Finding::seen(Status::Ok, "the queue's CPUs", "the queue's CPUs");
    }
    let shards = submitters & &survey.shards;
    let choices = [&shards & local, shards, submitters & &survey.online];
    let wanted = choices.into_iter().find(|cpus| !cpus.is_empty()).unwrap_or_else(|| survey.online.clone());
    place(survey, Knob::Interrupt { device: device.to_owned(), name: interrupt.name.clone() }, interrupt, &wanted)
}

fn place(survey: &Survey, knob: Knob, interrupt: &Interrupt, wanted: &Cpus) -> Finding {
    let finding = Finding::read(survey.host, knob, |_| cpus::list(wanted));
    match &finding.present {
        Some(present) if survey.files.is_read_only(&interrupt.affinity_path()) => {
            Finding::seen(Status::Ok, present, present).noting("The kernel places this one itself")
        }
        _ => finding,
    }
}
