package catalog

import (
	"testing"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

func TestADeclaredTypeGivesItsModifiersAndLabels(t *testing.T) {
	for _, c := range []struct {
		declared string
		typeID   uint32
		want     string
	}{
		{"decimal(12,2) unsigned zerofill", pgtype.NumericOID, `[{"Name":"decimal","TypeId":1700,"Precision":12,"Scale":2,"Unsigned":true},null]`},
		{"NUMERIC ( 5 )", pgtype.NumericOID, `[{"Name":"numeric","TypeId":1700,"Precision":5,"Scale":0},null]`},
		{"bigint(20) unsigned", pgtype.NumericOID, `[{"Name":"bigint","TypeId":1700,"Unsigned":true},null]`},
		{"int unsigned", pgtype.Int8OID, `[{"Name":"int","TypeId":20,"Unsigned":true},null]`},
		{"varchar(200) /*M!100301 COMPRESSED*/", pgtype.VarcharOID, `[{"Name":"varchar","TypeId":1043,"Length":200},null]`},
		{"datetime(3)", pgtype.TimestampOID, `[{"Name":"datetime","TypeId":1114,"Precision":3},null]`},
		{`enum('a) unsigned','it''s','b\\',',')`, pgtype.TextOID, `[{"Name":"enum","TypeId":25},["a) unsigned","it's","b\\",","]]`},
		{"", pgtype.TextOID, `[{"Name":"","TypeId":25},null]`},
	} {
		base, labels := parseDeclaredType(c.declared, c.typeID)
		if got, _ := json.Marshal([]any{base, labels}); string(got) != c.want {
			t.Errorf("%s is %s, want %s", c.declared, got, c.want)
		}
	}
}

func FuzzDeclaredType(f *testing.F) {
	f.Add("decimal(12,2) unsigned")
	f.Add(`enum('a','it''s')`)
	f.Fuzz(func(t *testing.T, declared string) {
		if base, _ := parseDeclaredType(declared, pgtype.VarcharOID); base.Length < 0 {
			t.Errorf("the length is %d", base.Length)
		}
	})
}

func TestWithoutIdentitiesAnyChangeOfColumnsCostsACopy(t *testing.T) {
	table := func(names ...string) *Table {
		described := &sqldb.Table{Name: "t", Key: []string{"id"}}
		for _, name := range names {
			described.Columns = append(described.Columns, sqldb.Column{Column: codec.Column{Name: name}, Type: "int"})
		}
		return Declared(described)
	}
	old := table("id", "a", "b")
	if change := Compare(stored(t, old), old, nil); change.Reshaped || change.CopyBecause != "" {
		t.Errorf("no change gives %+v", change)
	}
	for _, now := range []*Table{table("id", "b", "a"), table("id", "a"), table("id", "a", "b", "c"), table("id", "a", "c")} {
		if change := Compare(old, now, nil); !change.Reshaped || !change.Description.CopyFollows {
			t.Errorf("no copy follows %+v", now.Description.Columns)
		}
	}
}

func TestLabelsKnowValuesAndArraysOfThem(t *testing.T) {
	column := schema.Column{Base: schema.Base{Name: "enum"}, Labels: []string{"a", "b c"}}
	one := LabelsOf(column)
	column.Array = true
	many := LabelsOf(column)
	if !one.Knows([]byte("b c")) || one.Knows([]byte("c")) || !many.Knows([]byte(`{{a,NULL},{"b c",a}}`)) || many.Knows([]byte("{a,c}")) {
		t.Error("a label is taken for another")
	}
}
