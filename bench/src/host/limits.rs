//! Measures loopback and the disk with plain blocking calls, placed as the broker and the load will be.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

use super::cpu;
use crate::outcome::Latencies;
use crate::report::model::Limit;

const SPAN: Duration = Duration::from_millis(700);
/// Long enough to meet a disk's occasional stalls.
const SYNC_SPAN: Duration = Duration::from_secs(3);
const STALL: Duration = Duration::from_millis(2);
const BLOCK_BYTES: usize = 4096;
const STREAM_WRITE_BYTES: usize = 128 << 10;
/// The block layer splits a write this large, so that several are in flight.
const DIRECT_WRITE_BYTES: usize = 8 << 20;
const LARGEST_FILE_BYTES: u64 = 1 << 30;

/// Bandwidth and round trip of one TCP connection between two CPUs.
pub fn loopback(server_cpu: usize, client_cpu: usize) -> Result<Vec<Limit>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    let (server, _) = listener.accept()?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| cpu::pin_this_thread(&[server_cpu]).map(|()| echo_then_discard(server)));
        on_cpu(client_cpu, || ping_then_stream(client))
    })
    .context("cannot measure loopback")
}

/// Echoes single bytes up to the first that is not zero. The client sees any failure here as a closed connection.
fn echo_then_discard(mut stream: TcpStream) -> io::Result<()> {
    let mut byte = [0];
    while byte == [0] {
        stream.read_exact(&mut byte)?;
        stream.write_all(&byte)?;
    }
    let mut buffer = vec![0; STREAM_WRITE_BYTES];
    while stream.read(&mut buffer)? > 0 {}
    Ok(())
}

fn ping_then_stream(mut stream: TcpStream) -> Result<Vec<Limit>> {
    let mut ping = |byte| stream.write_all(&[byte]).and_then(|()| stream.read_exact(&mut [0]));
    let trips = time_each(SPAN, || ping(0))?;
    ping(1)?;
    let (buffer, start) = (vec![0; STREAM_WRITE_BYTES], Instant::now());
    let writes = time_each(SPAN, || stream.write_all(&buffer))?.len();
    Ok(vec![
        bandwidth("Loopback TCP, one connection", writes * STREAM_WRITE_BYTES as u64, start),
        latency("Loopback round trip, p50", trips.quantile_ms(0.5)),
        latency("Loopback round trip, p99", trips.quantile_ms(0.99)),
    ])
}

/// Bandwidth of direct writes, and the latency of a durable one, in a file in `folder` that has no name.
pub fn disk(folder: &Path, writer_cpu: usize, load_cpu: usize) -> Result<Vec<Limit>> {
    on_cpu(writer_cpu, || {
        let flags = OFlag::O_DIRECT | OFlag::O_TMPFILE;
        let file = File::options().write(true).custom_flags(flags.bits()).open(folder)?;
        let mut memory = vec![0; DIRECT_WRITE_BYTES + BLOCK_BYTES];
        fastrand::fill(&mut memory);
        let aligned = &memory[memory.as_ptr().align_offset(BLOCK_BYTES)..][..DIRECT_WRITE_BYTES];
        let mut limits = vec![write_in_bulk(&file, aligned)?];
        let overwrite = || overwrite_durably(&file, &aligned[..BLOCK_BYTES]);
        let (writes, stalled_share) = overwrite()?;
        let quantiles = [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("longest", 1.0)];
        limits.extend(
            quantiles.map(|(name, at)| latency(&format!("Synced 4 KiB overwrite, {name}"), writes.quantile_ms(at))),
        );
        limits.push(share("Their time in stalls of over 2 ms", stalled_share));
        let (_, stalled_share) = beside_busy_cpu(load_cpu, overwrite)?;
        limits.push(share("The same while the load's CPU is busy", stalled_share));
        Ok(limits)
    })
    .with_context(|| format!("cannot measure direct writes in {}", folder.display()))
}

fn write_in_bulk(file: &File, buffer: &[u8]) -> io::Result<Limit> {
    let (start, mut written) = (Instant::now(), 0);
    while written == 0 || (written < LARGEST_FILE_BYTES && start.elapsed() < SPAN) {
        file.write_all_at(buffer, written)?;
        written += buffer.len() as u64;
    }
    file.sync_all()?;
    Ok(bandwidth("Direct writes to the disk", written, start))
}

/// Overwrites need no change to the file system's own records, so they are the quickest durable write there is.
/// Gives their times, and the share of all time that went to stalls.
fn overwrite_durably(file: &File, block: &[u8]) -> io::Result<(Latencies, f64)> {
    let (mut at, mut stalled) = (0, Duration::ZERO);
    let writes = time_each(SYNC_SPAN, || {
        let before = Instant::now();
        at = (at + BLOCK_BYTES) % DIRECT_WRITE_BYTES;
        file.write_all_at(block, at as u64).and_then(|()| file.sync_data())?;
        stalled += Some(before.elapsed()).filter(|took| *took > STALL).unwrap_or_default();
        Ok(())
    })?;
    Ok((writes, stalled.div_duration_f64(SYNC_SPAN)))
}

/// A virtual machine may pay for its disk out of the same quota as its CPUs, and be paused when that is spent.
#[allow(clippy::missing_spin_loop)] // A hypervisor may take the hint as leave to run something else.
fn beside_busy_cpu<T>(cpu: usize, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| cpu::pin_this_thread(&[cpu]).map(|()| while !done.load(Ordering::Relaxed) {}));
        let output = work();
        done.store(true, Ordering::Relaxed);
        output
    })
}

fn time_each(span: Duration, mut step: impl FnMut() -> io::Result<()>) -> io::Result<Latencies> {
    let (mut times, start) = (Latencies::default(), Instant::now());
    while start.elapsed() < span {
        let before = Instant::now();
        step()?;
        times.record(before.elapsed().as_micros() as u64, 1);
    }
    Ok(times)
}

fn on_cpu<T: Send>(cpu: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pinned = || cpu::pin_this_thread(&[cpu]).and_then(|()| work());
    thread::scope(|scope| scope.spawn(pinned).join().expect("a measurement does not panic"))
}

fn bandwidth(name: &str, bytes: u64, start: Instant) -> Limit {
    Limit { name: name.to_owned(), value: bytes as f64 / 1e6 / start.elapsed().as_secs_f64(), unit: "MB/s".to_owned() }
}

fn latency(name: &str, ms: f64) -> Limit {
    Limit { name: name.to_owned(), value: ms * 1e3, unit: "µs".to_owned() }
}

fn share(name: &str, share: f64) -> Limit {
    Limit { name: name.to_owned(), value: share * 100.0, unit: "%".to_owned() }
}
