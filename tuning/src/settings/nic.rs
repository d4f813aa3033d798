//! A NIC's queues, and the steering of packets between them and the shards.

use crate::cpus::{self, Cpus};
use crate::finding::{Finding, Status};
use crate::host::{Block, Parameters};
use crate::knob::{Knob, spell_parameters};
use crate::nic::{Nic, Queues};
use crate::survey::{Profile, Survey};

/// What the kernel's documentation suggests for a server's table of flows.
pub const FLOWS: usize = 32_768;
/// Beyond this, a ring's buffers only crowd the CPU's caches.
const THROUGHPUT_RING_SLOTS: u32 = 4096;
const LATENCY_RING_SLOTS: u32 = 1024;
/// Not 0, since a stream of small packets would then interrupt its shard for each one.
const LATENCY_COALESCING_US: u32 = 8;
const THROUGHPUT_COALESCING_US: u32 = 50;
/// Polls that may find nothing before the NIC interrupts again.
const EMPTY_POLLS: u32 = 2;
/// Also what a packet may wait once its shard has stopped polling.
const FLUSH_TIMEOUT_NS: u32 = 50_000;

pub fn queues(survey: &Survey) -> Vec<Finding> {
    each_block(survey, Block::Channels, |channels| wanted_channels(survey, channels))
}

fn wanted_channels(survey: &Survey, mut channels: Parameters) -> Parameters {
    // A driver that offers both kinds is kept to the kind that it is using.
    let kinds: &[&str] = if get(&channels, "combined") > 0 { &["combined"] } else { &["rx", "tx"] };
    for kind in kinds {
        adjust(&mut channels, kind, |_, most| most.min(survey.shards.len() as u32));
    }
    channels
}

pub fn rings(survey: &Survey) -> Vec<Finding> {
    let least = survey.by_profile(LATENCY_RING_SLOTS, THROUGHPUT_RING_SLOTS);
    each_block(survey, Block::Rings, |mut rings| {
        for ring in ["rx", "tx"] {
            adjust(&mut rings, ring, |slots, most| slots.max(least.min(most)));
        }
        rings
    })
}

pub fn coalescing(survey: &Survey) -> Vec<Finding> {
    let mut findings = each_block(survey, Block::Coalescing, |present| {
        let (is_adaptive, wait_us) = (get(&present, "adaptive-rx") != 0, get(&present, "rx-usecs"));
        let (is_adaptive, wait_us) = match survey.goal.profile {
            Profile::Latency => (false, wait_us.min(LATENCY_COALESCING_US)),
            // The ioctl does not tell a driver that cannot wait from one that was told not to.
            Profile::Throughput if is_adaptive || wait_us == 0 => (is_adaptive, wait_us),
            Profile::Throughput => (false, wait_us.max(THROUGHPUT_COALESCING_US)),
        };
        Parameters::from([("adaptive-rx".to_owned(), is_adaptive.into()), ("rx-usecs".to_owned(), wait_us)])
    });
    let never_waits = |finding: &&mut Finding| finding.present.as_deref() == Some("adaptive-rx off rx-usecs 0");
    for finding in findings.iter_mut().filter(never_waits).filter(|_| survey.goal.profile == Profile::Throughput) {
        let advice = Finding::seen(Status::Advice, "adaptive-rx off rx-usecs 0", "adaptive-rx on");
        *finding = advice.noting("The driver may be unable to: try ethtool -C").of(&finding.subject.name);
    }
    findings
}

pub fn rss(survey: &Survey) -> Vec<Finding> {
    let judge = |nic: &Nic| {
        let buckets = survey.host.rss_table(&nic.name).map_or(0, |table| table.len());
        let wanted = format!("equal {}", expected_queues(survey, nic).receive.min(buckets).max(1));
        Finding::read(survey.host, Knob::Rss { nic: nic.name.clone() }, |_| wanted).of(&nic.name)
    };
    survey.nics.iter().map(judge).collect()
}

pub fn rps(survey: &Survey) -> Vec<Finding> {
    each_queue(survey, "rx", "rps_cpus", Knob::Mask, |nic, queue, queues| {
        cpus::list(&if queues < survey.shards.len() { nic.shards_of(queue, queues) } else { Cpus::new() })
    })
}

pub fn rfs(survey: &Survey) -> Vec<Finding> {
    // The kernel would round it up to a power of two.
    each_queue(survey, "rx", "rps_flow_cnt", Knob::File, |_, _, queues| {
        if queues < survey.shards.len() { (FLOWS / queues).next_power_of_two() } else { 0 }.to_string()
    })
}

pub fn xps(survey: &Survey) -> Vec<Finding> {
    each_queue(survey, "tx", "xps_cpus", Knob::Mask, |nic, queue, queues| cpus::list(&nic.shards_of(queue, queues)))
}

pub fn defer_irqs(survey: &Survey) -> Vec<Finding> {
    if_polled(survey, "napi_defer_hard_irqs", EMPTY_POLLS)
}

pub fn flush_timeout(survey: &Survey) -> Vec<Finding> {
    if_polled(survey, "gro_flush_timeout", FLUSH_TIMEOUT_NS)
}

/// With nobody polling, a deferred interrupt only adds delay.
fn if_polled(survey: &Survey, file: &str, wanted: u32) -> Vec<Finding> {
    let wanted = if survey.goal.busy_polls { wanted } else { 0 };
    survey.nics.iter().map(|nic| survey.exactly(&nic.path(file), wanted).of(&nic.name)).collect()
}

/// The queues that a NIC will have by the time that they are steered.
pub fn expected_queues(survey: &Survey, nic: &Nic) -> Queues {
    let channels = survey.host.parameters(&nic.name, Block::Channels).ok().filter(|_| survey.foresees_queues);
    let changed = channels.and_then(|now| Some(wanted_channels(survey, now.clone())).filter(|wanted| *wanted != now));
    changed.map_or_else(|| nic.queues(survey.host), |wanted| Queues::of(&wanted))
}

fn each_block(survey: &Survey, block: Block, want: impl Fn(Parameters) -> Parameters) -> Vec<Finding> {
    let judge = |nic: &Nic| match survey.host.parameters(&nic.name, block) {
        Ok(now) if spell_parameters(&now).is_empty() => Finding::remark(Status::Absent, "The driver shows none"),
        Ok(now) => {
            let present = spell_parameters(&now);
            Finding::compared(Knob::ethtool(&nic.name, block), spell_parameters(&want(now)), Some(present))
        }
        Err(error) => Finding::unreadable(&error),
    };
    survey.nics.iter().map(|nic| judge(nic).of(&nic.name)).collect()
}

/// `want` is given the queue, and how many there are.
fn each_queue(
    survey: &Survey,
    side: &str,
    file: &str,
    knob: fn(String) -> Knob,
    want: impl Fn(&Nic, usize, usize) -> String,
) -> Vec<Finding> {
    let count = |queues: Queues| if side == "rx" { queues.receive } else { queues.send };
    let mut findings = Vec::new();
    for nic in &survey.nics {
        let (present, expected) = (count(nic.queues(survey.host)), count(expected_queues(survey, nic)));
        for queue in 0..expected {
            let (knob, wanted) = (knob(nic.path(&format!("queues/{side}-{queue}/{file}"))), want(nic, queue, expected));
            let finding = match queue < present {
                true => Finding::read(survey.host, knob, |_| wanted),
                false => Finding::compared(knob, wanted, None),
            };
            findings.push(finding.of_nth(&format!("{} {side}", nic.name), queue));
        }
    }
    findings
}

fn get(parameters: &Parameters, name: &str) -> u32 {
    parameters.get(name).copied().unwrap_or(0)
}

/// `want` is given the value and its limit. A parameter with no limit is not the NIC's to change.
fn adjust(parameters: &mut Parameters, name: &str, want: impl Fn(u32, u32) -> u32) {
    let most = get(parameters, &format!("max-{name}"));
    if let Some(value) = parameters.get_mut(name).filter(|_| most > 0) {
        *value = want(*value, most);
    }
}
