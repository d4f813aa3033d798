// Logs in with franz-go, writes one record, and reads it back in a group. It prints "ok", or the error that it got.
package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var (
	bootstrap = flag.String("bootstrap", "", "host:port")
	topic     = flag.String("topic", "", "a topic that exists")
	authority = flag.String("authority", "", "the PEM file to trust; without it there is no TLS")
	identity  = flag.String("identity", "", "a PEM file with our key and certificate")
	mechanism = flag.String("mechanism", "", "without it there is no SASL")
	user      = flag.String("user", "", "for PLAIN and SCRAM")
	secret    = flag.String("secret", "", "the password or the token")
)

func main() {
	flag.Parse()
	if err := roundTrip(); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("ok")
}

func roundTrip() error {
	options, err := security()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Second)
	defer cancel()
	value := rand.Text()
	if err := produce(ctx, options, value); err != nil {
		return err
	}
	return consume(ctx, options, value)
}

func security() ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.SeedBrokers(*bootstrap), kgo.MetadataMinAge(100 * time.Millisecond)}
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: *user, Pass: *secret}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: *user, Pass: *secret}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: *user, Pass: *secret}.AsSha512Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: *secret}.AsMechanism(),
	}
	if *mechanism != "" {
		options = append(options, kgo.SASL(mechanisms[*mechanism]))
	}
	if *authority == "" {
		return options, nil
	}
	config, err := tlsConfig()
	return append(options, kgo.DialTLSConfig(config)), err
}

func tlsConfig() (*tls.Config, error) {
	trusted, err := os.ReadFile(*authority)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(trusted)
	if err != nil || *identity == "" {
		return config, err
	}
	pair, err := tls.LoadX509KeyPair(*identity, *identity)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

func produce(ctx context.Context, options []kgo.Opt, value string) error {
	client, err := kgo.NewClient(append(options, kgo.DefaultProduceTopic(*topic))...)
	if err != nil {
		return err
	}
	defer client.Close()
	// A produce would retry a refused login until its time is up.
	if err := client.Ping(ctx); err != nil {
		return err
	}
	return client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr()
}

func consume(ctx context.Context, options []kgo.Opt, value string) error {
	group := []kgo.Opt{kgo.ConsumerGroup("group-" + value), kgo.ConsumeTopics(*topic), kgo.FetchMaxWait(100 * time.Millisecond)}
	client, err := kgo.NewClient(append(options, group...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if string(record.Value) == value {
				return client.CommitRecords(ctx, record)
			}
		}
	}
}
