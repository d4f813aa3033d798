//! Finding an old record takes little work, however much the log holds.

use std::cell::Cell;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_storage::sim::Operation;
use bobbin_storage::{Log, LogSpec, Store};

use crate::rig::*;

/// Two slots each, and so eight pages of the index in all.
const LARGE_BATCHES: i64 = 500;
const LARGE_VALUE_BYTES: usize = 64 << 10;

/// After a restart. Batch *n* has offset *n* and the *n*th of `timestamps`.
fn filled(rig: &mut Rig, spec: &LogSpec, timestamps: &[i64], value_bytes: usize) -> (Store, Log) {
    let store = rig.start();
    let log = rig.open(&store, spec.clone());
    for &timestamp in timestamps {
        rig.produce(&store, &log, &timed_batch(0, &[timestamp], value_bytes));
    }
    rig.sim.block_on(store.close());
    let store = rig.start();
    let log = rig.open(&store, spec.clone());
    (store, log)
}

/// The reads of indexes from now on.
fn count_index_reads(rig: &Rig) -> Rc<Cell<u32>> {
    let reads = Rc::new(Cell::new(0));
    let counted = reads.clone();
    rig.disk.fail(move |operation, path| {
        counted.update(|count| count + u32::from(operation == Operation::Read && path.extension().unwrap() == "seek"));
        false
    });
    reads
}

fn seek(rig: &Rig, log: &Log, offset: i64) {
    let bytes = rig.sim.block_on(log.read(&request(Offset(offset), 1))).unwrap().concat();
    assert_eq!(headers(&bytes)[0].base_offset, Offset(offset));
}

#[test]
fn a_seek_reads_a_few_pages_of_an_index_and_a_bad_one_is_mended_when_it_is_needed() {
    let mut rig = Rig::new(0);
    let (_store, log) = filled(&mut rig, &spec(0), &Vec::from_iter(0..LARGE_BATCHES), LARGE_VALUE_BYTES);
    let index = rig.files_ending(".seek").remove(0);
    let sound = rig.disk.contents(&index);
    rig.disk.flip_bit(&index, sound.len() as u64 * 8 - 1);

    let reads = count_index_reads(&rig);
    seek(&rig, &log, 10);
    assert_eq!(reads.take(), 4);
    seek(&rig, &log, 11);
    assert_eq!(reads.take(), 0);
    assert!(rig.disk.contents(&index) != sound, "the last page is not read for the first");

    // These lie on either side of each page's edge.
    (0..LARGE_BATCHES).filter(|offset| !(3..61).contains(&(offset % 64))).for_each(|offset| seek(&rig, &log, offset));
    assert!(rig.disk.contents(&index) == sound);
}

#[test]
fn a_search_by_time_finds_its_segment_among_many_whatever_their_order() {
    for_seeds(4, |seed| {
        let mut rig = Rig::new(seed);
        let runtime = rig.process.env().runtime;
        let mut timestamps: Vec<_> = (0..60).map(|number| number + (runtime.random() % 40) as i64).collect();
        let (store, log) = filled(&mut rig, &spec_with_segments(0, 200), &timestamps[..40], 8);
        timestamps[40..].iter().for_each(|&time| _ = rig.produce(&store, &log, &timed_batch(0, &[time], 8)));
        for (start, below) in [(0, 60), (0, 33), (21, 60), (21, 45)] {
            rig.sim.block_on(log.advance_start(Offset(start as i64))).unwrap();
            timestamps[..start].fill(-1);
            let first_at = |time| timestamps[..below].iter().position(|&it| it >= time).map(|at| Offset(at as i64));
            let (largest, below) = (*timestamps[..below].iter().max().unwrap(), Offset(below as i64));
            for time in 0..100 {
                let found = rig.sim.block_on(log.offset_for_time(time, below)).unwrap();
                assert_eq!(found.map(|it| it.offset), first_at(time), "at {time}");
            }
            assert_eq!(rig.sim.block_on(log.max_timestamp(below)).unwrap().map(|it| it.offset), first_at(largest));
        }
    });
}
