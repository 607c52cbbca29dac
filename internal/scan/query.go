package scan

import (
	"slices"
	"strconv"
	"strings"
)

// Query asks for a stretch of a table in one of its orders, or in the first few terms of one.
// A row with a null in the order's first column is in no stretch.
type Query struct {
	Order   Order
	Equal   Position // only rows that start with these values
	After   Position
	Through Position
	Ceiling []byte // the highest cursor, whatever the order

	Descending    bool
	PositionsOnly bool // other columns read as null, so that an index can answer
	Limit, Offset int
}

// statement is SQL with its arguments.
type statement struct {
	text string
	args []any
}

// operators is how SQL compares a column.
type operators struct {
	operand                               string // the column, with any cast or collation
	less, atMost, equal, atLeast, greater string
	cast                                  string // follows a value that is compared with the column
	explicit                              bool   // ORDER BY must name the operator too
}

func usualOperators(column string) operators {
	return operators{operand: column, less: "<", atMost: "<=", equal: "=", atLeast: ">=", greater: ">"}
}

// conditions gathers a WHERE clause.
type conditions struct {
	comparesRows bool // the engine seeks by (a, b) > (x, y)
	bind         func(term Term, value []byte) string
	all          []string
}

func (c *conditions) String() string { return strings.Join(c.all, " AND ") }

func (c *conditions) add(condition string) { c.all = append(c.all, condition) }

func (c *conditions) test(term Term, operator string, value []byte) string {
	return term.operators.operand + " " + operator + " " + c.bind(term, value) + term.operators.cast
}

func (c *conditions) equal(order Order, values Position) {
	for i, value := range values {
		c.add(c.test(order[i], order[i].operators.equal, value))
	}
}

// bound is one end of a stretch. It picks the operators for the last term of a comparison, and for those before it.
type bound func(operators) (last, earlier string)

func after(o operators) (last, earlier string)   { return o.greater, o.greater }
func through(o operators) (last, earlier string) { return o.atMost, o.less }

func (c *conditions) compare(order Order, side bound, values Position) {
	order = order[:len(values)]
	switch {
	case len(values) == 0:
	case c.comparesRows && sharesOperators(order):
		var operands, placeholders []string
		for i, term := range order {
			operands = append(operands, term.operators.operand)
			placeholders = append(placeholders, c.bind(term, values[i])+term.operators.cast)
		}
		operator, _ := side(order[0].operators)
		c.add("(" + strings.Join(operands, ", ") + ") " + operator + " (" + strings.Join(placeholders, ", ") + ")")
	default:
		c.add(c.spellOut(order, side, values))
	}
}

// sharesOperators reports whether one operator's name serves every term, as a comparison of rows needs.
func sharesOperators(order Order) bool {
	return !slices.ContainsFunc(order, func(term Term) bool { return term.operators.greater != order[0].operators.greater })
}

// spellOut compares column by column.
func (c *conditions) spellOut(order Order, side bound, values Position) string {
	first := order[0]
	last, earlier := side(first.operators)
	if len(values) == 1 {
		return c.test(first, last, values[0])
	}
	beyond := c.test(first, earlier, values[0])
	tied := c.test(first, first.operators.equal, values[0])
	return "(" + beyond + " OR " + tied + " AND " + c.spellOut(order[1:], side, values[1:]) + ")"
}

func orderBy(order Order, descending bool) string {
	list := make([]string, len(order))
	for i, term := range order {
		switch o := term.operators; {
		case o.explicit && descending:
			list[i] = o.operand + " USING " + o.greater
		case o.explicit:
			list[i] = o.operand + " USING " + o.less
		case descending:
			list[i] = o.operand + " DESC"
		default:
			list[i] = o.operand
		}
	}
	return strings.Join(list, ", ")
}

// builder writes one statement.
type builder struct {
	table *Table
	where conditions
	args  []any
}

func (t *Table) newBuilder() *builder {
	b := &builder{table: t}
	b.where = conditions{comparesRows: t.engine.comparesRows(), bind: b.bind}
	if t.filter != "" {
		b.where.add("(" + t.filter + ")")
	}
	return b
}

func (b *builder) bind(term Term, value []byte) string {
	placeholder, arg := b.table.engine.bind(term.Column, value, len(b.args)+1)
	b.args = append(b.args, arg)
	return placeholder
}

// statements returns SQL whose results, one after the other, answer the query.
func (t *Table) statements(q Query) []statement {
	if len(q.After) < 2 || q.Descending || t.engine.seeksPastTies(q.Order) {
		return []statement{t.restrict(q).selectRows(q)}
	}
	// The server would seek by the first column alone, and pass over a long tie again for each page.
	// So the rest of the tie is asked for first, and then what lies beyond it.
	var steps []statement
	rest := q
	rest.After = nil
	for i := len(q.After) - 1; i >= 0; i-- {
		b := t.restrict(rest)
		b.where.equal(q.Order, q.After[:i])
		b.where.compare(q.Order[i:], after, q.After[i:i+1])
		steps = append(steps, b.selectRows(q))
	}
	return steps
}

func (t *Table) restrict(q Query) *builder {
	b := t.newBuilder()
	b.where.equal(q.Order, q.Equal)
	b.where.compare(q.Order, after, q.After)
	b.where.compare(q.Order, through, q.Through)
	if q.Ceiling != nil {
		b.where.compare(t.ByCursor, through, Position{q.Ceiling})
	}
	if q.After == nil && q.Equal == nil && q.Order[0].Column.Nullable {
		b.where.add(q.Order[0].Name + " IS NOT NULL")
	}
	return b
}

// selecting returns the statement that selects a list from the rows that meet the conditions.
func (b *builder) selecting(list ...string) statement {
	text := "SELECT " + strings.Join(list, ", ") + " FROM " + b.table.from
	if b.where.all != nil {
		text += " WHERE " + b.where.String()
	}
	return statement{text, b.args}
}

func (b *builder) selectRows(q Query) statement {
	list := b.table.selected
	if q.PositionsOnly {
		list = slices.Repeat([]string{"NULL"}, len(list))
		for _, term := range q.Order {
			list[term.Index] = b.table.selected[term.Index]
			if term.SortIndex < len(list) {
				list[term.SortIndex] = b.table.selected[term.SortIndex]
			}
		}
	}
	stmt := b.selecting(list...)
	stmt.text += " ORDER BY " + orderBy(q.Order, q.Descending) + " LIMIT " + strconv.Itoa(q.Limit)
	if q.Offset > 0 {
		stmt.text += " OFFSET " + strconv.Itoa(q.Offset)
	}
	return stmt
}
