package listen_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/schema"
)

// model is a strict consumer of a mirror. It fails at any event that its earlier ones have not prepared it for.
type model struct {
	t      *testing.T
	byName map[string]*modelTable
	byID   map[string]*modelTable
	copies map[string]int // finished, by the table's name at the time
	seen   map[string]bool
}

type modelTable struct {
	name        string
	described   schema.Description
	rows        []map[string]string
	awaitsCopy  bool
	beingCopied bool
}

func newModel(t *testing.T) *model {
	return &model{t: t, byName: map[string]*modelTable{}, byID: map[string]*modelTable{}, copies: map[string]int{}, seen: map[string]bool{}}
}

func (m *model) apply(events ...cdctest.Event) {
	m.t.Helper()
	for _, event := range events {
		if m.seen[event.EventID] {
			continue
		}
		m.seen[event.EventID] = true
		table := m.byName[event.Table]
		switch {
		case event.Operation == "schema":
			m.describe(event.Table, *event.Description)
		case table == nil:
			m.t.Fatalf("%v comes before its table's description", event)
		case event.Operation == "copy-begin":
			table.rows, table.awaitsCopy, table.beingCopied = nil, false, true
		case table.awaitsCopy || (event.Snapshot || event.Operation == "copy-end") && !table.beingCopied:
			m.t.Fatalf("%v comes before copy-begin", event)
		case event.Operation == "copy-end":
			table.beingCopied = false
			m.copies[event.Table]++
		case event.Operation == "truncate":
			table.rows = nil
		default:
			m.change(table, event)
		}
	}
}

func (m *model) describe(name string, described schema.Description) {
	table := m.byID[described.Identity]
	if table == nil {
		table = &modelTable{}
		m.byID[described.Identity] = table
	}
	if m.byName[table.name] == table {
		delete(m.byName, table.name)
	}
	if described.Gone {
		delete(m.byID, described.Identity)
		return
	}
	table.name, table.described, table.awaitsCopy, m.byName[name] = name, described, described.CopyFollows, table
	for i, old := range table.rows {
		table.rows[i] = map[string]string{}
		for _, column := range described.Columns {
			value := old[column.Name]
			switch {
			case column.Added && column.OldValue != nil:
				value = *column.OldValue
			case column.Added:
				value = `\N`
			case column.Was != "":
				value = old[column.Was]
			}
			table.rows[i][column.Name] = value
		}
	}
}

func (m *model) change(table *modelTable, event cdctest.Event) {
	m.t.Helper()
	old := event.KeyBefore
	if len(table.described.Key) == 0 {
		old = event.Before
	}
	before := table.take(old)
	if before == nil && len(table.described.Key) > 0 {
		before = table.take(event.KeyAfter)
	}
	if event.After == nil {
		return
	}
	if len(event.After) != len(table.described.Columns) {
		m.t.Fatalf("%v does not have the columns of %+v", event, table.described)
	}
	row := map[string]string{}
	for name, cell := range event.After {
		column := table.described.Column(name)
		if column == nil || column.TypeID != cell.TypeID {
			m.t.Fatalf("%v does not have the columns of %+v", event, table.described)
		}
		row[name] = cell.String()
		if cell.State == "Unchanged" {
			row[name] = before[name]
		}
		if cell.State == "Value" && !column.Array && column.Labels != nil && !slices.Contains(column.Labels, row[name]) && !event.Snapshot {
			m.t.Fatalf("%v has a label that is not among %v", event, column.Labels)
		}
		for _, used := range table.described.Types {
			if used.TypeID == cell.TypeID && used.Fields != nil && cell.State == "Value" && strings.Count(row[name], ",") >= len(used.Fields) && !event.Snapshot {
				m.t.Fatalf("%v has more fields than %v", event, used.Fields)
			}
		}
		if cell.State == "Value" && column.Base.Length > 0 && len(row[name]) > column.Base.Length {
			m.t.Fatalf("%v does not fit %s", event, column.Type)
		}
	}
	table.rows = append(table.rows, row)
}

// take removes the first row that has these values.
func (t *modelTable) take(values cdctest.Image) map[string]string {
	if values == nil {
		return nil
	}
rows:
	for i, row := range t.rows {
		for name, cell := range values {
			if row[name] != cell.String() {
				continue rows
			}
		}
		t.rows = slices.Delete(t.rows, i, i+1)
		return row
	}
	return nil
}

// differs says how the model differs from the source's published tables, or returns "". The source's columns named hidden are left out.
func (m *model) differs(s *source, hidden ...string) string {
	m.t.Helper()
	var names []string
	for _, row := range s.Rows(m.t, "SELECT tablename FROM pg_publication_tables ORDER BY 1") {
		names = append(names, row[0])
	}
	if have := slices.Sorted(maps.Keys(m.byName)); !slices.Equal(have, names) {
		return "the tables are " + strings.Join(have, ", ") + ", and not " + strings.Join(names, ", ")
	}
	for _, name := range names {
		table := m.byName[name]
		var columns, got, want []string
		for _, row := range s.Rows(m.t, "SELECT attname FROM pg_attribute WHERE attrelid = '"+name+"'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''") {
			if !slices.Contains(hidden, row[0]) {
				columns = append(columns, row[0])
			}
		}
		if table.awaitsCopy || table.beingCopied || len(columns) != len(table.described.Columns) {
			return name + " is being copied, or has other columns"
		}
		for _, row := range table.rows {
			var values []string
			for _, column := range columns {
				values = append(values, row[column])
			}
			got = append(got, strings.Join(values, "|"))
		}
		for _, row := range s.Rows(m.t, "SELECT "+strings.Join(columns, ", ")+" FROM "+name) {
			want = append(want, strings.Join(row, "|"))
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			return name + " has " + strings.Join(got[:min(len(got), 12)], "; ") + ", and not " + strings.Join(want[:min(len(want), 12)], "; ")
		}
	}
	return ""
}

// mirror makes a capture with --mirror, and returns a model that has its first copy.
func (s *source) mirror(flags ...string) *model {
	s.t.Helper()
	m := newModel(s.t)
	m.apply(s.start(append(flags, "--mirror")...).Events()...)
	clear(m.copies)
	return m
}

// catchUp runs the capture once, and checks that the model then equals the source.
func (m *model) catchUp(s *source, hidden ...string) []cdctest.Event {
	m.t.Helper()
	result := s.once().Want(0)
	m.apply(result.Events()...)
	if difference := m.differs(s, hidden...); difference != "" {
		m.t.Fatalf("%s\nafter %.60q\n%s", difference, cdctest.Summaries(result.Events()), result.Stderr)
	}
	return result.Events()
}

// await reads a running listener's events until the model equals the source.
func (m *model) await(s *source, listener *cdctest.Process, hidden ...string) {
	m.t.Helper()
	for m.differs(s, hidden...) != "" {
		m.apply(listener.Batch().Events...)
	}
}
