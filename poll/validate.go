package poll

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// validate tries the table before the capture is bound to it.
func (p *poller) validate(ctx context.Context) error {
	err := p.read(ctx, query{order: p.shape.byKey, limit: 0}, &p.scratch)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == "42883" {
		return fault.New(fault.Usage, "the key of table %s cannot be ordered: %s", p.shape.name(), server.Message).Hint("%s", p.pollCommand("key", "COLUMN"))
	}
	if denied, ok := errors.AsType[*fault.Error](err); ok && denied.Status == fault.Usage && p.db.Driver != sqldb.SQLite {
		return p.withGrants(ctx, denied)
	}
	if err != nil || p.recorder.Config.Bound {
		return err
	}
	return p.checkKey(ctx)
}

func (p *poller) withGrants(ctx context.Context, denied *fault.Error) error {
	var user string
	if err := p.queryRow(ctx, statement{text: "SELECT CURRENT_USER"}, &user); err != nil {
		return denied
	}
	driver := p.db.Driver
	grant := "GRANT SELECT ON " + p.shape.quotedName + " TO "
	if at := strings.LastIndex(user, "@"); driver == sqldb.MySQL && at >= 0 {
		grant += driver.Literal(user[:at]) + "@" + driver.Literal(user[at+1:]) + ";"
	} else {
		grant = "GRANT USAGE ON SCHEMA " + driver.Quote(p.settings.Schema) + " TO " + driver.Quote(user) + "; " + grant + driver.Quote(user) + ";"
	}
	denied.Hints = []string{grant}
	return denied
}

// checkKey refuses a key that paging would step over: one that is null, or that two rows share.
func (p *poller) checkKey(ctx context.Context) error {
	var names, nulls []string
	for _, t := range p.shape.byKey {
		if names = append(names, t.name); t.column.Nullable {
			nulls = append(nulls, t.name+" IS NULL")
		}
	}
	finds := func(rest string) (bool, error) {
		err := p.queryRow(ctx, statement{text: "SELECT 1 FROM " + p.shape.quotedName + rest + " LIMIT 1"}, new(int))
		if errors.Is(err, sql.ErrNoRows) {
			return false, nil
		}
		return err == nil, err
	}
	if nulls != nil {
		if found, err := finds(" WHERE " + strings.Join(nulls, " OR ")); err != nil {
			return err
		} else if found {
			return p.nullKey()
		}
	}
	if isUnique(p.shape.described, p.settings.Key...) {
		return nil
	}
	list := strings.Join(names, ", ")
	duplicates := " GROUP BY " + list + " HAVING COUNT(*) > 1"
	found, err := finds(duplicates)
	if found {
		return fault.New(fault.Usage, "key %s is not unique in %s", strings.Join(p.settings.Key, ","), p.shape.name()).
			Hint("to see where: SELECT %s FROM %s%s;", list, p.shape.quotedName, duplicates)
	}
	return err
}

func (p *poller) nullKey() error {
	return fault.New(fault.Usage, "a row of %s has a null in its key (%s), so it cannot be told from others", p.shape.name(), strings.Join(p.settings.Key, ",")).
		Hint("give such rows a key, or name other columns with --key")
}

// warnOfCursor tells a first run what its cursor will miss or cost.
func (p *poller) warnOfCursor(ctx context.Context) error {
	table, cursor := p.shape.described, p.shape.cursor().column
	if cursor.Nullable {
		p.warnOnce(fmt.Sprintf("cursor %s is nullable: a row with a null there comes only in the copy and in a reconcile", cursor.Name),
			"make it NOT NULL, or add --reconcile 1h")
	}
	if !table.View && !table.Indexed(cursor.Name) {
		var names []string
		for _, t := range p.shape.byCursor {
			names = append(names, t.name)
		}
		target := p.shape.quotedName
		if p.db.Driver == sqldb.SQLite {
			target = p.db.Driver.Quote(table.Name)
		}
		p.warnOnce(fmt.Sprintf("cursor %s has no index, so every poll scans the whole table", cursor.Name),
			fmt.Sprintf("CREATE INDEX %s ON %s (%s);", p.db.Driver.Quote(table.Name+"_"+cursor.Name), target, strings.Join(names, ", ")))
	}
	if cursor.BaseID == pgtype.DateOID {
		p.warnOnce(fmt.Sprintf("cursor %s is a date, so all of today's rows are read again and again", cursor.Name), "a timestamp makes a better cursor")
	}
	counter, err := p.countsForEachRow(ctx)
	if counter {
		p.warnOnce(fmt.Sprintf("cursor %s looks like a counter for each row; a write is missed unless the cursor grows across the whole table", cursor.Name),
			"use a timestamp or a sequence, or --cursor none --reconcile 5m")
	}
	return err
}

// noteRowSecurity warns whenever policies begin or cease to apply, since either changes the table's rows without a write.
func (p *poller) noteRowSecurity() {
	switch {
	case p.shape.filtered == p.state.Filtered:
	case p.shape.filtered:
		console.Warn(fmt.Sprintf("row-level security applies to %s: rows that its policies hide from this user are not delivered, and count as deleted in a reconcile", p.shape.name()))
	default:
		console.Warn(fmt.Sprintf("row-level security no longer applies to %s: rows that it hid come only with their next write or a reconcile", p.shape.name()),
			"to copy the table again: "+p.recorder.Command("reset")+" --resync")
	}
	p.state.Filtered = p.shape.filtered
}

var constantNumber = regexp.MustCompile(`^['(]*\d+[')]*(::\w+)?$`)

// countsForEachRow looks for rows that start from the same small number.
func (p *poller) countsForEachRow(ctx context.Context) (bool, error) {
	cursor := p.shape.cursor()
	if !cursor.column.IsInteger() || cursor.column.Serial || isUnique(p.shape.described, cursor.column.Name) {
		return false, nil
	}
	if err := p.read(ctx, query{order: p.shape.byCursor[:1], positionsOnly: true, limit: 100}, &p.scratch); err != nil {
		return false, err
	}
	var small []int
	for i := range p.scratch.len() {
		if value := p.scratch.row(i)[cursor.index]; value.State == codec.Present {
			if number, err := strconv.Atoi(string(value.Text)); err == nil && number < 100 {
				small = append(small, number)
			}
		}
	}
	// A default of 0 beside distinct values is what a trigger with one counter for the table leaves.
	return len(small) > len(slices.Compact(small)) || p.scratch.len() < 2 && constantNumber.MatchString(cursor.column.Default), nil
}

// warnOnce says a thing once in a run, however many attempts that takes.
func (p *poller) warnOnce(message string, hints ...string) {
	if p.run.warned == nil {
		p.run.warned = map[string]bool{}
	}
	if !p.run.warned[message] {
		p.run.warned[message] = true
		console.Warn(message, hints...)
	}
}
