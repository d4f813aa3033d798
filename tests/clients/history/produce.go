package main

import (
	"context"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	burstInterval = 200 * time.Millisecond
	// Well below franz-go's own limit, at which Produce would block.
	mostBuffered = 2000
)

// send records a send, and calls back with its outcome. No error is definite: franz-go reports only its last try,
// and an earlier one may have been appended.
func (l *life) send(c *client, e event, then func(*kgo.Record, error)) {
	e.Op, e.Client = opSend, l.name
	e = l.history.invoke(e)
	c.Produce(context.Background(), newRecord(e.ID, e.Partition), func(r *kgo.Record, err error) {
		e.Offset = r.Offset
		l.history.complete(e, err)
		then(r, err)
	})
}

func produceIdempotent(rate float64) func(*life) {
	return func(l *life) {
		// Left to itself, franz-go answers a sequence error by sending again under a new epoch, which may duplicate.
		c := l.cluster.connect(l.name, l.anyCodec(), kgo.StopProducerOnDataLossDetected(), kgo.ProducerLinger(0))
		defer l.end(c)
		var broken atomic.Bool
		for !broken.Load() && l.pause(burstInterval) {
			targets := []partition{l.anyPartition(), l.anyPartition(), l.anyPartition()}
			for range min(l.burst(rate, burstInterval), mostBuffered-int(c.BufferedProduceRecords())) {
				l.send(c, event{Partition: pick(l, targets)}, func(_ *kgo.Record, err error) {
					broken.CompareAndSwap(false, err != nil)
				})
			}
		}
	}
}

// producePlain has no producer id and never retries. It makes its own requests, since franz-go's producer repeats
// some whatever it is told.
func producePlain(rate float64) func(*life) {
	return func(l *life) {
		c := l.cluster.connect(l.name)
		defer c.crash()
		leaders := map[partition]int32{}
		for l.pause(burstInterval) {
			to := l.anyPartition()
			if leader, known := leaders[to]; !known || l.sendOnce(c.Broker(int(leader)), to, l.burst(rate, burstInterval)) != nil {
				leaders = l.findLeaders(c)
			}
		}
	}
}

func (l *life) findLeaders(c *client) map[partition]int32 {
	leaders := map[partition]int32{}
	topics, _ := c.describe(l.span, l.cluster.topics())
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if p.Leader >= 0 {
				leaders[partition{*topic.Topic, p.Partition}] = p.Leader
			}
		}
	}
	return leaders
}

func (l *life) sendOnce(leader *kgo.Broker, to partition, count int) error {
	sends := make([]event, count)
	for index := range sends {
		sends[index] = l.history.invoke(event{Op: opSend, Client: l.name, Partition: to})
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks = -1
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: to.Topic, TopicID: l.cluster.topicIDs[to.Topic],
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: to.Index, Records: encodeBatch(sends)}},
	}}
	ctx, cancel := step()
	defer cancel()
	var base int64
	response, err := request.RequestWith(ctx, leader)
	if err == nil {
		answer := response.Topics[0].Partitions[0]
		base, err = answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
	}
	for index, e := range sends {
		e.Offset = base + int64(index)
		// NOT_LEADER_OR_FOLLOWER is not here: a leader also says so when it is deposed after the append.
		l.history.complete(e, err, kerr.NotEnoughReplicas, kerr.MessageTooLarge, kerr.CorruptMessage, kerr.InvalidRecord)
	}
	return err
}

// Where the fields of a record batch end.
const (
	batchLengthEnd = 12
	batchCRCEnd    = 21
)

func encodeBatch(sends []event) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, LastOffsetDelta: int32(len(sends) - 1), NumRecords: int32(len(sends)),
	}
	for index, e := range sends {
		content := newRecord(e.ID, e.Partition)
		r := kmsg.Record{OffsetDelta: int32(index), Key: content.Key, Value: content.Value}
		r.Length = int32(len(r.AppendTo(nil)) - 1) // A length of zero takes one byte.
		batch.Records = r.AppendTo(batch.Records)
	}
	draft := batch.AppendTo(nil)
	batch.Length = int32(len(draft) - batchLengthEnd)
	batch.CRC = int32(crc32.Checksum(draft[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}
