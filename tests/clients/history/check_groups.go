package main

import (
	"slices"
	"time"
)

// checkOffsets wants every fetched offset to have been committed, and the final ones to be the latest.
func checkOffsets(h *history, r *report) {
	for _, e := range h.fetches {
		commits := h.commits[groupPartition{e.Group, e.Partition}]
		explains := func(c *offsetCommit) bool { return c.offset == e.Offset && c.state != failed && c.invoked < e.Time }
		if e.Group != h.CopierGroup && e.Offset != noOffset && !slices.ContainsFunc(commits, explains) {
			r.flag(phantomOffset, "at %s %s had offset %d for %v, which nobody had committed", seconds(e.Time), e.Group, e.Offset, e.Partition)
		}
	}
	finals := h.finalOffsets()
	for key, commits := range h.commits {
		last := lastAcknowledged(commits)
		if last == nil {
			continue
		}
		if final, fetched := finals[key]; !fetched {
			r.flag(tooLittle, "the final offset of %s for %v was not fetched", key.group, key.partition)
		} else if !mayFollow(commits, final, last.invoked) {
			r.flag(lostOffset, "%s ends with offset %d for %v, though it committed %d at %s", key.group, final, key.partition, last.offset, seconds(last.invoked))
		}
	}
}

func (h *history) finalOffsets() map[groupPartition]int64 {
	finals := map[groupPartition]int64{}
	for _, e := range h.fetches {
		if e.Final {
			finals[groupPartition{e.Group, e.Partition}] = e.Offset
		}
	}
	return finals
}

func lastAcknowledged(commits []*offsetCommit) *offsetCommit {
	for _, c := range slices.Backward(commits) {
		if c.state == done {
			return c
		}
	}
	return nil
}

// mayFollow says whether a commit of that offset can have taken effect after that time.
func mayFollow(commits []*offsetCommit, offset int64, after time.Duration) bool {
	return slices.ContainsFunc(commits, func(c *offsetCommit) bool {
		return c.offset == offset && c.state != failed && c.settled > after
	})
}

// checkCopies wants one committed copy of each record below the copiers' final offsets, and none of any other.
func checkCopies(h *history, r *report) {
	copies := map[id]*send{}
	for _, s := range h.sends {
		if s.source == 0 || !s.visible(true) {
			continue
		}
		if first := copies[s.source]; first != nil {
			r.flag(copiedTwice, "value %d was copied as %v and as %v", s.source, first, s)
		}
		copies[s.source] = s
	}
	finals := h.finalOffsets()
	for _, p := range h.Partitions {
		if final, fetched := finals[groupPartition{h.CopierGroup, p}]; p.Topic == h.CopiedTopic && fetched {
			checkCopiesOf(h.logs[p], final, copies, r)
		} else if p.Topic == h.CopiedTopic {
			r.flag(tooLittle, "the copiers' final offset for %v was not fetched", p)
		}
	}
}

func checkCopiesOf(l *log, final int64, copies map[id]*send, r *report) {
	for _, offset := range l.offsets {
		s := l.at[offset]
		if made := copies[s.value]; made == nil && offset < final && s.visible(true) {
			r.flag(copyMissing, "the copiers' offset is %d, but there is no copy of %v", final, s)
		} else if made != nil && offset >= final {
			r.flag(copyAhead, "the copiers' offset is only %d, but %v was copied as %v", final, s, made)
		}
	}
}
