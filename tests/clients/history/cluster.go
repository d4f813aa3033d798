package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A cluster is what stays the same through a run.
type cluster struct {
	bootstrap, kept, expiring []string
	partitions                []partition
	topicIDs                  map[string][16]byte
}

func discover(ctx context.Context, o options) (*cluster, error) {
	c := &cluster{bootstrap: o.bootstrap, kept: o.kept, expiring: o.expiring, topicIDs: map[string][16]byte{}}
	asker := c.connect("discovery")
	defer asker.crash()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	topics, err := insist(ctx, func() ([]kmsg.MetadataResponseTopic, error) { return asker.describe(ctx, c.topics()) })
	if err != nil {
		return nil, fmt.Errorf("cannot find the topics at %v: %w", o.bootstrap, err)
	}
	for _, topic := range topics {
		c.topicIDs[*topic.Topic] = topic.TopicID
		for index := range topic.Partitions {
			c.partitions = append(c.partitions, partition{*topic.Topic, int32(index)})
		}
	}
	return c, nil
}

func (c *cluster) topics() []string { return slices.Concat(c.kept, c.expiring) }

func (c *cluster) partitionsOf(topics ...string) []partition {
	return slices.DeleteFunc(slices.Clone(c.partitions), func(p partition) bool { return !slices.Contains(topics, p.Topic) })
}

// topicName is for answers that have a name or an id, by their version.
func (c *cluster) topicName(name string, topicID [16]byte) string {
	for known, knownID := range c.topicIDs {
		if name == "" && knownID == topicID {
			return known
		}
	}
	return name
}

// insist asks until there is an answer or the time is up.
func insist[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	for {
		answer, err := ask()
		if err == nil || !sleep(ctx, 250*time.Millisecond) {
			return answer, err
		}
	}
}

func (c *client) describe(ctx context.Context, topics []string) ([]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, fmt.Errorf("%s: %w", *topic.Topic, err)
		}
	}
	return response.Topics, nil
}

// What ListOffsets takes in place of a time.
const (
	logEnd   = -1
	logStart = -2
)

func (c *client) listOffset(ctx context.Context, p partition, which int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = p.Index, which
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return 0, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}
