package main

// check holds a history to Kafka's promises, and to no more than those. Kafka does not isolate transactions from each
// other: their writes interleave, in a different order in each partition, and a reader may see one partition's share
// of a commit before another's. So there is no search for cycles between transactions (G0, G1c). Nor must an
// OffsetFetch during faults be fresh, since a deposed coordinator answers until it hears that it is deposed.
func check(h *history) *report {
	r := &report{Valid: true, Counts: count(h), Errors: h.errors, Anomalies: map[anomaly]*finding{}}
	// The rest needs the logs that this puts together, and what it learns of unknown outcomes.
	placeValues(h, r)
	checkSendOrder(h, r)
	checkPollOrder(h, r)
	checkFencing(h, r)
	checkSurvival(h, r)
	checkLogStarts(h, r)
	checkOffsets(h, r)
	checkCopies(h, r)
	checkSubstance(h, r)
	return r
}

// A history with none of one of these proves nothing about it.
var essentialCounts = []string{
	"sends_done", "transactions_committed", "transactions_aborted", "copies_committed", "offset_commits_done",
	"records_read_committed", "records_read_uncommitted", "records_read_finally",
}

func checkSubstance(h *history, r *report) {
	for _, name := range essentialCounts {
		if r.Counts[name] == 0 {
			r.flag(tooLittle, "%s is zero", name)
		}
	}
	for _, p := range h.Partitions {
		l := h.logs[p]
		if l.highestAcked == noOffset {
			r.flag(tooLittle, "%v acknowledged nothing", p)
		}
		for _, committed := range []bool{true, false} {
			if *l.ends.at(committed) == nil {
				r.flag(tooLittle, "the final %s read of %v did not reach the end", isolationName(committed), p)
			}
		}
	}
}

func isolationName(committed bool) string {
	if committed {
		return "read_committed"
	}
	return "read_uncommitted"
}

func count(h *history) map[string]int {
	counts := map[string]int{}
	for _, s := range h.sends {
		counts["sends_"+string(s.state)]++
		if s.source != 0 && s.txn != nil && s.txn.state == done {
			counts["copies_committed"]++
		}
	}
	for _, t := range h.transactions {
		counts["transactions_"+t.fate()]++
	}
	for _, c := range h.commitsByID {
		counts["offset_commits_"+string(c.state)]++
	}
	for _, r := range h.reads {
		if r.final {
			counts["records_read_finally"] += len(r.records)
		} else {
			counts["records_"+isolationName(r.committed)] += len(r.records)
		}
	}
	for _, l := range h.logs {
		counts["deletions"] += len(l.deletions)
		counts["offsets_removed"] += int(reached(l.starts, never))
	}
	return counts
}

func (t *transaction) fate() string {
	switch {
	case t.zombie():
		return "fenced"
	case t.state == done:
		return "committed"
	case t.state == unknown:
		return "unknown"
	case t.abortRequested || t.commitInvoked != never:
		return "aborted"
	default:
		return "abandoned"
	}
}
