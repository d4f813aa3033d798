//! The I/O scheduler of each real disk.

use crate::finding::{Finding, Status};
use crate::survey::Survey;

pub fn scheduler(survey: &Survey) -> Vec<Finding> {
    let says =
        |disk: &str, file: &str| survey.files.read(&format!("sys/block/{disk}/{file}")).is_ok_and(|it| it == "1");
    let is_real = |disk: &&String| {
        ["device", "queue/scheduler"].iter().all(|file| survey.files.exists(&format!("sys/block/{disk}/{file}")))
            && !says(disk, "removable")
    };
    let judge = |disk: &String| {
        // A paravirtual disk claims to spin whatever is behind it, and the hypervisor has a scheduler of its own.
        let spins = says(disk, "queue/rotational") && !disk.starts_with("vd") && !disk.starts_with("xvd");
        let (path, wanted) = (format!("sys/block/{disk}/queue/scheduler"), if spins { "mq-deadline" } else { "none" });
        let is_zoned = survey.files.read(&format!("sys/block/{disk}/queue/zoned")).is_ok_and(|model| model != "none");
        match survey.files.read(&path) {
            // Before Linux 6.10, only the scheduler keeps writes to a zone in order, and the drive fails any other.
            Ok(_) if is_zoned => Finding::remark(Status::Absent, "A zoned disk keeps the scheduler that it has"),
            Ok(choices) if !choices.contains(wanted) => Finding::remark(Status::Absent, &format!("It has no {wanted}")),
            _ => survey.exactly(&path, wanted),
        }
        .of(disk)
    };
    survey.files.names("sys/block").iter().filter(is_real).map(judge).collect()
}
