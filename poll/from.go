package poll

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

func isNow(from string) bool { return strings.EqualFold(strings.TrimSpace(from), "now") }

// startNow takes the newest rows for delivered and leaves their range open, since a transaction that is open now can still commit into it.
func (p *poller) startNow(ctx context.Context) error {
	view, err := p.survey(ctx)
	if err != nil {
		return err
	}
	state, rows := p.state, &p.scratch
	if err := p.moveHead(ctx, view.newest); err != nil || state.Head == nil {
		return err
	}
	if state.Complete { // the first reconcile sends every row
		state.Floor = state.Head
		return nil
	}
	if err := p.read(ctx, query{order: p.shape.byCursor, through: state.Head, newestFirst: true, limit: recentRows}, rows); err != nil {
		return err
	}
	if rows.more {
		state.Floor = rows.last().positionIn(p.shape.byCursor)
	}
	state.Spans = []*span{{Number: state.Filling, Top: state.Head, OpenedAt: time.Now(), SeenAt: time.Now()}}
	return eachRow(func(r row) error {
		s, err := p.sight(r)
		if err == nil {
			p.remember(&s, state.Filling)
		}
		return err
	})(rows)
}

// readFrom returns the position that --from gives; nil for the beginning, and for "now".
func (p *poller) readFrom(ctx context.Context) (position, error) {
	text := p.settings.From
	switch {
	case text == "":
		return nil, nil
	case !p.shape.hasCursor():
		return nil, fault.New(fault.Usage, "--from needs a cursor to start from, and --cursor is none").Hint("leave out --from")
	case isNow(text):
		return nil, nil
	}
	from, err := parsePosition(p.engine, p.shape, text)
	if err == nil && from != nil {
		if _, err = p.first(ctx, query{order: p.shape.byCursor, after: from}); fault.IsTransient(err) || ctx.Err() != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, fault.New(fault.Usage, "--from is not a position in table %s: %v", p.shape.name(), err).
			Hint(`give --from now, or an event's Position, such as --from '{"cursor":"2026-10-26T10:00:00.123456Z","pk":[42]}'`)
	}
	if p.db.Driver != sqldb.SQLite || len(from) < len(p.shape.byCursor) {
		return from, nil
	}
	// Only the row itself can tell how SQLite has spelt its time.
	found, err := p.find(ctx, p.shape.keyIn(from))
	if found != nil {
		if same, _ := parsePosition(p.engine, p.shape, string(p.shape.table.Position(found))); same.equal(from) {
			return found.positionIn(p.shape.byCursor), nil
		}
	}
	return from, err
}

// parsePosition reads {"cursor":…,"pk":[…]} in the spelling of the output. Without pk it stands after every row with that cursor.
func parsePosition(engine engine, shape *shape, text string) (position, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(compactJSON(text), &given); err != nil {
		return nil, errors.New("it is neither now nor a JSON object")
	}
	cursor, hasCursor := given["cursor"]
	if given != nil && !hasCursor {
		return nil, errors.New(`it has no "cursor"`)
	}
	if cursor == nil || string(cursor) == "null" {
		return nil, nil
	}
	var key []json.RawMessage
	if pk := given["pk"]; pk != nil && json.Unmarshal(pk, &key) != nil || len(key) != 0 && len(key) != len(shape.byKey) {
		return nil, fmt.Errorf(`"pk" must be an array with a value for each of the key's %d columns`, len(shape.byKey))
	}
	var place position
	for i, t := range shape.byCursor {
		plain := cursor
		if i > 0 && len(key) == 0 {
			break
		} else if i > 0 {
			plain = key[slices.Index(shape.byKey, t)]
		}
		text, quoted, err := columnText(t.column, plain, engine)
		var value []byte
		if err == nil {
			value, err = engine.sortValue(t.column, text, quoted)
		}
		if err != nil {
			return nil, fmt.Errorf("%s does not fit column %s: %w", plain, t.column.Name, err)
		}
		place = append(place, append([]byte{}, value...))
	}
	return place, nil
}

// compactJSON returns nil for what is not JSON.
func compactJSON(text string) []byte {
	var compact bytes.Buffer
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); !json.Valid([]byte(text)) || json.Compact(&compact, []byte(text)) != nil {
		return nil
	}
	return compact.Bytes()
}

// columnText undoes the plain JSON spelling of a value.
func columnText(column *sqldb.Column, plain []byte, engine engine) (text string, quoted bool, err error) {
	_, anyKind := engine.(*sqlite)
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
		return string(appendBytea(nil, data)), true, err
	case column.IsTime():
		text, err = timeText(column, text, anyKind)
		return text, true, err
	case (column.IsInteger() || column.BaseID == pgtype.NumericOID) && isNumber(text):
		return text, false, nil // jq users keep large numbers in strings
	case column.IsInteger() && !anyKind:
		return "", true, errors.New("want a number")
	}
	return text, true, nil
}

func isNumber(text string) bool {
	return text != "" && strings.Trim(text, "-.0123456789") == "" && json.Valid([]byte(text))
}

func timeText(column *sqldb.Column, text string, anyKind bool) (string, error) {
	switch {
	case len(text) > len(time.DateOnly) && startsWithDate.MatchString(text):
		return string(appendStoredTime(nil, text[:10]+" "+text[11:], column.BaseID == pgtype.TimestamptzOID)), nil
	case anyKind || startsWithDate.MatchString(text) || strings.HasSuffix(text, "infinity"):
		return text, nil
	}
	return "", errors.New("want a time such as 2026-10-26T10:00:00Z")
}
