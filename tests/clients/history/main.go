// Command history is the client side of the fault harness. "run" works a cluster with many clients, and writes down
// what each asked and was told. "check" looks in that history for anything that Kafka's promises rule out.
//
// The two halves share only the format in event.go. Read that first, then run.go or check.go.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"
)

const usage = `usage: history run --bootstrap A,B --out FILE --kept T1,T2 [--expiring T3 --retention 20s] [options]
       history check [--json] FILE`

var errAnomalies = errors.New("the history has anomalies")

func main() {
	err := errors.New(usage)
	if len(os.Args) > 1 && os.Args[1] == "run" {
		err = runCommand(os.Args[2:])
	} else if len(os.Args) > 1 && os.Args[1] == "check" {
		err = checkCommand(os.Args[2:])
	}
	if errors.Is(err, errAnomalies) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func runCommand(arguments []string) error {
	var o options
	flags := flag.NewFlagSet("run", flag.ExitOnError)
	list := func(name, help string, into *[]string) {
		flags.Func(name, help, func(text string) error { *into = strings.Split(text, ","); return nil })
	}
	list("bootstrap", "brokers, as host:port,host:port", &o.bootstrap)
	list("kept", "two or more empty topics that keep everything; the first is copied to the last", &o.kept)
	list("expiring", "empty topics with retention by time, from which records are also deleted", &o.expiring)
	flags.DurationVar(&o.retention, "retention", 0, "the retention.ms of the expiring topics")
	flags.StringVar(&o.out, "out", "", "the file for the history")
	flags.Uint64Var(&o.seed, "seed", 1, "seeds the clients' choices; the copiers use KIP-848 if it is even")
	flags.IntVar(&o.rate, "rate", 400, "records a second, not counting copies")
	flags.DurationVar(&o.limit, "limit", 45*time.Minute, "stop after this long, if no signal has come")
	flags.DurationVar(&o.settle, "settle", 3*time.Minute, "the time allowed for the final read")
	flags.BoolVar(&o.watchStdin, "watch-stdin", false, "stop also when the standard input closes")
	flags.Parse(arguments)
	switch {
	case len(o.bootstrap) == 0 || o.out == "" || len(o.kept) < 2 || flags.NArg() > 0:
		return errors.New(usage)
	case len(o.expiring) > 0 && o.retention <= 0:
		return errors.New("--expiring needs --retention, to tell expiry from loss")
	case o.rate <= 0:
		return errors.New("--rate must be above zero")
	}
	return run(o)
}

func checkCommand(arguments []string) error {
	flags := flag.NewFlagSet("check", flag.ExitOnError)
	asJSON := flags.Bool("json", false, "print the report as JSON")
	flags.Parse(arguments)
	if flags.NArg() != 1 {
		return errors.New(usage)
	}
	file, err := os.Open(flags.Arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	h, err := load(file)
	if err != nil {
		return fmt.Errorf("cannot read the history in %s: %w", file.Name(), err)
	}
	r := check(h)
	if *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(r)
	} else {
		r.print(os.Stdout)
	}
	if err == nil && !r.Valid {
		return errAnomalies
	}
	return err
}
