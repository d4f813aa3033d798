package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

type options struct {
	bootstrap, kept, expiring []string
	out                       string
	seed                      uint64
	rate                      int
	retention, limit, settle  time.Duration
	watchStdin                bool
}

const (
	classicGroup  = "history-classic"
	consumerGroup = "history-consumer"
	copierGroup   = "history-copier"
)

// A role is played by one client after another. live is one client's life.
type role struct {
	name string
	live func(*life)
}

func roles(o options) []role {
	share := func(percent float64) float64 { return float64(o.rate) * percent / 100 }
	all := []role{
		{"plain", producePlain(share(10))},
		{"seeker-committed", seekAndRead(true)},
		{"seeker-uncommitted", seekAndRead(false)},
		{"bookkeeper", commitOnce()},
		{"deleter", deleteRecords},
	}
	for _, twin := range []string{"a", "b"} {
		all = append(all,
			role{"idempotent-" + twin, produceIdempotent(share(25))},
			role{"transactional-" + twin, produceTransactions("history-"+twin, share(20))},
			role{"copier-" + twin, copyExactlyOnce("history-copier-"+twin, o.seed%2 == 0)},
			role{"classic-" + twin, readInGroup(classicGroup, false)},
			role{"consumer-" + twin, readInGroup(consumerGroup, true)},
		)
	}
	return all
}

func run(o options) error {
	running, stop := untilStopped(o)
	defer stop()
	c, err := discover(running, o)
	if err != nil {
		return err
	}
	history, err := newRecorder(o.out, Setup{
		Partitions: c.partitions, Expiring: o.expiring, Retention: o.retention, CopiedTopic: o.kept[0], CopierGroup: copierGroup,
	})
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(time.Second) {
			history.printProgress(os.Stdout)
		}
	}()
	var players sync.WaitGroup
	for index, r := range roles(o) {
		random := rand.New(rand.NewPCG(o.seed, uint64(index)))
		players.Go(func() { play(running, r, c, history, random) })
	}
	players.Wait()
	settling, cancel := context.WithTimeout(context.Background(), o.settle)
	defer cancel()
	return errors.Join(readFinally(settling, c, history), history.close())
}

func untilStopped(o options) (context.Context, context.CancelFunc) {
	// The handler stays to the end, so that a second signal does not cut the final read short.
	signalled, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	running, stop := context.WithTimeout(signalled, o.limit)
	if o.watchStdin {
		go func() {
			io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	return running, stop
}

func play(running context.Context, r role, c *cluster, history *recorder, random *rand.Rand) {
	for count := 1; running.Err() == nil; count++ {
		l := &life{name: fmt.Sprintf("%s#%d", r.name, count), cluster: c, history: history, random: random}
		span, cancel := context.WithTimeout(running, l.between(10*time.Second, 50*time.Second))
		l.span = span
		r.live(l)
		l.pause(200 * time.Millisecond)
		cancel()
	}
}
