package publish

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/console"
	"cdc/internal/fault"
)

const (
	limitSetting = "max.message.bytes"
	// defaultMessageLimit is Kafka's own.
	defaultMessageLimit = 1048588
	// recordOverhead is more than the framing of a record batch with one record.
	recordOverhead = 128
	// minMessageLimit is the least that the client works with.
	minMessageLimit = 512
	// maxMessageLimit leaves room in the 100 MiB that a broker takes in one request.
	maxMessageLimit = 96 << 20

	tellLimitHint = "grant this user DescribeConfigs on the topic, or give its " + limitSetting + " as --max-message SIZE"
)

// messageLimits knows how much each topic takes at once. Kafka applies the limit to a whole
// record batch, so with a limit that is too high it refuses even small events.
type messageLimits struct {
	given    int64    // by --max-message
	byTopic  sync.Map // of messageLimit; the client's goroutines read it too
	warnings console.Warnings
}

type messageLimit struct {
	bytes   int
	guessed bool
}

func (l *messageLimits) known(topic string) bool {
	_, known := l.byTopic.Load(topic)
	return known
}

func (l *messageLimits) of(topic string) messageLimit {
	if limit, known := l.byTopic.Load(topic); known {
		return limit.(messageLimit)
	}
	return messageLimit{defaultMessageLimit, true}
}

func (l *messageLimits) batchBytes(topic string) int32 { return int32(l.of(topic).bytes) }

// learn settles the limit of a message's topic. The client keeps the first limit that it hears, so a later one would be of no use.
func (l *messageLimits) learn(ctx context.Context, client *kgo.Client, m message) error {
	if l.known(m.subject) {
		return nil
	}
	if l.given != 0 {
		l.byTopic.Store(m.subject, messageLimit{bytes: int(l.given)})
		return nil
	}
	bytes, err := readLimit(ctx, client, m.subject)
	if fault.IsTransient(err) {
		return fault.Transient("%w", m.rejected(err))
	}
	if err != nil {
		l.warnings.OnceAbout(limitSetting, fmt.Sprintf("cannot read %s of %s, so Kafka's default of %d bytes is assumed: %v",
			limitSetting, m.subject, defaultMessageLimit, err), tellLimitHint)
		bytes = defaultMessageLimit
	}
	l.byTopic.Store(m.subject, messageLimit{min(bytes, maxMessageLimit), err != nil})
	return nil
}

func readLimit(ctx context.Context, client *kgo.Client, topic string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{limitSetting},
	}}
	// Some services that speak Kafka's protocol lack this request, so only a broker that is too slow is asked again.
	response, err := request.RequestWith(ctx, client)
	if errors.Is(err, context.DeadlineExceeded) {
		return 0, fault.Transient("%w", err)
	}
	if err != nil {
		return 0, err
	}
	for _, resource := range response.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
			return 0, fault.Transient("%w", err)
		} else if err != nil {
			return 0, err
		}
		for _, config := range resource.Configs {
			if config.Name == limitSetting && config.Value != nil {
				return strconv.Atoi(*config.Value)
			}
		}
	}
	return 0, errors.New("the broker does not tell it")
}

// check refuses a message that is too large for its topic.
func (l *messageLimits) check(m message) error {
	size := m.size() + recordOverhead
	limit := l.of(m.subject)
	if size <= limit.bytes {
		return nil
	}
	raise := fmt.Sprintf("kafka-configs.sh --bootstrap-server HOST --alter --topic %s --add-config %s=%d", m.subject, limitSetting, 2*size)
	switch {
	case limit.guessed:
		return m.rejected(fmt.Errorf("its %d bytes are over the %d that are assumed to be the topic's limit", size, limit.bytes)).Hint(tellLimitHint)
	case l.given != 0:
		return m.rejected(fmt.Errorf("its %d bytes are over --max-message", size)).Hint("raise --max-message, and if need be the topic's limit: %s", raise)
	}
	return m.rejected(fmt.Errorf("its %d bytes are over the topic's limit of %d", size, limit.bytes)).Hint("%s", raise)
}

// overestimated explains why the broker found a record batch too large that check had passed.
func (l *messageLimits) overestimated(m message, answer error) error {
	limit := l.of(m.subject)
	refused := m.rejected(fmt.Errorf("the topic takes less than %d bytes at once: %w", limit.bytes, answer))
	if limit.guessed || l.given != 0 {
		return refused.Hint(tellLimitHint)
	}
	return refused.Hint("its limit has been lowered: run the pipeline again")
}
