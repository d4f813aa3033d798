package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A recorder writes the history for all clients, and keeps the counts that show progress.
type recorder struct {
	lastID atomic.Int64

	mutex    sync.Mutex
	start    time.Time
	file     *os.File
	buffer   *bufio.Writer // Keeps its first error for close.
	encoder  *json.Encoder
	progress progress
	ends     map[partition]int64
	groups   map[string]bool
}

type progress struct {
	Seconds      int            `json:"seconds"`
	Acked        map[string]int `json:"acked"`
	Read         map[string]int `json:"read"`
	Transactions int            `json:"transactions"`
	Copies       int            `json:"copies"`
	Commits      int            `json:"commits"`
}

func newRecorder(path string, setup Setup) (*recorder, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	r := &recorder{start: time.Now(), file: file, buffer: bufio.NewWriterSize(file, 1<<16)}
	r.ends, r.groups = map[partition]int64{}, map[string]bool{}
	r.encoder = json.NewEncoder(r.buffer)
	r.progress = progress{Acked: map[string]int{}, Read: map[string]int{}}
	for _, p := range setup.Partitions {
		r.progress.Acked[p.String()], r.progress.Read[p.String()] = 0, 0
	}
	setup.WallMs = r.start.UnixMilli()
	r.note(event{Op: opSetup, Setup: &setup})
	return r, nil
}

func (r *recorder) newID() id { return id(r.lastID.Add(1)) }

// invoke returns the event, for complete.
func (r *recorder) invoke(e event) event {
	if e.ID == 0 {
		e.ID = r.newID()
	}
	e.State = invoked
	r.note(e)
	return e
}

// complete takes an error as an unknown outcome, unless it is one of those that the caller knows to be definite.
func (r *recorder) complete(e event, err error, definite ...error) {
	e.State = done
	if err != nil {
		e.State, e.Error = unknown, err.Error()
	}
	for _, refusal := range definite {
		if errors.Is(err, refusal) {
			e.State = failed
		}
	}
	r.note(e)
}

func (r *recorder) note(e event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	e.Time = time.Since(r.start)
	r.encoder.Encode(e)
	switch {
	case e.Op == opPoll:
		r.progress.Read[e.Partition.String()] += len(e.Records)
	case e.Op == opSend && e.State == done:
		r.progress.Acked[e.Partition.String()]++
		r.ends[e.Partition] = max(r.ends[e.Partition], e.Offset+1)
		if e.Source != 0 {
			r.progress.Copies++
		}
	case e.Op == opCommit && e.State == done:
		r.progress.Transactions++
	case e.Op == opCommitOffset && e.State == done:
		r.progress.Commits++
		r.groups[e.Group] = true
	}
}

// end is the offset after the highest that was acknowledged.
func (r *recorder) end(p partition) int64 {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.ends[p]
}

func (r *recorder) groupsWithCommits() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Sorted(maps.Keys(r.groups))
}

func (r *recorder) printProgress(out io.Writer) {
	r.mutex.Lock()
	r.buffer.Flush()
	r.progress.Seconds = int(time.Since(r.start).Seconds())
	line, _ := json.Marshal(r.progress)
	r.mutex.Unlock()
	out.Write(append(line, '\n'))
}

func (r *recorder) close() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return errors.Join(r.buffer.Flush(), r.file.Close())
}
