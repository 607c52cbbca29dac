package poll

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// errNoMethod marks a table for which the settings allow no way to see its changes.
var errNoMethod = errors.New("cannot be followed")

// chooseAmongMany takes what the settings name for this table, and works out the rest.
func (c chooser) chooseAmongMany(seen *look) (m method, err error) {
	table, settings := seen.table, c.in.settings
	m.only = settings.AllTables && seen.hasHeirs // its heirs are tables of their own
	if column := table.FindColumn(settings.SoftDelete); column != nil && settings.SoftDelete != "" {
		m.softDelete = column.Name
	}
	if m.key, err = c.chooseKey(table); err != nil {
		return m, err
	}
	if len(m.key) == 0 {
		if settings.Mirror {
			return m, nil
		}
		return m, fault.New(fault.Usage, "table %s %w: it has no primary key", table.Name, errNoMethod).
			Hint("name columns that are unique and never null: %s", c.advice.pollWith("key", table.Name+"="+likelyKey(table)))
	}
	if m.cursor, err = c.chooseCursor(table); err != nil || m.cursor != "" || settings.Reconcile != nil || settings.Mirror {
		return m, err
	}
	unfit := fault.New(fault.Usage, "table %s %w: it has no cursor that is sure to move with every write, and --reconcile is off", table.Name, errNoMethod).
		Hint("to compare the whole table instead: %s", c.advice.pollWith("reconcile", "5m"))
	if guess, fit := c.driver.GuessCursor(table); fit == sqldb.NamedAsCursor {
		unfit = unfit.Hint("if every write moves %s: %s", guess.Name, c.advice.pollWith("cursor", table.Name+"="+guess.Name))
	}
	return m, unfit
}

// chooseKey takes a --key without a table for every table that has those columns.
func (c chooser) chooseKey(table *sqldb.Table) ([]string, error) {
	typed, forThisTable := choiceFor(c.in.settings.Keys, nameOf(table))
	key, err := c.keyColumns(table, commaList(typed))
	if len(key) > 0 || err != nil && forThisTable {
		return key, err
	}
	return table.PagingKey(), nil
}

// chooseCursor takes a --cursor without a table for every table that has the column.
func (c chooser) chooseCursor(table *sqldb.Table) (string, error) {
	typed, forThisTable := choiceFor(c.in.settings.Cursors, nameOf(table))
	switch {
	case strings.EqualFold(typed, capture.NoCursor):
		return "", nil
	case typed == "" || !forThisTable && table.FindColumn(typed) == nil:
		return c.safeCursor(table), nil
	}
	column, err := c.cursorColumn(table, typed)
	if err != nil {
		return "", err.Hint("to leave the choice to cdc: %s", c.advice.pollWith("cursor", table.Name+"="))
	}
	return column.Name, nil
}

// safeCursor returns a cursor that can lose no change, if there is one. Either the server stamps it, or every row is
// reconciled anyway: a time that only the application keeps then just brings most changes sooner, and with an index costs little.
func (c chooser) safeCursor(table *sqldb.Table) string {
	settings := c.in.settings
	column, fit := c.driver.GuessCursor(table)
	if column == nil || isExcluded(settings, nameOf(table), column.Name) || strings.EqualFold(column.Name, settings.SoftDelete) {
		return ""
	}
	reconciles := settings.Reconcile != nil || settings.Mirror
	isShortcut := fit == sqldb.NamedAsCursor && column.IsTime() && column.BaseID != pgtype.DateOID && table.Indexed(column.Name)
	if fit == sqldb.StampedByServer || reconciles && isShortcut {
		return column.Name
	}
	return ""
}

// checkChoices refuses a new value of --cursor, --key or --soft-delete that fits no table, since it would be passed over in silence.
func (c chooser) checkChoices(looks []*look) error {
	settings, before := c.in.settings, c.in.before
	if !namesMany(settings) {
		return nil
	}
	var errs []error
	check := func(flag string, choices, remembered []string) {
		for _, choice := range choices {
			if !slices.Contains(remembered, choice) && c.in.given(flag) && !slices.ContainsFunc(looks, func(one *look) bool { return fitsChoice(one.table, choice) }) {
				errs = append(errs, fault.New(fault.Usage, "--%s %s fits none of the tables to poll", flag, choice).Hint("%s", c.advice.listTables()))
			}
		}
	}
	check("cursor", settings.Cursors, before.Cursors)
	check("key", settings.Keys, before.Keys)
	check("soft-delete", commaList(settings.SoftDelete), []string{before.SoftDelete})
	return fault.Join(errs...)
}

func fitsChoice(table *sqldb.Table, choice string) bool {
	name, value := splitChoice(choice)
	if name != "" && sqldb.MatchTables(name, []sqldb.Name{nameOf(table)}) == nil {
		return false
	}
	return strings.EqualFold(value, capture.NoCursor) || !slices.ContainsFunc(commaList(value), func(column string) bool { return table.FindColumn(column) == nil })
}

// inWords says what was chosen.
func (m method) inWords(rules policy) string {
	pace := "as often as a light load allows"
	switch {
	case rules.reconcile != nil:
		every, _ := rules.reconcile.MarshalText()
		pace = fmt.Sprintf("every %s", every)
	case rules.once:
		pace = "in every run"
	}
	var text string
	switch {
	case len(m.key) == 0:
		text = "has no key: it is compared " + pace + ", and copied again if it differs"
	case m.cursor == "":
		text = "is followed without a cursor, by a reconcile " + pace
	case rules.reconciles():
		text = "is followed by cursor " + m.cursor + ", and by a reconcile " + pace
	default:
		text = "is followed by cursor " + m.cursor + ", which shows no hard delete"
	}
	if m.softDelete != "" {
		text += "; " + m.softDelete + " marks a row as deleted"
	}
	return text
}
