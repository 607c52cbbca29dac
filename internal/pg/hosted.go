package pg

import (
	"fmt"
	"strings"
)

// provider is a managed service. All of them refuse ALTER SYSTEM, and each has its own switch for logical decoding.
type provider struct {
	settingsPlace string
	logicalSwitch string
}

// providers are known by a role that each puts into its servers.
var providers = map[string]provider{
	"rds_superuser":     {"the RDS parameter group (on Aurora the cluster's)", "rds.logical_replication = 1"},
	"cloudsqlsuperuser": {"the instance's database flags", "cloudsql.logical_decoding = on"},
	"azure_pg_admin":    {"the server parameters", "wal_level = logical"},
	"neon_superuser":    {"the project's settings", "logical replication on"},
}

// Hosted reports whether the server is a managed service's, whose settings no SQL can change.
func (s Server) Hosted() bool { return s.ProviderRole != "" }

// ChangeSetting says how to give a setting a value, which is spelt as SQL.
func (s Server) ChangeSetting(name, value string, needsRestart bool) string {
	host, hosted := providers[s.ProviderRole]
	switch {
	case !hosted && needsRestart:
		return fmt.Sprintf("ALTER SYSTEM SET %s = %s; -- then restart the server", name, value)
	case !hosted:
		return fmt.Sprintf("ALTER SYSTEM SET %s = %s; SELECT pg_reload_conf();", name, value)
	}
	change := name + " = " + strings.ReplaceAll(value, "'", "")
	if name == "wal_level" {
		change = host.logicalSwitch
	}
	advice := "in " + host.settingsPlace + ", set " + change
	if needsRestart {
		advice += ", and then restart the server"
	}
	return advice
}
