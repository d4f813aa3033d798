//! `bobbin tune disk`: measures the disk under a folder, and says what a broker will make of it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use bobbin_tuning::disk::{self, Probe, STALL};
use serde::Serialize;

use super::{Outcome, print};

/// Above this, a flush is likely to wait for the medium or for a network.
const SLOW_SYNC_US: u64 = 1_000;
/// A record that arrives during a stall waits for its end, so this share of the time reaches the p99.
const NOTABLE_STALLED_SHARE: f64 = 0.01;

#[derive(clap::Args)]
pub struct Arguments {
    /// A data folder, or any other on its file system. Up to 1 GiB is written, and nothing is left behind
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// How long to time synced writes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,

    /// Print JSON instead of the table
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Figures {
    disk: Option<String>,
    file_system: Option<String>,
    bytes_per_second: u64,
    synced_writes: u64,
    p50_us: u64,
    p99_us: u64,
    p999_us: u64,
    longest_us: u64,
    stalled_share: f64,
}

pub fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    let figures = measure(&arguments.folder, Duration::from_secs(arguments.seconds))
        .map_err(|error| format!("cannot measure the disk under {:?}: {error}", arguments.folder))?;
    print(&if arguments.json { serde_json::to_string_pretty(&figures)? + "\n" } else { figures.text() })?;
    Ok(ExitCode::SUCCESS)
}

fn measure(folder: &Path, span: Duration) -> Outcome<Figures> {
    if disk::is_memory(folder) {
        return Err("it is in memory (tmpfs), where nothing outlives a boot. Name a folder on the data disk".into());
    }
    let probe = Probe::open(folder)?;
    // First, while the drive has no bulk writes to digest.
    let writes = probe.synced_writes(span)?;
    Ok(Figures {
        disk: disk::describe(folder),
        file_system: disk::file_system(folder),
        bytes_per_second: probe.bandwidth(span / 2)? as u64,
        synced_writes: writes.count(),
        p50_us: writes.micros_at(0.5),
        p99_us: writes.micros_at(0.99),
        p999_us: writes.micros_at(0.999),
        longest_us: writes.micros_at(1.0),
        stalled_share: writes.stalled_share,
    })
}

impl Figures {
    fn text(&self) -> String {
        let known = |fact: &Option<String>| fact.clone().unwrap_or_else(|| "unknown".to_owned());
        let [p50, p99, p999, longest] = [self.p50_us, self.p99_us, self.p999_us, self.longest_us].map(time);
        let rows = [
            ("Disk", known(&self.disk)),
            ("File system", known(&self.file_system)),
            ("Synced 4 KiB write", format!("p50 {p50}, p99 {p99}, p99.9 {p999}, longest {longest}")),
            ("Stalls", format!("{:.1}% of the time, in writes of over {STALL:?}", self.stalled_share * 100.0)),
            ("Large writes", rate(self.bytes_per_second)),
        ];
        let rows: String = rows.iter().map(|(name, value)| format!("{name:<20}{value}\n")).collect();
        let expectations: String = self.expectations().iter().map(|line| format!("- {line}\n")).collect();
        format!("{rows}\nWhat to expect:\n{expectations}")
    }

    fn expectations(&self) -> Vec<String> {
        let mut lines = vec![
            // A record waits for the journal write that is under way, and then for its own.
            format!(
                "At light load the disk adds {} to {} to an acknowledgement, and about {} to one in a hundred.",
                time(self.p50_us),
                time(self.p50_us * 2),
                time(self.p50_us + self.p99_us)
            ),
            // Small batches go to the journal and then to their segment.
            format!(
                "It takes at most {} of small batches, which are written twice, or {} of large ones. Replicas count.",
                rate(self.bytes_per_second / 2),
                rate(self.bytes_per_second)
            ),
        ];
        if self.p50_us > SLOW_SYNC_US {
            let advice = "Syncs are slow. Use a drive with power-loss protection, or see log.durability=page-cache.";
            lines.push(advice.to_owned());
        } else if self.stalled_share > NOTABLE_STALLED_SHARE {
            lines.push("Stalls will set the p99. Look for other writers, or a quota on a virtual disk.".to_owned());
        }
        lines
    }
}

fn time(micros: u64) -> String {
    if micros < 1000 { format!("{micros} µs") } else { format!("{:.1} ms", micros as f64 / 1e3) }
}

fn rate(bytes_per_second: u64) -> String {
    format!("{:.0} MB/s", bytes_per_second as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(p50_us: u64, stalled_share: f64) -> String {
        Figures { p50_us, p99_us: 1_500, stalled_share, bytes_per_second: 800_000_000, ..Figures::default() }.text()
    }

    #[test]
    fn expectations_follow_from_the_figures() {
        let quick = text(100, 0.0);
        assert!(quick.contains("adds 100 µs to 200 µs to an acknowledgement, and about 1.6 ms"), "{quick}");
        assert!(quick.ends_with(
            "400 MB/s of small batches, which are written twice, or 800 MB/s of large ones. Replicas count.\n"
        ));
        assert!(text(100, 0.05).contains("Stalls will"));
        assert!(text(1_200, 0.05).contains("Syncs are slow"));
    }
}
