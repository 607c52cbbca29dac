package apply

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// warnOfNumbersAsText is for columns that were just made, with these types, from a row and no schema event.
// A row tells neither a decimal's limits nor what is behind a domain, so only text is sure to hold every value.
// The values are then exact, but max and ORDER BY put 9 after 11, which nobody would suspect.
func (r *reshaper) warnOfNumbersAsText(columns []schema.Column, types []string) {
	if r.table.definition.Described {
		return
	}
	var names []string
	for i, c := range columns {
		mayBeNumber := c.TypeID == pgtype.NumericOID || c.TypeID == sqldb.MoneyOID || c.TypeID >= engine.FirstCustomType
		kind := r.db.engine.NewColumn(c.Name, types[i]).Kind
		if mayBeNumber && (kind == engine.TextKind || kind == engine.TextAffinity) {
			names = append(names, c.Name)
		}
	}
	if names == nil {
		return
	}
	message := fmt.Sprintf("%s holds %s as text, where max and ORDER BY put 9 after 11: the events do not give the whole type", r.table.name, strings.Join(names, ", "))
	r.warn(message, message, "for the source's types, add --mirror to cdc listen or poll")
}
