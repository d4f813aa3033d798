package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"
)

// never is the time of what has not happened.
const never = time.Duration(math.MaxInt64)

// A history is a file's events, sorted by what they are about.
type history struct {
	Setup
	logs         map[partition]*log
	sends        []*send // In the order of their invocations.
	values       map[id]*send
	transactions map[id]*transaction
	reads        []read
	commits      map[groupPartition][]*offsetCommit
	commitsByID  map[id]*offsetCommit
	fetches      []event
	errors       map[string]int
}

type send struct {
	value, source id
	client        string
	log           *log
	txn           *transaction // Nil outside a transaction.
	invoked       time.Duration
	state         state
	// Where its acknowledgement put it, or else its first reader. Otherwise noOffset.
	offset int64
	// The highest offset that its partition had acknowledged when it was invoked.
	floor int64
	// Whether anyone read it, a read_committed reader did, and each of the final reads did.
	read, readCommitted bool
	readFinally         byIsolation[bool]
}

type transaction struct {
	id id
	// Of its commit. One that never asked to commit has failed.
	state          state
	commitInvoked  time.Duration
	fenced         time.Duration
	abortRequested bool
	// Whether a read_committed reader got any of it.
	read bool
}

// A read is a poll, or else a seek to an offset.
type read struct {
	time             time.Duration
	client           string
	log              *log
	committed, final bool
	records          []record
	seek             int64
}

type groupPartition struct {
	group string
	partition
}

type offsetCommit struct {
	offset int64
	state  state
	// It took effect, if at all, between these.
	invoked, settled time.Duration
}

type byIsolation[T any] struct{ committed, uncommitted T }

func (b *byIsolation[T]) at(committed bool) *T {
	if committed {
		return &b.committed
	}
	return &b.uncommitted
}

func load(from io.Reader) (*history, error) {
	decoder := json.NewDecoder(from)
	var first event
	if err := decoder.Decode(&first); err != nil || first.Setup == nil {
		return nil, errors.Join(errors.New("it does not begin with a setup"), err)
	}
	h := newHistory(*first.Setup)
	for line := 2; ; line++ {
		var e event
		err := decoder.Decode(&e)
		if err == io.EOF {
			return h, nil
		} else if err == nil {
			err = h.add(e)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func newHistory(setup Setup) *history {
	h := &history{
		Setup: setup, logs: map[partition]*log{}, values: map[id]*send{}, transactions: map[id]*transaction{},
		commits: map[groupPartition][]*offsetCommit{}, commitsByID: map[id]*offsetCommit{}, errors: map[string]int{},
	}
	for _, p := range setup.Partitions {
		h.logs[p] = newLog(p, slices.Contains(setup.Expiring, p.Topic), setup.Retention)
	}
	return h
}

var errUnpaired = errors.New("an operation must be invoked once, before its outcome")

func (h *history) add(e event) error {
	if e.Error != "" {
		h.errors[fmt.Sprintf("%s: %s", e.Op, errorKind(e.Error))]++
	}
	switch e.Op {
	case opError:
	case opCommit, opAbort:
		h.transaction(e.ID).addEnd(e)
	case opFence:
		h.transaction(e.Txn).fenced = e.Time
	default:
		l := h.logs[e.Partition]
		if l == nil {
			return fmt.Errorf("%q is about %v, which is not in the setup", e.Op, e.Partition)
		}
		return h.addToPartition(e, l)
	}
	return nil
}

func (h *history) addToPartition(e event, l *log) error {
	switch e.Op {
	case opSend:
		return h.addSend(e, l)
	case opCommitOffset:
		return h.addOffsetCommit(e)
	case opPoll, opSeek:
		h.reads = append(h.reads, read{e.Time, e.Client, l, e.Committed, e.Final, e.Records, e.Offset})
	case opFetchOffset:
		h.fetches = append(h.fetches, e)
	case opDelete:
		if e.State == invoked {
			l.deletions = appendRising(l.deletions, mark{e.Time, e.Offset})
		}
	case opLogStart:
		l.starts = appendRising(l.starts, mark{e.Time, e.Offset})
	case opReadToEnd:
		*l.ends.at(e.Committed) = &mark{e.Time, e.Offset}
	default:
		return fmt.Errorf("%q is no operation", e.Op)
	}
	return nil
}

func (h *history) addSend(e event, l *log) error {
	s := h.values[e.ID]
	if (s == nil) != (e.State == invoked) {
		return errUnpaired
	}
	if s == nil {
		s = &send{value: e.ID, source: e.Source, client: e.Client, log: l, invoked: e.Time, state: unknown, offset: noOffset, floor: l.highestAcked}
		if e.Txn != 0 {
			s.txn = h.transaction(e.Txn)
		}
		h.values[e.ID], h.sends = s, append(h.sends, s)
	} else if s.state = e.State; s.state == done {
		s.offset, l.highestAcked = e.Offset, max(l.highestAcked, e.Offset)
	}
	return nil
}

func (h *history) addOffsetCommit(e event) error {
	c := h.commitsByID[e.ID]
	if (c == nil) != (e.State == invoked) {
		return errUnpaired
	}
	if c == nil {
		c = &offsetCommit{offset: e.Offset, state: unknown, invoked: e.Time, settled: never}
		key := groupPartition{e.Group, e.Partition}
		h.commitsByID[e.ID], h.commits[key] = c, append(h.commits[key], c)
	} else if c.state = e.State; c.state == done && !e.Retried {
		c.settled = e.Time
	}
	return nil
}

func (h *history) transaction(txn id) *transaction {
	if h.transactions[txn] == nil {
		h.transactions[txn] = &transaction{id: txn, state: failed, commitInvoked: never, fenced: never}
	}
	return h.transactions[txn]
}

func (t *transaction) addEnd(e event) {
	switch {
	case e.Op == opAbort:
		t.abortRequested = true
	case e.State == invoked:
		t.state, t.commitInvoked = unknown, e.Time
	default:
		t.state = e.State
	}
}

func (t *transaction) zombie() bool { return t.fenced < t.commitInvoked }

func (t *transaction) aborted() bool { return t.state == failed || t.state == unknown && t.zombie() }

// committed takes a commit with an unknown outcome as done once any of its records has been read.
func (t *transaction) committed() bool { return t.state == done || t.read && !t.aborted() }

// visible says whether a reader must get this send, given that it is in the log.
func (s *send) visible(committed bool) bool {
	return s.state != failed && (!committed || s.txn == nil || s.txn.committed())
}

func (s *send) String() string {
	text := fmt.Sprintf("value %d (%v offset %d, sent by %s at %s, %s", s.value, s.log.partition, s.offset, s.client, seconds(s.invoked), s.state)
	if s.txn != nil {
		text += fmt.Sprintf(", in transaction %d whose commit is %s", s.txn.id, s.txn.state)
	}
	return text + ")"
}

func (r read) String() string { return fmt.Sprintf("%s at %s", r.client, seconds(r.time)) }

func seconds(t time.Duration) string { return fmt.Sprintf("%.3f s", t.Seconds()) }
