//! All that nodes send each other: hellos, frames, and the messages of the quorum, of sessions, of replication, of
//! transactions and of the survey of lag.
//!
//! A simulated cluster goes through its [`day`] while the input changes bytes on the network. So each changed message
//! reaches its real receiver, in a real state. The cluster may come to any harm, but no node may panic.
//!
//! ```text
//! input = edits
//! edit  = kind: u8 | turn: u8 | position: u16 | operation: u8 | value: u8
//! ```
//!
//! A frame's kind is the length of its message, numbered in order of appearance. That gives rare messages as many edits
//! as heartbeats.

mod day;

use bobbin_protocol::frame::SIZE_PREFIX_BYTES;
use bobbin_shard::wire::{Hello, Purpose};

use crate::Target;

pub const TARGET: Target = Target {
    name: "peers",
    run,
    seeds,
    max_input_bytes: 32 * EDIT_BYTES,
    // Three nodes with their disks, and as many partitions as one request may create.
    base_memory_bytes: 512 << 20,
    mutations: 3,
};

const EDIT_BYTES: usize = 6;
const FRAME_HEADER_BYTES: usize = 8;
/// A little more than a day has.
const KINDS: usize = 64;
/// An edit with a turn from here on is for every frame of its kind.
const EVERY_TURN: u8 = 224;

struct Tamperer {
    edits: Vec<[u8; EDIT_BYTES]>,
    /// The length of each kind, and how many frames it has had.
    kinds: Vec<(usize, usize)>,
}

fn run(input: &[u8]) {
    let mut tamperer = Tamperer { edits: input.as_chunks().0.to_vec(), kinds: Vec::new() };
    let is_whole = day::run(move |sent| tamperer.see(sent));
    assert!(is_whole || input.len() >= EDIT_BYTES, "a day without edits left something undone");
}

impl Tamperer {
    fn see(&mut self, mut sent: &mut [u8]) {
        while let Some(&[a, b, c, d, e, f, g, h]) = sent.first_chunk() {
            let lengths = [[a, b, c, d], [e, f, g, h]].map(|length| u32::from_be_bytes(length) as usize);
            let is_hello = [e, f] == Hello::KEY.to_be_bytes();
            let (frame, rest) = sent.split_at_mut(sent.len().min(FRAME_HEADER_BYTES + lengths[0] + lengths[1]));
            let original = frame.to_vec();
            self.edit(lengths[0], frame);
            if is_hello && is_for_other_port(&original, frame) {
                frame.copy_from_slice(&original);
            }
            sent = rest;
        }
    }

    fn edit(&mut self, message_bytes: usize, frame: &mut [u8]) {
        let known = self.kinds.iter().position(|(length, _)| *length == message_bytes);
        let kind = known.unwrap_or_else(|| {
            self.kinds.push((message_bytes, 0));
            self.kinds.len() - 1
        });
        self.kinds[kind].1 += 1;
        let count = self.kinds[kind].1;
        for &[wanted, turn, high, low, operation, value] in &self.edits {
            // Most kinds are rare, so early turns get most edits.
            let is_due = turn >= EVERY_TURN || count == 1 + (usize::from(turn % 32) >> (turn / 32).min(5));
            if usize::from(wanted) % KINDS == kind % KINDS && is_due {
                change(frame, usize::from(u16::from_be_bytes([high, low])) % frame.len(), operation, value);
            }
        }
    }
}

/// A listener turns such a hello away, but the simulator takes it for a bug.
fn is_for_other_port(original: &[u8], changed: &[u8]) -> bool {
    let is_for_controller = |frame: &[u8]| {
        Hello::parse(&frame[SIZE_PREFIX_BYTES..]).map(|it| matches!(it.purpose(), Purpose::Quorum | Purpose::Session))
    };
    is_for_controller(changed).is_some_and(|changed| Some(changed) != is_for_controller(original))
}

/// Changes a byte, or the aligned little-endian number around it.
fn change(frame: &mut [u8], position: usize, operation: u8, value: u8) {
    let width = 1 << (operation % 4);
    let Some(field) = frame[position / width * width..].get_mut(..width) else { return };
    let mut bytes = [0; 8];
    bytes[..width].copy_from_slice(field);
    let (old, top) = (u64::from_le_bytes(bytes), 1 << (8 * width - 1));
    let new = match operation / 4 % 4 {
        0 => old.wrapping_add_signed((value % 8).wrapping_sub(4).cast_signed().into()),
        1 => [0, 1, u64::MAX, top, top - 1, top - 2, top / 2, top / 4 - 1][usize::from(value % 8)],
        2 => old ^ 1 << (usize::from(value) % (8 * width)),
        _ => value.into(),
    };
    field.copy_from_slice(&new.to_le_bytes()[..width]);
}

fn seeds() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(0);
    [0, 4, 16].map(|edits| (0..edits * EDIT_BYTES).map(|_| rng.u8(..)).collect()).to_vec()
}
