package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/pg"
)

// Maintain brings a publication that --setup made up to date: later tables join it, and those that have become unsafe leave.
// It warns of each table that it leaves out, and reports them for status. settled says that it found nothing to do.
// A table that is locked waits for the next call.
func (k *Keeper) Maintain(ctx context.Context, recorder *capture.Recorder, conn *pgx.Conn) (settled bool, err error) {
	if recorder.Once {
		return k.MaintainFirmly(ctx, recorder, conn) // the next look may be hours away
	}
	return k.maintain(ctx, recorder, conn, briefWait)
}

// MaintainFirmly is Maintain for when a table must not wait for the next call, if a short wait for its lock avoids that.
func (k *Keeper) MaintainFirmly(ctx context.Context, recorder *capture.Recorder, conn *pgx.Conn) (settled bool, err error) {
	return k.maintain(ctx, recorder, conn, firmWait)
}

func (k *Keeper) maintain(ctx context.Context, recorder *capture.Recorder, conn *pgx.Conn, wait time.Duration) (settled bool, err error) {
	if made := k.created; !made.none() {
		console.Note("made "+made.String(), "to remove the capture and all that was made for it: "+recorder.Capture.Command("drop"))
		k.created = objects{}
	}
	settings := recorder.Settings()
	if !settings.Setup || !settings.MadePublication {
		return true, nil
	}
	// The digest is read first, so that a change during the look shows as one at the next.
	digest, err := readDigest(ctx, conn)
	if err != nil || digest == k.settledDigest {
		return err == nil, err
	}
	look, err := lookAt(ctx, conn, settings)
	if err != nil || !look.publication.exists() {
		return false, err // a missing publication is the listener's to report
	}
	if err := k.removeUnfit(ctx, conn, look); err != nil {
		return false, err
	}
	addable, obstacles := look.splitByRights()
	locked, err := addTables(ctx, conn, look.publication, addable, wait)
	if err != nil {
		return false, err
	}
	for _, table := range addable {
		if !slices.Contains(locked, table) {
			console.Info(fmt.Sprintf("table %s has joined publication %s", table, look.publication.Name))
		}
	}
	obstacles = slices.Concat(look.unfit, obstacles, k.lastingLocks(locked, recorder.Once))
	k.announce(look.split, obstacles)
	recorder.Update(func(report *capture.Report) { report.Skipped = skipped(obstacles) })
	settled = len(look.add)+len(look.remove) == 0
	if settled {
		k.settledDigest = digest // else locks and rights, which the digest lacks, have a say
	}
	return settled, nil
}

// look is one reading of the catalog, and what follows from it.
type look struct {
	publication publicationState
	tables      []*candidate
	needsRows   bool // the capture copies tables, and does not only stream them
	choice
}

func lookAt(ctx context.Context, conn *pgx.Conn, settings capture.Settings) (l look, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) (err error) {
		if l.publication, err = readPublication(ctx, conn, settings.Publication); err == nil {
			l.tables, err = readCandidates(ctx, conn, l.publication.OID)
		}
		return err
	})
	l.needsRows = settings.Snapshot || settings.Mirror
	l.choice = choose(l.tables, l.publication, settings.Tables)
	return l, err
}

func (k *Keeper) removeUnfit(ctx context.Context, conn *pgx.Conn, l look) (err error) {
	left := l.remove
	if l.publication.Owned {
		if left, err = removeTables(ctx, conn, l.publication, l.remove); err != nil {
			return err
		}
	}
	for _, table := range left {
		cause := "another session has it locked; cdc tries again at each look"
		if !l.publication.Owned {
			cause = "role " + l.publication.Role + " does not own the publication"
		}
		k.warnings.Once(fmt.Sprintf("table %s must leave publication %s, or the application's updates may fail, but %s", table, l.publication.Name, cause),
			l.publication.alterSQL("DROP", []*candidate{table}))
	}
	return nil
}

// splitByRights parts the tables to add into those that the role may add and read, and the rest.
func (l look) splitByRights() (addable []*candidate, denied []obstacle) {
	for _, table := range l.add {
		grant := ""
		if l.needsRows && !table.Readable {
			grant = l.grantSQL(table) + " "
		}
		switch {
		case !table.Owned || !l.publication.Owned:
			denied = append(denied, obstacle{table, "role " + l.publication.Role + " must own both it and the publication to add it",
				grant + l.publication.alterSQL("ADD", []*candidate{table})})
		case grant != "":
			denied = append(denied, obstacle{table, "role " + l.publication.Role + " may not read it", l.grantSQL(table)})
		default:
			addable = append(addable, table)
		}
	}
	return addable, denied
}

func (l look) grantSQL(table *candidate) string {
	return fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %[3]s; GRANT SELECT ON %[2]s TO %[3]s;", QuoteVisibly(table.Schema), table.quoted(), QuoteVisibly(l.publication.Role))
}

// lastingLocks keeps quiet about a table that is locked for the first time, as most new ones are by the migration that fills them.
func (k *Keeper) lastingLocks(locked []*candidate, lastChance bool) (lasting []obstacle) {
	before := k.lockedBefore
	k.lockedBefore = map[uint32]bool{}
	for _, table := range locked {
		k.lockedBefore[table.OID] = true
		if lastChance || before[table.OID] {
			lasting = append(lasting, obstacle{table, "a migration or a VACUUM has it locked", "it joins at the first look after that"})
		}
	}
	return lasting
}

func (k *Keeper) announce(split []*candidate, obstacles []obstacle) {
	for _, table := range split {
		k.warnings.Once(fmt.Sprintf("partitioned table %s has no primary key, so its partitions are published one by one, under their own names", table),
			"to have it sent as one table, give it a primary key")
	}
	// A table that is cured and later breaks again is news again, so the memory is of the last look alone.
	told := k.told
	k.told = map[string]bool{}
	for _, one := range obstacles {
		k.told[one.message()] = true
		if !told[one.message()] {
			console.Warn(one.message(), one.cure)
		}
	}
}

func skipped(obstacles []obstacle) []capture.Stale {
	var tables []capture.Stale
	for _, one := range obstacles {
		tables = append(tables, capture.Stale{Schema: one.table.Schema, Table: one.table.Name, Reason: one.reason + "; " + one.cure})
	}
	return tables
}
