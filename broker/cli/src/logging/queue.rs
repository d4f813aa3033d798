//! Carries lines to the thread that writes them. Whoever logs never waits: a line that finds no room is counted.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::limit::LINE_INTERVAL;

/// Rides out a burst, in a megabyte or two.
const QUEUED_LINES: usize = 8192;
/// How often the log says what it lacks.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A reader that has stopped must not keep the process from ending.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const FLUSH_RETRY: Duration = Duration::from_millis(5);

// A line is left out only this soon after one of its kind was written. So after a silent interval the thread may sleep.
const _: () = assert!(LINE_INTERVAL.as_millis() < REPORT_INTERVAL.as_millis());

enum Mail {
    Line(String),
    Flush(Sender<()>),
}

pub(super) struct Queue {
    mail: SyncSender<Mail>,
    lost: Arc<AtomicU64>,
}

impl Queue {
    /// `report` is told how many lines were lost since its last call, and gives any lines that say what the log lacks.
    pub fn start(
        out: impl Write + Send + 'static,
        report: impl Fn(u64) -> String + Send + 'static,
    ) -> io::Result<Queue> {
        let (mail, inbox) = mpsc::sync_channel(QUEUED_LINES);
        let lost = Arc::new(AtomicU64::new(0));
        let queue = Queue { mail, lost: lost.clone() };
        let report = move || report(lost.swap(0, Ordering::Relaxed));
        thread::Builder::new().name("log".to_owned()).spawn(move || write_all(&inbox, out, report))?;
        Ok(queue)
    }

    pub fn push(&self, line: String) {
        if self.mail.try_send(Mail::Line(line)).is_err() {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits until all that is queued has been written and all that is lacking reported, but not for long.
    pub fn flush(&self) {
        let (deadline, (done, is_done)) = (Instant::now() + FLUSH_TIMEOUT, mpsc::channel());
        while self.mail.try_send(Mail::Flush(done.clone())).is_err() && Instant::now() < deadline {
            thread::sleep(FLUSH_RETRY);
        }
        is_done.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
    }
}

fn write_all(inbox: &Receiver<Mail>, mut out: impl Write, report: impl Fn() -> String) {
    // A log that cannot be written has nowhere to say so.
    let mut write = |text: &str| drop(out.write_all(text.as_bytes()));
    let (mut report_at, mut was_silent) = (None::<Instant>, true);
    loop {
        let patience = report_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        match inbox.recv_timeout(patience) {
            Ok(Mail::Line(line)) => {
                write(&line);
                report_at.get_or_insert_with(|| Instant::now() + REPORT_INTERVAL);
                was_silent = false;
            }
            Ok(Mail::Flush(done)) => {
                write(&report());
                done.send(()).ok();
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if report_at.is_some_and(|at| at <= Instant::now()) {
            write(&report());
            report_at = (!was_silent).then(|| Instant::now() + REPORT_INTERVAL);
            was_silent = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_reader_that_stalls_blocks_nobody_and_later_learns_how_much_it_missed() {
        const LINES: usize = 3 * QUEUED_LINES;
        let (reader, writer) = io::pipe().unwrap();
        let queue = Queue::start(writer, |lost| format!("{lost}\n")).unwrap();
        (0..LINES).for_each(|_| queue.push(format!("{}\n", "x".repeat(200))));

        let (mut lines, mut written, mut lost) = (BufReader::new(reader).lines(), 0, 0);
        while written + lost < LINES {
            match lines.next().unwrap().unwrap().parse::<usize>() {
                Ok(count) => lost += count,
                Err(_) => written += 1,
            }
        }
        assert!(written + lost == LINES && written >= QUEUED_LINES && lost > 0, "{written} and {lost}");
    }
}
