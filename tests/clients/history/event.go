package main

import (
	"fmt"
	"time"
)

// An event is one line of a history. Lines are in the order of their times.
//
// An operation that changes something has two: one before its request leaves, and one with its outcome and the same
// ID. If the second is missing, the outcome is unknown. An observation has one, written after the answer came.
type event struct {
	Time  time.Duration `json:"ns"`
	Op    op            `json:"op"`
	State state         `json:"state,omitempty"`
	ID    id            `json:"id,omitempty"`
	// One life of one client. A restarted client has a new name.
	Client    string    `json:"client,omitempty"`
	Partition partition `json:"partition,omitzero"`
	Offset    int64     `json:"offset,omitempty"`
	Txn       id        `json:"txn,omitempty"`
	// The value that a send is a copy of.
	Source id     `json:"source,omitempty"`
	Group  string `json:"group,omitempty"`
	// Whether the reader is read_committed.
	Committed bool `json:"committed,omitempty"`
	// Whether this belongs to the last look at the healed cluster.
	Final   bool     `json:"final,omitempty"`
	Records []record `json:"records,omitempty"`
	// The request went out more than once, so a stray copy may take effect at any later time.
	Retried bool   `json:"retried,omitempty"`
	Error   string `json:"error,omitempty"`
	*Setup
}

type op string

// Operations.
const (
	opSend         op = "send"          // Its ID is the value. Done with an Offset.
	opCommit       op = "commit"        // Its ID is the transaction.
	opAbort        op = "abort"         // Likewise.
	opCommitOffset op = "commit-offset" // Group, Partition and Offset.
	opDelete       op = "delete"        // DeleteRecords below Offset.
)

// Observations.
const (
	opSetup       op = "setup"
	opPoll        op = "poll"         // The Records that one poll gave for one Partition.
	opSeek        op = "seek"         // The Client is to go on from Offset.
	opFence       op = "fence"        // A successor has taken the transactional id of the open Txn.
	opFetchOffset op = "fetch-offset" // The Group's Offset, or noOffset.
	opLogStart    op = "log-start"    // The Partition begins at Offset.
	opReadToEnd   op = "read-to-end"  // A final read has reached the end, which is Offset.
	opError       op = "error"        // A consumer was told an Error.
)

type state string

const (
	invoked state = "invoked"
	done    state = "done"
	failed  state = "failed" // It has not happened, and never will.
	unknown state = "unknown"
)

const noOffset = -1

// An id is unique in a history, and above zero.
type id int64

// corrupt stands for the value of a record whose bytes are not those of any value.
const corrupt id = 0

type record struct {
	Offset int64 `json:"o"`
	Value  id    `json:"v"`
}

type partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"index"`
}

func (p partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Setup is in the first line.
type Setup struct {
	WallMs      int64         `json:"wall"`
	Partitions  []partition   `json:"partitions"`
	Expiring    []string      `json:"expiring"`
	Retention   time.Duration `json:"retention_ns"`
	CopiedTopic string        `json:"copied_topic"`
	CopierGroup string        `json:"copier_group"`
}
