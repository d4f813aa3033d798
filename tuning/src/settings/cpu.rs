//! The speed and the sleep of the shards' CPUs, and the clock that they read.

use crate::finding::{Finding, Status};
use crate::survey::Survey;

/// A state that takes longer to leave is a deep one.
const SHALLOW_EXIT_US: u64 = 10;
const CLOCK: &str = "sys/devices/system/clocksource/clocksource0";
/// Those that can be read without a system call, best first. One that is in use is kept: a guest's own clock may be
/// what lets it migrate.
const FAST_CLOCKS: [&str; 4] = ["tsc", "arch_sys_counter", "kvm-clock", "hyperv_clocksource_tsc_page"];

pub fn governor(survey: &Survey) -> Vec<Finding> {
    let path = |cpu| format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor");
    survey.shards.iter().map(|&cpu| survey.exactly(&path(cpu), "performance").of_nth("cpu", cpu)).collect()
}

pub fn idle(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    for &cpu in &survey.shards {
        let folder = format!("sys/devices/system/cpu/cpu{cpu}/cpuidle");
        for state in survey.files.numbered(&folder, "state") {
            let path = |file| format!("{folder}/state{state}/{file}");
            let read = |file| survey.files.read(&path(file)).unwrap_or_default();
            let is_deep = read("latency").parse().is_ok_and(|exit_us: u64| exit_us > SHALLOW_EXIT_US);
            // A state that the firmware or a boot option has turned off may be faulty on this machine.
            if is_deep && read("default_status") != "disabled" {
                let finding = survey.exactly(&path("disable"), survey.by_profile(1, 0));
                findings.push(finding.of_nth(&format!("disable {} on cpu", read("name")), cpu));
            }
        }
    }
    findings.sort_by(|one, other| one.subject.name.cmp(&other.subject.name));
    findings
}

pub fn clocksource(survey: &Survey) -> Vec<Finding> {
    let path = format!("{CLOCK}/current_clocksource");
    let present = match survey.files.read(&path) {
        Ok(present) => present,
        Err(error) => return vec![Finding::unreadable(&error)],
    };
    let available = survey.files.read(&format!("{CLOCK}/available_clocksource")).unwrap_or_default();
    let offered = FAST_CLOCKS.into_iter().find(|fast| available.split(' ').any(|clock| clock == *fast));
    vec![match FAST_CLOCKS.into_iter().find(|fast| *fast == present).or(offered) {
        Some(wanted) => survey.exactly(&path, wanted),
        None => Finding::seen(Status::Advice, &present, "tsc").noting("No fast clock is offered: dmesg may say why"),
    }]
}
