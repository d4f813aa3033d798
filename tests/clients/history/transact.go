package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	transactionInterval = 250 * time.Millisecond
	transactionTimeout  = 10 * time.Second
)

func (l *life) transactional(name string) []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(name), kgo.TransactionTimeout(transactionTimeout), l.anyCodec()}
}

func produceTransactions(prefix string, rate float64) func(*life) {
	orphans := 0
	return func(l *life) {
		name := fmt.Sprintf("%s-%d", prefix, orphans)
		c := l.cluster.connect(l.name, l.transactional(name)...)
		defer c.crash()
		for l.pause(transactionInterval) && c.BeginTransaction() == nil {
			txn := l.history.newID()
			whole := l.sendAll(c, l.scatter(txn, l.burst(rate, transactionInterval)))
			switch {
			case l.oneIn(80):
				// Mostly the next life aborts what this one leaves open. Under a new id, only the timeout can.
				if l.oneIn(8) {
					orphans++
				}
				return
			case whole && l.oneIn(60):
				l.commitAsZombie(c, name, txn)
				return
			case l.endTransaction(c, txn, whole && !l.oneIn(5)) != nil:
				return
			}
		}
	}
}

func (l *life) scatter(txn id, count int) []event {
	targets := []partition{l.anyPartition(), l.anyPartition(), l.anyPartition()}
	sends := make([]event, count)
	for index := range sends {
		sends[index] = event{Txn: txn, Partition: pick(l, targets)}
	}
	return sends
}

// sendAll says whether the transaction may commit: every send was acknowledged, and under the epoch that the producer
// still has. After some errors franz-go takes a new epoch and carries on, though that aborts what went before.
func (l *life) sendAll(c *client, sends []event) bool {
	ctx, cancel := step()
	defer cancel()
	producer, epoch, err := c.ProducerID(ctx)
	if err != nil {
		return false
	}
	acked := make(chan bool, len(sends))
	for _, e := range sends {
		l.send(c, e, func(_ *kgo.Record, err error) { acked <- err == nil })
	}
	whole := c.Flush(ctx) == nil
	for range sends {
		whole = whole && <-acked
	}
	producerNow, epochNow, err := c.ProducerID(ctx)
	return whole && err == nil && producerNow == producer && epochNow == epoch
}

func (l *life) endTransaction(c *client, txn id, commit bool) error {
	ctx, cancel := step()
	defer cancel()
	if err := c.AbortBufferedRecords(ctx); err != nil {
		return err
	}
	e := l.invokeEnd(txn, commit)
	err := c.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	// Even PRODUCER_FENCED may answer the repeat of a commit that went through.
	l.history.complete(e, err, kerr.OperationNotAttempted)
	return err
}

func (l *life) invokeEnd(txn id, commit bool) event {
	if commit {
		return l.history.invoke(event{Op: opCommit, ID: txn, Client: l.name})
	}
	return l.history.invoke(event{Op: opAbort, ID: txn, Client: l.name})
}

// commitAsZombie has a successor take the id, and then goes on as if nothing had happened.
func (l *life) commitAsZombie(c *client, name string, txn id) {
	successor := l.cluster.connect(l.name+"-successor", l.transactional(name)...)
	defer successor.crash()
	ctx, cancel := step()
	defer cancel()
	if _, _, err := successor.ProducerID(ctx); err != nil {
		return
	}
	l.history.note(event{Op: opFence, Txn: txn, Client: l.name})
	if l.oneIn(2) || l.sendAll(c, l.scatter(txn, 3)) {
		l.endTransaction(c, txn, true)
	}
}

var errAbortedInstead = errors.New("the client aborted instead, as its group was changing")

// copyExactlyOnce copies the first kept topic to the last, with its offsets in the transaction.
func copyExactlyOnce(name string, kip848 bool) func(*life) {
	return func(l *life) {
		w := newWires()
		options := append(l.cluster.clientOptions(l.name, w), l.transactional(name)...)
		options = append(options, l.membership(copierGroup, kip848)...)
		// A reset would copy records again, through no fault of the broker.
		options = append(options, kgo.ConsumeTopics(l.cluster.kept[0]), isolation(true),
			kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
		session := must(kgo.NewGroupTransactSession(options...))
		c := &client{session.Client(), w}
		defer l.end(c)
		for l.pause(2 * transactionInterval) {
			fetches := session.PollRecords(l.span, 1000)
			// An abort rewinds the session, so each poll counts as another reader's.
			reader := event{Client: fmt.Sprintf("%s.%d", l.name, l.history.newID()), Committed: true}
			if !notePoll(l.history, reader, fetches) || !fetches.Empty() && !l.copy(session, c, fetches) {
				return
			}
		}
	}
}

// copy says whether the session knows where it stands, and so can go on.
func (l *life) copy(session *kgo.GroupTransactSession, c *client, fetches kgo.Fetches) bool {
	if session.Begin() != nil {
		return false
	}
	txn := l.history.newID()
	outputs := l.cluster.partitionsOf(l.cluster.kept[len(l.cluster.kept)-1])
	var sends []event
	for r := range fetches.RecordsAll() {
		sends = append(sends, event{Txn: txn, Source: valueOf(r), Partition: outputs[int(r.Partition)%len(outputs)]})
	}
	if !l.sendAll(c, sends) || l.oneIn(100) {
		return false
	}
	ctx, cancel := step()
	defer cancel()
	return l.endSession(ctx, session, c, txn, !l.oneIn(8)) != unknown
}

func (l *life) endSession(ctx context.Context, session *kgo.GroupTransactSession, c *client, txn id, commit bool) state {
	e := l.invokeEnd(txn, commit)
	before := c.wires.sent(kmsg.EndTxn, kmsg.InitProducerID)
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	switch {
	case err != nil:
		l.history.complete(e, err)
		return unknown
	case committed == commit:
		l.history.complete(e, nil)
		return done
	case c.wires.sent(kmsg.EndTxn, kmsg.InitProducerID) > before+1:
		// franz-go also reports an abort when it has tried to commit first, and that may have gone through.
		l.history.complete(e, errAbortedInstead)
		return unknown
	default:
		l.history.complete(e, errAbortedInstead, errAbortedInstead)
		return failed
	}
}
