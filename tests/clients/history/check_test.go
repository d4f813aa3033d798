package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
)

const steps = 1000

func (m *model) history(t testing.TB) *history {
	h := newHistory(*m.events[0].Setup)
	for _, e := range m.events[1:] {
		if err := h.add(e); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

func (m *model) file() *bytes.Buffer {
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	for _, e := range m.events {
		encoder.Encode(e)
	}
	return &file
}

func text(r *report) string {
	var out strings.Builder
	r.print(&out)
	return out.String()
}

func TestCleanHistoriesPass(t *testing.T) {
	for seed := range uint64(100) {
		if r := check(generate(seed, steps).history(t)); !r.Valid {
			t.Fatalf("seed %d:\n%s", seed, text(r))
		}
	}
}

func TestEachPlantedFaultIsFoundByName(t *testing.T) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			for seed := range uint64(10) {
				m := generate(seed, steps)
				p.spoil(m)
				if r := check(m.history(t)); r.Valid || r.Anomalies[p.want] == nil {
					t.Fatalf("seed %d: want %s, found %v", seed, p.want, slices.Sorted(maps.Keys(r.Anomalies)))
				}
			}
		})
	}
}

func TestTheFileLosesNothing(t *testing.T) {
	m := generate(1, steps)
	h, err := load(m.file())
	if err != nil {
		t.Fatal(err)
	}
	if got, want := text(check(h)), text(check(m.history(t))); got != want {
		t.Fatalf("from the file:\n%s\nfrom memory:\n%s", got, want)
	}
}

func TestBrokenFilesAreRefused(t *testing.T) {
	whole := generate(1, 10).file().String()
	for name, file := range map[string]string{
		"empty":             "",
		"no setup":          whole[strings.Index(whole, "\n")+1:],
		"cut short":         whole[:len(whole)-5],
		"unknown operation": whole + `{"op":"other","partition":{"topic":"in"}}`,
		"unknown partition": whole + `{"op":"poll","partition":{"topic":"other"}}`,
		"never invoked":     whole + `{"op":"send","state":"done","id":999,"partition":{"topic":"in"}}`,
	} {
		if _, err := load(strings.NewReader(file)); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestAnyChangeToARecordShows(t *testing.T) {
	for value := id(1); value < 2000; value++ {
		r := newRecord(value, input)
		if valueOf(r) != value {
			t.Fatalf("value %d is read as %d", value, valueOf(r))
		}
		if size := len(r.Value); size > 0 {
			r.Value[int(value)%size] ^= 1
			flipped := valueOf(r)
			r.Value = newRecord(value, input).Value[:size-1]
			if flipped != corrupt || valueOf(r) != corrupt {
				t.Fatalf("damage to value %d does not show", value)
			}
		}
	}
}

// BenchmarkCheck reads and checks about three million lines.
func BenchmarkCheck(b *testing.B) {
	file := generate(1, 1_000_000).file().Bytes()
	for b.Loop() {
		h, err := load(bytes.NewReader(file))
		if err != nil || !check(h).Valid {
			b.Fatal("the history is not clean", err)
		}
	}
	b.ReportMetric(float64(bytes.Count(file, []byte("\n"))), "lines")
}
