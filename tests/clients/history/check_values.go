package main

// placeValues puts each value where an acknowledgement or a poll says that it is. All must agree.
func placeValues(h *history, r *report) {
	p := placer{r, map[placement]bool{}}
	for _, s := range h.sends {
		if s.state == done {
			p.place(s, s.offset, "its acknowledgement")
		}
	}
	for index := range h.reads {
		poll := &h.reads[index]
		for _, got := range poll.records {
			if s := h.values[got.Value]; got.Value == corrupt {
				r.flag(corruptValue, "%v got damaged bytes at %v offset %d", poll, poll.log.partition, got.Offset)
			} else if s == nil || s.log != poll.log || s.invoked > poll.time {
				r.flag(phantomValue, "%v got value %d at %v offset %d, where nobody had sent it", poll, got.Value, poll.log.partition, got.Offset)
			} else {
				p.place(s, got.Offset, poll)
				checkReadable(s, poll, r)
				s.markRead(poll)
			}
		}
	}
	for _, l := range h.logs {
		l.seal()
	}
}

type placement struct {
	*send
	offset int64
}

type placer struct {
	*report
	// So that a fault counts once, however many readers meet it.
	disputed map[placement]bool
}

func (p placer) place(s *send, offset int64, witness any) {
	if s.offset == noOffset {
		s.offset = offset
	}
	if s.log.at[offset] == nil {
		s.log.at[offset] = s
	}
	holder := s.log.at[offset]
	if holder == s && s.offset == offset || p.disputed[placement{s, offset}] {
		return
	}
	p.disputed[placement{s, offset}] = true
	if s.offset != offset {
		p.flag(duplicate, "%v is also at offset %d, by %v", s, offset, witness)
	}
	if holder != s {
		p.flag(offsetConflict, "offset %d has %v, and by %v also %v", offset, holder, witness, s)
	}
}

func checkReadable(s *send, poll *read, r *report) {
	switch {
	case s.state == failed && !s.read:
		r.flag(abortedRead, "%v got %v", poll, s)
	case s.txn == nil || !poll.committed || s.readCommitted:
	case s.txn.aborted():
		r.flag(abortedRead, "%v got %v", poll, s)
	case poll.time < s.txn.commitInvoked:
		r.flag(earlyRead, "%v got %v, which asked to commit only at %s", poll, s, seconds(s.txn.commitInvoked))
	}
}

func (s *send) markRead(poll *read) {
	s.read = true
	s.readCommitted = s.readCommitted || poll.committed
	if poll.committed && s.txn != nil {
		s.txn.read = true
	}
	if poll.final {
		*s.readFinally.at(poll.committed) = true
	}
}

func checkFencing(h *history, r *report) {
	for _, t := range h.transactions {
		if t.zombie() && t.state == done {
			r.flag(zombieCommit, "transaction %d was fenced at %s, and yet committed at %s", t.id, seconds(t.fenced), seconds(t.commitInvoked))
		}
	}
}

// checkSurvival wants whatever was once acknowledged or read to be there at the end.
func checkSurvival(h *history, r *report) {
	for _, s := range h.sends {
		committed := s.missedFinally(true)
		if !committed && !s.missedFinally(false) {
			continue
		}
		kind := lostWrite
		if committed && s.txn != nil && s.txn.read {
			kind = tornTransaction
		} else if !s.read && s.offset >= (*s.log.ends.at(committed)).offset {
			kind = unseenWrite
		}
		r.flag(kind, "the final %s read lacks %v", isolationName(committed), s)
	}
}

func (s *send) missedFinally(committed bool) bool {
	end := *s.log.ends.at(committed)
	if end == nil || s.offset == noOffset || !s.visible(committed) || *s.readFinally.at(committed) {
		return false
	}
	// A send whose client had given up may land between the ends of the two final reads.
	if s.state == unknown && s.offset >= end.offset && *s.readFinally.at(!committed) {
		return false
	}
	// Whether the log had the right to start there is for checkLogStarts.
	return s.offset >= reached(s.log.starts, end.time)
}

func checkLogStarts(h *history, r *report) {
	for _, p := range h.Partitions {
		l, from := h.logs[p], int64(0)
		for _, start := range l.starts {
			for _, offset := range l.between(from, start.offset) {
				if s := l.at[offset]; !l.mayBeGone(s, start.time) {
					r.flag(removedEarly, "at %s the log began at %d, past %v", seconds(start.time), start.offset, s)
				}
			}
			from = start.offset
		}
	}
}
