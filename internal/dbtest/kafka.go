package dbtest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka is a throwaway cluster of real brokers, each of them also a KRaft controller.
type Kafka struct {
	// Nodes are in the order of their ids, from 0.
	Nodes []*KafkaNode
}

// KafkaNode is one process of a cluster.
type KafkaNode struct {
	server
	controllerPort int
	java           []string
}

// KafkaPartitions is the number that a topic has by default.
const KafkaPartitions = 6

// A dead broker is noticed after a session's timeout, and leads again after a check; both are minutes by default.
const kafkaSettings = `process.roles=broker,controller
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
auto.create.topics.enable=false
default.replication.factor=3
min.insync.replicas=2
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=1000
leader.imbalance.check.interval.seconds=5
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16777216
`

// StartKafka starts three nodes, and waits until each knows the others. The flags are the JVM's.
func StartKafka(flags ...string) (_ *Kafka, err error) {
	java, javaErr := Java()
	jars, jarsErr := Jars("kafka")
	if err := errors.Join(javaErr, jarsErr); err != nil {
		return nil, err
	}
	k := &Kafka{}
	defer func() {
		if err != nil {
			k.Close()
		}
	}()
	var voters []string
	for id := range 3 {
		node := &KafkaNode{java: append([]string{java, "-Xmx1g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars}, flags...)}
		k.Nodes = append(k.Nodes, node)
		if err := node.prepare(); err != nil {
			return nil, err
		}
		if node.controllerPort, err = FreePort(); err != nil {
			return nil, err
		}
		voters = append(voters, fmt.Sprintf("%d@127.0.0.1:%d", id, node.controllerPort))
	}
	// No node is ready before a majority runs, so they start together.
	started := make(chan error)
	for id, node := range k.Nodes {
		go func() { started <- node.create(id, strings.Join(voters, ",")) }()
	}
	for range k.Nodes {
		err = errors.Join(err, <-started)
	}
	return k, err
}

func (n *KafkaNode) settingsPath() string { return filepath.Join(n.Dir, "server.properties") }

func (n *KafkaNode) arguments(class ...string) []string {
	return append(append([]string{"-Djava.io.tmpdir=" + n.Dir}, n.java[1:]...), class...)
}

func (n *KafkaNode) create(id int, voters string) error {
	settings := fmt.Appendf([]byte(kafkaSettings), "num.partitions=%d\nnode.id=%d\ncontroller.quorum.voters=%s\nlog.dirs=%s\nlisteners=PLAINTEXT://%s,CONTROLLER://127.0.0.1:%d\n",
		KafkaPartitions, id, voters, n.DataDir(), n.Addr(), n.controllerPort)
	if err := n.writeFile(n.settingsPath(), settings); err != nil {
		return err
	}
	if err := n.run(n.java[0], n.arguments("kafka.tools.StorageTool", "format", "--cluster-id", "cdc-tests", "--config", n.settingsPath())...); err != nil {
		return err
	}
	return n.Start()
}

// Start starts a stopped node, and waits until it knows all three brokers.
func (n *KafkaNode) Start() error {
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr()))
	if err != nil {
		return err
	}
	defer client.Close()
	return n.launch(n.command(n.java[0], n.arguments("kafka.Kafka", n.settingsPath())...), func(ctx context.Context) error {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
		if err == nil && len(metadata.Brokers) < 3 {
			return errors.New("a broker is missing")
		}
		return err
	})
}

// Crash kills the node.
func (n *KafkaNode) Crash() error { return n.halt(syscall.SIGKILL) }

// Brokers lists the nodes' addresses, with commas between them.
func (k *Kafka) Brokers() string {
	var addresses []string
	for _, node := range k.Nodes {
		addresses = append(addresses, node.Addr())
	}
	return strings.Join(addresses, ",")
}

// Close ends the nodes and removes their files.
func (k *Kafka) Close() {
	for _, node := range k.Nodes {
		node.remove(syscall.SIGKILL)
	}
}
