//! Measures loopback and the disk with plain blocking calls, placed as the broker and the load will be.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bobbin_tuning::disk::{Probe, STALL};

use super::cpu;
use crate::outcome::Latencies;
use crate::report::model::Limit;

const SPAN: Duration = Duration::from_millis(700);
/// Long enough to meet a disk's occasional stalls.
const SYNC_SPAN: Duration = Duration::from_secs(3);
const STREAM_WRITE_BYTES: usize = 128 << 10;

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
    let bytes = time_each(SPAN, || stream.write_all(&buffer))?.len() * STREAM_WRITE_BYTES as u64;
    Ok(vec![
        bandwidth("Loopback TCP, one connection", bytes as f64 / start.elapsed().as_secs_f64()),
        latency("Loopback round trip, p50", trips.quantile_ms(0.5)),
        latency("Loopback round trip, p99", trips.quantile_ms(0.99)),
    ])
}

/// Bandwidth of direct writes, and the latency of a durable one, as `bobbin tune disk` measures them.
pub fn disk(folder: &Path, writer_cpu: usize, load_cpu: usize) -> Result<Vec<Limit>> {
    on_cpu(writer_cpu, || {
        let probe = Probe::open(folder)?;
        let mut limits = vec![bandwidth("Direct writes to the disk", probe.bandwidth(SPAN)?)];
        let writes = probe.synced_writes(SYNC_SPAN)?;
        let quantiles = [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("longest", 1.0)];
        let ms_at = |at| writes.micros_at(at) as f64 / 1e3;
        limits.extend(quantiles.map(|(name, at)| latency(&format!("Synced 4 KiB overwrite, {name}"), ms_at(at))));
        limits.push(share(&format!("Their time in stalls of over {} ms", STALL.as_millis()), writes.stalled_share));
        let writes = beside_busy_cpu(load_cpu, || probe.synced_writes(SYNC_SPAN))?;
        limits.push(share("The same while the load's CPU is busy", writes.stalled_share));
        Ok(limits)
    })
    .with_context(|| format!("cannot measure direct writes in {}", folder.display()))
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

fn bandwidth(name: &str, bytes_per_second: f64) -> Limit {
    Limit { name: name.to_owned(), value: bytes_per_second / 1e6, unit: "MB/s".to_owned() }
}

fn latency(name: &str, ms: f64) -> Limit {
    Limit { name: name.to_owned(), value: ms * 1e3, unit: "µs".to_owned() }
}

fn share(name: &str, share: f64) -> Limit {
    Limit { name: name.to_owned(), value: share * 100.0, unit: "%".to_owned() }
}
