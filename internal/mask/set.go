package mask

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccy/go-json"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// Name is a column's name. In a mask, an empty Schema stands for every schema.
type Name struct{ Schema, Table, Column string }

// Table is what a source has seen of a table.
type Table struct {
	Name      schema.Name
	Identity  string // outlasts a rename, as then do those of its columns; empty where the engine has none
	Columns   []Column
	Key       []string
	Ancestors []schema.Name // the tables that it is a partition or a child of
}

// Column is a column of a Table.
type Column struct {
	Name     string
	TypeID   uint32 `json:",omitempty"`
	Identity int    `json:",omitempty"`
}

// record is what a capture stores of its masks. It outlasts a reset.
type record struct {
	KeyCheck string          `json:",omitempty"`
	Given    map[string]Rule // the flags that have been resolved, so that to repeat one changes nothing
	Masks    []namedRule
	Tables   []*knownTable
}

type namedRule struct {
	Name
	Rule Rule
}

// knownTable is a table that is no stranger. Only one with a mask has more than a name and an identity.
type knownTable struct {
	schema.Name
	Identity string   `json:",omitempty"`
	Look     []Column `json:",omitempty"` // at the last look that had identities
	Gone     bool     `json:",omitempty"` // the last look lacked it, where there are none

	Last     []Column   `json:",omitempty"` // the shape last accepted
	Accepted [][]string `json:",omitempty"` // the columns' names in each shape that is known to hide no masked column
	Asked    []string   `json:",omitempty"` // the columns at which capture has stopped
	Cleared  []string   `json:",omitempty"` // those of them that the user has said are not masked ones
}

// Options are the surroundings of a Set.
type Options struct {
	Stored    []byte             // what Store was last given; nil for none
	Flags     []Flag             // of this run
	HasStored bool               // the capture exists already
	Command   func() string      // that runs the capture again, for hints
	Store     func([]byte) error // durably; nil for a process that only reads
}

// Set is a capture's masks. Any goroutine may use it. A nil Set has none, and all its methods may be called.
type Set struct {
	options Options
	key     *Key

	generation atomic.Int64 // rises when a mask changes

	mu           sync.Mutex
	record       record
	stored       []byte
	pending      []Flag // those that have yet to be resolved
	rules        map[Name]Rule
	masked       map[string]bool // the names, without a schema, of the tables that may have a mask
	byName       map[schema.Name]*knownTable
	byIdentity   map[string]*knownTable
	ignoresOrder bool
}

// Open returns nil if there are no masks, stored or given.
func Open(options Options) (s *Set, err error) {
	if options.Stored == nil && options.Flags == nil {
		return nil, nil
	}
	s = &Set{options: options, record: record{Given: map[string]Rule{}}, pending: options.Flags}
	if options.Stored != nil {
		if err := json.Unmarshal(options.Stored, &s.record); err != nil || s.record.Given == nil || slices.Contains(s.record.Tables, nil) {
			return nil, fault.New(fault.Continuity, "the capture's record of its masks is damaged").Hint("restore its capture.json, or begin a new capture")
		}
	}
	s.index()
	if s.stored, err = json.Marshal(s.record); err != nil {
		return nil, err
	}
	if s.record.KeyCheck == "" && !slices.ContainsFunc(options.Flags, func(flag Flag) bool { return flag.Rule == Hash }) {
		return s, nil
	}
	if s.key, err = readKey(s.record.KeyCheck); err != nil {
		return nil, err
	}
	s.record.KeyCheck = s.key.check()
	return s, nil
}

func (s *Set) index() {
	s.rules, s.masked = map[Name]Rule{}, map[string]bool{}
	for _, one := range s.record.Masks {
		s.rules[one.Name], s.masked[one.Table] = one.Rule, true
	}
	s.byName, s.byIdentity = map[schema.Name]*knownTable{}, map[string]*knownTable{}
	for _, known := range s.record.Tables {
		s.byName[known.Name] = known
		if known.Identity != "" {
			s.byIdentity[known.Identity] = known
		}
	}
}

// Key returns nil unless the capture has, or has had, a hash.
func (s *Set) Key() *Key {
	if s == nil {
		return nil
	}
	return s.key
}

// Stored returns what a new capture is to be made with. It fails if the source has not resolved the flags.
func (s *Set) Stored() ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		return nil, fault.New(fault.Usage, "this source does not take --mask")
	}
	return s.stored, nil
}

// update runs a change, and stores its outcome before anything can be recorded under it. One that fails may have left a question.
func (s *Set) update(change func() error) error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	failure := change()
	if s.pending != nil {
		return failure // a run whose flags are refused leaves no trace
	}
	content, err := json.Marshal(s.record)
	if err == nil && s.options.Store != nil && !bytes.Equal(content, s.stored) {
		err = s.options.Store(content)
	}
	if err == nil {
		s.stored = content
	}
	return cmp.Or(err, failure)
}

// RuleOf returns None for a column that is not masked.
func (s *Set) RuleOf(table schema.Name, column string) Rule {
	if s == nil {
		return None
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ruleOf(table, column)
}

func (s *Set) ruleOf(table schema.Name, column string) Rule {
	return cmp.Or(s.rules[Name{table.Schema, table.Name, column}], s.rules[Name{"", table.Name, column}], None)
}

// Concerns reports whether a table may have a mask, by its identity or by its name.
func (s *Set) Concerns(identity string, name schema.Name) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byIdentity[identity]
	return s.masked[name.Name] || known != nil && s.masked[known.Name.Name]
}

// put sets a name's rule. One for every schema replaces those for single schemas.
func (s *Set) put(name Name, rule Rule) {
	s.record.Masks = slices.DeleteFunc(s.record.Masks, func(one namedRule) bool {
		replaced := one.Table == name.Table && one.Column == name.Column && (name.Schema == "" || one.Schema == name.Schema)
		if replaced {
			delete(s.rules, one.Name)
		}
		return replaced
	})
	s.record.Masks = append(s.record.Masks, namedRule{name, rule})
	s.rules[name], s.masked[name.Table] = rule, true
	s.generation.Add(1)
}

// tighten gives a column a rule, unless it has a stricter one. It reports whether that changed anything.
func (s *Set) tighten(table schema.Name, column string, rule Rule) bool {
	own := s.ruleOf(table, column)
	if stricter(own, rule) == own {
		return false
	}
	s.put(Name{table.Schema, table.Name, column}, rule)
	return true
}

// checkKey refuses to make two keys alike.
func (s *Set) checkKey(table Table) error {
	for _, column := range table.Key {
		if rule := s.ruleOf(table.Name, column); rule != None && rule != Hash {
			return fault.New(fault.Usage, "column %s is part of the key of %s, so its mask can only be hash, not %s", column, table.Name, rule).
				Hint("give %s", FlagFor(table.Name, column, Hash))
		}
	}
	return nil
}

// FlagFor spells a mask for a hint.
func FlagFor(table schema.Name, column string, rule Rule) string {
	return "--mask " + console.ShellWord(fmt.Sprintf("%s.%s=%s", table, column, rule))
}
