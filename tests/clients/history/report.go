package main

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
)

type anomaly string

// docs/faults.md says what each means.
const (
	lostWrite       anomaly = "lost-write"
	unseenWrite     anomaly = "unseen-write"
	duplicate       anomaly = "duplicate"
	offsetConflict  anomaly = "offset-conflict"
	abortedRead     anomaly = "aborted-read"
	earlyRead       anomaly = "early-read"
	phantomValue    anomaly = "phantom-value"
	corruptValue    anomaly = "corrupt-value"
	pollSkips       anomaly = "poll-skips"
	pollGoesBack    anomaly = "poll-goes-back"
	sendGoesBack    anomaly = "send-goes-back"
	tornTransaction anomaly = "torn-transaction"
	zombieCommit    anomaly = "zombie-commit"
	removedEarly    anomaly = "removed-early"
	lostOffset      anomaly = "lost-offset"
	phantomOffset   anomaly = "phantom-offset"
	copiedTwice     anomaly = "copied-twice"
	copyMissing     anomaly = "copy-missing"
	copyAhead       anomaly = "copy-ahead"
	tooLittle       anomaly = "too-little"
)

const examplesKept = 5

type report struct {
	Valid     bool                 `json:"valid"`
	Counts    map[string]int       `json:"counts"`
	Errors    map[string]int       `json:"errors"` // What clients were told. None is an anomaly by itself.
	Anomalies map[anomaly]*finding `json:"anomalies"`
}

type finding struct {
	Count    int      `json:"count"`
	Examples []string `json:"examples"`
}

func (r *report) flag(kind anomaly, format string, arguments ...any) {
	if r.Anomalies[kind] == nil {
		r.Anomalies[kind] = &finding{}
	}
	f := r.Anomalies[kind]
	if f.Count++; f.Count <= examplesKept {
		f.Examples = append(f.Examples, fmt.Sprintf(format, arguments...))
	}
	r.Valid = false
}

func (r *report) print(out io.Writer) {
	for _, counts := range []map[string]int{r.Counts, r.Errors} {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(out, "%9d  %s\n", counts[name], name)
		}
		fmt.Fprintln(out)
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Anomalies)) {
		fmt.Fprintf(out, "%s: %d\n", kind, r.Anomalies[kind].Count)
		for _, example := range r.Anomalies[kind].Examples {
			fmt.Fprintf(out, "    %s\n", example)
		}
	}
	if r.Valid {
		fmt.Fprintln(out, "no anomalies")
	}
}

var (
	errorCode = regexp.MustCompile(`[A-Z]+(_[A-Z]+)+`)
	numbers   = regexp.MustCompile(`[0-9][0-9.:]*`)
)

// errorKind drops what differs between two errors of one kind, such as ports.
func errorKind(text string) string {
	if code := errorCode.FindString(text); code != "" {
		return code
	}
	return numbers.ReplaceAllString(text, "N")
}
