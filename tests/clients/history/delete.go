package main

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// deleteRecords watches where the logs begin, and now and then moves the start of an expiring one. It does that
// seldom enough to leave work for retention.
func deleteRecords(l *life) {
	c := l.cluster.connect(l.name)
	defer c.crash()
	expiring := l.cluster.partitionsOf(l.cluster.expiring...)
	for l.pause(300 * time.Millisecond) {
		p := l.anyPartition()
		start, err := c.listOffset(l.span, p, logStart)
		if err == nil {
			l.history.note(event{Op: opLogStart, Partition: p, Offset: start})
		}
		if len(expiring) > 0 && l.oneIn(25) {
			p = pick(l, expiring)
			l.deleteBelow(c, p, max(0, l.history.end(p)-l.random.Int64N(300)))
		}
	}
}

func (l *life) deleteBelow(c *client, p partition, offset int64) {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.TimeoutMillis = 3000
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.Index, Offset: offset}},
	}}
	e := l.history.invoke(event{Op: opDelete, Client: l.name, Partition: p, Offset: offset})
	response, err := request.RequestWith(l.span, c)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	l.history.complete(e, err)
}
