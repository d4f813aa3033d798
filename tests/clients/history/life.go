package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// patience bounds one step of a client. It outlasts most faults, so that retries get their turn.
const patience = 20 * time.Second

// A life is one client's time, from its start to its exit or crash.
type life struct {
	name    string
	span    context.Context
	cluster *cluster
	history *recorder
	random  *rand.Rand
}

// pause waits about that long, and says whether the life goes on.
func (l *life) pause(mean time.Duration) bool {
	return sleep(l.span, l.between(mean/2, mean*3/2))
}

func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
	return ctx.Err() == nil
}

// step is not cut short by the end of a life, so that most operations have a known outcome.
func step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), patience)
}

func (l *life) between(low, high time.Duration) time.Duration {
	return low + time.Duration(l.random.Int64N(int64(high-low)))
}

func (l *life) oneIn(n int) bool { return l.random.IntN(n) == 0 }

// burst is how many records to send, so that one burst each interval makes that rate on average.
func (l *life) burst(rate float64, interval time.Duration) int {
	return 1 + l.random.IntN(max(1, int(2*rate*interval.Seconds())-1))
}

func (l *life) anyPartition() partition { return pick(l, l.cluster.partitions) }

func pick[T any](l *life, choices []T) T { return choices[l.random.IntN(len(choices))] }

func (l *life) anyCodec() kgo.Opt {
	return kgo.ProducerBatchCompression(pick(l, []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}))
}

// end has the client leave in good order or crash, as chance has it.
func (l *life) end(c *client) {
	if l.oneIn(3) {
		c.crash()
	} else {
		c.leave()
	}
}
