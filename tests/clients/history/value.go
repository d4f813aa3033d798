package main

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// newRecord makes every byte from the value, so that a reader can make them again and compare.
func newRecord(value id, to partition) *kgo.Record {
	return &kgo.Record{Topic: to.Topic, Partition: to.Index, Key: strconv.AppendInt(nil, int64(value), 10), Value: padding(value)}
}

func valueOf(r *kgo.Record) id {
	value, err := strconv.ParseInt(string(r.Key), 10, 64)
	if err != nil || !bytes.Equal(r.Value, padding(id(value))) {
		return corrupt
	}
	return id(value)
}

// padding is mostly small, and now and then several disk blocks long. It compresses to about half.
func padding(value id) []byte {
	random := rand.NewPCG(uint64(value), 0)
	limit := uint64(200)
	if kind := random.Uint64() % 1000; kind == 0 {
		limit = 64 << 10
	} else if kind < 30 {
		limit = 4 << 10
	}
	size := int(random.Uint64() % limit)
	text := make([]byte, 0, size+16)
	for len(text) < size {
		text = binary.BigEndian.AppendUint64(text, random.Uint64())
		text = binary.BigEndian.AppendUint64(text, uint64(value))
	}
	return text[:size]
}
