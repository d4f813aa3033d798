//! Works out a log's segments from its checkpoint, its files and its journal entries, any of which may be missing.

use std::collections::BTreeMap;
use std::path::Path;

use bobbin_protocol::Offset;

use super::journals::{Piece, Trail};
use super::partition::Subject;
use super::source::{Block, Patch, Source};
use crate::env::{AlignedBuf, Caching, Open};
use crate::error::LogError;
use crate::files::{BLOCK, Files, block_start};
use crate::journal::format::Kind;
use crate::log::soundness::OFFSET_MAX;
use crate::log::{Contents, folder};

/// What there is to go by.
pub(super) struct Evidence<'a> {
    pub subject: &'a Subject,
    /// With its copy of the last block.
    pub checkpoint: Option<(&'a Contents, &'a [u8])>,
    pub trail: &'a Trail,
    /// Journal writes for this log may be missing.
    pub has_holes: bool,
}

impl<'a> Evidence<'a> {
    pub fn cuts(&self) -> u32 {
        self.checkpoint.map_or(self.trail.reach().0, |(contents, _)| contents.cuts)
    }

    fn checkpointed(&self) -> u64 {
        self.checkpoint.map_or(0, |(contents, _)| contents.end_position())
    }

    /// The last extent, if it goes beyond the checkpoint.
    pub fn extent(&self) -> Option<&'a (Piece, Vec<u8>)> {
        let counts = |piece: &Piece| piece.entry.cuts == self.cuts() && piece.end() > self.checkpointed();
        self.trail.extent.as_ref().filter(|(piece, _)| counts(piece))
    }

    /// The position from which recovery takes bytes from the journal.
    pub fn held(&self) -> u64 {
        self.extent().map_or(self.checkpointed(), |(piece, _)| piece.end())
    }

    /// The entries that recovery would need, and that fail their checksums.
    pub fn bad_pieces(&self) -> impl Iterator<Item = &'a Piece> {
        let needed = self.data().filter(|piece| piece.end() > self.held());
        needed.chain(self.extent().map(|(piece, _)| piece)).filter(|piece| !piece.is_intact)
    }

    pub fn data(&self) -> impl Iterator<Item = &'a Piece> + use<'a> {
        let cuts = self.cuts();
        self.trail.data.iter().filter(move |piece| piece.entry.cuts == cuts)
    }
}

/// By base offset.
struct Layout<'a> {
    evidence: &'a Evidence<'a>,
    sources: BTreeMap<Offset, Source>,
}

/// Oldest first, and never none. `rescue` prefers the journal's copy even of bytes that the segments should have.
pub(super) async fn sources(files: &Files, evidence: &Evidence<'_>, rescue: bool) -> Result<Vec<Source>, LogError> {
    let mut layout = Layout { evidence, sources: BTreeMap::new() };
    layout.add_checkpointed(rescue);
    layout.add_later_files();
    let from = |piece: &Piece| if rescue && piece.is_intact { 0 } else { evidence.held() };
    let first_origin = evidence.checkpoint.map_or(0, |(contents, _)| contents.segments[0].origin);
    let counts = |piece: &&Piece| piece.end() > from(piece) && piece.entry.origin >= first_origin;
    let pieces: Vec<_> = evidence.data().filter(counts).collect();
    for piece in pieces.iter().filter(|piece| piece.end() > evidence.checkpointed()) {
        if let Some(base) = stated_base(files, piece).await? {
            layout.source(base).origin.get_or_insert(piece.entry.origin);
        }
    }
    if let Some((piece, payload)) = evidence.extent() {
        layout.add_extent(piece, payload);
    }
    for run in pieces.chunk_by(|a, b| a.entry.origin == b.entry.origin) {
        // Compaction may have replaced a closed segment, and then positions in it mean nothing.
        let is_active = |(contents, _): (&Contents, _)| run[0].entry.origin >= contents.active().origin;
        if evidence.checkpoint.is_none_or(is_active) {
            let source = layout.holder(run[0]);
            run.iter().for_each(|piece| add_patch(source, piece, from(piece)));
        }
    }
    Ok(layout.finish())
}

/// The base offset of the segment that this entry starts, if it starts one.
async fn stated_base(files: &Files, piece: &Piece) -> Result<Option<Offset>, LogError> {
    const BYTES: usize = size_of::<i64>();
    if !piece.is_intact || piece.entry.position != piece.entry.origin {
        return Ok(None);
    }
    let file = files.open(&piece.file, Open::Existing, Caching::Buffered).await?;
    let len = BYTES.min((piece.payload.end - piece.payload.start) as usize);
    let bytes = file.read(piece.payload.start, len, AlignedBuf::with_capacity(BYTES)).await?;
    Ok(bytes.first_chunk().map(|bytes| Offset(i64::from_be_bytes(*bytes))).filter(is_possible))
}

fn is_possible(base: &Offset) -> bool {
    (Offset(0)..OFFSET_MAX).contains(base)
}

fn add_patch(source: &mut Source, piece: &Piece, from: u64) {
    let origin = source.origin.unwrap_or(piece.entry.origin);
    let patched = source.patches.last().map_or(0, |last| last.range.end);
    let range = piece.entry.position.max(from).saturating_sub(origin).max(patched)..piece.end().saturating_sub(origin);
    if !range.is_empty() {
        source.len = source.len.max(range.end);
        source.patches.push(Patch { range, piece: piece.clone() });
    }
}

impl Layout<'_> {
    fn source(&mut self, base: Offset) -> &mut Source {
        let subject = self.evidence.subject;
        self.sources.entry(base).or_insert_with(|| at(subject, base, &folder::file_name(base, folder::SEGMENT)))
    }

    fn add_checkpointed(&mut self, rescue: bool) {
        let Some((contents, last_block)) = self.evidence.checkpoint else { return };
        for segment in &contents.segments {
            let (subject, draft) = (self.evidence.subject, folder::draft_name(segment.base, segment.edition));
            let source = self.source(segment.base);
            if segment.is_cleaned && subject.entry(&draft).is_some() {
                *source = at(subject, segment.base, &draft);
            }
            source.is_sparse = segment.gaps != 0;
            (source.origin, source.checkpointed_len) = (Some(segment.origin), Some(segment.len));
            (source.len, source.synced_len) = (segment.len, segment.len);
        }
        let uses_block = !last_block.is_empty() && (rescue || self.evidence.extent().is_none());
        let active = self.source(contents.active().base);
        active.synced_len = block_start(active.len);
        if uses_block {
            active.blocks.push(Block { position: active.synced_len, bytes: last_block.to_vec(), is_intact: true });
        }
    }

    /// They stay only if an entry vouches for them, or if such an entry may be lost.
    fn add_later_files(&mut self) {
        let active = self.evidence.checkpoint.map(|(contents, _)| contents.active().base);
        for entry in &self.evidence.subject.entries {
            let is_segment = Path::new(&entry.name).extension().is_some_and(|extension| extension == folder::SEGMENT);
            let base = folder::base_of(&entry.name).filter(is_possible);
            if let Some(base) = base.filter(|&base| is_segment && Some(base) > active) {
                self.source(base);
            }
        }
    }

    fn add_extent(&mut self, piece: &Piece, payload: &[u8]) {
        self.follow_rolls(piece.entry.origin);
        let source = self.holder(piece);
        let (base, end) = (source.base, piece.end().saturating_sub(source.origin.unwrap_or(0)));
        (source.len, source.synced_len) = (source.len.max(end), block_start(end));
        if let Some(start) = payload.len().checked_sub((end % BLOCK) as usize) {
            let bytes = payload[start..].to_vec();
            source.blocks.push(Block { position: block_start(end), bytes, is_intact: piece.is_intact });
        }
        let active = self.evidence.checkpoint.map(|(contents, _)| contents.active().base);
        for closed in self.sources.values_mut().filter(|it| it.base < base && Some(it.base) >= active) {
            closed.len = closed.len.max(closed.file_len.unwrap_or(0));
            closed.synced_len = closed.len;
        }
    }

    /// Gives the files after the checkpoint their origins, if their lengths lead to `goal`.
    fn follow_rolls(&mut self, goal: u64) {
        let Some((contents, _)) = self.evidence.checkpoint else { return };
        let (mut origin, mut found) = (contents.active().origin, Vec::new());
        for source in self.sources.range(contents.active().base..).map(|(_, source)| source) {
            found.push((source.base, origin));
            if origin >= goal {
                break;
            }
            origin = (origin + source.file_len.unwrap_or(0)).next_multiple_of(BLOCK);
        }
        for (base, origin) in found.into_iter().filter(|_| origin == goal) {
            self.source(base).origin.get_or_insert(origin);
        }
    }

    /// The segment that an entry belongs to. If its start is lost and it has no file, it joins the one before.
    fn holder(&mut self, piece: &Piece) -> &mut Source {
        let origin = piece.entry.origin;
        let earlier = || self.sources.values().take_while(|source| source.origin.is_none_or(|own| own <= origin));
        let before = earlier().filter(|source| source.origin.is_some()).last();
        let is_exact = before.is_some_and(|source| source.origin == Some(origin));
        let files = || earlier().filter(|source| !is_exact && Some(source.base) > before.map(|before| before.base));
        let needed_len = block_start(piece.entry.position.saturating_sub(origin));
        let file = match piece.entry.kind {
            Kind::Extent => files().filter(|source| source.file_len >= Some(needed_len)).last().or(files().last()),
            _ => files().last(),
        };
        let base = file.or(before).map_or(Offset(0), |source| source.base);
        let source = self.source(base);
        source.origin.get_or_insert(origin);
        source
    }

    fn finish(mut self) -> Vec<Source> {
        let Evidence { checkpoint, has_holes, .. } = *self.evidence;
        if has_holes || checkpoint.is_none() {
            let active = checkpoint.map(|(contents, _)| contents.active().base);
            self.sources.values_mut().for_each(|source| source.is_open_ended = Some(source.base) >= active);
        } else {
            self.sources.retain(|_, source| source.origin.is_some() || source.len > 0);
        }
        // Only a checkpoint says which segments compaction wrote. The last file may be one: an empty active segment has none.
        for source in self.sources.values_mut().filter(|it| checkpoint.is_none() && it.origin.is_none()) {
            source.is_sparse = true;
        }
        if self.sources.is_empty() {
            self.source(Offset(0));
        }
        self.sources.into_values().collect()
    }
}

fn at(subject: &Subject, base: Offset, name: &str) -> Source {
    let file_len = subject.entry(name).map(|entry| entry.len);
    Source { base, path: subject.folder.join(name), file_len, ..Source::default() }
}
