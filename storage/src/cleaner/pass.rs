//! One pass over one log: map the dirty keys, then write each segment up to there again.
//!
//! Segments are swapped oldest first, so a tombstone never goes before the values that it deletes, nor a marker before
//! its records.

use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, Marker};
use bytes::Bytes;

use super::draft::{self, Draft};
use super::map::{OffsetMap, PAGE_BYTES};
use super::markers::Succession;
use super::outcomes::Outcomes;
use super::pace::Pace;
use super::plan::{self, Plan};
use super::sieve::{Sieve, Sifted, Standing};
use super::swap;
use crate::error::{Doing, LogError};
use crate::log::{Replica, SegmentReader, SegmentView, Slot, index, records, writer};
use crate::transactions::{Abort, Transactions};

const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// It stopped short, and the next pass need not wait.
    MapFull,
}

/// A segment that the pass reads.
pub(super) struct Source {
    pub view: SegmentView,
    /// The next segment's base.
    pub end: Offset,
    pub first_timestamp: i64,
    pub latest_ms: i64,
    pub open_from: Offset,
}

struct Pass<'a> {
    log: &'a Rc<Replica>,
    pace: &'a Pace<'a>,
    outcomes: Outcomes,
    /// As what is left of the log so far has them.
    transactions: Transactions,
}

/// Gives [`LogError::Closed`] if something else took away what it was working on.
pub(super) async fn run(log: &Rc<Replica>, pace: &Pace<'_>) -> Result<Outcome, LogError> {
    let Some(plan) = plan::of(log) else { return Ok(Outcome::Done) };
    let shape = || {
        let state = log.state.borrow();
        log.check(&state).map(|()| (state.contents.cuts, state.contents.segments[0].base)).ok()
    };
    let before = shape();
    writer::checkpoint(log).await?;
    if shape() != before {
        return Err(LogError::Closed);
    }
    let mut pass = Pass { log, pace, outcomes: Outcomes::default(), transactions: Transactions::default() };
    pass.run(&plan).await.map_err(|error| if shape() == before { error } else { LogError::Closed })
}

impl Pass<'_> {
    async fn run(&mut self, plan: &Plan) -> Result<Outcome, LogError> {
        let (shared, mut sources) = (self.log.shared(), self.sources(plan.limit));
        // Read-ahead may hold half of the share for reads, and the reads themselves need the rest.
        let map_bytes = shared.tunables.get().cleaner.map_bytes.min(shared.memory.cold_budget_bytes / 4);
        let map = OffsetMap::new(plan.dirty_from, plan.limit, map_bytes);
        let mut map = map.doing("find memory for the keys of", &self.log.folder())?;
        let _charge = shared.memory.cold.charge(map.size_bytes());
        for () in map.touch_pages() {
            self.pace.work(PAGE_BYTES).await?;
        }
        let mut end = plan.limit;
        for source in sources.iter().filter(|source| source.end > plan.dirty_from) {
            if let Some(unmapped) = self.map_keys(source, plan.dirty_from, &mut map).await? {
                end = unmapped;
                break;
            }
        }
        sources.retain(|source| source.view.key.base < end);
        let sieve = Sieve { map, end, now_ms: plan.now_ms, delete_retention_ms: plan.rules.delete_retention_ms };
        let mut left = &sources[..];
        while !left.is_empty() {
            left = &left[self.replace_some(left, &sieve).await?..];
        }
        shared.count(|stats| stats.compactions += 1);
        Ok(if end < plan.limit { Outcome::MapFull } else { Outcome::Done })
    }

    fn sources(&self, limit: Offset) -> Vec<Source> {
        let state = self.log.state.borrow();
        let pairs = state.contents.segments.windows(2).take_while(|pair| pair[1].base <= limit);
        pairs
            .map(|pair| Source {
                view: state.view(&pair[0]),
                end: pair[1].base,
                first_timestamp: pair[0].first_timestamp,
                latest_ms: pair[0].latest_ms(),
                open_from: pair[0].open_from,
            })
            .collect()
    }

    /// Gives the first offset that did not fit, if one did not.
    async fn map_keys(
        &mut self,
        source: &Source,
        from: Offset,
        map: &mut OffsetMap,
    ) -> Result<Option<Offset>, LogError> {
        let base = source.view.key.base;
        let slot = match from > base {
            true => index::seek(self.log, &source.view, |slot| slot.offset <= from).await?,
            false => Slot::first(base),
        };
        let mut reader = SegmentReader::new(self.log, source.view, slot, READ_BYTES);
        let mut unmapped = None;
        while unmapped.is_none()
            && let Some((header, bytes)) = self.next_batch(&mut reader).await?
        {
            // An aborted record must not displace a committed one.
            if header.is_control() || header.last_offset() < from || self.outcomes.is_aborted(self.log, &header).await?
            {
                continue;
            }
            for record in records::open(&bytes)?.records() {
                let record = record.map_err(records::unreadable)?;
                if record.offset >= from && record.key.is_some_and(|key| !map.put(key, record.offset)) {
                    unmapped = Some(record.offset);
                    break;
                }
                self.pace.work(record.key.map_or(0, <[u8]>::len)).await?;
            }
        }
        index::confirm_gaps(self.log, &reader).await?;
        Ok(unmapped)
    }

    async fn next_batch(&self, reader: &mut SegmentReader<'_>) -> Result<Option<(BatchHeader, Bytes)>, LogError> {
        self.log.check(&self.log.state.borrow())?;
        let Some(header) = reader.header().await? else { return Ok(None) };
        reader.verify(&header).await?;
        let start = reader.at.position;
        reader.advance(&header);
        self.log.shared().count(|stats| stats.compaction_read_bytes += header.size_bytes as u64);
        self.pace.transfer(header.size_bytes).await?;
        Ok(Some((header, reader.window.share(start..reader.at.position))))
    }

    /// Makes one segment of the first few `sources`, and says how many that took.
    async fn replace_some(&mut self, sources: &[Source], sieve: &Sieve) -> Result<usize, LogError> {
        let usable_bytes = draft::usable_bytes(self.log).await?;
        // On a full disk, a large clean segment must not stand between the pass and the garbage behind it.
        if sources[0].view.len > usable_bytes && self.is_clean(&sources[0], sieve).await? {
            return swap::keep(self.log, &sources[0], sieve.end).map(|()| 1);
        }
        let mut draft = Draft::create(self.log, &sources[0]).await?;
        let replaced = async {
            let count = self.fill(&mut draft, sources, sieve, usable_bytes).await?;
            draft.finish(self.pace).await.map(|()| count)
        };
        match replaced.await {
            Ok(count) => swap::commit(self.log, draft, &sources[..count], sieve.end).await.map(|()| count),
            Err(error) => {
                swap::discard(self.log, draft).await;
                Err(error)
            }
        }
    }

    /// Whether the sieve leaves every batch of `source` as it is.
    async fn is_clean(&mut self, source: &Source, sieve: &Sieve) -> Result<bool, LogError> {
        let before = self.transactions.clone();
        let mut reader = SegmentReader::new(self.log, source.view, Slot::first(source.view.key.base), READ_BYTES);
        while let Some((header, bytes)) = self.next_batch(&mut reader).await? {
            if self.sift(sieve, header, bytes.clone()).await?.0.bytes != bytes {
                self.transactions = before;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What is left of the pass's next batch, and the index entry for that.
    async fn sift(
        &mut self,
        sieve: &Sieve,
        header: BatchHeader,
        bytes: Bytes,
    ) -> Result<(Sifted, Option<Abort>), LogError> {
        let marker = Marker::parse(&header, &bytes);
        let standing = match header.is_control() {
            true if marker.is_some() && self.transactions.open(header.producer_id).is_none() => Standing::Spent,
            true => Standing::Needed,
            false if self.outcomes.is_aborted(self.log, &header).await? => Standing::Aborted,
            false => Standing::Live,
        };
        let sifted = sieve.sift(header, bytes, standing, self.pace).await?;
        let entry = self.transactions.note(&sifted.header, marker);
        self.transactions.forget_below(header.base_offset);
        Ok((sifted, entry))
    }

    /// Reads `source` ahead, which only one with emptied markers needs.
    async fn succession(&self, source: &Source, sieve: &Sieve) -> Result<Succession, LogError> {
        let mut reader = SegmentReader::new(self.log, source.view, Slot::first(source.view.key.base), READ_BYTES);
        let mut succession = Succession::default();
        while let Some((header, _)) = self.next_batch(&mut reader).await? {
            succession.add(&header, header.base_offset < sieve.end, sieve.now_ms);
        }
        Ok(succession)
    }

    /// Whether a follower may need an emptied marker that has no successor: see [`super::markers`].
    fn is_last_word(&self, marker: &BatchHeader) -> bool {
        let state = self.log.state.borrow();
        state.config.is_replicated || state.contents.producers.get(marker.producer_id).is_some()
    }

    /// A replica that copies the log learns a producer's sequence, and where an epoch ends, from its last batch.
    fn is_landmark(&self, batch: &BatchHeader) -> bool {
        let contents = &self.log.state.borrow().contents;
        contents.producers.ends_with(batch) || contents.epochs.changes_at(batch.last_offset() + 1)
    }

    async fn fill(
        &mut self,
        draft: &mut Draft<'_>,
        sources: &[Source],
        sieve: &Sieve,
        usable_bytes: u64,
    ) -> Result<usize, LogError> {
        let mut count = 0;
        while let Some(source) =
            sources.get(count).filter(|source| count == 0 || draft.has_room_for(source, usable_bytes))
        {
            self.copy(source, draft, sieve).await?;
            draft.segment.appended_ms = draft.segment.appended_ms.max(source.latest_ms);
            count += 1;
        }
        Ok(count)
    }

    async fn copy(&mut self, source: &Source, draft: &mut Draft<'_>, sieve: &Sieve) -> Result<(), LogError> {
        let mut reader = SegmentReader::new(self.log, source.view, Slot::first(source.view.key.base), READ_BYTES);
        let mut succession = None;
        for number in 0.. {
            let Some((header, bytes)) = self.next_batch(&mut reader).await? else { break };
            let (sifted, entry) = self.sift(sieve, header, bytes).await?;
            entry.into_iter().for_each(|entry| draft.add_abort(entry));
            let mut stays = sifted.header.record_count > 0 || self.is_landmark(&header);
            if !stays && header.is_control() && self.is_last_word(&header) {
                let succession = match &succession {
                    Some(known) => known,
                    None => succession.insert(self.succession(source, sieve).await?),
                };
                stays = !succession.is_succeeded(number);
            }
            if stays { draft.add(sifted, self.pace).await? } else { draft.skip(sifted) }
        }
        index::confirm_gaps(self.log, &reader).await
    }
}
