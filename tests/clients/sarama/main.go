// Checks order, groups and transactions through sarama. The topics exist, are empty, and have six partitions.
//
//	sarama BROKERS KAFKA_VERSION order|groups|transactions TOPIC [OUTPUT_TOPIC]
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	partitions = 6
	records    = 3000 // In each partition.
	patience   = 2 * time.Minute
)

var (
	brokers []string
	version sarama.KafkaVersion
)

func main() {
	brokers, version = strings.Split(os.Args[1], ","), must(sarama.ParseKafkaVersion(os.Args[2]))
	time.AfterFunc(patience, func() { log.Fatal("no end in time") })
	switch topic := os.Args[4]; os.Args[3] {
	case "order":
		fill(topic)
		expectRecords(topic)
	case "groups":
		fill(topic)
		shareInAGroup(topic)
	case "transactions":
		fill(topic)
		copyInTransactions(topic, os.Args[5])
		expectRecords(os.Args[5])
	default:
		log.Fatalf("no check is named %q", os.Args[3])
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func config() *sarama.Config {
	c := sarama.NewConfig()
	c.Version = version
	c.Net.MaxOpenRequests = 1
	c.Metadata.Retry.Max = 50
	c.Producer.Idempotent = true
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Partitioner = sarama.NewManualPartitioner
	c.Producer.Return.Successes = true
	c.Producer.Flush.MaxMessages = 200
	c.Producer.Retry.Max = 50
	c.Consumer.IsolationLevel = sarama.ReadCommitted
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Consumer.MaxWaitTime = 50 * time.Millisecond
	c.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	return c
}

// numbered gives the records from..to for every partition. Each holds its number.
func numbered(topic string, from, to int) (messages []*sarama.ProducerMessage) {
	for number := from; number < to; number++ {
		for partition := range int32(partitions) {
			value := sarama.StringEncoder(strconv.Itoa(number))
			messages = append(messages, &sarama.ProducerMessage{Topic: topic, Partition: partition, Value: value})
		}
	}
	return messages
}

func fill(topic string) {
	producer := must(sarama.NewSyncProducer(brokers, config()))
	messages := numbered(topic, 0, records)
	check(producer.SendMessages(messages))
	for index, message := range messages {
		if message.Offset != int64(index/partitions) {
			log.Fatalf("record %d of partition %d got offset %d", index/partitions, message.Partition, message.Offset)
		}
	}
	check(producer.Close())
}

func expectRecords(topic string) {
	consumer := must(sarama.NewConsumer(brokers, config()))
	for partition := range int32(partitions) {
		reader := must(consumer.ConsumePartition(topic, partition, sarama.OffsetOldest))
		for number := range records {
			if message := <-reader.Messages(); string(message.Value) != strconv.Itoa(number) {
				log.Fatalf("partition %d has %s at offset %d, for %d", partition, message.Value, message.Offset, number)
			}
		}
		check(reader.Close())
	}
}

// copyInTransactions writes each piece twice: in a transaction that aborts, and in one that commits.
func copyInTransactions(input, output string) {
	const piece = records / 10
	c := config()
	c.Producer.Transaction.ID = output
	producer := must(sarama.NewSyncProducer(brokers, c))
	for from := 0; from < records; from += piece {
		for _, commits := range []bool{false, true} {
			check(producer.BeginTxn())
			check(producer.SendMessages(numbered(output, from, from+piece)))
			offsets := []*sarama.PartitionOffsetMetadata{{Partition: 0, Offset: int64(from + piece)}}
			check(producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{input: offsets}, output))
			if commits {
				check(producer.CommitTxn())
			} else {
				check(producer.AbortTxn())
			}
		}
	}
	check(producer.Close())
	awaitOffsets(output, input, []int32{0})
}

// awaitOffsets returns once the group has committed all records of these partitions.
func awaitOffsets(group, topic string, wanted []int32) {
	admin := must(sarama.NewClusterAdmin(brokers, config()))
	for {
		found := must(admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: wanted}))
		if !slices.ContainsFunc(wanted, func(partition int32) bool {
			block := found.GetBlock(topic, partition)
			return block == nil || block.Offset != records
		}) {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// group is what its members have done. A partition is read up to the limit, and no further.
type group struct {
	sync.Mutex
	limit int64
	next  [partitions]int64
	owner [partitions]*member
}

type member struct {
	*group
	leave func()
}

// shareInAGroup has one member read a third, two the next third, and the newer one the rest.
func shareInAGroup(topic string) {
	g := &group{}
	first := g.join(topic)
	g.readTo(records/3, first)
	second := g.join(topic)
	g.readTo(2*records/3, first, second)
	first.leave()
	g.readTo(records, second)
	second.leave()
	awaitOffsets(topic, topic, []int32{0, 1, 2, 3, 4, 5})
}

func (g *group) join(topic string) *member {
	consumer := must(sarama.NewConsumerGroup(brokers, topic, config()))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	m := &member{g, func() {
		cancel()
		running.Wait()
		check(consumer.Close())
	}}
	running.Go(func() {
		for ctx.Err() == nil {
			if err := consumer.Consume(ctx, []string{topic}, m); !errors.Is(err, context.Canceled) {
				check(err)
			}
		}
	})
	return m
}

// readTo waits until the members share the partitions evenly, and then lets them read.
func (g *group) readTo(limit int64, members ...*member) {
	g.await(nil, func() bool {
		owned := map[*member]int{}
		for _, owner := range g.owner {
			owned[owner]++
		}
		return !slices.ContainsFunc(members, func(m *member) bool { return owned[m] != partitions/len(members) })
	})
	g.await(nil, func() bool {
		g.limit = limit
		return slices.Min(g.next[:]) == limit
	})
}

// await asks under the lock until the condition holds. It gives false if stop comes first.
func (g *group) await(stop <-chan struct{}, condition func() bool) bool {
	for {
		g.Lock()
		holds := condition()
		g.Unlock()
		if holds {
			return true
		}
		select {
		case <-stop:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (m *member) Setup(session sarama.ConsumerGroupSession) error {
	return m.handOver(session, nil, m)
}

func (m *member) Cleanup(session sarama.ConsumerGroupSession) error {
	session.Commit()
	return m.handOver(session, m, nil)
}

func (g *group) handOver(session sarama.ConsumerGroupSession, from, to *member) error {
	g.Lock()
	defer g.Unlock()
	for _, claimed := range session.Claims() {
		for _, partition := range claimed {
			if g.owner[partition] != from {
				return fmt.Errorf("partition %d is owned twice", partition)
			}
			g.owner[partition] = to
		}
	}
	return nil
}

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		isTaken := m.await(session.Context().Done(), func() bool {
			if next := m.next[message.Partition]; message.Offset != next {
				log.Fatalf("partition %d gave offset %d, for %d", message.Partition, message.Offset, next)
			}
			if message.Offset >= m.limit {
				return false
			}
			m.next[message.Partition]++
			session.MarkMessage(message, "")
			return true
		})
		if !isTaken {
			break
		}
	}
	return nil
}
