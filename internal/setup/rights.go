package setup

import (
	"fmt"
	"slices"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// checkTyped refuses a --table that would never be sent.
func (l look) checkTyped(typed []string) error {
	named, unknown := matchTyped(l.tables, typed)
	isNamed := func(table *candidate) bool { return named[sqldb.Name{Schema: table.Schema, Table: table.Name}] }
	var faults []error
	for _, name := range unknown {
		faults = append(faults, fault.New(fault.Usage, "--table %s matches no table of database %s that can be published", name, l.publication.Database).
			Hint("to list the tables: cdc inspect"))
	}
	for _, one := range l.unfit {
		if isNamed(one.table) {
			faults = append(faults, fault.New(fault.Usage, "table %s cannot be published: %s", one.table, one.reason).Hint("%s", one.cure))
		}
	}
	for _, table := range l.split {
		if isNamed(table) {
			faults = append(faults, fault.New(fault.Usage, "partitioned table %s has no primary key, so publishing it would make updates fail in each new partition", table).
				Hint("give it a primary key, or name its partitions with --table"))
		}
	}
	return fault.Join(faults...)
}

// missingRights returns nil if the role can fill the publication itself. Otherwise its hints are the SQL with which a DBA does so.
// That publication carries the mark and belongs to the role, so the next run takes it for its own, and can take tables out of it.
func (l look) missingRights(server pg.Server, ownMark string) error {
	p := l.publication
	unowned := tablesWhere(l.add, func(table *candidate) bool { return !table.Owned })
	unreadable := tablesWhere(l.add, func(table *candidate) bool { return l.needsRows && !table.Readable })
	var lacks, statements []string
	if !p.exists() && !p.MayCreate {
		lacks = append(lacks, "may not create a publication in database "+p.Database)
	}
	if p.exists() && !p.Owned {
		lacks = append(lacks, "does not own publication "+p.Name)
	}
	if len(unowned) > 0 {
		lacks = append(lacks, "does not own "+someOf(unowned))
	}
	if lacks != nil {
		statements = l.handOverSQL(server, ownMark)
	}
	if len(unreadable) > 0 {
		lacks = append(lacks, "may not read "+someOf(unreadable))
	}
	if lacks == nil {
		return nil
	}
	missing := fault.New(fault.Usage, "--setup made nothing, since role %s %s; have a DBA run this in database %s, and then run the same command again",
		p.Role, strings.Join(lacks, ", and "), p.Database)
	for _, table := range unreadable {
		missing = missing.Hint("%s", l.grantSQL(table))
	}
	for _, statement := range statements {
		missing = missing.Hint("%s", statement)
	}
	return missing
}

func (l look) handOverSQL(server pg.Server, ownMark string) (statements []string) {
	p, role := l.publication, QuoteVisibly(l.publication.Role)
	if !p.exists() {
		statements = append(statements, p.createSQL(ownMark))
	}
	for group := range slices.Chunk(l.add, tablesAtOnce) {
		statements = append(statements, p.alterSQL("ADD", group))
	}
	if server.Hosted() && !p.MayCreate {
		// Only a true superuser, which a managed server lacks, can give a publication to a role without this.
		statements = append(statements, "GRANT CREATE ON DATABASE "+QuoteVisibly(p.Database)+" TO "+role+";")
	}
	return append(statements, "ALTER PUBLICATION "+p.quoted()+" OWNER TO "+role+";")
}

func tablesWhere(tables []*candidate, holds func(*candidate) bool) []*candidate {
	return slices.DeleteFunc(slices.Clone(tables), func(table *candidate) bool { return !holds(table) })
}

func someOf(tables []*candidate) string {
	if len(tables) == 1 {
		return "table " + tables[0].String()
	}
	return fmt.Sprintf("table %s and %d more", tables[0], len(tables)-1)
}
