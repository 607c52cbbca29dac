package poll

import (
	"fmt"
	"slices"
	"strings"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// absence is a table that is meant, but that the catalog does not describe.
type absence struct {
	name   sqldb.Name
	exists bool
	reason error
}

func absences(found findings, onlySchema string, many bool) (absent []absence) {
	for _, name := range found.missing {
		schema, table, _ := strings.Cut(name, ".")
		if !many {
			schema, table = onlySchema, name
		}
		absent = append(absent, absence{name: sqldb.Name{Schema: schema, Table: table},
			reason: fault.New(fault.Usage, "table %s no longer exists: it was dropped or renamed", name).Hint("to go on without it, name the other tables with --table")})
	}
	for _, name := range found.unreadable {
		absent = append(absent, absence{name, true, fault.New(fault.Usage, "table %s %w: its columns cannot be read", name.Table, errNoMethod)})
	}
	for _, name := range found.hidden {
		absent = append(absent, absence{name, true, fault.New(fault.Usage, "this user may no longer read table %s", name.Table).
			Hint("have its owner GRANT SELECT on it again, or name the other tables with --table")})
	}
	return absent
}

// isHidden reports whether a table that the catalog does not describe is still there.
func (r *roster) isHidden(name sqldb.Name) bool {
	return slices.ContainsFunc(r.absent, func(one absence) bool { return one.exists && one.name == name })
}

// releaseOthers deals with the stored tables that get no shape from this review.
//
// A mirror tells its consumer of one that is gone, and forgets it. Any other capture keeps the position, for the case that it returns.
func (r *roster) releaseOthers() error {
	followed := map[*state]bool{}
	for _, f := range r.followers {
		followed[f.state] = true
	}
	for _, s := range slices.Clone(r.store.states) {
		switch {
		case followed[s] || r.isHidden(s.name()):
		case r.env.rules.mirror && s.Mirror != nil:
			console.Warn(fmt.Sprintf("table %s is gone from the source, or no longer among the capture's tables", s.name().Table))
			if err := sendGone(r.env.outbox, s); err != nil {
				return err
			}
			r.store.remove(s)
		case !s.Absent:
			console.Warn(fmt.Sprintf("table %s is gone from the source, or no longer among the capture's tables; if it returns, it goes on from where it is", s.name().Table))
			r.store.touch(s)
			s.Absent = true
		}
	}
	return nil
}
