package poll

import (
	"slices"
	"strconv"
	"strings"

	"cdc/internal/sqldb"
)

// query asks for a stretch of the table in one of its two orders.
type query struct {
	order   []term
	equal   position // rows that start with these values
	after   position
	through position
	ceiling []byte // the highest cursor

	newestFirst   bool
	positionsOnly bool // other columns read as null, so that an index can answer
	limit, offset int
}

// statement is SQL with its arguments.
type statement struct {
	text string
	args []any
}

// builder writes the conditions of one statement.
type builder struct {
	*session
	conditions []string
	args       []any
}

// statements returns SQL whose results, one after the other, answer the query.
func (s *session) statements(q query) []statement {
	if s.db.Driver != sqldb.SQLite || len(q.after) < 2 || q.newestFirst {
		return []statement{s.filter(q).selectRows(q)}
	}
	// SQLite seeks only by the first column of (a, rowid) > (x, y), and would pass over a long tie again for each page.
	var steps []statement
	rest := q
	rest.after = nil
	for i := len(q.after) - 1; i >= 0; i-- {
		b := s.filter(rest)
		b.equal(q.order, q.after[:i])
		b.compare(q.order[i:], ">", q.after[i:i+1])
		steps = append(steps, b.selectRows(q))
	}
	return steps
}

func (s *session) filter(q query) *builder {
	b := &builder{session: s}
	b.equal(q.order, q.equal)
	b.compare(q.order, ">", q.after)
	b.compare(q.order, "<=", q.through)
	if q.ceiling != nil {
		b.compare(s.shape.byCursor, "<=", position{q.ceiling})
	}
	if q.after == nil && q.equal == nil && q.order[0].column.Nullable {
		b.conditions = append(b.conditions, q.order[0].name+" IS NOT NULL")
	}
	return b
}

func (b *builder) bind(t term, value []byte) string {
	placeholder, arg := b.engine.bind(t.column, value, len(b.args)+1)
	b.args = append(b.args, arg)
	return placeholder
}

func (b *builder) equal(order []term, values position) {
	for i, value := range values {
		b.conditions = append(b.conditions, order[i].name+" = "+b.bind(order[i], value))
	}
}

// compare adds "(order) operator (values)", where the operator is > or <=.
func (b *builder) compare(order []term, operator string, values position) {
	switch {
	case len(values) == 0:
	case b.db.Driver == sqldb.MySQL:
		b.conditions = append(b.conditions, b.spellOut(order, operator, values))
	default:
		var names, placeholders []string
		for i, value := range values {
			names, placeholders = append(names, order[i].name), append(placeholders, b.bind(order[i], value))
		}
		b.conditions = append(b.conditions, "("+strings.Join(names, ", ")+") "+operator+" ("+strings.Join(placeholders, ", ")+")")
	}
}

// spellOut compares column by column, since MySQL scans the whole table for a comparison of rows.
func (b *builder) spellOut(order []term, operator string, values position) string {
	first := order[0]
	if len(values) == 1 {
		return first.name + " " + operator + " " + b.bind(first, values[0])
	}
	beyond := first.name + " " + operator[:1] + " " + b.bind(first, values[0])
	tied := first.name + " = " + b.bind(first, values[0])
	return "(" + beyond + " OR " + tied + " AND " + b.spellOut(order[1:], operator, values[1:]) + ")"
}

func (b *builder) from() string {
	if b.conditions == nil {
		return " FROM " + b.shape.quotedName
	}
	return " FROM " + b.shape.quotedName + " WHERE " + strings.Join(b.conditions, " AND ")
}

func (b *builder) selectRows(q query) statement {
	list := b.shape.selected
	if q.positionsOnly {
		list = slices.Repeat([]string{"NULL"}, len(list))
		for _, term := range q.order {
			list[term.index] = b.shape.selected[term.index]
			if term.sortIndex < len(list) {
				list[term.sortIndex] = b.shape.selected[term.sortIndex]
			}
		}
	}
	order := make([]string, len(q.order))
	for i, term := range q.order {
		if order[i] = term.name; q.newestFirst {
			order[i] += " DESC"
		}
	}
	text := "SELECT " + strings.Join(list, ", ") + b.from() + " ORDER BY " + strings.Join(order, ", ") + " LIMIT " + strconv.Itoa(q.limit)
	if q.offset > 0 {
		text += " OFFSET " + strconv.Itoa(q.offset)
	}
	return statement{text, b.args}
}
