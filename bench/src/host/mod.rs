//! The machine under the benchmark: what it is, and the most that it can do with no broker in the way.

pub mod cpu;
pub mod limits;

use std::fs;
use std::path::Path;

use bobbin_tuning::disk;

use crate::report::metric::Unit;

/// What a reader needs to judge figures that were measured with data in `folder`. What is unknown is left out.
pub fn facts(folder: &Path) -> Vec<(String, String)> {
    let read = |file: &str| fs::read_to_string(file).unwrap_or_default();
    let cpuinfo = read("/proc/cpuinfo");
    let is_virtual = proc_field(&cpuinfo, "flags").map(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
    let memory_kib = proc_number(&read("/proc/meminfo"), "MemTotal");
    let facts = [
        ("CPU", proc_field(&cpuinfo, "model name").map(str::to_owned)),
        ("CPUs online", Some(read("/sys/devices/system/cpu/online").trim().to_owned())),
        ("Virtual machine", is_virtual.map(|is_virtual| if is_virtual { "yes" } else { "no" }.to_owned())),
        ("Memory", memory_kib.map(|kib| Unit::Bytes.show(kib as f64 * 1024.0))),
        ("Kernel", Some(read("/proc/sys/kernel/osrelease").trim().to_owned())),
        ("File system", disk::file_system(folder)),
        ("Disk", disk::describe(folder)),
        ("bobbin-bench", Some(env!("CARGO_PKG_VERSION").to_owned())),
    ];
    let known = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    known.filter(|(_, value)| !value.is_empty()).collect()
}

/// The value of the first `name: value` line.
fn proc_field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// The number in the first `name: number unit` line.
pub fn proc_number(text: &str, name: &str) -> Option<u64> {
    proc_field(text, name)?.split(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let text = "cancelled_write_bytes: 1\nwrite_bytes: 4096\nVmRSS:\t  812 kB\nmodel name\t: A: B\n";
        assert_eq!(proc_number(text, "write_bytes"), Some(4096));
        assert_eq!(proc_number(text, "VmRSS"), Some(812));
        assert_eq!(proc_field(text, "model name"), Some("A: B"));
        assert_eq!(proc_number(text, "model name"), None);
    }
}
