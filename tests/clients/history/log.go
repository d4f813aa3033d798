package main

import (
	"maps"
	"slices"
	"sort"
	"time"
)

// Brokers expire records by the wall clock, and a history's times are monotonic.
const clockSlack = time.Second

// A log is what the clients together know of one partition. It has holes, where markers are and sends that nobody
// heard of again.
type log struct {
	partition
	expiring     bool
	retention    time.Duration
	highestAcked int64
	at           map[int64]*send
	offsets      []int64 // The keys of at, once sealed.
	// The deletions asked for and the log starts seen. Both rise in time and in offset.
	deletions, starts []mark
	// Where each final read ended, if it did.
	ends byIsolation[*mark]
}

type mark struct {
	time   time.Duration
	offset int64
}

func newLog(p partition, expiring bool, retention time.Duration) *log {
	return &log{partition: p, expiring: expiring, retention: retention, highestAcked: noOffset, at: map[int64]*send{}}
}

func appendRising(marks []mark, m mark) []mark {
	if len(marks) > 0 && marks[len(marks)-1].offset >= m.offset {
		return marks
	}
	return append(marks, m)
}

// reached is the highest offset that the marks had by that time.
func reached(marks []mark, by time.Duration) int64 {
	count := sort.Search(len(marks), func(index int) bool { return marks[index].time > by })
	if count == 0 {
		return 0
	}
	return marks[count-1].offset
}

func (l *log) seal() { l.offsets = slices.Sorted(maps.Keys(l.at)) }

// between gives the known offsets from the first up to, but without, the second.
func (l *log) between(from, to int64) []int64 {
	low, _ := slices.BinarySearch(l.offsets, from)
	high, _ := slices.BinarySearch(l.offsets, to)
	return l.offsets[low:max(low, high)]
}

// mayBeGone says whether retention or DeleteRecords had the right to remove the record by that time.
func (l *log) mayBeGone(s *send, by time.Duration) bool {
	return l.expiring && (by+clockSlack > s.invoked+l.retention || s.offset < reached(l.deletions, by))
}
