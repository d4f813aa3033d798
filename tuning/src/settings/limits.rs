//! What a process is allowed. The tuner sees its own allowance, and only whoever starts the broker can change that.

use crate::finding::{Finding, Status};
use crate::survey::Survey;

const OPEN_FILES: u64 = 1 << 18;
/// A shard's rings, and a few connections with all that they may have on loan for zero-copy sends.
const LOCKED_BYTES_PER_SHARD: u64 = 32 << 20;
const OLDEST_KERNEL: (u32, u32) = (5, 15);

/// The hard limit, since the broker raises its soft one to that.
pub fn open_files(survey: &Survey) -> Vec<Finding> {
    vec![limit(survey, "Max open files", 1, OPEN_FILES)]
}

pub fn locked_memory(survey: &Survey) -> Vec<Finding> {
    vec![limit(survey, "Max locked memory", 0, LOCKED_BYTES_PER_SHARD * survey.shards.len() as u64)]
}

fn limit(survey: &Survey, row: &str, column: usize, least: u64) -> Finding {
    let table = survey.files.read("proc/self/limits").unwrap_or_default();
    match table.lines().find_map(|line| line.strip_prefix(row)?.split_whitespace().nth(column)) {
        Some(present) if present.parse().is_ok_and(|limit: u64| limit < least) => {
            Finding::seen(Status::Advice, present, &least.to_string())
        }
        Some(present) => Finding::seen(Status::Ok, present, present),
        None => Finding::remark(Status::Absent, "/proc/self/limits does not show it"),
    }
    .of("this process")
}

/// Whoever turned io_uring off did so for security, so turning it on is left to a person.
pub fn io_uring(survey: &Survey) -> Vec<Finding> {
    let read = |name| survey.files.read(&format!("proc/sys/kernel/{name}")).unwrap_or_default();
    let (release, disabled) = (read("osrelease"), read("io_uring_disabled"));
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().ok());
    let is_old = numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version < OLDEST_KERNEL);
    let found = |status, present, note: &str| Finding::seen(status, present, "available").noting(note);
    vec![match (survey.host.try_io_uring(), disabled.as_str()) {
        _ if is_old => found(Status::Blocked, "too old", &format!("Linux {release} is older than 5.15")),
        (Ok(()), "1") => found(Status::Advice, "restricted", "The broker's user must be in kernel.io_uring_group"),
        (Ok(()), _) => Finding::seen(Status::Ok, "available", "available"),
        (Err(_), "1" | "2") => found(Status::Blocked, "disabled", "Set the sysctl kernel.io_uring_disabled to 0"),
        (Err(error), _) => found(Status::Blocked, "refused", &format!("{error}. See to seccomp and locked memory")),
    }]
}
