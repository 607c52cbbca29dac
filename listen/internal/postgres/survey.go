package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
	"cdc/listen/internal/txn"
)

// survey is one look at a publication and its tables, before any filter.
type survey struct {
	name        string
	publication *pg.Publication
	tables      []*surveyed // in the order of their names
	byOID       map[uint32]*surveyed
	after       uint64 // the WAL had been flushed up to here before the look
	at          uint64 // every transaction that commits from here on sees the tables at least this new
}

// surveyed is a published table.
type surveyed struct {
	published pg.PublishedTable
	keying    pg.Keying
	whole     *catalog.Table
	sent      *catalog.Table // with just the columns that the server sends; the same pointer for as long as nothing changes
	keyCut    bool           // those lack a part of the key
}

func idOf(oid uint32) txn.ID { return txn.ID(strconv.FormatUint(uint64(oid), 10)) }

func oidOf(id txn.ID) uint32 {
	oid, _ := strconv.ParseUint(string(id), 10, 32) // no table has the OID zero
	return uint32(oid)
}

func (t *surveyed) id() txn.ID { return txn.ID(t.whole.Description.Identity) }

func (t *surveyed) quotedName() string {
	return sqldb.Postgres.Quote(t.sent.Name.Schema, t.sent.Name.Name)
}

func (t *surveyed) candidate() txn.Candidate {
	candidate := txn.CandidateOf(t.id(), t.sent)
	for _, above := range t.published.Ancestors {
		candidate.Ancestors = append(candidate.Ancestors, sqldb.Name{Schema: above.Schema, Table: above.Name})
	}
	return candidate
}

// relations returns the tables as the stream would describe them now.
func (s *survey) relations() (all []pgoutput.Relation) {
	for _, table := range s.tables {
		all = append(all, relationOf(table.published.OID, table.candidate().Shape))
	}
	return all
}

// surveyor makes surveys. It keeps the last one, so that a table is described again only if it has changed.
type surveyor struct {
	watch         catalog.Watch
	last          *survey
	serverStarted time.Time
}

// survey returns nil if there is no such publication.
func (s *surveyor) survey(ctx context.Context, session *pg.Session, server pg.Server, settings capture.Settings) (made *survey, err error) {
	if s.last == nil || !s.serverStarted.Equal(server.StartedAt) {
		*s = surveyor{last: &survey{}, serverStarted: server.StartedAt} // a restored server uses its transaction numbers again
	}
	err = pg.Ask(ctx, func(ctx context.Context) error {
		publication, err := pg.ReadPublication(ctx, session.Conn, server.Major(), settings.Publication)
		if err != nil || publication == nil {
			return err
		}
		made = &survey{name: settings.Publication, publication: publication, byOID: map[uint32]*surveyed{}, after: uint64(server.FlushLSN)}
		return s.describe(ctx, session.Conn, made, settings.Mirror)
	})
	if err != nil || made == nil {
		return nil, err
	}
	s.last = made
	return made, nil
}

func (s *surveyor) describe(ctx context.Context, conn *pgx.Conn, made *survey, mirror bool) error {
	oids := []uint32{}
	for _, published := range made.publication.Tables {
		oids = append(oids, published.OID)
	}
	look, err := s.watch.Look(ctx, conn, oids)
	if err != nil {
		return err
	}
	made.at = look.At

	var changed []uint32
	for _, published := range made.publication.Tables {
		table, earlier := &surveyed{published: published, whole: look.Tables[published.OID]}, s.last.byOID[published.OID]
		if table.whole == nil {
			continue // it was dropped a moment ago
		}
		if earlier != nil && s.last.publication.Version == made.publication.Version && earlier.isLike(table) {
			table.keying, table.sent, table.keyCut = earlier.keying, earlier.sent, earlier.keyCut
		} else {
			changed = append(changed, published.OID)
		}
		made.tables, made.byOID[published.OID] = append(made.tables, table), table
	}
	if changed == nil {
		return nil
	}
	keyings, err := pg.ReadKeyings(ctx, conn, changed)
	for _, oid := range changed {
		made.byOID[oid].narrow(made.publication, keyings[oid], mirror)
	}
	return err
}

func (t *surveyed) isLike(other *surveyed) bool {
	own, others := &t.published, &other.published
	return t.whole == other.whole && own.Placement == others.Placement && slices.Equal(own.Entries, others.Entries) && slices.Equal(own.Ancestors, others.Ancestors)
}

// narrow works out what the server sends of the table.
func (t *surveyed) narrow(publication *pg.Publication, keying pg.Keying, mirror bool) {
	t.keying = keying
	look := *t.whole
	// A mirror must be right whatever the rows are, so it does not trust a key that two partitions may share.
	if look.Partitioned && len(look.Description.Key) == 0 && (!keying.Loose || !mirror) {
		look.Description.Key = keying.Key
	}
	// The server may have withheld changes while a table was out of the publication, or that had other settings.
	look.Scope += fmt.Sprint(publication.Version, t.published.Entries, t.published.Placement)
	isSent := func(column schema.Column) bool {
		return t.published.Sends(column.Identity, column.Generated) && !slices.Contains(keying.Virtual, column.Identity)
	}
	t.sent = &look
	if slices.ContainsFunc(look.Description.Columns, func(column schema.Column) bool { return !isSent(column) }) {
		t.sent = look.Narrow("", isSent)
	}
	t.keyCut = len(t.sent.Description.Key) < len(look.Description.Key)
}

// checkForMirror refuses a publication that keeps changes back. A truncate that it hides still shows in the catalog.
func (s *survey) checkForMirror() error {
	withheld := slices.DeleteFunc(slices.Clone(s.publication.Withheld), func(operation string) bool { return operation == "truncate" })
	if len(withheld) == 0 {
		return nil
	}
	return fault.New(fault.Usage, "publication %s sends no %s, so a copy would not stay right", s.name, strings.Join(withheld, " or ")).
		Hint("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", sqldb.Postgres.Quote(s.name))
}

func newFilter(owner *capture.Capture, settings capture.Settings, state *txn.State, survey *survey) (*txn.Filter, error) {
	var listed []txn.Candidate
	for _, table := range survey.tables {
		listed = append(listed, table.candidate())
	}
	return txn.NewFilter(txn.FilterOptions{
		Tables: settings.Tables, Columns: settings.ExcludeColumns,
		Command: owner.Command("listen"), Sender: "publication " + settings.Publication, ListHint: "SELECT * FROM pg_publication_tables;",
	}, state, listed)
}

// checkReadable names each table that has a column which a copy needs and the role may not select.
func checkReadable(ctx context.Context, session *pg.Session, role string, filter *txn.Filter, tables []*surveyed) error {
	oids, numbers := []uint32{}, []int16{}
	for _, table := range tables {
		for _, column := range table.sent.Description.Columns {
			if !filter.Hides(table.id(), column.Name, strconv.Itoa(column.Identity)) {
				oids, numbers = append(oids, table.published.OID), append(numbers, int16(column.Identity))
			}
		}
	}
	const query = `SELECT DISTINCT oid FROM unnest($1::oid[], $2::int2[]) wanted(oid, number) JOIN pg_catalog.pg_class USING (oid)
		WHERE NOT has_column_privilege(oid, number, 'SELECT') OR NOT has_schema_privilege(relnamespace, 'USAGE')`
	var denied []uint32
	err := pg.Ask(ctx, func(ctx context.Context) (err error) {
		rows, _ := session.Query(ctx, query, pgx.QueryExecModeExec, oids, numbers) // the rows carry the error
		denied, err = pgx.CollectRows(rows, pgx.RowTo[uint32])
		return err
	})
	faults, quote := []error{err}, sqldb.Postgres.Quote
	for _, table := range tables {
		if slices.Contains(denied, table.published.OID) {
			faults = append(faults, fault.New(fault.Usage, "role %s may not read %s, and a snapshot needs SELECT", role, table.sent.Name).
				Hint("GRANT USAGE ON SCHEMA %s TO %[3]s; GRANT SELECT ON %[2]s TO %[3]s;", quote(table.sent.Name.Schema), table.quotedName(), quote(role)))
		}
	}
	return fault.Join(faults...)
}
