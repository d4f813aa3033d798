//! A plan as a shell script or a `sysctl.d` file. Each also holds what is already right, so that it works after a boot.

use crate::cpus;
use crate::finding::{Line, Status};
use crate::host::{Block, Host};
use crate::knob::Knob;

const SCRIPT_START: &str = r#"#!/bin/sh
# From `bobbin tune plan`, for one host. Unlike `bobbin tune apply`, it saves nothing for `undo`.
failed=0
try() { "$@" || { echo "refused: $*" >&2; failed=1; }; }
put() { printf '%s\n' "$1" >"$2" || { echo "refused: $*" >&2; failed=1; }; }
"#;
const TREE_GUARD: &str = "echo 'This was planned for a tree (--root), not for this machine.' >&2\nexit 2\n";

pub fn script(host: &dyn Host, lines: &[Line]) -> String {
    let guard = if host.is_live() { "" } else { TREE_GUARD };
    let body = sections(lines, |line| match line.finding.target() {
        Some((knob, wanted)) => command(knob, wanted),
        None if matches!(line.finding.status, Status::Advice | Status::Blocked) => {
            Some(format!("# Not set here: {} {}", line.finding.subject, line.why()).replace(char::is_control, " "))
        }
        None => None,
    });
    format!("{SCRIPT_START}{guard}{body}\nexit \"$failed\"\n")
}

pub fn sysctl_file(lines: &[Line]) -> String {
    let body = sections(lines, |line| match line.finding.target()? {
        (Knob::File(path), wanted) => Some(format!("{} = {wanted}", path.strip_prefix("proc/sys/")?.replace('/', "."))),
        _ => None,
    });
    format!("# From `bobbin tune plan`. Save it as /etc/sysctl.d/60-bobbin.conf.\n{body}")
}

/// Each setting's lines, under its reason.
fn sections(lines: &[Line], spell: impl Fn(&Line) -> Option<String>) -> String {
    let section = |lines: &[Line]| {
        let (setting, body) = (lines[0].setting, lines.iter().filter_map(&spell).collect::<Vec<_>>());
        (!body.is_empty()).then(|| format!("\n# {}: {}\n{}\n", setting.name, setting.why, body.join("\n")))
    };
    lines.chunk_by(|one, next| one.setting.name == next.setting.name).filter_map(section).collect()
}

fn command(knob: &Knob, wanted: &str) -> Option<String> {
    let words = || wanted.split(' ').map(quoted).collect::<Vec<_>>().join(" ");
    Some(match knob {
        Knob::Ethtool { block: Block::Channels, nic } => format!("try ethtool -L {} {}", quoted(nic), words()),
        Knob::Ethtool { block: Block::Rings, nic } => format!("try ethtool -G {} {}", quoted(nic), words()),
        Knob::Ethtool { block: Block::Coalescing, nic } => {
            // Ethtool refuses even "off" for a driver that has no such mode.
            let (nic, wait) = (quoted(nic), words().replace("adaptive-rx off ", ""));
            format!("ethtool -C {nic} {} 2>/dev/null || try ethtool -C {nic} {wait}", words())
        }
        Knob::Rss { nic } => format!("try ethtool -X {} {}", quoted(nic), words()),
        Knob::Interrupt { name, .. } => format!("put {} /proc/irq/*/{}/../smp_affinity_list", words(), quoted(name)),
        Knob::Mask(path) => format!("put {} /{}", cpus::mask(&cpus::parse_list(wanted)?, ""), quoted(path)),
        Knob::File(path) => format!("put {} /{}", quoted(wanted), quoted(path)),
        Knob::Irqbalance => "if grep -qsx irqbalance /proc/[0-9]*/comm; then try systemctl stop irqbalance; fi".into(),
    })
}

fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./,:@".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
