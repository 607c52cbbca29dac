// Package pg reads what PostgreSQL says of itself, its slots and its publications,
// and explains what keeps logical replication from working, with the SQL that mends it.
//
// Its reads work on PostgreSQL 14 and later for a role without privileges. Their errors are classified as faults.
package pg

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc/internal/sqldb"
)

// Server is a server as one session sees it.
type Server struct {
	Version      int    // as server_version_num: 150018 is 15.18
	SystemID     string // in decimal
	Database     string
	Encoding     string // the database's
	Role         string
	CanReplicate bool
	CloudRole    string // the role that stands for REPLICATION on a managed server; empty elsewhere
	ProviderRole string // the administrators' role on a managed server; empty elsewhere
	InRecovery   bool
	StartedAt    time.Time

	WalLevel                string
	MaxSenders, FreeSenders int
	MaxSlots, FreeSlots     int
	MaxSlotWalBytes         int64         // max_slot_wal_keep_size; negative without a limit
	IdleSlotTimeout         time.Duration // after which an unused slot is invalidated, from PostgreSQL 18 on; zero for never
	OutputPlugins           *string       // output_plugin_libraries; nil if the server has none, or hides it
	FlushLSN, InsertLSN     pglogrepl.LSN // on a standby both are the replay position

	SynchronousStandbyNames string
	SynchronousCommit       string // this session's
	ApplicationName         string

	Standbys           []Standby // on a primary, those that failover slots wait for
	HotStandbyFeedback bool
	PrimarySlotName    string
}

// oneTrip sends a query and its arguments together, where pgx would first prepare it.
const oneTrip = pgx.QueryExecModeExec

const serverQuery = `
SELECT current_setting('server_version_num')::int, system_identifier::text, current_database(), current_setting('server_encoding'),
	r.rolname, r.rolsuper OR r.rolreplication OR COALESCE(pg_has_role(r.oid, cloud.oid, 'MEMBER'), false), COALESCE(cloud.rolname, ''),
	pg_is_in_recovery(), pg_postmaster_start_time(), current_setting('wal_level'),
	current_setting('max_wal_senders')::int, (SELECT count(*) FROM pg_catalog.pg_stat_get_wal_senders()),
	current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_catalog.pg_get_replication_slots()),
	COALESCE(pg_size_bytes(current_setting('max_slot_wal_keep_size', true)), -1),
	(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text,
	(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END)::text,
	current_setting('synchronous_standby_names'), current_setting('synchronous_commit'), current_setting('application_name'),
	COALESCE((SELECT min(rolname::text) FROM pg_catalog.pg_roles WHERE rolname::text = ANY ($1::text[])), ''),
	extract(epoch FROM COALESCE(current_setting('idle_replication_slot_timeout', true), '0')::interval)::int8,
	CASE WHEN pg_has_role('pg_read_all_settings', 'USAGE') THEN current_setting('output_plugin_libraries', true) END,
	COALESCE(current_setting('synchronized_standby_slots', true), ''), current_setting('hot_standby_feedback')::bool, COALESCE(current_setting('primary_slot_name', true), '')
FROM pg_catalog.pg_control_system()
JOIN pg_catalog.pg_roles r ON r.rolname = session_user
LEFT JOIN pg_catalog.pg_roles cloud ON cloud.rolname = 'rds_replication'`

// ReadServer takes one round trip, and another where failover slots wait for standbys.
func ReadServer(ctx context.Context, conn *pgx.Conn) (Server, error) {
	var s Server
	var senders, slots int
	var idleSeconds int64
	var standbySlots string
	err := conn.QueryRow(ctx, serverQuery, oneTrip, slices.Collect(maps.Keys(providers))).Scan(&s.Version, &s.SystemID, &s.Database, &s.Encoding,
		&s.Role, &s.CanReplicate, &s.CloudRole, &s.InRecovery, &s.StartedAt, &s.WalLevel,
		&s.MaxSenders, &senders, &s.MaxSlots, &slots, &s.MaxSlotWalBytes, &s.FlushLSN, &s.InsertLSN,
		&s.SynchronousStandbyNames, &s.SynchronousCommit, &s.ApplicationName, &s.ProviderRole, &idleSeconds, &s.OutputPlugins,
		&standbySlots, &s.HotStandbyFeedback, &s.PrimarySlotName)
	if err == nil && !s.InRecovery {
		s.Standbys, err = readStandbys(ctx, conn, standbySlots)
	}
	s.IdleSlotTimeout = time.Duration(idleSeconds) * time.Second
	s.FreeSenders, s.FreeSlots = s.MaxSenders-senders, s.MaxSlots-slots
	return s, sqldb.Classify(err)
}

// Major is the version without its minor part.
func (s Server) Major() int { return s.Version / 10000 }
