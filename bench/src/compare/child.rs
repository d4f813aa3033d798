//! A child process that cannot outlive the benchmark, and the kernel's figures about it.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::signal::{self, Signal};
use nix::time::ClockId;
use nix::unistd::{Pid, getppid};

use super::wait::wait_until;
use crate::host::{cpu, proc_number};

const LOG_TAIL_LINES: usize = 15;

/// Killed when this is dropped, and by the kernel when the thread that started it ends, however it ends.
pub struct Child {
    process: process::Child,
    name: String,
    log: PathBuf,
}

impl Child {
    /// Runs the command on `cpus` from its first instruction, with all its output in a new file at `log`.
    pub fn spawn(name: &str, mut command: Command, cpus: &[usize], log: &Path) -> Result<Self> {
        let output = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // In a group of its own, it does not begin a slow, clean stop at Ctrl-C.
        command.process_group(0);
        confine(&mut command, cpu::set_of(cpus)?);
        let process = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { process, name: name.to_owned(), log: log.to_owned() })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Fails with the end of the child's output if it has ended.
    pub fn expect_running(&mut self) -> Result<()> {
        self.process.try_wait()?.map_or(Ok(()), |status| Err(self.ended(status)))
    }

    /// Whether it has ended well. Any other end is an error.
    pub fn has_finished(&mut self) -> Result<bool> {
        match self.process.try_wait()? {
            Some(status) if !status.success() => Err(self.ended(status)),
            status => Ok(status.is_some()),
        }
    }

    /// Waits for it to end well, and gives its output.
    pub fn finish(mut self, patience: Duration) -> Result<String> {
        wait_until(&format!("{} to finish", self.name), patience, || self.has_finished())?;
        Ok(self.output())
    }

    fn ended(&self, status: ExitStatus) -> anyhow::Error {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
        anyhow::anyhow!("{} ended with {status}:\n{tail}", self.name)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child is reaped, its id may be someone else's.
        self.expect_running()?;
        signal::kill(self.pid(), signal).with_context(|| format!("cannot send {signal} to {}", self.name))
    }

    /// Moves every thread. New threads inherit from the one that makes them, so a second pass catches any stragglers.
    pub fn pin(&self, cpus: &[usize]) -> Result<()> {
        let set = cpu::set_of(cpus)?;
        for _ in 0..2 {
            for task in fs::read_dir(format!("/proc/{}/task", self.pid()))?.flatten() {
                let thread = Pid::from_raw(task.file_name().to_string_lossy().parse()?);
                let moved = sched_setaffinity(thread, &set);
                ensure!(matches!(moved, Ok(()) | Err(Errno::ESRCH)), "cannot move {} to CPUs {cpus:?}", self.name);
            }
        }
        Ok(())
    }

    /// Of every thread that it has had, to the nanosecond. io_uring's workers are threads of it.
    pub fn cpu_time(&self) -> Result<Duration> {
        let time = ClockId::pid_cpu_clock_id(self.pid()).and_then(ClockId::now);
        Ok(time.with_context(|| format!("cannot read the CPU clock of {}", self.name))?.into())
    }
}

/// What the process has written directly, or made dirty in the page cache.
pub fn disk_bytes(pid: Pid) -> Result<u64> {
    number(pid, "io", "write_bytes")
}

/// What the process has made the kernel fetch from the disk.
pub fn disk_read_bytes(pid: Pid) -> Result<u64> {
    number(pid, "io", "read_bytes")
}

pub fn resident_bytes(pid: Pid) -> Result<u64> {
    Ok(number(pid, "status", "VmRSS")? * 1024)
}

fn number(pid: Pid, file: &str, name: &str) -> Result<u64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    proc_number(&text, name).with_context(|| format!("{path} has no {name}"))
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[allow(unsafe_code)]
fn confine(command: &mut Command, cpus: CpuSet) {
    let parent = Pid::this();
    let before_exec = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // No signal would come for a parent that has died already.
        if getppid() != parent {
            return Err(Errno::ESRCH.into());
        }
        Ok(sched_setaffinity(Pid::from_raw(0), &cpus)?)
    };
    // SAFETY: between fork and exec the closure makes three system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(before_exec) };
}
