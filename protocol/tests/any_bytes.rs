//! Properties of every message: it survives a round trip, and no bytes make its decoder panic or exceed its budget.

// Only an allocator can see what is allocated.
#![allow(unsafe_code)]

mod samples;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use bobbin_protocol::frame::RequestHeader;
use bobbin_protocol::{DecodeError, Reader};
use bytes::Bytes;
use fastrand::Rng;
use samples::{Sampler, Subject, codec, for_each_version};

thread_local! {
    static ALLOCATED_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and the counter neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The box that `Subject::decode` returns, and the frame's reference count.
const HARNESS_BYTES: usize = 512;

fn decode_within_budget(subject: &Subject, version: i16, bytes: Bytes) -> Result<(), DecodeError> {
    let (budget_bytes, before) = (Reader::budget_bytes(bytes.len()), ALLOCATED_BYTES.get());
    let result = (subject.decode)(&mut Reader::new(bytes), version);
    let used_bytes = ALLOCATED_BYTES.get() - before;
    assert!(used_bytes <= budget_bytes + HARNESS_BYTES, "{} version {version} took {used_bytes} bytes", subject.name);
    result.map(drop)
}

fn subject(name: &str) -> Subject {
    samples::subjects().into_iter().find(|subject| subject.name == name).unwrap()
}

#[test]
fn a_message_decodes_to_what_was_encoded() {
    for_each_version(|subject, version| {
        for seed in 0..16 {
            let (value, bytes) = (subject.sample)(&mut Sampler::new(seed, version));
            let mut reader = Reader::new(bytes);
            let decoded = (subject.decode)(&mut reader, version).map(|message| message.value());
            assert_eq!((decoded, reader.remaining()), (Ok(value), 0), "{} version {version}", subject.name);
        }
    });
}

#[test]
fn fields_that_a_version_lacks_leave_no_trace() {
    for_each_version(|subject, version| {
        let (mut plain, mut filled) = (Sampler::new(0, version), Sampler::new(0, version));
        filled.fill_absent = true;
        assert_eq!((subject.sample)(&mut plain).1, (subject.sample)(&mut filled).1, "{} {version}", subject.name);
    });
}

#[test]
fn every_truncation_is_an_error() {
    for_each_version(|subject, version| {
        let (_, bytes) = (subject.sample)(&mut Sampler::new(2, version));
        for length in 0..bytes.len() {
            let result = decode_within_budget(subject, version, bytes.slice(..length));
            assert!(result.is_err(), "{} version {version} read from {length} bytes", subject.name);
        }
    });
}

#[test]
fn mutated_messages_stay_within_budget() {
    let mut rng = Rng::with_seed(1);
    for_each_version(|subject, version| {
        for seed in 0..4 {
            let (_, bytes) = (subject.sample)(&mut Sampler::new(seed, version));
            for _ in 0..100 {
                let _ = decode_within_budget(subject, version, samples::mutate(&bytes, &mut rng));
            }
        }
    });
}

#[test]
fn random_bytes_stay_within_budget_at_any_version() {
    let mut rng = Rng::with_seed(2);
    for subject in samples::subjects() {
        for _ in 0..1000 {
            // Mostly small values, or nearly every input would end at its first length.
            let bytes: Bytes = (0..rng.usize(..80)).map(|_| rng.u8(..) >> rng.u8(..8) >> rng.u8(..8)).collect();
            let version = if rng.u8(..10) == 0 { rng.i16(..) } else { rng.i16(subject.versions.clone()) };
            let _ = RequestHeader::decode(&mut Reader::new(bytes.clone()));
            let _ = decode_within_budget(&subject, version, bytes);
        }
    }
}

#[test]
fn a_huge_count_with_bytes_behind_it_stays_within_budget_in_any_position() {
    // 2^17 as an int32 and, less one, as a compact length: enough of any struct to exceed the budget.
    let counts: [&[u8]; 2] = [&[0, 2, 0, 0], &[0x80, 0x80, 0x08]];
    let mut frame = vec![0; (1 << 17) + 64];
    for_each_version(|subject, version| {
        let (_, bytes) = (subject.sample)(&mut Sampler::new(2, version));
        if version != *subject.versions.start() && version != *subject.versions.end() {
            return;
        }
        for (count, position) in counts.iter().flat_map(|count| (0..bytes.len().min(48)).map(move |at| (count, at))) {
            frame[..64].fill(0);
            frame[..position].copy_from_slice(&bytes[..position]);
            frame[position..][..count.len()].copy_from_slice(count);
            let _ = decode_within_budget(subject, version, Bytes::copy_from_slice(&frame));
        }
    });
}

#[test]
fn a_frame_of_tiny_elements_is_refused_before_they_are_allocated() {
    // A million empty group ids: valid, and 32 times as large in memory.
    let frame = [&[0xc1, 0x84, 0x3d][..], &vec![1; 1_000_000], &[0]].concat();
    let (subject, before) = (subject("DeleteGroupsRequest"), ALLOCATED_BYTES.get());
    assert_eq!(decode_within_budget(&subject, 2, frame.into()), Err(DecodeError::OverBudget));
    assert!(ALLOCATED_BYTES.get() - before <= HARNESS_BYTES);
}

#[test]
fn repaired_text_counts_against_the_budget() {
    // Each id is 32 bytes as a `Str` and 3 bytes on the wire: only the repairs take the frame over its budget.
    let frame = |letter| [&100_000i32.to_be_bytes()[..], &[0, 1, letter].repeat(100_000)].concat().into();
    assert_eq!(decode_within_budget(&subject("DeleteGroupsRequest"), 0, frame(b'a')), Ok(()));
    assert_eq!(decode_within_budget(&subject("DeleteGroupsRequest"), 0, frame(0xff)), Err(DecodeError::OverBudget));
}
