package main

import (
	"slices"
	"time"
)

// A plant spoils a clean history in one way, at a place that the seed chooses.
type plant struct {
	name  string
	want  anomaly
	spoil func(*model)
}

var plants = []plant{
	{"an acknowledged value vanishes", lostWrite, func(m *model) { m.hide(m.choose(ackedPlain).ID, anyPoll) }},
	{"a value that was read vanishes", lostWrite, func(m *model) {
		e := m.append(m.invokeSend(event{Partition: input}))
		m.notePoll("late", modelReader{false, input}, []record{{e.Offset, e.ID}}, false)
	}},
	{"a whole transaction vanishes", lostWrite, func(m *model) {
		txn := m.chooseCommit(done)
		var values []id
		m.each(func(e *event) bool { return e.Txn == txn }, func(e *event) { values = append(values, e.ID) })
		for _, value := range values {
			m.hide(value, func(e *event) bool { return e.Op == opPoll })
		}
	}},
	{"a value is acknowledged beyond the end", unseenWrite, func(m *model) {
		e := m.invokeSend(event{Partition: input})
		m.outcome(m.append(e), done)
	}},
	{"a value is stored twice", duplicate, func(m *model) {
		again := m.append(*m.choose(ackedPlain))
		m.notePoll("late", modelReader{false, again.Partition}, []record{{again.Offset, again.ID}}, false)
	}},
	{"an acknowledgement has the wrong offset", duplicate, func(m *model) { m.choose(ackedPlain).Offset++ }},
	{"two values share an offset", offsetConflict, func(m *model) {
		first := *m.choose(ackedPlain)
		e := m.invokeSend(event{Partition: first.Partition})
		e.Offset = first.Offset
		m.outcome(e, done)
	}},
	{"a refused send is read", abortedRead, func(m *model) { m.choose(ackedPlain).State = failed }},
	{"an aborted transaction is read", abortedRead, func(m *model) {
		txn := m.chooseCommit(done)
		m.each(func(e *event) bool { return e.Op == opCommit && e.ID == txn }, func(e *event) { e.Op = opAbort })
	}},
	{"an abandoned transaction is read", abortedRead, func(m *model) {
		txn := m.chooseCommit(done)
		m.drop(func(e *event) bool { return e.Op == opCommit && e.ID == txn })
	}},
	{"a fenced transaction is read", abortedRead, func(m *model) { m.fenceBeforeCommit(m.chooseCommit(unknown)) }},
	{"a fenced producer commits", zombieCommit, func(m *model) { m.fenceBeforeCommit(m.chooseCommit(done)) }},
	{"an open transaction is read", earlyRead, func(m *model) {
		txn := m.chooseCommit(done)
		e := m.choose(func(e *event) bool { return acked(e) && e.Txn == txn })
		m.insertAt(e.Time, event{Op: opPoll, Client: "early", Partition: e.Partition, Committed: true, Records: []record{{e.Offset, e.ID}}})
	}},
	{"a value that nobody sent", phantomValue, func(m *model) { m.choose(anyPoll).Records[0].Value = m.newID() }},
	{"a value from another partition", phantomValue, func(m *model) { m.choose(livePoll).Partition = expiring }},
	{"damaged bytes", corruptValue, func(m *model) { m.choose(anyPoll).Records[0].Value = corrupt }},
	{"a poll has a hole", pollSkips, func(m *model) {
		e := m.choose(longPoll)
		e.Records = slices.Delete(e.Records, 1, 2)
	}},
	{"a poll begins too late", pollSkips, func(m *model) { e := m.chooseSecondPoll(); e.Records = e.Records[1:] }},
	{"a seek lands too late", pollSkips, func(m *model) {
		m.note(event{Op: opSeek, Client: "late", Partition: input})
		m.notePoll("late", modelReader{false, input}, m.choose(func(e *event) bool {
			return finalPoll(e) && e.Partition == input && len(e.Records) > 1
		}).Records[1:], false)
	}},
	{"a fresh record is skipped in an expiring topic", pollSkips, func(m *model) {
		var records []record
		for range 3 {
			e := m.append(m.invokeSend(event{Partition: expiring}))
			m.outcome(e, done)
			records = append(records, record{e.Offset, e.ID})
		}
		m.notePoll("late", modelReader{true, expiring}, slices.Delete(records, 1, 2), false)
	}},
	{"a poll is out of order", pollGoesBack, func(m *model) { slices.Reverse(m.choose(longPoll).Records) }},
	{"a poll is repeated", pollGoesBack, func(m *model) { e := m.choose(anyPoll); m.insertAt(e.Time, *e) }},
	{"a client's sends swap", sendGoesBack, func(m *model) {
		first, second := m.invokeSend(event{Partition: input}), m.invokeSend(event{Partition: input})
		m.outcome(m.append(second), done)
		m.outcome(m.append(first), done)
	}},
	{"a send lands below another client's", sendGoesBack, func(m *model) {
		m.outcome(m.invokeSend(event{Client: "late", Partition: input}), done)
	}},
	{"part of a transaction is missing", tornTransaction, func(m *model) { m.hide(m.valuesOf(m.chooseCommit(done))[0], committedPoll) }},
	{"part of an unknown transaction is missing", tornTransaction, func(m *model) {
		m.hide(m.valuesOf(m.chooseCommit(unknown))[0], committedPoll)
	}},
	{"a kept topic loses its front", removedEarly, func(m *model) {
		e := m.choose(ackedPlain)
		m.note(event{Op: opLogStart, Partition: e.Partition, Offset: e.Offset + 1})
	}},
	{"a fresh record expires", removedEarly, func(m *model) {
		e := m.append(m.invokeSend(event{Partition: expiring}))
		m.outcome(e, done)
		m.note(event{Op: opDelete, State: invoked, ID: m.newID(), Partition: expiring, Offset: e.Offset})
		m.note(event{Op: opLogStart, Partition: expiring, Offset: e.Offset + 1})
	}},
	{"a group's offset vanishes", lostOffset, func(m *model) { m.finalOffset(classicGroup).Offset = noOffset }},
	{"a group's offset goes back", lostOffset, func(m *model) {
		m.finalOffset(classicGroup).Offset = m.matching(func(e *event) bool {
			return e.Op == opCommitOffset && e.Partition == input && e.State == done && !e.Retried
		})[0].Offset
	}},
	{"a refused offset is kept", phantomOffset, func(m *model) {
		e := m.choose(func(e *event) bool { return e.Op == opCommitOffset && e.State == failed })
		m.note(event{Op: opFetchOffset, Group: e.Group, Partition: e.Partition, Offset: e.Offset})
	}},
	{"a record is copied twice", copiedTwice, func(m *model) {
		source := m.choose(func(e *event) bool { return e.Source != 0 && m.committed[e.Txn] }).Source
		commit := event{Op: opCommit, State: invoked, ID: m.newID()}
		m.outcome(m.append(m.invokeSend(event{Partition: output, Txn: commit.ID, Source: source})), done)
		m.outcome(m.note(commit), done)
	}},
	{"a record is not copied", copyMissing, func(m *model) {
		source := m.choose(func(e *event) bool { return e.Source != 0 && m.committed[e.Txn] }).Source
		m.each(func(e *event) bool { return e.Source == source }, func(e *event) { e.Source = 0 })
	}},
	{"copies commit without their offset", copyAhead, func(m *model) { m.finalOffset(copierGroup).Offset-- }},
	{"nothing happens", tooLittle, func(m *model) { m.events = m.events[:1] }},
	{"nothing commits", tooLittle, func(m *model) { m.drop(func(e *event) bool { return e.Op == opCommit }) }},
	{"a final read does not end", tooLittle, func(m *model) { m.dropOne(m.choose(func(e *event) bool { return e.Op == opReadToEnd })) }},
	{"a group's offset is not fetched", tooLittle, func(m *model) { m.dropOne(m.finalOffset(classicGroup)) }},
	{"the copiers' offset is not fetched", tooLittle, func(m *model) { m.dropOne(m.finalOffset(copierGroup)) }},
}

// Most plants keep to the kept topics, where nothing excuses them.
func acked(e *event) bool         { return e.Op == opSend && e.State == done && e.Partition != expiring }
func ackedPlain(e *event) bool    { return acked(e) && e.Txn == 0 }
func anyPoll(e *event) bool       { return e.Op == opPoll && e.Partition != expiring }
func livePoll(e *event) bool      { return anyPoll(e) && !e.Final }
func finalPoll(e *event) bool     { return anyPoll(e) && e.Final }
func committedPoll(e *event) bool { return anyPoll(e) && e.Committed }
func longPoll(e *event) bool      { return anyPoll(e) && len(e.Records) > 2 }

func (m *model) matching(test func(*event) bool) (found []*event) {
	m.each(test, func(e *event) { found = append(found, e) })
	return found
}

func (m *model) each(test func(*event) bool, change func(*event)) {
	for index := range m.events {
		if test(&m.events[index]) {
			change(&m.events[index])
		}
	}
}

func (m *model) choose(test func(*event) bool) *event {
	found := m.matching(test)
	return found[m.IntN(len(found))]
}

// chooseCommit gives a transaction that committed with two or more values, and was told that state.
func (m *model) chooseCommit(told state) id {
	return m.choose(func(e *event) bool {
		return e.Op == opCommit && e.State == told && m.committed[e.ID] && len(m.valuesOf(e.ID)) > 1
	}).ID
}

// chooseSecondPoll gives a poll that follows another of its reader's.
func (m *model) chooseSecondPoll() *event {
	follows := map[*event]bool{}
	polled := map[modelReader]bool{}
	m.each(livePoll, func(e *event) {
		follows[e], polled[modelReader{e.Committed, e.Partition}] = polled[modelReader{e.Committed, e.Partition}], true
	})
	return m.choose(func(e *event) bool { return follows[e] && longPoll(e) })
}

func (m *model) valuesOf(txn id) (values []id) {
	m.each(func(e *event) bool { return e.Txn == txn && acked(e) }, func(e *event) { values = append(values, e.ID) })
	return values
}

func (m *model) finalOffset(group string) *event {
	return m.choose(func(e *event) bool { return e.Op == opFetchOffset && e.Group == group && e.Partition == input })
}

func (m *model) hide(value id, from func(*event) bool) {
	m.each(from, func(e *event) {
		e.Records = slices.DeleteFunc(e.Records, func(r record) bool { return r.Value == value })
	})
	m.drop(func(e *event) bool { return e.Op == opPoll && len(e.Records) == 0 })
}

func (m *model) drop(test func(*event) bool) {
	m.events = slices.DeleteFunc(m.events, func(e event) bool { return test(&e) })
}

func (m *model) dropOne(one *event) {
	at := one.Time
	m.drop(func(e *event) bool { return e.Time == at })
}

// insertAt puts the event just after the one with that time.
func (m *model) insertAt(after time.Duration, e event) {
	e.Time = after + 1
	m.events = slices.Insert(m.events, slices.IndexFunc(m.events, func(e event) bool { return e.Time > after }), e)
}

func (m *model) fenceBeforeCommit(txn id) {
	m.insertAt(m.choose(func(e *event) bool { return acked(e) && e.Txn == txn }).Time, event{Op: opFence, Txn: txn})
}
