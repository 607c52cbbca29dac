// Command bench measures cdc beside its peers, on throwaway servers, and prints Markdown tables.
//
//	go run ./scripts/bench [-scale F] [-runs N] [-released] [NAME...]
//
// Without names it runs the default benchmarks; -help lists them all. Every run's
// rows are counted, and a wrong count fails the benchmark. A missed target does not.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

type benchmark struct {
	name, title string
	run         func(*bench)
}

var defaults = []benchmark{
	{"bulk", "listen: a backlog of large transactions", (*bench).listenBulk},
	{"small", "listen: a backlog of one-row transactions", (*bench).listenSmall},
	{"large", "listen: one huge transaction", (*bench).listenLarge},
	{"wal2json", "listen --format wal2json, beside the plugin", (*bench).asWal2json},
	{"snapshot", "listen: the first copy", (*bench).snapshot},
	{"latency", "listen: from commit to standard output", (*bench).latency},
	{"startup", "listen, ack and read: short runs", (*bench).startup},
	{"poll", "poll: PostgreSQL", (*bench).pollPostgres},
	{"poll-sqlite", "poll: SQLite", (*bench).pollSQLite},
	{"poll-mariadb", "poll: MariaDB", (*bench).pollMariaDB},
	{"mask", "listen and poll with one hashed column", (*bench).masks},
	{"poll-many", "poll: a hundred idle tables", (*bench).pollMany},
	{"reread", "poll: rows read for each row delivered", (*bench).reread},
	{"watch", "watch: from start to ready", (*bench).watch},
	{"peek", "peek", (*bench).peek},
	{"inspect", "inspect and status", (*bench).inspect},
	{"apply", "listen | apply | ack", (*bench).apply},
	{"sync", "sync: the first copy", (*bench).syncFirstCopy},
	{"loaders", "sync and apply: SQLite and MySQL as destinations", (*bench).loaders},
	{"jobs", "listen --snapshot --jobs 4", (*bench).jobs},
	{"sync-backlog", "sync: a backlog of inserts", (*bench).syncBacklog},
	{"catalog", "listen: the looks at the catalog", (*bench).catalogLooks},
	{"verify", "verify", (*bench).verify},
	{"binlog", "listen: MySQL and MariaDB", (*bench).binlog},
	{"publish", "listen | publish | ack", (*bench).publish},
	{"export", "listen | export | ack", (*bench).export},
}

var onRequest = []benchmark{
	{"tenfold", "listen and poll at ten times the rows", (*bench).tenfold},
	{"publish-kafka", "listen | publish | ack into real Kafka", (*bench).publishKafka},
	{"debezium", "listen --format debezium, beside Debezium", (*bench).asDebezium},
	{"debezium-snapshot", "the first copy, beside Debezium", (*bench).debeziumSnapshot},
	{"debezium-latency", "from insert to output, beside Debezium", (*bench).debeziumLatency},
	{"soak", "listen | ack for 30 minutes at 1,000 transactions a second", (*bench).soak},
	{"verify-tenfold", "verify at ten times the rows", (*bench).verifyTenfold},
	{"verify-soak", "verify, again and again, for an hour of mixed writes", (*bench).verifySoak},
	{"big-value", "limits: a 100 MB value", (*bench).bigValue},
	{"columns", "limits: 1,600 columns", (*bench).manyColumns},
	{"tables", "limits: 5,000 tables", (*bench).manyTables},
	{"pending", "limits: 10 GiB pending", (*bench).hugeBacklog},
	{"log", "log: searching 10 GiB of retained changes", (*bench).log},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	b := &bench{}
	flag.Float64Var(&b.scale, "scale", 1, "multiply the sizes and durations by this; the targets are meant for 1")
	flag.IntVar(&b.runs, "runs", 1, "time each long command this often and take the median")
	flag.StringVar(&b.binary, "cdc", "", "measure this binary instead of building one")
	released := flag.Bool("released", false, "run the benchmarks that have the released binary take turns with this one")
	flag.Usage = usage
	flag.Parse()
	chosen, err := choose(flag.Args(), *released)
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if err := b.runAll(chosen); err != nil {
		log.Fatal(err)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: go run ./scripts/bench [flags] [NAME...]")
	flag.PrintDefaults()
	list := func(heading string, benchmarks []benchmark) {
		fmt.Fprintln(os.Stderr, heading)
		for _, entry := range benchmarks {
			fmt.Fprintf(os.Stderr, "  %-16s %s\n", entry.name, entry.title)
		}
	}
	list("run by default:", defaults)
	list("run only when named:", onRequest)
	list("run when named, or with -released:", besideRelease)
}

func choose(names []string, released bool) (chosen []benchmark, err error) {
	if released {
		chosen = slices.Clone(besideRelease)
	} else if len(names) == 0 {
		return defaults, nil
	}
	all := slices.Concat(defaults, onRequest, besideRelease)
	for _, name := range names {
		i := slices.IndexFunc(all, func(entry benchmark) bool { return entry.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no benchmark is named %q; -help lists them, and flags go first", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func (b *bench) runAll(chosen []benchmark) error {
	defer b.close()
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		b.close() // the servers' files run to gigabytes
		os.Exit(130)
	}()

	if err := b.attempt((*bench).setUp); err != nil {
		return err
	}
	var failures []error
	for _, entry := range chosen {
		printHeading(entry.title)
		if err := b.attempt(entry.run); err != nil {
			fmt.Println("| **failed** | | | | | |")
			failures = append(failures, fmt.Errorf("%s: %w", entry.name, err))
		}
	}
	return errors.Join(failures...)
}

// abort carries an error from check up to attempt, as t.Fatal ends one test and no other.
type abort struct{ error }

func (b *bench) attempt(run func(*bench)) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case abort:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	run(b)
	return nil
}

func check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }
