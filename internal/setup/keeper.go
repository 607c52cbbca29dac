package setup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// Keeper is --setup for one run, across its attempts. The zero value is ready.
type Keeper struct {
	created       objects // by this run, while no capture records them yet
	warnings      console.Warnings
	told          map[string]bool
	settledDigest string // of the last catalog that needed no change
	lockedBefore  map[uint32]bool
}

// Name gives the slot and the publication the capture's name, where --setup leaves them unnamed.
func Name(settings *capture.Settings, captureName string) {
	if settings.Setup {
		settings.Slot = cmp.Or(settings.Slot, objectName(captureName))
		settings.Publication = cmp.Or(settings.Publication, objectName(captureName))
	}
}

func objectName(captureName string) string { return plainName("cdc_"+captureName, longestName) }

// Make creates the publication and then the slot, where they are missing, and notes in settings which of them are the capture's own.
// It acts only before the capture is bound: a slot that goes missing later has taken changes with it, and a new one would hide that.
// If a right is lacking it makes nothing, and its fault holds the SQL for a DBA.
func (k *Keeper) Make(ctx context.Context, recorder *capture.Recorder, session *pg.Session, dsn sqldb.DSN, settings *capture.Settings) error {
	config := recorder.Capture.Config
	if config.Bound || !settings.Setup && !settings.MadeSlot && !settings.MadePublication {
		return nil
	}
	if err := checkNames(settings.Slot, settings.Publication); err != nil {
		return err
	}
	server, slot, err := session.ReadState(ctx, settings.Slot)
	if err != nil {
		return err
	}
	if server.Major() < 14 || server.IsCopy(slot) {
		return nil // the listener explains both
	}
	l, err := lookAt(ctx, session.Conn, *settings)
	if err != nil {
		return err
	}
	ownMark := mark(recorder.Capture.Path, settings.Slot)
	marked := isMarkedFor(l.publication.Comment, recorder.Capture.Path, settings.Slot, slot != nil)
	claim(settings, config, server.Identity(), l.publication.Comment, marked)
	if !settings.Setup {
		return nil
	}

	if server.InRecovery && !l.publication.exists() {
		return cmp.Or(fault.Join(server.Faults()...), needsPrimary(l.publication.Name))
	}
	settings.MadePublication = !server.InRecovery && (settings.MadePublication || !l.publication.exists())
	needsSlot, slotFault := judgeSlot(server, slot, settings.MadeSlot, l.publication)
	faults := append(server.Faults(), cmp.Or(namesakes(recorder, *settings, l.publication, slot), slotFault))
	if settings.MadePublication {
		faults = append(faults, l.checkTyped(settings.Tables), l.missingRights(server, ownMark))
	}
	if err := fault.Join(faults...); err != nil {
		return err
	}

	k.created.source, k.created.onStandby = server.Identity(), server.InRecovery
	if settings.MadePublication {
		if err := k.makePublication(ctx, session, l.publication, *settings, ownMark); err != nil {
			return err
		}
	}
	if !needsSlot {
		return nil
	}
	settings.MadeSlot = true
	return k.makeSlot(ctx, session, server, dsn, settings.Slot, slot != nil)
}

func needsPrimary(publication string) error {
	return fault.New(fault.Usage, "the server is a standby, where --setup can make the slot but not publication %s", publication).
		Hint("on the primary: CREATE PUBLICATION %s FOR TABLE your_table;", QuoteVisibly(publication)).
		Hint("then run this again with --publication %s", console.ShellWord(publication))
}

// judgeSlot says whether a slot has to be made, or else why the one that exists will not do. Our own is made again
// if it is invalidated, or if the publication has to be, since a slot cannot send changes older than its publication.
func judgeSlot(server pg.Server, slot *pg.Slot, own bool, publication publicationState) (needed bool, err error) {
	switch {
	case slot == nil:
		return true, server.NoFreeSlot()
	case own && slot.Database == server.Database && (slot.Invalidated || !publication.exists()):
		return true, nil
	}
	return false, reusable(server, slot, publication.Name, publication.exists())
}

// makePublication returns once every table that is fit has been added. The first copy would miss one that joined later.
func (k *Keeper) makePublication(ctx context.Context, session *pg.Session, publication publicationState, settings capture.Settings, ownMark string) error {
	if !publication.exists() {
		k.created.publication = publication.Name // noted first: a lost connection leaves the outcome unknown
		err := execute(ctx, session.Conn, publication.createSQL(ownMark))
		if sqldb.FromServer(err) {
			k.created.publication = ""
		}
		if err != nil {
			return err
		}
	}
	for {
		l, err := lookAt(ctx, session.Conn, settings)
		if err != nil {
			return err
		}
		locked, err := addTables(ctx, session.Conn, l.publication, l.add, firmWait)
		if err != nil || len(locked) == 0 {
			return err
		}
		k.warnings.Once(fmt.Sprintf("waiting to publish table %s, which a migration or a VACUUM has locked", locked[0]))
		time.Sleep(pg.Tick)
	}
}

func (k *Keeper) makeSlot(ctx context.Context, session *pg.Session, server pg.Server, dsn sqldb.DSN, name string, replaces bool) error {
	if replaces {
		if err := dropSlot(ctx, session.Conn, name); err != nil {
			return err
		}
	}
	waiting := time.AfterFunc(2*time.Second, func() {
		if server.InRecovery {
			console.Note("slot "+name+" can be made when the primary has told this standby of its open transactions, and they have ended", pg.IdleStandbyHint)
			return
		}
		console.Note("slot "+name+" can be made only when the open transactions have ended", "to see them: "+Command("inspect", dsn, "--slot", name))
	})
	defer waiting.Stop()
	k.created.slot = name
	_, err := session.Exec(ctx, server.CreateSlotSQL(name))
	if pg.Code(err) == pg.DuplicateObject {
		k.created.slot = "" // someone else was quicker
	}
	if err != nil {
		return cmp.Or(ctx.Err(), sqldb.Classify(err))
	}
	if why := server.WhyNoFailoverSlot(); why != "" {
		console.Warn("slot "+name+" will not survive a failover, since a failover slot could send nothing now: "+why, "once that is mended, "+pg.MarkForFailoverHint(name))
	}
	return nil
}

// UndoUnlessBound ends an attempt. If no capture has come to record what this run created, it is removed:
// a slot that nobody knows of would fill the server's disk.
func (k *Keeper) UndoUnlessBound(recorder *capture.Recorder, dsn sqldb.DSN) {
	made := k.created
	if made.none() {
		return
	}
	if recorder.Capture.Config.Bound {
		k.created = objects{}
		return
	}
	// The run's own context may be what has ended.
	ctx, cancel := context.WithTimeout(context.Background(), pg.AnswerLimit)
	defer cancel()
	if err := made.remove(ctx, dsn); err != nil {
		k.warnings.OnceAbout("undo", made.String()+" may be left on the server: "+fault.Message(err),
			"run the same command again to use them, or remove them: "+recorder.Capture.Command("drop")+" --dsn "+console.ShellWord(dsn.Redacted()))
		return
	}
	k.created = objects{}
}
