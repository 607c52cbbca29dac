package verify

import (
	"bufio"
	"io"

	"github.com/goccy/go-json"
)

// tableResult is what is known of one table. Its JSON is part of the output.
type tableResult struct {
	Schema string
	Table  string
	Equal  bool

	Rows     int64 // of the source
	Missing  int64
	Extra    int64
	Changed  int64
	Changing int64 // rows that changed too often to be compared in every column

	MissingTable   bool
	MissingColumns []string
	Masked         []string `json:",omitempty"` // the columns that were not compared
	Error          *string  // why it was not compared to its end
}

func (r *tableResult) count(found finding) {
	switch found.verdict {
	case missing:
		r.Missing += found.rows
	case extra:
		r.Extra += found.rows
	default:
		r.Changed += found.rows
	}
}

// differences counts a missing table, or each missing column, as one.
func (r *tableResult) differences() int64 {
	if r.MissingTable {
		return 1
	}
	return r.Missing + r.Extra + r.Changed + int64(len(r.MissingColumns))
}

// output is a format of the report.
type output interface {
	// showsValues reports whether the table's next difference should come with its values.
	showsValues(table *tableResult) bool
	difference(table *tableResult, one difference) error
	// lacking reports the columns that the copy lacks: all of them, if it lacks the table.
	lacking(table *tableResult, columns []string) error
	// flush follows each batch of differences.
	flush() error
	finish(tables []*tableResult) error
}

// jsonOutput prints each difference as it is found.
type jsonOutput struct {
	writer  *bufio.Writer
	encoder *json.Encoder
}

type differenceLine struct {
	Schema     string
	Table      string
	ID         *string `json:"Id"`
	Difference verdict
	Columns    []string
}

func newJSONOutput(out io.Writer) *jsonOutput {
	writer := bufio.NewWriter(out)
	encoder := json.NewEncoder(writer)
	encoder.SetEscapeHTML(false)
	return &jsonOutput{writer, encoder}
}

func (*jsonOutput) showsValues(*tableResult) bool { return false }

func (o *jsonOutput) difference(table *tableResult, one difference) error {
	line := differenceLine{table.Schema, table.Table, spellID(one.key), one.verdict, append([]string{}, one.names...)}
	for range one.rows {
		if err := o.encoder.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

func (o *jsonOutput) lacking(table *tableResult, columns []string) error {
	return o.encoder.Encode(differenceLine{table.Schema, table.Table, nil, missing, columns})
}

func (o *jsonOutput) flush() error { return o.writer.Flush() }

func (o *jsonOutput) finish(tables []*tableResult) error {
	for _, table := range tables {
		if err := o.encoder.Encode(table); err != nil {
			return err
		}
	}
	return o.writer.Flush()
}
