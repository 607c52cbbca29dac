package mysql

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

func (m *Engine) DefaultSchema(ctx context.Context) (name string, err error) {
	err = m.conn.QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), ''), @@lower_case_table_names <> 0").Scan(&name, &m.ignoresCase)
	return name, err
}

func (m *Engine) Naming() engine.Naming {
	return engine.Naming{IgnoresCase: m.ignoresCase, LowersCase: m.ignoresCase}
}

func (m *Engine) IsSource(self codec.Source, target schema.Name, source *destination.Table) bool {
	from := source.Source
	return from.Type == self.Type && from.ID == self.ID && target == schema.Name{Schema: cmp.Or(source.Schema, from.Database), Name: source.Name}
}

func (m *Engine) Inspect(ctx context.Context, t *engine.Table) error {
	var storage string
	err := m.conn.QueryRowContext(ctx, "SELECT engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", t.Name.Schema, t.Name.Name).Scan(&storage)
	if err != nil {
		return err
	}
	if storage != "InnoDB" {
		return fault.New(fault.Usage, "%s is a %s table, which cannot commit or roll back together with its progress", t.Name, storage).Hint("ALTER TABLE %s ENGINE = InnoDB", t.Quoted)
	}
	for _, described := range t.Catalog.Columns {
		c := m.NewColumn(described.Name, described.Type)
		c.Generated = described.Generated
		c.FillsNull = described.Serial || !described.Nullable && strings.HasPrefix(described.Type, "timestamp")
		if described.Collation != "" {
			c.Twin += " COLLATE " + described.Collation
		}
		if strings.HasPrefix(described.Type, "timestamp") && described.Nullable {
			c.Twin += " NULL"
		}
		t.Columns = append(t.Columns, c)
	}
	return nil
}

var kinds = map[string]engine.Kind{}

func init() {
	for kind, words := range map[engine.Kind]string{
		engine.ExactKind:   "boolean tinyint smallint mediumint int bigint decimal",
		engine.Float32Kind: "float", engine.Float64Kind: "double", engine.YearKind: "year",
		engine.DateKind: "date", engine.TimeKind: "time", engine.TimestampKind: "timestamp datetime",
		engine.TextKind: "char varchar tinytext text mediumtext longtext", engine.LabelKind: "enum set", engine.JSONKind: "json", engine.BitsKind: "bit",
		engine.BytesKind: "binary varbinary tinyblob blob mediumblob longblob vector " +
			"geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection",
	} {
		for word := range strings.FieldsSeq(words) {
			kinds[word] = kind
		}
	}
}

// textBytes are the limits that a type's name implies, and that the server cuts spaces to without an error.
var textBytes = map[string]int{"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1}

var (
	quotedLabel    = regexp.MustCompile(`'((?:[^']|'')*)'`)
	labelUnescaper = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

func (m *Engine) NewColumn(name, declared string) *engine.Column {
	c := engine.NewColumn(sqldb.MySQL, &rules, name, declared)
	word := c.SetLimits(declared, kinds, 0)
	c.Numeric = true
	c.Flag = declared == "boolean" || declared == "tinyint(1)" || declared == "bit(1)"
	if textBytes[word] > 0 {
		c.Length, c.InBytes = textBytes[word], true
	}
	if c.Kind == engine.LabelKind {
		c.Labels = map[string]bool{}
		for _, label := range quotedLabel.FindAllStringSubmatch(declared, -1) {
			c.Labels[labelUnescaper.Replace(label[1])] = true
		}
	}
	return c
}
