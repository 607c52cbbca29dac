package publish

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"cdc/internal/destination"
	"cdc/internal/fault"
)

// DefaultSubject is the template of subjects and topics unless another is given.
const DefaultSubject = "cdc.{schema}.{table}"

var (
	placeholder  = regexp.MustCompile(`(?i)\{ *(capture|database|schema|table) *\}`)
	validSubject = regexp.MustCompile(`^[^\pC\pZ.*>{}$][^\pC\pZ.*>{}]*(\.[^\pC\pZ.*>{}]+)*$`)
	validTopic   = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
)

type origin struct {
	capture string
	table   *destination.Table
}

// template names the subject or topic of a table.
type template struct {
	text     string
	expanded map[origin]string
}

// nameRule says which topics or subjects a broker takes, as a pattern and in words.
func nameRule(kafka bool) (valid *regexp.Regexp, rule string) {
	if kafka {
		return validTopic, "letters, digits, dots, underscores and hyphens"
	}
	return validSubject, "words joined by dots, without spaces or wildcards"
}

func parseTemplate(text string, kafka bool) (*template, error) {
	text = strings.TrimSpace(text)
	valid, rule := nameRule(kafka)
	if !valid.MatchString(placeholder.ReplaceAllString(text, "x")) {
		return nil, fault.New(fault.Usage, "%q is no template: want %s, and any of {capture}, {database}, {schema} and {table}", text, rule).
			Hint("--subject '%s'", DefaultSubject)
	}
	return &template{text, map[origin]string{}}, nil
}

func (t *template) expand(capture string, table *destination.Table) string {
	subject, known := t.expanded[origin{capture, table}]
	if !known {
		subject = t.fill(capture, table)
		t.expanded[origin{capture, table}] = subject
	}
	return subject
}

// fill is expand for a table that is not met again.
func (t *template) fill(capture string, table *destination.Table) string {
	names := map[string]string{"capture": capture, "database": table.Source.Database, "schema": table.Schema, "table": table.Name}
	return placeholder.ReplaceAllStringFunc(t.text, func(field string) string {
		return escapeName(names[strings.ToLower(strings.Trim(field, "{ }"))])
	})
}

// escapeName makes a name one word that every broker takes, and keeps different names different.
func escapeName(name string) string {
	if name == "" {
		return "-"
	}
	var word strings.Builder
	for _, char := range []byte(name) {
		if char == '_' || '0' <= char && char <= '9' || 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' {
			word.WriteByte(char)
		} else {
			fmt.Fprintf(&word, "-%02X", char)
		}
	}
	return word.String()
}

// longestValue leaves room for the default templates in the 249 characters of a Kafka topic.
const longestValue = 230

// abridged is for a value of a row or a message that goes into a subject. Unlike a table's name it has no limit,
// and one that no broker takes would hold up all behind it. Escaping makes at most three characters of a byte.
func abridged(value string) string {
	if len(escapeName(value)) <= longestValue {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%s_%x", value[:64], sum[:8])
}
