package poll

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/scan"
)

// undefinedFunction is PostgreSQL's code for a type that has no order.
const undefinedFunction = "42883"

// tryReading finds out, before a capture is bound to the table, whether it may be read and ordered.
func (s *shape) tryReading(ctx context.Context, env *environment) error {
	if !s.hasKey() {
		return nil
	}
	_, err := s.rows.Peek(ctx, scan.Query{Order: s.rows.ByKey, Limit: 0})
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == undefinedFunction {
		return fault.New(fault.Usage, "the key of table %s cannot be ordered: %s", s.name(), server.Message).Hint("%s", env.advice.pollWith("key", "COLUMN"))
	}
	return s.withGrant(ctx, env.engine, err)
}

// withGrant gives the server's refusal to read the table its cure.
func (s *shape) withGrant(ctx context.Context, engine engine, err error) error {
	if denied, ok := errors.AsType[*fault.Error](err); ok && denied.Status == fault.Usage {
		if grant := engine.grant(ctx, s.rows); grant != "" {
			denied.Hints = []string{grant}
		}
	}
	return err
}

// checkKey refuses a key that paging would step over: one that is null, or that two rows share.
func (s *shape) checkKey(ctx context.Context) error {
	var names, nulls []string
	for _, term := range s.rows.ByKey {
		names = append(names, term.Name)
		if term.Column.Nullable {
			nulls = append(nulls, term.Name+" IS NULL")
		}
	}
	if nulls != nil {
		if found, err := s.rows.Finds(ctx, "WHERE "+strings.Join(nulls, " OR ")); err != nil {
			return err
		} else if found {
			return s.nullKey()
		}
	}
	if !s.hasKey() || isUnique(s.look.table, s.method.key...) && !s.inherited() {
		return nil
	}
	list := strings.Join(names, ", ")
	duplicates := "GROUP BY " + list + " HAVING COUNT(*) > 1"
	found, err := s.rows.Finds(ctx, duplicates)
	if !found {
		return err
	}
	where := s.name()
	if s.inherited() {
		where += " and the tables that inherit from it"
	}
	return fault.New(fault.Usage, "key %s is not unique in %s", strings.Join(s.method.key, ","), where).
		Hint("to see where: SELECT %s FROM %s %s;", list, s.rows.Name, duplicates)
}

func (s *shape) nullKey() error {
	return fault.New(fault.Usage, "a row of %s has a null in its key (%s), so it cannot be told from others", s.name(), strings.Join(s.method.key, ",")).
		Hint("give such rows a key, or name other columns with --key")
}

// warnOfCursor tells a first run what its cursor will miss or cost.
func (s *shape) warnOfCursor(ctx context.Context, env *environment) error {
	table, cursor := s.look.table, s.cursor().Column
	subject := "cursor " + cursor.Name
	if env.rules.many {
		subject += " of " + s.name()
	}
	if cursor.Nullable && (!env.rules.many || !env.rules.reconciles()) {
		env.warnings.Once(subject+" is nullable: a row with a null there comes only in the copy and in a reconcile", "make it NOT NULL, or add --reconcile 1h")
	}
	if !table.View && !table.Indexed(cursor.Name) {
		env.warnings.Once(subject+" has no index, so every poll scans the whole table", s.indexForCursor(env))
	}
	if cursor.BaseID == pgtype.DateOID {
		env.warnings.Once(subject+" is a date, so all of today's rows are read again and again", "a timestamp makes a better cursor")
	}
	counter, err := s.countsForEachRow(ctx)
	if counter {
		env.warnings.Once(subject+" looks like a counter for each row; a write is missed unless the cursor grows across the whole table",
			"use a timestamp or a sequence, or --cursor none --reconcile 5m")
	}
	return err
}

func (s *shape) indexForCursor(env *environment) string {
	quote, target := env.session.DB.Driver.Quote, s.rows.Name
	if env.engine.traits().isFile {
		target = quote(s.name())
	}
	var names []string
	for _, term := range s.rows.ByCursor {
		names = append(names, term.Name)
	}
	return fmt.Sprintf("CREATE INDEX %s ON %s (%s);", quote(s.name()+"_"+s.method.cursor), target, strings.Join(names, ", "))
}

var constantNumber = regexp.MustCompile(`^['(]*\d+[')]*(::\w+)?$`)

// countsForEachRow looks for rows that start from the same small number.
func (s *shape) countsForEachRow(ctx context.Context) (bool, error) {
	cursor := s.cursor()
	if !cursor.Column.IsInteger() || cursor.Column.Serial || isUnique(s.look.table, cursor.Column.Name) {
		return false, nil
	}
	lowest, err := s.rows.Peek(ctx, scan.Query{Order: s.rows.ByCursor[:1], PositionsOnly: true, Limit: 100})
	if err != nil {
		return false, err
	}
	var small []int
	for i := range lowest.Len() {
		if value := lowest.Row(i)[cursor.Index]; value.State == codec.Present {
			if number, err := strconv.Atoi(string(value.Text)); err == nil && number < 100 {
				small = append(small, number)
			}
		}
	}
	// A default of 0 beside distinct values is what a trigger with one counter for the table leaves.
	return len(small) > len(slices.Compact(small)) || lowest.Len() < 2 && constantNumber.MatchString(cursor.Column.Default), nil
}
