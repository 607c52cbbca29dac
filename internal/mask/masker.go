package mask

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"unicode/utf8"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// mostPlans bounds the memory for tables that a source has described anew.
const mostPlans = 8192

// Masker masks events. It is for one goroutine. A nil Masker changes nothing.
type Masker struct {
	set    *Set
	engine string
	mac    hash.Hash

	generation int64
	plans      map[*codec.Table]*plan
	last       *plan

	event         codec.Event
	before, after []codec.Value
	texts         []byte
	sum           [sha256.Size]byte
}

// plan is what becomes of the events of a table.
type plan struct {
	clear, masked *codec.Table
	steps         []step // nil if the table has no mask
}

type step struct {
	column int
	kind   Rule
	length int    // of keep
	text   []byte // of const
}

// NewMasker is for the events of a source of this type, as in codec.Source.
func (s *Set) NewMasker(engine string) *Masker {
	if s == nil {
		return nil
	}
	m := &Masker{set: s, engine: engine, plans: map[*codec.Table]*plan{}}
	if s.key != nil {
		m.mac = hmac.New(sha256.New, s.key.secret)
	}
	return m
}

// Mask returns the event as it is to be stored, which is valid until the next call. It leaves the given one as it is,
// since the source goes on with its clear key. It fails where a column may be a masked one under another name.
func (m *Masker) Mask(event *codec.Event) (*codec.Event, error) {
	if m == nil {
		return event, nil
	}
	p, err := m.planOf(event.Table)
	if err != nil {
		return nil, err
	}
	if p.steps == nil && event.Operation != codec.Schema {
		return event, nil
	}
	m.event, m.texts = *event, m.texts[:0]
	m.event.Table = p.masked
	if event.Operation == codec.Schema {
		m.event.Description, err = m.maskDescription(schema.Name{Schema: event.Table.Schema, Name: event.Table.Name}, event.Description)
		return &m.event, err
	}
	if event.Before != nil {
		m.before = append(m.before[:0], event.Before...)
		m.event.Before = m.before
	}
	if event.After != nil {
		m.after = append(m.after[:0], event.After...)
		m.event.After = m.after
	}
	for i := range p.steps {
		step := &p.steps[i]
		at := step.column
		if event.Before != nil {
			m.before[at] = m.maskValue(step, event.Before[at])
		}
		switch {
		case event.After == nil:
		case event.Before != nil && event.Before[at].State == event.After[at].State && bytes.Equal(event.Before[at].Text, event.After[at].Text):
			m.after[at] = m.before[at]
		default:
			m.after[at] = m.maskValue(step, event.After[at])
		}
	}
	return &m.event, nil
}

// MaskRow is for a Masker that serves one shape and no events. The rules are those that Admit gave it.
// The result is valid until the next call.
func (m *Masker) MaskRow(rules []Rule, row []codec.Value) []codec.Value {
	if m.last == nil {
		m.last = &plan{steps: stepsOf(rules)}
	}
	m.after, m.texts = append(m.after[:0], row...), m.texts[:0]
	for i := range m.last.steps {
		step := &m.last.steps[i]
		m.after[step.column] = m.maskValue(step, row[step.column])
	}
	return m.after
}

// maskValue leaves a null and a value that was not sent as they are.
func (m *Masker) maskValue(step *step, value codec.Value) codec.Value {
	if value.State != codec.Present {
		return codec.Value{State: value.State}
	}
	switch step.kind {
	case Hash:
		m.mac.Reset()
		m.mac.Write(value.Text)
		start := len(m.texts)
		m.texts = hex.AppendEncode(m.texts, m.mac.Sum(m.sum[:0]))
		value.Text = m.texts[start:]
	case keep:
		end := 0
		for count := 0; count < step.length && end < len(value.Text); count++ {
			_, size := utf8.DecodeRune(value.Text[end:])
			end += size
		}
		value.Text = value.Text[:end]
	case constant:
		value.Text = step.text
	default:
		return codec.Value{State: codec.Null}
	}
	return value
}

func (m *Masker) planOf(table *codec.Table) (*plan, error) {
	if generation := m.set.generation.Load(); generation != m.generation || len(m.plans) > mostPlans {
		m.generation, m.last = generation, nil
		clear(m.plans)
	}
	if m.last != nil && m.last.clear == table {
		return m.last, nil
	}
	if m.plans[table] == nil {
		made, err := m.makePlan(table)
		if err != nil {
			return nil, err
		}
		m.plans[table] = made
	}
	m.last = m.plans[table]
	return m.last, nil
}

func (m *Masker) makePlan(table *codec.Table) (*plan, error) {
	p := &plan{clear: table, masked: table}
	rules, err := m.set.Admit(TableOf(table))
	if rules == nil {
		return p, err
	}
	p.steps = stepsOf(rules)
	for _, at := range table.Cursor {
		if rules[at] != None {
			return nil, RefuseCursor(schema.Name{Schema: table.Schema, Name: table.Name}, table.Columns[at].Name)
		}
	}
	p.masked = Retyped(m.engine, table, rules)
	return p, nil
}

func stepsOf(rules []Rule) (steps []step) {
	for at, rule := range rules {
		if kind, argument := rule.split(); kind != None {
			steps = append(steps, step{column: at, kind: kind, length: rule.length(), text: []byte(argument)})
		}
	}
	return steps
}

// RefuseCursor is the error for a mask on a polled table's cursor.
func RefuseCursor(table schema.Name, column string) error {
	return fault.New(fault.Usage, "column %s is the cursor of %s, which every position shows, so it cannot be masked", column, table).
		Hint("follow another column with --cursor, or give %s", FlagFor(table, column, None))
}

// TableOf returns what an event says of its table.
func TableOf(table *codec.Table) Table {
	seen := Table{Name: schema.Name{Schema: table.Schema, Name: table.Name}}
	for _, column := range table.Columns {
		seen.Columns = append(seen.Columns, Column{Name: column.Name, TypeID: column.TypeID})
	}
	for _, at := range table.Key {
		seen.Key = append(seen.Key, table.Columns[at].Name)
	}
	return seen
}
