package main

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A client is franz-go's, with the means to crash it.
type client struct {
	*kgo.Client
	wires *wires
}

func (c *cluster) connect(name string, options ...kgo.Opt) *client {
	w := newWires()
	return &client{must(kgo.NewClient(append(c.clientOptions(name, w), options...)...)), w}
}

func (c *cluster) clientOptions(name string, w *wires) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(c.bootstrap...), kgo.ClientID(name), kgo.Dialer(w.dial), kgo.WithHooks(w), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Short waits, so that clients give up on a request and repeat it while a fault lasts.
		kgo.ProduceRequestTimeout(3 * time.Second), kgo.RequestTimeoutOverhead(3 * time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.MetadataMaxAge(10 * time.Second), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries+1, 10)) * 50 * time.Millisecond }),
	}
}

// must is for making clients, which fails only on options that contradict each other.
func must[T any](made T, err error) T {
	if err != nil {
		panic(err)
	}
	return made
}

// crash ends the client without a word to any broker.
func (c *client) crash() {
	c.wires.cut()
	// Close keeps trying to leave the group for a while, which a crashed process would not wait for.
	go c.CloseAllowingRebalance()
}

func (c *client) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	c.Flush(ctx)
	c.AllowRebalance()
	c.LeaveGroupContext(ctx)
	c.crash()
}

// wires are one client's connections.
type wires struct {
	intact context.Context
	cut    context.CancelFunc

	mutex    sync.Mutex
	requests map[kmsg.Key]int
}

func newWires() *wires {
	w := &wires{requests: map[kmsg.Key]int{}}
	w.intact, w.cut = context.WithCancel(context.Background())
	return w
}

func (w *wires) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if w.intact.Err() != nil {
		return nil, kgo.ErrClientClosed
	}
	connection, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(w.intact, func() { connection.Close() })
	}
	return connection, err
}

// OnBrokerWrite counts requests, since franz-go does not tell when it has repeated one.
func (w *wires) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.requests[kmsg.Key(key)]++
}

func (w *wires) sent(keys ...kmsg.Key) (count int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, key := range keys {
		count += w.requests[key]
	}
	return count
}
