package setup

import (
	"fmt"
	"slices"
	"strings"

	"cdc/internal/sqldb"
)

// choice is how a publication must change to hold exactly the wanted tables that are safe in it.
type choice struct {
	add, remove []*candidate
	unfit       []obstacle
	split       []*candidate // partitioned tables whose partitions stand in for them
}

// obstacle is why a wanted table is not published.
type obstacle struct {
	table        *candidate
	reason, cure string
}

// chooser applies the rules to one reading of the catalog. It runs no SQL.
type chooser struct {
	publication publicationState
	byOID       map[uint32]*candidate
	partitions  map[uint32][]*candidate
	named       map[sqldb.Name]bool // nil if every table is wanted
	kept        map[uint32]bool
	choice      choice
}

// choose decides on all tables, or on those that typed names and on what the publication has already, which keeps a renamed table in it.
func choose(tables []*candidate, publication publicationState, typed []string) choice {
	c := chooser{publication: publication, byOID: map[uint32]*candidate{}, partitions: map[uint32][]*candidate{}, kept: map[uint32]bool{}}
	if strings.Join(typed, "") != "" {
		c.named, _ = matchTyped(tables, typed)
	}
	for _, table := range tables {
		c.byOID[table.OID] = table
		if table.Partition && len(table.Parents) > 0 {
			c.partitions[table.Parents[0]] = append(c.partitions[table.Parents[0]], table)
		}
	}
	for _, table := range tables {
		if !table.Partition {
			c.visit(table)
		}
	}
	for _, table := range tables {
		if table.Listed && !c.kept[table.OID] {
			c.choice.remove = append(c.choice.remove, table)
		}
	}
	return c.choice
}

// matchTyped reads the values of --table.
func matchTyped(tables []*candidate, typed []string) (named map[sqldb.Name]bool, unknown []string) {
	known := make([]sqldb.Name, len(tables))
	for i, table := range tables {
		known[i] = sqldb.Name{Schema: table.Schema, Table: table.Name}
	}
	return sqldb.MatchLists(typed, known)
}

func (c *chooser) wants(table *candidate) bool {
	if table.Listed || c.named[sqldb.Name{Schema: table.Schema, Table: table.Name}] || c.named == nil && !table.Auxiliary {
		return true
	}
	return slices.ContainsFunc(table.Parents, func(oid uint32) bool { return c.byOID[oid] != nil && c.wants(c.byOID[oid]) })
}

// visit decides on a table and its partitions.
//
// Publishing a partitioned table publishes every partition that it ever gets. With a primary key that is safe, since each
// new partition has the key too. Without one, a new partition has no identity and would refuse updates from its first
// moment, so the partitions are published one by one, under their own names.
func (c *chooser) visit(table *candidate) {
	wanted := c.wants(table)
	if table.Partitioned && (!wanted || !table.HasKey) {
		if wanted {
			c.choice.split = append(c.choice.split, table)
		}
		for _, partition := range c.partitions[table.OID] {
			c.visit(partition)
		}
		return
	}
	if !wanted {
		return
	}
	if reason, cure := c.whyUnfit(table, table); reason != "" {
		c.choice.unfit = append(c.choice.unfit, obstacle{table, reason, cure})
		return
	}
	c.kept[table.OID] = true
	if !table.Listed {
		c.choice.add = append(c.choice.add, table)
	}
}

// whyUnfit finds the first thing, in a part of root or below it, that would harm the application or lose changes.
func (c *chooser) whyUnfit(root, part *candidate) (reason, cure string) {
	subject, alter := "it", "ALTER TABLE "+part.quoted()
	if part != root {
		subject = "its partition " + part.String()
	}
	const harm = ", so publishing would make the application's updates and deletes fail"
	switch {
	case part.Foreign:
		return subject + " is a foreign table, whose changes never reach the WAL", "capture it on the server that holds its rows"
	case !part.Logged && !part.Partitioned:
		return subject + " is unlogged, so its changes never reach the WAL", alter + " SET LOGGED;"
	case part.HasKey && (part.LacksIdentity || part == root && part.Identity == "n"):
		return subject + " has no replica identity" + harm, alter + " REPLICA IDENTITY DEFAULT;"
	case part.LacksIdentity:
		return subject + " has no replica identity" + harm, "give it a primary key that is not deferrable, or: " + alter + " REPLICA IDENTITY FULL;"
	case c.publication.Major >= 18 && (strings.Contains(part.Generated, "v") || part.Generated != "" && !c.publication.SendsGenerated):
		return subject + " has a generated column in its replica identity that cannot be published" + harm,
			"give it a primary key without that column, and: " + alter + " REPLICA IDENTITY DEFAULT;"
	case c.publication.Major < 18 && part.Generated != "" && part.Identity != "f" && !part.Partitioned:
		return subject + " has a generated column in its key, which this version of PostgreSQL does not send", alter + " REPLICA IDENTITY FULL;"
	case part != root && !part.Partitioned && root.Identity == "d" && part.Identity == "i" && !part.KeyIsIdentity:
		return subject + " does not log the primary key of a changed row", alter + " REPLICA IDENTITY DEFAULT;"
	}
	for _, partition := range c.partitions[part.OID] {
		if reason, cure = c.whyUnfit(root, partition); reason != "" {
			break
		}
	}
	return reason, cure
}

func (o obstacle) message() string {
	return fmt.Sprintf("table %s is not published: %s", o.table, o.reason)
}
