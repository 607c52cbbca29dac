package apply

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// capturePrefix starts the target of the row that says how many of a journal's events the destination has been given.
const capturePrefix = "cdc_capture:"

// spanSchemas lists where that row may be kept: in the default schema or, for a user who cannot write there, where --map leads.
func (db *database) spanSchemas() (schemas []string) {
	if db.defaultSchema != "" {
		schemas = append(schemas, db.defaultSchema)
	}
	for _, each := range db.names {
		if !db.naming.OneSchema {
			schemas = append(schemas, cmp.Or(each.to.Schema, each.to.Name))
		}
	}
	return schemas
}

// checkSpan refuses a batch if the destination lacks those before it, as when its file was removed or it was restored from a backup.
// It returns the schema that keeps the count. Only one process has a journal's batches, so the count needs no lock.
func (b *books) checkSpan(ctx context.Context, span destination.Span) (string, error) {
	for _, schema := range b.db.spanSchemas() {
		exists, err := b.exist(ctx, schema)
		if err != nil {
			return "", err
		} else if !exists {
			continue
		}
		stored, err := b.read(ctx, schema, capturePrefix+span.Capture)
		if err = sqldb.Classify(err); errors.Is(err, sql.ErrNoRows) || fault.StatusOf(err) == fault.Usage {
			continue
		} else if err != nil {
			return "", err
		}
		if count, _ := strconv.ParseUint(string(stored), 10, 64); count < span.From {
			return "", destination.ErrBehind
		}
		return schema, nil
	}
	if span.From > 0 {
		return "", destination.ErrBehind
	}
	var err error = fault.New(fault.Usage, "the DSN chooses no database or schema").Hint("name one in --to")
	for _, schema := range b.db.spanSchemas() {
		if err = sqldb.Classify(b.ensure(ctx, schema)); fault.StatusOf(err) != fault.Usage {
			return schema, err
		}
	}
	return "", err
}

// noteSpan adds the count to the batch's last transaction.
func (b *books) noteSpan(ctx context.Context, schema string, span destination.Span) error {
	literal, target := b.db.driver.Literal, capturePrefix+span.Capture
	b.closing = fmt.Sprintf("INSERT INTO %s (target, applied) VALUES (%s, '0')%s; UPDATE %[1]s SET applied = '%[4]d' WHERE target = %[2]s; ",
		b.in(schema), literal(target), b.traits.UnlessPresent, span.To)
	return b.begin(ctx)
}
