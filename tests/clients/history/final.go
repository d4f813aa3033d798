package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readFinally takes the last look at the cluster, once every client has stopped.
func readFinally(ctx context.Context, c *cluster, history *recorder) error {
	// A transaction that hangs holds up only the first of these, and the second then shows what lies behind it.
	uncommitted := make(chan error)
	go func() { uncommitted <- readToEnd(ctx, c, history, "final-uncommitted", false) }()
	err := readToEnd(ctx, c, history, "final-committed", true)
	return errors.Join(err, <-uncommitted, fetchAllOffsets(ctx, c, history))
}

// readToEnd waits out the transactions that crashed clients left open, since it goes by the high watermark.
func readToEnd(ctx context.Context, c *cluster, history *recorder, name string, committed bool) error {
	// A log may end with a marker, and only seeing that tells that the end is reached.
	reader := c.assigned(name, committed, kgo.KeepControlRecords())
	defer reader.crash()
	ends, positions := map[partition]int64{}, map[partition]int64{}
	for _, p := range c.partitions {
		end, err := insist(ctx, func() (int64, error) { return reader.listOffset(ctx, p, logEnd) })
		if err != nil {
			return fmt.Errorf("%s cannot find the end of %v: %w", name, p, err)
		}
		ends[p] = end
		reader.seek(history, name, p, 0)
	}
	for len(ends) > 0 && ctx.Err() == nil {
		fetches := reader.pollBriefly(ctx)
		notePoll(history, event{Client: name, Committed: committed, Final: true}, fetches)
		fetches.EachRecord(func(r *kgo.Record) { positions[partition{r.Topic, r.Partition}] = r.Offset + 1 })
		for p, end := range ends {
			// Retention may have taken the rest.
			if start, err := reader.listOffset(ctx, p, logStart); err == nil && max(start, positions[p]) >= end {
				history.note(event{Op: opLogStart, Partition: p, Offset: start})
				history.note(event{Op: opReadToEnd, Partition: p, Offset: end, Committed: committed})
				delete(ends, p)
			}
		}
	}
	var err error
	for p, end := range ends {
		err = errors.Join(err, fmt.Errorf("%s is stuck in %v at offset %d of %d", name, p, positions[p], end))
	}
	return err
}

func fetchAllOffsets(ctx context.Context, c *cluster, history *recorder) error {
	asker := c.connect("final-offsets")
	defer asker.crash()
	for _, group := range append(history.groupsWithCommits(), copierGroup) {
		offsets, err := insist(ctx, func() (map[partition]int64, error) { return c.fetchOffsets(ctx, asker, group) })
		if err != nil {
			return fmt.Errorf("cannot fetch the offsets of %s: %w", group, err)
		}
		for p, offset := range offsets {
			history.note(event{Op: opFetchOffset, Group: group, Partition: p, Offset: offset, Final: true})
		}
	}
	return nil
}
