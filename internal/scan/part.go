package scan

import "context"

// Part is some of a table's rows, to be read by one statement. The zero value is all of them.
type Part struct {
	After, Through Position // in ByKey; nil for no bound
	Condition      string   // in SQL; may be empty
}

// Where returns the part with only those of its rows that also meet a condition.
func (p Part) Where(condition string) Part {
	if p.Condition != "" {
		condition = "(" + p.Condition + ") AND (" + condition + ")"
	}
	p.Condition = condition
	return p
}

func (t *Table) within(part Part) *builder {
	b := t.newBuilder()
	b.where.compare(t.ByKey, after, part.After)
	b.where.compare(t.ByKey, through, part.Through)
	if part.Condition != "" {
		b.where.add("(" + part.Condition + ")")
	}
	return b
}

// StreamPart is Stream for a part of the table.
func (t *Table) StreamPart(ctx context.Context, part Part, visit func(*Page) error) error {
	return t.stream(ctx, t.within(part).selecting(t.selected...), visit)
}

// Summary is a query that the server answers from a part's rows, without sending them.
type Summary struct {
	OfEachRow []string                 // expressions over the table's columns
	Around    func(rows string) string // makes the whole query from the one that selects those
	Width     int                      // the columns of its answer
}

// Summarize visits the rows of a summary's answer, as the server spells them. It is for an engine with a server.
func (t *Table) Summarize(ctx context.Context, part Part, summary Summary, visit func(Row) error) error {
	stmt := t.within(part).selecting(summary.OfEachRow...)
	stmt.text = summary.Around(stmt.text)
	answer := &Table{session: t.session, engine: t.engine, selected: make([]string, summary.Width), width: summary.Width}
	return answer.stream(ctx, stmt, func(page *Page) error { return page.EachRow(visit) })
}
