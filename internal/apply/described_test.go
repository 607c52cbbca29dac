package apply_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

// model is a table of an imagined PostgreSQL source, which gives the events that --mirror would.
type model struct {
	d         *destination
	name      string
	described schema.Description
	attnums   int
}

var modelTypes = map[string]schema.Base{
	"boolean": {Name: "bool", TypeID: 16}, "integer": {Name: "int4", TypeID: 23}, "bigint": {Name: "int8", TypeID: 20}, "text": {Name: "text", TypeID: 25},
	"numeric": {Name: "numeric", TypeID: 1700}, "character varying": {Name: "varchar", TypeID: 1043}, "date": {Name: "date", TypeID: 1082},
	"uuid": {Name: "uuid", TypeID: 2950}, "public.mood": {Name: "enum", TypeID: engine.FirstCustomType + 1},
}

var modelColumn = regexp.MustCompile(`^(\*?)(\w+) ([a-z. ]+)(?:\((\d+)(?:,(\d+))?\))?$`)

// newModel takes columns such as "*id integer", where the star marks the key.
func (d *destination) newModel(name string, columns ...string) *model {
	d.identities++
	m := &model{d: d, name: name, described: schema.Description{Identity: strconv.Itoa(d.identities)}}
	for _, column := range columns {
		m.add(column, "")
	}
	m.forgetDifferences()
	return m
}

func (m *model) parse(spec string) (c schema.Column, inKey bool) {
	parts := modelColumn.FindStringSubmatch(spec)
	c = schema.Column{Name: parts[2], Type: spec[len(parts[1]+parts[2])+1:], Base: modelTypes[parts[3]], Nullable: true}
	c.TypeID = c.Base.TypeID
	size, _ := strconv.Atoi(parts[4])
	if scale, err := strconv.Atoi(parts[5]); err == nil {
		c.Base.Precision, c.Base.Scale = &size, &scale
	} else {
		c.Base.Length = size
	}
	return c, parts[1] != ""
}

func (m *model) add(spec, oldValue string) *model {
	c, inKey := m.parse(spec)
	m.attnums++
	c.Identity, c.Added = m.attnums, true
	if oldValue != "" {
		c.OldValue = &oldValue
	}
	if inKey {
		m.described.Key = append(m.described.Key, c.Name)
	}
	m.described.Columns = append(m.described.Columns, c)
	return m
}

func (m *model) retype(spec string) *model {
	c, _ := m.parse(spec)
	old := m.described.Column(c.Name)
	old.Type, old.TypeID, old.Base = c.Type, c.TypeID, c.Base
	return m
}

// rename takes pairs of an old and a new name, which change at once.
func (m *model) rename(pairs ...string) *model {
	renamed := strings.NewReplacer(pairs...)
	for i := range m.described.Columns {
		if c := &m.described.Columns[i]; slices.Index(pairs, c.Name) >= 0 && renamed.Replace(c.Name) != c.Name {
			c.Was, c.Name = c.Name, renamed.Replace(c.Name)
			if part := slices.Index(m.described.Key, c.Was); part >= 0 {
				m.described.Key[part] = c.Name
			}
		}
	}
	return m
}

func (m *model) drop(name string) *model {
	m.described.Columns = slices.DeleteFunc(m.described.Columns, func(c schema.Column) bool { return c.Name == name })
	m.described.Dropped = append(m.described.Dropped, name)
	return m
}

func (m *model) key(columns ...string) *model {
	m.described.Key = columns
	return m
}

func (m *model) labels(labels ...string) *model {
	m.described.Types = []schema.UserType{{Schema: "public", Name: "mood", TypeID: engine.FirstCustomType + 1, Kind: schema.Enum, Labels: labels}}
	for i, c := range m.described.Columns {
		if c.Base.Name == "enum" {
			m.described.Columns[i].Labels = labels
		}
	}
	return m
}

func (m *model) moveTo(name string) *model {
	m.described.Was = &schema.Name{Schema: "public", Name: m.name}
	if space, table, qualified := strings.Cut(m.name, "."); qualified {
		m.described.Was = &schema.Name{Schema: space, Name: table}
	}
	m.name = name
	return m
}

// anonymous takes the identities away, as of a source that has none.
func (m *model) anonymous() *model {
	m.described.Identity = ""
	for i := range m.described.Columns {
		m.described.Columns[i].Identity = 0
	}
	return m
}

func (m *model) forgetDifferences() {
	d := &m.described
	d.Was, d.Dropped, d.CopyFollows, d.Gone = nil, nil, false, false
	for i := range d.Columns {
		d.Columns[i].Was, d.Columns[i].Added, d.Columns[i].OldValue = "", false, nil
	}
}

func (m *model) notice(operation string) string {
	return strings.Replace(m.d.Copy(operation, m.name), `"Snapshot":true,`, "", 1)
}

// schema is the event that tells of the changes since the last.
func (m *model) schema() string {
	described, err := json.Marshal(m.described)
	dbtest.Must(m.d.t, err)
	m.forgetDifferences()
	return strings.TrimSuffix(m.notice("schema"), "}") + `,"Description":` + string(described) + "}"
}

func (m *model) gone() string {
	m.described.Gone = true
	return m.schema()
}

// row takes values parted by bars.
func (m *model) row(values string) string {
	var fields []string
	for i, value := range strings.Split(values, "|") {
		c, star := m.described.Columns[i], ""
		if slices.Contains(m.described.Key, c.Name) {
			star = "*"
		}
		fields = append(fields, fmt.Sprintf("%s%s:%d=%s", star, c.Name, c.TypeID, value))
	}
	return strings.Join(fields, "|")
}

func (m *model) change(operation string, rows ...string) string {
	for i := range rows {
		rows[i] = m.row(rows[i])
	}
	return m.d.Commit(operation, m.name, rows...)
}

func (m *model) copied(rows ...string) (events []string) {
	for _, values := range rows {
		events = append(events, m.d.Copy("upsert", m.name, m.row(values)))
	}
	return events
}

// beginCopy announces a copy, and gives its first rows.
func (m *model) beginCopy(rows ...string) []string {
	m.d.LSN++
	m.described.CopyFollows = true
	return append([]string{m.schema(), m.notice("copy-begin")}, m.copied(rows...)...)
}

func (m *model) copy(rows ...string) []string {
	return append(m.beginCopy(rows...), m.notice("copy-end"))
}

// wantTables compares all tables but the progress.
func (d *destination) wantTables(names ...string) {
	d.t.Helper()
	query := cmp.Or(map[dbtest.Engine]string{
		dbtest.PostgreSQL: "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
		dbtest.SQLite:     "SELECT name FROM sqlite_schema WHERE type = 'table'",
	}[d.Engine], "SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'VIEW'")
	d.want("SELECT name FROM ("+query+") made WHERE name <> 'cdc_progress'", names...)
}

func (d *destination) withoutCreate(events ...string) cdctest.Result {
	return d.pipe(batchtest.Line("r", events...))
}
