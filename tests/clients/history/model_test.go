package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A model is a broker without faults, and clients that often fail to hear its answers. It makes clean histories,
// with all that Kafka permits and a careless checker would flag.
type model struct {
	*rand.Rand
	events    []event
	now       time.Duration
	lastID    id
	logs      map[partition]*modelLog
	open      []id
	committed map[id]bool
	positions map[modelReader]int64
	offsets   map[groupPartition]int64
	stray     []func() // Requests still on their way.
}

type modelLog struct {
	entries []modelEntry
	start   int64
}

// A marker has no value.
type modelEntry struct {
	value, txn id
	time       time.Duration
}

type modelReader struct {
	committed bool
	partition
}

const modelRetention = 5 * time.Second

var (
	input, output, expiring = partition{"in", 0}, partition{"out", 0}, partition{"expiring", 0}
	modelPartitions         = []partition{input, {"in", 1}, output, expiring}
)

func generate(seed uint64, steps int) *model {
	m := &model{
		Rand: rand.New(rand.NewPCG(seed, 0)), logs: map[partition]*modelLog{}, committed: map[id]bool{},
		positions: map[modelReader]int64{}, offsets: map[groupPartition]int64{},
	}
	m.note(event{Op: opSetup, Setup: &Setup{
		Partitions: modelPartitions, Expiring: []string{expiring.Topic}, Retention: modelRetention, CopiedTopic: input.Topic, CopierGroup: copierGroup,
	}})
	for _, p := range modelPartitions {
		m.logs[p] = &modelLog{}
	}
	moves := []func(){m.sendPlain, m.sendPlain, m.transact, m.transact, m.poll, m.poll, m.copy, m.commitOffset, m.remove}
	for range steps {
		moves[m.IntN(len(moves))]()
	}
	m.finish()
	return m
}

func (m *model) note(e event) event {
	m.now += 10 * time.Millisecond
	e.Time = m.now
	m.events = append(m.events, e)
	return e
}

func (m *model) newID() id { m.lastID++; return m.lastID }

func (m *model) anyPartition() partition { return modelPartitions[m.IntN(len(modelPartitions))] }

func (m *model) outcome(e event, s state) {
	// A crashed client leaves no line at all.
	if e.State = s; s != unknown || m.IntN(2) == 0 {
		m.note(e)
	}
}

func (m *model) invokeSend(e event) event {
	e.Op, e.State, e.ID = opSend, invoked, m.newID()
	return m.note(e)
}

func (m *model) append(e event) event {
	l := m.logs[e.Partition]
	e.Offset, l.entries = int64(len(l.entries)), append(l.entries, modelEntry{e.ID, e.Txn, m.now})
	return e
}

func (m *model) sendPlain() {
	e := m.invokeSend(event{Client: "plain", Partition: m.anyPartition()})
	switch m.IntN(12) {
	case 0:
		m.outcome(e, failed)
	case 1:
		m.outcome(e, unknown)
	case 2:
		m.outcome(e, unknown)
		m.stray = append(m.stray, func() { m.append(e) })
	case 3:
		m.outcome(e, unknown)
		m.append(e)
		m.deliverStrays()
	default:
		m.outcome(m.append(e), done)
	}
}

func (m *model) deliverStrays() {
	for _, deliver := range m.stray {
		deliver()
	}
	m.stray = nil
}

// transact keeps two transactions open, so that their writes interleave.
func (m *model) transact() {
	if len(m.open) < 2 {
		m.open = append(m.open, m.newID())
	}
	txn := m.open[m.IntN(len(m.open))]
	for range 2 {
		m.outcome(m.append(m.invokeSend(event{Client: "transactional", Partition: m.anyPartition(), Txn: txn})), done)
	}
	if m.IntN(2) == 0 {
		m.end(txn)
	}
}

func (m *model) end(txn id) bool {
	commit := event{Op: opCommit, State: invoked, ID: txn}
	switch m.IntN(10) {
	case 0: // Abandoned.
	case 1, 2:
		m.outcome(m.note(event{Op: opAbort, State: invoked, ID: txn}), done)
	case 3:
		m.note(event{Op: opFence, Txn: txn})
		m.outcome(m.note(commit), unknown)
	case 4, 5:
		m.outcome(m.note(commit), unknown)
		m.committed[txn] = m.IntN(2) == 0
	default:
		m.outcome(m.note(commit), done)
		m.committed[txn] = true
	}
	m.open = slices.DeleteFunc(m.open, func(open id) bool { return open == txn })
	for _, l := range m.logs {
		l.entries = append(l.entries, modelEntry{time: m.now})
	}
	return m.committed[txn]
}

func (m *model) fetch(r modelReader, from int64, most int) (records []record, next int64) {
	l := m.logs[r.partition]
	for next = max(from, l.start); next < int64(len(l.entries)) && len(records) < most; next++ {
		entry := l.entries[next]
		if r.committed && slices.Contains(m.open, entry.txn) {
			break
		}
		if entry.value != 0 && (!r.committed || entry.txn == 0 || m.committed[entry.txn]) {
			records = append(records, record{next, entry.value})
		}
	}
	return records, next
}

func (m *model) notePoll(client string, r modelReader, records []record, final bool) {
	if len(records) > 0 {
		m.note(event{Op: opPoll, Client: client, Partition: r.partition, Committed: r.committed, Records: records, Final: final})
	}
}

func (m *model) poll() {
	r := modelReader{m.IntN(2) == 0, m.anyPartition()}
	if m.IntN(10) == 0 {
		m.positions[r] = max(0, int64(len(m.logs[r.partition].entries)-m.IntN(100)))
		m.note(event{Op: opSeek, Client: isolationName(r.committed), Partition: r.partition, Offset: m.positions[r]})
	}
	records, next := m.fetch(r, m.positions[r], 1+m.IntN(10))
	m.positions[r] = next
	m.notePoll(isolationName(r.committed), r, records, false)
}

func (m *model) copy() {
	key, r := groupPartition{copierGroup, input}, modelReader{true, input}
	records, _ := m.fetch(r, m.offsets[key], 2)
	if len(records) == 0 {
		return
	}
	txn := m.newID()
	for _, got := range records {
		m.outcome(m.append(m.invokeSend(event{Client: "copier", Partition: output, Txn: txn, Source: got.Value})), done)
	}
	if m.end(txn) {
		m.offsets[key] = records[len(records)-1].Offset + 1
	}
}

func (m *model) commitOffset() {
	key := groupPartition{classicGroup, m.anyPartition()}
	e := m.note(event{Op: opCommitOffset, State: invoked, ID: m.newID(), Group: key.group, Partition: key.partition, Offset: int64(m.lastID)})
	apply := func() { m.offsets[key] = e.Offset }
	switch m.IntN(8) {
	case 0:
		m.outcome(e, failed)
	case 1:
		m.outcome(e, unknown)
		m.stray = append(m.stray, apply)
	case 2:
		e.Retried, m.stray = true, append(m.stray, apply)
		fallthrough
	default:
		apply()
		m.outcome(e, done)
	}
}

func (m *model) remove() {
	l := m.logs[expiring]
	if m.IntN(20) == 0 {
		e := event{Op: opDelete, State: invoked, ID: m.newID(), Partition: expiring, Offset: max(0, int64(len(l.entries)-10))}
		m.outcome(m.note(e), unknown)
		l.start = max(l.start, e.Offset)
	}
	for l.start < int64(len(l.entries)) && l.entries[l.start].time+modelRetention < m.now {
		l.start++
	}
	m.note(event{Op: opLogStart, Partition: expiring, Offset: l.start})
}

func (m *model) finish() {
	for len(m.open) > 0 {
		m.end(m.open[0])
	}
	for _, committed := range []bool{true, false} {
		for _, p := range modelPartitions {
			r, client := modelReader{committed, p}, "final-"+isolationName(committed)
			records, end := m.fetch(r, 0, len(m.logs[p].entries))
			m.note(event{Op: opSeek, Client: client, Partition: p})
			for chunk := range slices.Chunk(records, 50) {
				m.notePoll(client, r, chunk, true)
			}
			m.note(event{Op: opLogStart, Partition: p, Offset: m.logs[p].start})
			m.note(event{Op: opReadToEnd, Partition: p, Offset: end, Committed: committed})
		}
		m.deliverStrays()
	}
	for _, group := range []string{classicGroup, copierGroup} {
		for _, p := range modelPartitions {
			offset, known := m.offsets[groupPartition{group, p}]
			if !known {
				offset = noOffset
			}
			m.note(event{Op: opFetchOffset, Group: group, Partition: p, Offset: offset, Final: true})
		}
	}
}
