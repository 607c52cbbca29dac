package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

// repair sends some rows of a table again, as of the round's snapshot: a delete for each key that no row has, then the rows.
func (r *rounds) repair(ctx context.Context, reader *tableReader, repair *txn.Repair) error {
	f := r.follower
	keys, fits := inKeyOrder(repair, reader.view.Look.Description.Key)
	if progress := f.state.CopyOf(repair.Table); !fits || progress != nil && !progress.Started {
		f.watch.CopyAgain(repair.Table)
		f.state.DropRepair(repair)
		return nil
	}
	if err := r.acceptShape(repair.Table, reader.view, true); err != nil {
		return errors.Join(f.writer.Commit(), err)
	}
	if err := reader.open(ctx, f.describer.catalog); err != nil {
		return err
	}
	var present []txn.Key
	for some := range slices.Chunk(keys, keysInQuery) {
		found, err := r.deleteMissing(ctx, reader, some)
		if err != nil {
			return err
		}
		present = append(present, found...)
	}
	upsert := newUpsert(reader.rows)
	for some := range slices.Chunk(present, keysInQuery) {
		err := reader.read(ctx, reader.columns(), reader.key.In(some), "", func(values [][]byte) error {
			return addRow(f.recorder, reader.rows, &upsert, values)
		})
		if err != nil {
			return err
		}
	}
	f.state.DropRepair(repair)
	return errors.Join(f.writer.Commit(), reader.close(ctx))
}

// inKeyOrder returns a repair's keys with their values in the order of the table's key, if that has the same columns.
func inKeyOrder(repair *txn.Repair, columns []string) (keys []txn.Key, fits bool) {
	lacking := func(name string) bool { return !slices.Contains(repair.Columns, name) }
	if len(columns) == 0 || len(columns) != len(repair.Columns) || slices.ContainsFunc(columns, lacking) {
		return nil, false
	}
	for _, given := range repair.Keys {
		var key txn.Key
		for _, name := range columns {
			key = append(key, given[slices.Index(repair.Columns, name)])
		}
		keys = append(keys, key)
	}
	return keys, true
}

// deleteMissing records a delete for each key that no row spells exactly, and returns the keys of the rows that it has found.
// Those may be spelt otherwise: under a collation that ignores case, the look-up of 'A' finds 'a'.
func (r *rounds) deleteMissing(ctx context.Context, reader *tableReader, keys []txn.Key) (found []txn.Key, err error) {
	found, refusal, err := findKeys(ctx, reader, keys)
	switch {
	case err != nil:
		return nil, err
	case refusal != nil && len(keys) == 1:
		name := reader.view.Look.Name.String()
		r.follower.source.warnings.OnceAbout("repair "+name,
			fmt.Sprintf("a row of table %s was asked for again by a key that the table cannot have, and is passed over", name), r.follower.watch.SnapshotHint(name))
		return nil, nil
	case refusal != nil:
		first, firstErr := r.deleteMissing(ctx, reader, keys[:len(keys)/2])
		if firstErr != nil {
			return nil, firstErr
		}
		second, err := r.deleteMissing(ctx, reader, keys[len(keys)/2:])
		return append(first, second...), err
	}

	spelt, err := reader.sessionKeys(keys)
	if err != nil {
		return nil, err
	}
	exact := map[string]bool{}
	for _, key := range found {
		exact[fmt.Sprintf("%q", key)] = true
	}
	output, places := reader.rows.Output, reader.places(reader.view.Look.Description.Key)
	deletion := codec.Event{Table: output, Operation: codec.Delete, KeyOnly: true, Before: make([]codec.Value, len(output.Columns))}
	for i, key := range keys {
		if exact[fmt.Sprintf("%q", spelt[i])] {
			continue
		}
		for column, place := range places {
			deletion.Before[place] = codec.Value{State: codec.Present, Text: key[column]}
		}
		if err := r.follower.recorder.AddRow(&deletion); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// findKeys returns the keys of the rows that these keys find, as the session spells them.
// A key comes from a copy that is wrong, and may be no value of its type; that is a refusal, after which the reader can go on.
func findKeys(ctx context.Context, reader *tableReader, keys []txn.Key) (found []txn.Key, refusal, err error) {
	keys, refusal = reader.sessionKeys(keys)
	if refusal != nil {
		return nil, refusal, nil
	}
	if _, err := reader.run(ctx, "SAVEPOINT keys"); err != nil {
		return nil, nil, err
	}
	err = reader.read(ctx, reader.view.Look.Description.Key, reader.key.In(keys), "", func(values [][]byte) error {
		var key txn.Key
		for _, value := range values {
			key = append(key, slices.Clone(value))
		}
		found = append(found, key)
		return nil
	})
	const dataException, syntaxError, violation = "22", "42601", "08P01"
	if code := pg.Code(err); strings.HasPrefix(code, dataException) || code == syntaxError || code == violation {
		refusal = err
		err = reader.wire.Await(ctx, nil, nil) // the rest of the failed answer
	}
	if err == nil {
		_, err = reader.run(ctx, "ROLLBACK TO keys; RELEASE keys")
	}
	return found, refusal, err
}
