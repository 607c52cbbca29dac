package peek

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/console"
)

func (s *summary) print(output io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(output).EncodeWithOption(s, json.DisableHTMLEscape())
	}
	page := console.NewPage(output)
	page.Prose(console.Strong, "Slot "+s.Slot, fmt.Sprintf(", from %s to %s, through %s", s.From, s.To, strings.Join(s.Publications, ", ")))
	page.Prose(console.Plain, "  WAL read       ", page.Size(s.WalBytes))
	if s.UnreadWalBytes > 0 {
		page.Prose(console.Caution, "  not read       ", page.Size(s.UnreadWalBytes)+", past --max-wal")
	}
	page.Prose(console.Plain, "  published      ", fmt.Sprintf("%s of rows: %s in %s", page.Size(s.Bytes), page.Counted(s.Events, "event"), page.Counted(s.Transactions, "transaction")))
	page.Prose(console.Plain, "  not published  ", fmt.Sprintf("%s (%d%%): other tables, indexes, page images, vacuum", page.Size(s.UnpublishedWalBytes), 100*s.UnpublishedWalBytes/max(s.WalBytes, 1)))

	var tables, transactions [][]console.Cell
	for _, row := range s.Tables {
		tables = append(tables, row.cells(page, row.Schema+"."+row.Table, row.Operation))
	}
	for _, row := range s.LargestTransactions {
		transactions = append(transactions, row.cells(page, fmt.Sprint(row.TransactionID), row.CommitTimestamp.Format(time.RFC3339)))
	}
	if s.Events > 0 {
		page.Gap()
		page.Table(tallyColumns("TABLE", "OPERATION"), tables)
		page.Gap()
		page.Table(tallyColumns("LARGEST TRANSACTIONS", "COMMITTED"), transactions)
	}
	return page.Flush()
}

func tallyColumns(first, second string) []console.Column {
	return []console.Column{{Title: first}, {Title: second}, {Title: "EVENTS", Figure: true}, {Title: "BYTES", Figure: true}}
}

func (t tally) cells(page *console.Page, first, second string) []console.Cell {
	return []console.Cell{{Text: first}, {Text: second}, {Text: page.Count(t.Events)}, {Text: page.Size(t.Bytes)}}
}
