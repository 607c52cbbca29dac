package listen

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-json"

	"cdc/internal/console"
)

func (s *summary) print(output io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(output).EncodeWithOption(s, json.DisableHTMLEscape())
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	var text bytes.Buffer
	fmt.Fprintf(&text, "Slot %s, from %s to %s, through %s\n", s.Slot, s.From, s.To, console.Printable(strings.Join(s.Publications, ", ")))
	fmt.Fprintf(&text, "  WAL read       %s\n", size(s.WalBytes))
	if s.UnreadWalBytes > 0 {
		fmt.Fprintf(&text, "  not read       %s, past --max-wal\n", size(s.UnreadWalBytes))
	}
	fmt.Fprintf(&text, "  published      %s of rows: %s events in %s transactions\n", size(s.Bytes), humanize.Comma(s.Events), humanize.Comma(s.Transactions))
	fmt.Fprintf(&text, "  not published  %s (%d%%): other tables, indexes, page images, vacuum\n", size(s.UnpublishedWalBytes), 100*s.UnpublishedWalBytes/max(s.WalBytes, 1))
	if s.Events > 0 {
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(columns, "\nTABLE\tOPERATION\tEVENTS\tBYTES")
		for _, row := range s.Tables {
			fmt.Fprintf(columns, "%s\t%s\t%s\t%s\n", console.Printable(row.Schema+"."+row.Table), row.Operation, humanize.Comma(row.Events), size(row.Bytes))
		}
		fmt.Fprintln(columns, "\nLARGEST TRANSACTIONS\tCOMMITTED\tEVENTS\tBYTES")
		for _, row := range s.LargestTransactions {
			fmt.Fprintf(columns, "%d\t%s\t%s\t%s\n", row.TransactionID, row.CommitTimestamp.Format(time.RFC3339), humanize.Comma(row.Events), size(row.Bytes))
		}
		_ = columns.Flush() // into memory
	}
	_, err := text.WriteTo(output)
	return err
}
