package mysql

import (
	"testing"

	"cdc/internal/apply/internal/engine"
)

// MySQL 5.7 has no cast to FLOAT, no collation without padding and no RENAME COLUMN.
func TestNothingIsSpeltThatMySQL57Lacks(t *testing.T) {
	float := engine.Cell{Column: new(Engine).NewColumn("f", "float"), Form: engine.AsNumber, Text: []byte("1.1")}
	const create = "CREATE TABLE `t` (\n  `a b` int(11) NOT NULL,\n  `b` varchar(9) DEFAULT 'x,' COMMENT 'a\\nb',\n  PRIMARY KEY (`a b`)\n)"
	for got, want := range map[string]string{
		string(appendLiteral(nil, float)):                             "1.100000023841858e+00",
		exactCollation([]string{"utf8mb4_general_ci", "utf8mb4_bin"}): "utf8mb4_bin",
		definitionIn(create, "`b`"):                                   `varchar(9) DEFAULT 'x,' COMMENT 'a\nb'`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
