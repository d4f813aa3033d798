package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const pollInterval = 250 * time.Millisecond

func isolation(committed bool) kgo.Opt {
	if committed {
		return kgo.FetchIsolationLevel(kgo.ReadCommitted())
	}
	return kgo.FetchIsolationLevel(kgo.ReadUncommitted())
}

// After retention has overtaken a reader, it must go on with the first record that is left.
var resetToStart = kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())

// notePoll records what the reader got, and says whether that was free of errors.
func notePoll(history *recorder, reader event, fetches kgo.Fetches) bool {
	clean := true
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		e := reader
		e.Op, e.Partition = opPoll, partition{fetched.Topic, fetched.Partition}
		for _, r := range fetched.Records {
			if !r.Attrs.IsControl() {
				e.Records = append(e.Records, record{r.Offset, valueOf(r)})
			}
		}
		if len(e.Records) > 0 {
			history.note(e)
		}
		if err := fetched.Err; err != nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
			history.note(event{Op: opError, Client: e.Client, Partition: e.Partition, Error: err.Error()})
			clean = false
		}
	})
	return clean
}

func (c *client) pollBriefly(ctx context.Context) kgo.Fetches {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return c.PollFetches(ctx)
}

func (c *client) seek(history *recorder, reader string, p partition, offset int64) {
	c.RemoveConsumePartitions(map[string][]int32{p.Topic: {p.Index}})
	history.note(event{Op: opSeek, Client: reader, Partition: p, Offset: offset})
	c.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.Topic: {p.Index: kgo.NewOffset().At(offset)}})
}

// assigned makes a consumer without a group, and with no partitions until it seeks.
func (c *cluster) assigned(name string, committed bool, options ...kgo.Opt) *client {
	nothing := kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{})
	return c.connect(name, append(options, nothing, isolation(committed), resetToStart)...)
}

// seekAndRead follows the end of every partition, and now and then jumps back in one.
func seekAndRead(committed bool) func(*life) {
	return func(l *life) {
		// Small fetches end in the middle of transactions.
		c := l.cluster.assigned(l.name, committed, kgo.FetchMaxPartitionBytes(pick(l, []int32{16 << 10, 1 << 20})))
		defer c.crash()
		goBack := func(p partition, most int64) {
			c.seek(l.history, l.name, p, max(0, l.history.end(p)-l.random.Int64N(most)))
		}
		for _, p := range l.cluster.partitions {
			goBack(p, 50)
		}
		for l.pause(pollInterval) {
			notePoll(l.history, event{Client: l.name, Committed: committed}, c.pollBriefly(l.span))
			if l.oneIn(12) {
				goBack(l.anyPartition(), pick(l, []int64{20, 200, 2000}))
			}
		}
	}
}

func (l *life) membership(group string, kip848 bool) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(6 * time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(10 * time.Second),
	}
	if kip848 {
		return append(options, kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer()))
	}
	return options
}

// readInGroup reads every topic and commits. The KIP-848 group is read_committed, and the classic one is not.
func readInGroup(group string, kip848 bool) func(*life) {
	return func(l *life) {
		onFetched := func(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
			offsets, _ := l.cluster.offsetsIn(response)
			for p, offset := range offsets {
				l.history.note(event{Op: opFetchOffset, Client: l.name, Group: group, Partition: p, Offset: offset})
				l.history.note(event{Op: opSeek, Client: l.name, Partition: p, Offset: max(0, offset)})
			}
			return nil
		}
		// Rebalances wait for a poll to be recorded, or its line could follow that of a later seek.
		c := l.cluster.connect(l.name, append(l.membership(group, kip848), kgo.BlockRebalanceOnPoll(),
			kgo.OnOffsetsFetched(onFetched), kgo.ConsumeTopics(l.cluster.topics()...), isolation(kip848), resetToStart)...)
		defer l.end(c)
		for l.pause(pollInterval) {
			notePoll(l.history, event{Client: l.name, Committed: kip848}, c.pollBriefly(l.span))
			if l.oneIn(3) {
				l.commitPositions(c, group)
			}
			c.AllowRebalance()
		}
	}
}
