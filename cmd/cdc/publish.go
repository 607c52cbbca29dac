package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"cdc/internal/publish"
)

func publishCommand() *cli.Command {
	var opts publish.Options
	return &cli.Command{
		Name:  "publish",
		Usage: "send batches to NATS JetStream or Kafka",
		Description: `Reads batches on standard input, sends each event to the subject or topic of its
table, and prints a batch's receipt once the broker has acknowledged all of it.
A password or token may stand in CDC_BROKER_PASSWORD.

  cdc listen -c orders | cdc publish --to nats://localhost:4222 | cdc ack
  cdc listen -c orders | cdc publish --to kafka://k1:9092 --create-topics | cdc ack
  cdc listen -c shop | cdc publish --to kafka://k1:9092 --format debezium -o topic.prefix=shop | cdc ack`,
		Flags: []cli.Flag{
			destinationFlag("the broker's `URL`: nats://[user@]host:4222 or kafka://[user@]host:9092, with commas between hosts", &opts.To),
			&cli.StringFlag{
				Name: "subject", Aliases: []string{"topic"}, Value: publish.DefaultSubject, Destination: &opts.Subject,
				Usage: "name subjects or topics by `TEMPLATE`, with {capture}, {database}, {schema} and {table}",
			},
			choiceFlag("format", "send events as `FORMAT`: batch (the default: as a batch has them) or debezium, which reads the capture in --dir too", (*string)(&opts.Format), "batch", "debezium"),
			optionFlag(&opts.FormatOptions),
			dirFlag(&opts.Dir),
			switchFlag("tls", "connect with TLS; any --tls-… flag does so too", &opts.TLS.Required),
			&cli.StringFlag{Name: "tls-ca", Usage: "trust the authorities in `FILE` instead of the system's", TakesFile: true, Destination: &opts.TLS.CA},
			&cli.StringFlag{Name: "tls-cert", Usage: "show the client certificate in `FILE`", TakesFile: true, Destination: &opts.TLS.Cert},
			&cli.StringFlag{Name: "tls-key", Usage: "the certificate's key is in `FILE`", TakesFile: true, Destination: &opts.TLS.Key},
			&cli.StringFlag{Name: "creds", Usage: "NATS: log in with the JWT and seed in `FILE`", TakesFile: true, Destination: &opts.Credentials},
			&cli.StringFlag{Name: "nkey", Usage: "NATS: log in with the seed in `FILE`", TakesFile: true, Destination: &opts.NKey},
			choiceFlag("sasl", "Kafka: log in by `MECHANISM`: plain (the default with a user), scram-sha-256 or scram-sha-512", &opts.SASL, "plain", "scram-sha-256", "scram-sha-512"),
			choiceFlag("compression", "Kafka: compress with `CODEC`: snappy (the default), gzip, lz4, zstd or none", &opts.Compression, "snappy", "gzip", "lz4", "zstd", "none"),
			maxMessageFlag(&opts.MaxMessage),
			switchFlag("create-topics", "Kafka: create the topics that are missing", &opts.Topics.Create),
			newTopicFlag("partitions", &opts.Topics.Partitions),
			newTopicFlag("replicas", &opts.Topics.Replicas),
			&cli.StringSliceFlag{Name: "topic-config", Usage: "Kafka: give new topics the setting `NAME=VALUE`; repeat for more"},
			&cli.StringSliceFlag{Name: "outbox", Usage: "send each new row of `TABLE` as the message it holds, like Debezium's outbox router, whose options -o takes; repeat for more"},
			&cli.StringSliceFlag{Name: "not-outbox", Usage: "with --outbox, send `TABLE` like any other, though it has an outbox's columns"},
			retryForFlag(&opts.RetryFor),
			maxLineFlag(&opts.MaxLine),
		},
		Action: func(c *cli.Context) error {
			opts.Topics.Configs = c.StringSlice("topic-config")
			opts.Outboxes, opts.NotOutboxes = withoutEmpty(c.StringSlice("outbox")), c.StringSlice("not-outbox")
			return publish.Run(c.Context, os.Stdin, os.Stdout, opts)
		},
	}
}

func maxMessageFlag(target *int64) cli.Flag {
	flag := sizeFlag("max-message", "Kafka: the topics take messages of up to `SIZE`", target)
	flag.DefaultText = "each topic's max.message.bytes"
	return flag
}

func newTopicFlag(name string, target *int) cli.Flag {
	flag := countFlag(name, "Kafka: give new topics `N` "+name, target, 1)
	flag.DefaultText = "the broker's"
	return flag
}
