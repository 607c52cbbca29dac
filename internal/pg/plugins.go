package pg

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Recent minor releases decode only with the plugins that output_plugin_libraries lists, and hide that list from ordinary roles.

// RefusesPgoutput reports whether the role can see the list, and the list lacks pgoutput.
func (s Server) RefusesPgoutput() bool {
	return s.OutputPlugins != nil && !slices.Contains(s.outputPlugins(), "pgoutput")
}

func (s Server) outputPlugins() []string {
	var plugins []string
	for _, name := range sqldb.SplitNames(*s.OutputPlugins) {
		plugins = append(plugins, strings.Trim(name, `"`))
	}
	return plugins
}

// OutputPluginsSQL spells the present list, and more, as the setting's value.
func (s Server) OutputPluginsSQL(more ...string) string {
	var literals []string
	for _, plugin := range append(s.outputPlugins(), more...) {
		literals = append(literals, sqldb.Postgres.Literal(plugin))
	}
	if len(literals) == 0 {
		return "''"
	}
	return strings.Join(literals, ", ")
}

func (s Server) pgoutputFault() error {
	return fault.New(fault.Usage, "output_plugin_libraries lacks pgoutput, which streaming needs").
		Hint("%s", s.ChangeSetting("output_plugin_libraries", s.OutputPluginsSQL("pgoutput"), false))
}

// ProbePgoutput finds out, for a role from which the list is hidden, whether the server refuses pgoutput.
// It returns that refusal as a fault, and nil in every other case.
//
// The only way to ask is to begin making a temporary slot. The server checks the plugin before it waits for open
// transactions, so a short time limit loses nothing.
func ProbePgoutput(ctx context.Context, conn *pgx.Conn, server Server) error {
	if server.OutputPlugins != nil || len(server.Faults()) > 0 || server.FreeSlots <= 0 {
		return nil
	}
	if _, err := conn.Exec(ctx, "SELECT current_setting('output_plugin_libraries', true)", oneTrip); Code(err) != InsufficientPrivilege {
		return nil // this release has no such list
	}
	_, err := conn.Exec(ctx, server.SpillAllSQL("LOCAL")+`SET LOCAL statement_timeout = '100ms';
		SELECT pg_drop_replication_slot(slot_name) FROM pg_create_logical_replication_slot('`+temporaryPrefix("probe")+`' || pg_backend_pid(), 'pgoutput', true)`)
	if refusal := sqldb.Classify(err); errors.Is(refusal, sqldb.ErrPluginRefused) {
		return refusal
	}
	return nil
}
