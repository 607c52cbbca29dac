package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// TopicOptions say whether a missing Kafka topic is created, and how. What is not given is the broker's default.
type TopicOptions struct {
	Create     bool
	Partitions int
	Replicas   int
	Configs    []string // NAME=VALUE
}

// model returns a request for a topic, without its name, or nil if none is to be created.
func (o TopicOptions) model(kafka bool) (*kmsg.CreateTopicsRequestTopic, error) {
	switch shaped := o.Partitions+o.Replicas+len(o.Configs) != 0; {
	case !kafka && (o.Create || shaped):
		return nil, fault.New(fault.Usage, "--create-topics and its flags are for Kafka").Hint("for NATS: nats stream add CDC --subjects 'cdc.>'")
	case !o.Create && shaped:
		return nil, fault.New(fault.Usage, "--partitions, --replicas and --topic-config are for the topics that publish creates").Hint("add --create-topics")
	case !o.Create:
		return nil, nil
	case o.Partitions > math.MaxInt32 || o.Replicas > math.MaxInt16:
		return nil, fault.New(fault.Usage, "--partitions or --replicas is more than Kafka can count")
	}
	const brokersDefault = -1
	model := &kmsg.CreateTopicsRequestTopic{
		NumPartitions: int32(cmp.Or(o.Partitions, brokersDefault)), ReplicationFactor: int16(cmp.Or(o.Replicas, brokersDefault)),
	}
	for _, config := range o.Configs {
		name, value, found := strings.Cut(config, "=")
		if !found {
			return nil, fault.New(fault.Usage, "--topic-config %q is not NAME=VALUE", config).Hint("--topic-config cleanup.policy=compact")
		}
		model.Configs = append(model.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: strings.TrimSpace(name), Value: new(strings.TrimSpace(value))})
	}
	return model, nil
}

var errNoTopic = errors.New("there is no such topic")

// prepareTopic learns what must be known of a message's topic, and returns its number of partitions.
// A topic that vanishes during a run took messages with it, so it is not made again.
func (b *kafkaBroker) prepareTopic(ctx context.Context, m message) (partitions int, err error) {
	learn := func() (err error) {
		if partitions, err = b.countPartitions(ctx, m); err != nil {
			return err
		}
		return b.limits.learn(ctx, b.client, m)
	}
	err = destination.Retry(ctx, b.patience, func() error {
		err := learn()
		if !errors.Is(err, errNoTopic) || b.newTopic == nil || b.limits.known(m.subject) {
			return err
		}
		if err := b.createTopic(ctx, m); err != nil {
			return err
		}
		// The controller answers before every broker has heard of the topic.
		for deadline := time.Now().Add(answerTimeout); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if err := learn(); !errors.Is(err, errNoTopic) && !fault.IsTransient(err) {
				return err
			}
		}
		return fault.Transient("%w", m.rejected(errors.New("the new topic is not ready")))
	})
	return partitions, err
}

// countPartitions never has the broker create the topic.
func (b *kafkaBroker) countPartitions(ctx context.Context, m message) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &m.subject}}
	metadata, err := request.RequestWith(ctx, b.client)
	if err != nil || len(metadata.Topics) != 1 {
		return 0, fault.Transient("%w", m.rejected(cmp.Or(err, error(kerr.UnknownServerError))))
	}
	switch err := kerr.ErrorForCode(metadata.Topics[0].ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return 0, m.rejected(errNoTopic).Hint("run publish with --create-topics, or: kafka-topics.sh --bootstrap-server HOST --create --topic %s", m.subject)
	case kerr.IsRetriable(err):
		return 0, fault.Transient("%w", m.rejected(err))
	case err != nil:
		return 0, m.rejected(err)
	}
	return len(metadata.Topics[0].Partitions), nil
}

// createTopic is content if another has just made the topic.
func (b *kafkaBroker) createTopic(ctx context.Context, m message) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{*b.newTopic}
	request.Topics[0].Topic = m.subject
	response, err := request.RequestWith(ctx, b.client)
	if err != nil || len(response.Topics) != 1 {
		return fault.Transient("%w", m.rejected(fmt.Errorf("creating the topic: %w", cmp.Or(err, error(kerr.UnknownServerError)))))
	}
	topic := response.Topics[0]
	err = kerr.ErrorForCode(topic.ErrorCode)
	if err == nil {
		console.Note(fmt.Sprintf("created topic %s (partitions: %d, replicas: %d)", m.subject, topic.NumPartitions, topic.ReplicationFactor))
	}
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	refused := m.rejected(fmt.Errorf("creating the topic: %w %s", err, *cmp.Or(topic.ErrorMessage, new(""))))
	if kerr.IsRetriable(err) {
		return fault.Transient("%w", refused)
	}
	return refused
}
