package main

type clientLog struct {
	client string
	*log
}

// checkSendOrder wants a send to land after its client's earlier ones, and after any that had been acknowledged.
func checkSendOrder(h *history, r *report) {
	latest := map[clientLog]*send{}
	for _, s := range h.sends {
		if s.offset == noOffset {
			continue
		}
		key := clientLog{s.client, s.log}
		if before := latest[key]; before != nil && s.offset <= before.offset {
			r.flag(sendGoesBack, "%v was sent after %v", s, before)
		} else if s.offset <= s.floor {
			r.flag(sendGoesBack, "%v was sent after offset %d was acknowledged", s, s.floor)
		}
		// One with an unknown outcome may still be on its way, and be overtaken.
		if s.state == done {
			latest[key] = s
		}
	}
}

type position struct {
	next int64
	// franz-go moves a seek back to the end of the log as it hears of it, and a deposed leader's end is stale.
	justSought bool
}

// checkPollOrder wants each reader to get every record in turn, within a poll and from one to the next.
func checkPollOrder(h *history, r *report) {
	positions := map[clientLog]position{}
	for index := range h.reads {
		poll := &h.reads[index]
		key := clientLog{poll.client, poll.log}
		at, known := positions[key]
		if len(poll.records) == 0 {
			at = position{poll.seek, true}
		} else if !known {
			at.next = poll.records[0].Offset
		}
		for _, got := range poll.records {
			if got.Offset < at.next && !at.justSought {
				r.flag(pollGoesBack, "%v got %v offset %d after %d", poll, poll.log.partition, got.Offset, at.next-1)
			} else if s := firstSkipped(poll, at.next, got.Offset); s != nil {
				r.flag(pollSkips, "%v was at offset %d and got %d, without %v", poll, at.next, got.Offset, s)
			}
			at = position{next: got.Offset + 1}
		}
		positions[key] = at
	}
}

func firstSkipped(poll *read, from, to int64) *send {
	if from >= to {
		return nil
	}
	for _, offset := range poll.log.between(from, to) {
		if s := poll.log.at[offset]; s.visible(poll.committed) && !poll.log.mayBeGone(s, poll.time) {
			return s
		}
	}
	return nil
}
