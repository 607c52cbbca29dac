package poll

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// parsePosition reads {"cursor":…,"pk":[…]} in the spelling of the output. Without pk it stands after every row with that cursor.
func parsePosition(rows *scan.Table, anyKind bool, text string) (scan.Position, error) {
	cursor, key, err := splitPosition(text, len(rows.ByKey))
	if cursor == nil {
		return nil, err
	}
	order := rows.ByCursor
	if len(key) == 0 {
		order = order[:1]
	}
	place := make(scan.Position, len(order))
	for i, term := range order {
		plain := cursor
		if i > 0 {
			plain = key[slices.Index(rows.ByKey, term)]
		}
		text, quoted, err := columnText(term.Column, plain, anyKind)
		if err == nil {
			place[i], err = rows.SortValue(term, text, quoted)
		}
		if err != nil {
			return nil, fmt.Errorf("%s does not fit column %s: %w", plain, term.Column.Name, err)
		}
	}
	return place, nil
}

// splitPosition returns no cursor for the beginning.
func splitPosition(text string, keyColumns int) (cursor json.RawMessage, key []json.RawMessage, err error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(compactJSON(text), &given); err != nil {
		return nil, nil, errors.New("it is neither now nor a JSON object")
	}
	cursor, hasCursor := given["cursor"]
	if given != nil && !hasCursor {
		return nil, nil, errors.New(`it has no "cursor"`)
	}
	if cursor == nil || string(cursor) == "null" {
		return nil, nil, nil
	}
	if pk := given["pk"]; pk != nil && json.Unmarshal(pk, &key) != nil || len(key) != 0 && len(key) != keyColumns {
		return nil, nil, fmt.Errorf(`"pk" must be an array with a value for each of the key's %d columns`, keyColumns)
	}
	return cursor, key, nil
}

// compactJSON returns nil for what is not JSON.
func compactJSON(text string) []byte {
	var compact bytes.Buffer
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); !json.Valid([]byte(text)) || json.Compact(&compact, []byte(text)) != nil {
		return nil
	}
	return compact.Bytes()
}

// columnText undoes the plain JSON spelling of a value. anyKind says that the column may hold a value of any type.
func columnText(column *sqldb.Column, plain []byte, anyKind bool) (text string, quoted bool, err error) {
	switch text = string(plain); {
	case text == "true" || text == "false":
		return text[:1], false, nil
	case text == "" || text == "null" || text[0] == '[' || text[0] == '{':
		return "", false, errors.New("want a number or a string")
	case text[0] != '"' && column.IsTime() && !anyKind:
		return "", false, errors.New("want a time, in quotes")
	case text[0] != '"':
		return text, false, nil
	}
	if err := json.Unmarshal(plain, &text); err != nil {
		return "", true, err
	}
	switch {
	case column.BaseID == pgtype.ByteaOID:
		data, err := base64.StdEncoding.DecodeString(text)
		return string(scan.AppendBytea(nil, data)), true, err
	case column.IsTime():
		text, err = timeText(column, text, anyKind)
		return text, true, err
	case (column.IsInteger() || column.BaseID == pgtype.NumericOID) && scan.IsNumber(text):
		return text, false, nil // jq users keep large numbers in strings
	case column.IsInteger() && !anyKind:
		return "", true, errors.New("want a number")
	}
	return text, true, nil
}

func timeText(column *sqldb.Column, text string, anyKind bool) (string, error) {
	switch {
	case len(text) > len(time.DateOnly) && startsWithDate.MatchString(text):
		return string(scan.AppendStoredTime(nil, text[:10]+" "+text[11:], column.BaseID == pgtype.TimestamptzOID)), nil
	case anyKind || startsWithDate.MatchString(text) || strings.HasSuffix(text, "infinity"):
		return text, nil
	}
	return "", errors.New("want a time such as 2026-10-26T10:00:00Z")
}
