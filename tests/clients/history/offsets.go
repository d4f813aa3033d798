package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errNoAnswer = errors.New("the answer leaves out the partition")

// commitOffsets records the commits that one request makes.
func (l *life) commitOffsets(c *client, group string, offsets map[partition]int64, request func(context.Context) (*kmsg.OffsetCommitResponse, error)) {
	var commits []event
	for p, offset := range offsets {
		commits = append(commits, l.history.invoke(event{Op: opCommitOffset, Client: l.name, Group: group, Partition: p, Offset: offset}))
	}
	ctx, cancel := step()
	defer cancel()
	before := c.wires.sent(kmsg.OffsetCommit)
	response, err := request(ctx)
	retried := c.wires.sent(kmsg.OffsetCommit) > before+1
	var definite []error
	if !retried {
		definite = []error{kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.StaleMemberEpoch, kerr.RebalanceInProgress}
	}
	for _, e := range commits {
		e.Retried = retried
		l.history.complete(e, cmp.Or(err, l.cluster.commitError(response, e.Partition)), definite...)
	}
}

func (c *cluster) commitError(response *kmsg.OffsetCommitResponse, p partition) error {
	if response == nil {
		return errNoAnswer
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if p == (partition{c.topicName(topic.Topic, topic.TopicID), answer.Partition}) {
				return kerr.ErrorForCode(answer.ErrorCode)
			}
		}
	}
	return errNoAnswer
}

func (l *life) commitPositions(c *client, group string) {
	positions := c.UncommittedOffsets()
	offsets := map[partition]int64{}
	for topic, partitions := range positions {
		for index, position := range partitions {
			offsets[partition{topic, index}] = position.Offset
		}
	}
	l.commitOffsets(c, group, offsets, func(ctx context.Context) (response *kmsg.OffsetCommitResponse, err error) {
		c.CommitOffsetsSync(ctx, positions, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, r *kmsg.OffsetCommitResponse, e error) {
			response, err = r, e
		})
		return response, err
	})
}

// commitOnce commits each partition of each of a series of groups just once. A member's next commit hides the loss of
// its last, but the loss of one of these still shows at the end.
func commitOnce() func(*life) {
	count := 0
	return func(l *life) {
		c := l.cluster.connect(l.name)
		defer c.crash()
		for all := l.cluster.partitions; l.pause(300 * time.Millisecond); count++ {
			p, group := all[count%len(all)], fmt.Sprintf("history-once-%d", count/len(all))
			commit := kmsg.NewOffsetCommitRequestTopicPartition()
			commit.Partition, commit.Offset = p.Index, int64(count)
			request := kmsg.NewPtrOffsetCommitRequest()
			request.Group = group
			request.Topics = []kmsg.OffsetCommitRequestTopic{{
				Topic: p.Topic, TopicID: l.cluster.topicIDs[p.Topic], Partitions: []kmsg.OffsetCommitRequestTopicPartition{commit},
			}}
			l.commitOffsets(c, group, map[partition]int64{p: commit.Offset}, func(ctx context.Context) (*kmsg.OffsetCommitResponse, error) {
				return request.RequestWith(ctx, c)
			})
		}
	}
}

// fetchOffsets fails while a transaction has offsets pending for the group.
func (c *cluster) fetchOffsets(ctx context.Context, asker *client, group string) (map[partition]int64, error) {
	wanted := kmsg.NewOffsetFetchRequestGroup()
	wanted.Group = group
	for _, topic := range c.topics() {
		entry := kmsg.OffsetFetchRequestGroupTopic{Topic: topic, TopicID: c.topicIDs[topic]}
		for _, p := range c.partitionsOf(topic) {
			entry.Partitions = append(entry.Partitions, p.Index)
		}
		wanted.Topics = append(wanted.Topics, entry)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Groups, request.RequireStable = []kmsg.OffsetFetchRequestGroup{wanted}, true
	response, err := request.RequestWith(ctx, asker)
	if err != nil {
		return nil, err
	}
	return c.offsetsIn(response)
}

// offsetsIn gives the offsets that came without an error, and the first error.
func (c *cluster) offsetsIn(response *kmsg.OffsetFetchResponse) (offsets map[partition]int64, err error) {
	offsets = map[partition]int64{}
	for _, group := range response.Groups {
		err = cmp.Or(err, kerr.ErrorForCode(group.ErrorCode))
		for _, topic := range group.Topics {
			for _, answer := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
				if answer.ErrorCode == 0 {
					offsets[partition{c.topicName(topic.Topic, topic.TopicID), answer.Partition}] = answer.Offset
				}
			}
		}
	}
	return offsets, err
}
