package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// member is a table, or a partition or child that is published with it.
type member struct {
	Schema, Name  string
	Kind          string // as pg_class.relkind
	Logged        bool
	LacksIdentity bool
	Generated     bool // its identity holds a generated column
	Published     bool
}

// membersQuery follows pg.PublishedTablesSQL, and lists the table itself first.
const membersQuery = `,
family(id, depth) AS (
	SELECT c.oid, 0 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname::text = $1 AND c.relname::text = $2
	UNION SELECT inhrelid, depth + 1 FROM pg_catalog.pg_inherits JOIN family ON inhparent = id)
SELECT n.nspname, c.relname, c.relkind::text, c.relpersistence = 'p', ` + pg.LacksIdentitySQL + `,
	EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '' AND NOT a.attisdropped AND (c.relreplident = 'f' OR EXISTS (
		SELECT FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey)
			AND CASE c.relreplident WHEN 'd' THEN i.indisprimary ELSE i.indisreplident END))),
	c.oid IN (SELECT published.id FROM published JOIN pg_catalog.pg_publication p ON p.oid = publication WHERE p.pubname::text = $3)
FROM family JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
ORDER BY depth, 1, 2`

// writeLog writes only what the server lacks, so it may be asked again after a restart, or for more tables.
func (d postgresDialect) writeLog(ctx context.Context, s *script, db *sqldb.DB, tables []*sqldb.Table, options ScriptOptions) error {
	slotName, publication := options.Slot, options.Publication
	if err := checkNames(slotName, publication); err != nil {
		return err
	}
	session, err := pg.Connect(ctx, db.DSN())
	if err != nil {
		return err
	}
	defer session.End()
	server, slot, err := session.ReadState(ctx, slotName)
	if err != nil {
		return err
	}
	existing, err := pg.ReadPublicationSummaries(ctx, session.Conn, server, publication)
	if err != nil {
		return err
	}
	unpublished, err := publishable(ctx, session.Conn, server, tables, publication)
	if err := fault.Join(unmendable(server), reusable(server, slot, publication, len(existing) > 0), err); err != nil {
		return err
	}

	s.note("Set-up for cdc listen. Run it with psql -v ON_ERROR_STOP=1, as a superuser in database %s and outside a transaction.", server.Database)
	if server.InRecovery {
		s.note("This server is a standby. Run the script on its primary, and then the line that is marked for the standby here.")
	}
	restart := s.configure(server, slot == nil)
	if !server.CanReplicate {
		s.note("Let role %s stream.", server.Role)
		s.do("%s", server.GrantReplicationSQL())
		if role := QuoteVisibly(server.Role); server.CloudRole == "" {
			s.undo("ALTER ROLE %s NOREPLICATION;", role)
		} else {
			s.undo("REVOKE %s FROM %s;", QuoteVisibly(server.CloudRole), role)
		}
	}
	if err := d.writeGrants(ctx, s, db, tables); err != nil {
		return err
	}
	s.publish(publication, len(existing) > 0, unpublished)
	if slot == nil {
		s.createSlot(server, slotName, restart)
	} else {
		s.note("Slot %s exists already.", slotName)
	}
	s.commands = []string{Command("listen", db.DSN(), "--slot", slotName, "--publication", publication)}
	if restart {
		console.Warn("this set-up needs a restart of the server before the slot can be created")
	}
	return nil
}

func (s *script) createSlot(server pg.Server, name string, afterRestart bool) {
	drop := "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = " + sqldb.Postgres.Literal(name) + ";"
	if server.InRecovery {
		s.note("The slot comes last, once the standby has the publication. Its creation waits for the primary; %s", pg.IdleStandbyHint)
		s.do("-- on the standby: %s", server.CreateSlotSQL(name))
		s.do("-- to undo that, there: %s", drop)
		return
	}
	if server.MakesFailoverSlots() {
		s.note("The slot will be a failover slot: the standbys in synchronized_standby_slots can keep a copy, and it sends nothing before they have it.")
	} else if why := server.WhyNoFailoverSlot(); why != "" {
		s.note("The slot will not survive a failover, since a failover slot could send nothing now: %s.", why)
	}
	if afterRestart {
		s.note("Now restart the server. Only then can the slot be created:")
		s.do("-- after restart: %s", server.CreateSlotSQL(name))
	} else {
		s.note("The slot comes last, since it cannot send changes older than its publication. From now on it holds WAL until it is read or dropped.")
		s.do("%s", server.CreateSlotSQL(name))
	}
	s.undo("%s", drop)
}

func checkNames(slot, publication string) error {
	if err := pg.CheckSlotName(slot); err != nil {
		return err
	}
	if len(publication) > longestName {
		return fault.New(fault.Usage, "a publication's name has at most %d bytes", longestName).Hint("use --publication %s", slot)
	}
	return nil
}

// unmendable returns the server's faults that the script does not mend. That for a standby runs on its primary, and so mends none of its settings.
func unmendable(server pg.Server) error {
	if server.InRecovery {
		server.CanReplicate = true
		return fault.Join(append(server.Faults(), server.NoFreeSlot())...)
	}
	server.WalLevel, server.FreeSenders, server.CanReplicate, server.OutputPlugins = "logical", 1, true, nil
	return fault.Join(server.Faults()...)
}

// reusable checks a slot that exists already.
func reusable(server pg.Server, slot *pg.Slot, publication string, publicationExists bool) error {
	if slot == nil {
		return nil
	}
	if faults := pg.SlotFaults(server, slot.Name, slot); len(faults) > 0 {
		return fault.Join(faults...)
	}
	const wayOut = "choose another --slot, or if nothing needs this one: %s"
	switch {
	case slot.Invalidated:
		return fault.New(fault.Usage, "slot %s is invalidated: %s", slot.Name, slot.WhyInvalidated()).Hint(wayOut, pg.DropSlotSQL(slot.Name))
	case !publicationExists:
		return fault.New(fault.Usage, "slot %s exists and publication %s does not; a slot cannot send changes older than its publication", slot.Name, publication).
			Hint(wayOut, pg.DropSlotSQL(slot.Name))
	}
	return nil
}

// publishable returns the tables that the publication lacks, and refuses those that publishing would harm.
func publishable(ctx context.Context, conn *pgx.Conn, server pg.Server, tables []*sqldb.Table, publication string) ([]member, error) {
	var unpublished []member
	var refusals []error
	for _, table := range tables {
		family, err := pg.Collect[member](ctx, conn, "WITH RECURSIVE "+pg.PublishedTablesSQL(server)+membersQuery, table.Schema, table.Name, publication)
		if err != nil {
			return nil, err
		}
		if len(family) == 0 {
			return nil, fault.New(fault.Usage, "table %s.%s has just been dropped", table.Schema, table.Name)
		}
		for _, one := range family {
			refusals = append(refusals, one.refusal(server))
		}
		if !family[0].Published {
			unpublished = append(unpublished, family[0])
		}
	}
	return unpublished, fault.Join(refusals...)
}

func (m member) refusal(server pg.Server) error {
	name, quoted := m.Schema+"."+m.Name, QuoteVisibly(m.Schema, m.Name)
	switch {
	case m.Kind != "r" && m.Kind != "p":
		return fault.New(fault.Usage, "%s is a view or a foreign table, which cannot be published", name).Hint("publish the tables behind it, or poll it: cdc poll --help")
	case !m.Logged:
		return fault.New(fault.Usage, "table %s is unlogged, so its changes never reach the WAL", name).Hint("ALTER TABLE %s SET LOGGED;", quoted)
	case m.LacksIdentity:
		return fault.New(fault.Usage, "table %s has no replica identity, so publishing it would make the application's updates and deletes fail", name).
			Hint("give it a primary key that is not deferrable, or: ALTER TABLE %s REPLICA IDENTITY FULL;", quoted)
	case m.Generated && server.Major() >= 18 && !m.Published:
		return fault.New(fault.Usage, "the replica identity of table %s holds a generated column, so publishing it would make the application's updates and deletes fail", name).
			Hint("use a key without that column as its identity, or create the publication yourself WITH (publish_generated_columns = stored)")
	}
	return nil
}

// configure changes the settings that fall short, and reports whether any of them needs a restart.
func (s *script) configure(server pg.Server, needsSlot bool) (restart bool) {
	if server.RefusesPgoutput() {
		s.note("Let slots use the plugin that listen reads.")
		s.changeSetting(server, "output_plugin_libraries", server.OutputPluginsSQL("pgoutput"), server.OutputPluginsSQL(), false)
	}
	set := func(name, value, old string) {
		if !restart {
			s.note("These settings take effect at the next restart.")
		}
		restart = true
		s.changeSetting(server, name, value, old, true)
	}
	if server.WalLevel != "logical" {
		set("wal_level", "logical", server.WalLevel)
	}
	if server.FreeSenders <= 0 {
		set("max_wal_senders", fmt.Sprint(server.MaxSenders+10), fmt.Sprint(server.MaxSenders))
	}
	if needsSlot && server.FreeSlots <= 0 {
		set("max_replication_slots", fmt.Sprint(server.MaxSlots+10), fmt.Sprint(server.MaxSlots))
	}
	return restart
}

func (s *script) changeSetting(server pg.Server, name, value, old string, needsRestart bool) {
	if server.Hosted() {
		s.do("-- by hand: %s", server.ChangeSetting(name, value, needsRestart))
		return
	}
	s.do("%s", server.ChangeSetting(name, value, needsRestart))
	s.undo("%s", server.ChangeSetting(name, old, needsRestart))
}

func (s *script) publish(publication string, exists bool, tables []member) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = QuoteVisibly(table.Schema, table.Name)
	}
	quoted, list := QuoteVisibly(publication), strings.Join(names, ", ")
	switch {
	case len(tables) == 0:
		s.note("Publication %s has these tables already.", publication)
	case exists:
		s.note("Publication %s exists already. Whatever else reads it will get these tables too.", publication)
		s.do("ALTER PUBLICATION %s ADD TABLE %s;", quoted, list)
		s.undo("ALTER PUBLICATION %s DROP TABLE %s;", quoted, list)
	default:
		var options string
		if slices.ContainsFunc(tables, func(table member) bool { return table.Kind == "p" }) {
			options = " WITH (publish_via_partition_root = true)"
		}
		s.note("The publication says which tables are sent. Rows that exist already come only with listen --snapshot.")
		s.do("CREATE PUBLICATION %s FOR TABLE %s%s;", quoted, list, options)
		s.undo("DROP PUBLICATION %s;", quoted)
	}
}
