package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// DropOptions are the flags of cdc drop.
type DropOptions struct {
	Dir, Name string
	DSN       string // empty for the capture's own
	Yes       bool
}

// Drop removes a capture, and the slot and publication if --setup made them. The capture goes last:
// it is the record of what there is to remove, so a drop that fails half-way can be run again.
func Drop(ctx context.Context, options DropOptions) error {
	removal, err := capture.BeginRemoval(options.Dir, options.Name)
	if errors.Is(err, capture.ErrNotFound) && options.DSN != "" {
		return dropUnrecorded(ctx, options, err)
	}
	if err != nil {
		return err
	}
	defer removal.Close()
	c := removal.Capture
	made := ownObjects(c)
	pending, _ := removal.Pending()
	console.Note(fmt.Sprintf("drop will delete %s, with %s", c.Path, pending))
	tellOfServer(c, made)
	if err := confirm(ctx, options); err != nil {
		return err
	}
	if !made.none() {
		dsn, err := sqldb.ParseDSN(c.Config.Driver, cmp.Or(options.DSN, c.Config.DSN))
		if err == nil {
			err = made.remove(ctx, dsn)
		}
		if err != nil {
			return keptCapture(c, err)
		}
	}
	return removal.Finish()
}

// ownObjects leaves out what another capture of the directory has come to use.
func ownObjects(c *capture.Capture) objects {
	settings := c.Config.Settings
	made := objects{source: c.Config.Source, onStandby: c.Config.OnStandby}
	if settings.MadeSlot {
		made.slot = settings.Slot
	}
	if settings.MadePublication {
		made.publication = settings.Publication
	}
	return withoutShared(made, filepath.Dir(c.Path), c.Name)
}

func withoutShared(made objects, dir, owner string) objects {
	names, _ := capture.List(dir)
	for _, name := range names {
		other, err := capture.Open(dir, name)
		if err != nil || name == owner || other.Config.Source != made.source {
			continue
		}
		if made.slot != "" && other.Config.Settings.Slot == made.slot {
			console.Warn("slot " + made.slot + " stays, since capture " + name + " reads it too")
			made.slot = ""
		}
		if made.publication != "" && other.Config.Settings.Publication == made.publication {
			console.Warn("publication " + made.publication + " stays, since capture " + name + " reads it too; nothing will add or remove its tables any more")
			made.publication = ""
		}
	}
	return made
}

func tellOfServer(c *capture.Capture, made objects) {
	settings := c.Config.Settings
	if !made.none() {
		console.Note(fmt.Sprintf("drop will remove %s from database %s, with the changes not yet read", made, made.source.Database))
	}
	if settings.Slot != "" && !settings.MadeSlot {
		console.Warn("slot "+settings.Slot+" stays and goes on holding WAL, since --setup did not make it", "unless something else will read it: "+pg.DropSlotSQL(settings.Slot))
	}
	if c.Config.UID == "" {
		console.Warn("the capture's settings are damaged, so a slot that it had stays", "to remove what --setup made, run this again with --dsn")
	}
	if settings.To != "" {
		console.Note("the copy in " + settings.To + " stays as it is")
	}
}

func keptCapture(c *capture.Capture, cause error) error {
	kept := fault.New(fault.StatusOf(cause), "capture %s is kept, since its slot or publication could not be removed: %w", c.Name, cause)
	kept.Hints = fault.HintsOf(cause)
	return kept.Hint("if that server is gone for good: %s --delete --yes", c.Command("reset"))
}

// dropUnrecorded removes what a first run made before it was killed, or what outlived its capture. The mark tells what that is.
func dropUnrecorded(ctx context.Context, options DropOptions, notFound error) error {
	dsn, err := sqldb.ParseDSN("", options.DSN)
	if err != nil {
		return err
	}
	if _, err := dsn.PostgresConfig(); err != nil {
		return notFound // --setup makes nothing on other engines
	}
	dir, err := capture.Dir(options.Dir)
	if err != nil {
		return err
	}
	// The lock keeps out a first run, whose slot would look just the same.
	place, err := capture.Acquire(ctx, capture.Request{Dir: dir, Name: options.Name, Command: capture.Listen, Given: func(string) bool { return false }})
	if err != nil {
		return err
	}
	defer func() { _ = place.Close() }()
	made, err := findMarked(ctx, dsn, filepath.Join(dir, options.Name))
	if err != nil {
		return err
	}
	if made = withoutShared(made, dir, options.Name); made.none() {
		return notFound
	}
	console.Note(fmt.Sprintf("there is no capture %s, but --setup made %s for it, which drop will remove", options.Name, made))
	if err := confirm(ctx, options); err != nil {
		return err
	}
	return made.remove(ctx, dsn)
}

func findMarked(ctx context.Context, dsn sqldb.DSN, capturePath string) (objects, error) {
	session, err := pg.Connect(ctx, dsn)
	if err != nil {
		return objects{}, err
	}
	defer session.End()
	server, err := pg.ReadServer(ctx, session.Conn)
	if err != nil {
		return objects{}, err
	}
	type commented struct{ Name, Comment string }
	all, err := pg.Collect[commented](ctx, session.Conn, "SELECT pubname, COALESCE(obj_description(oid, 'pg_publication'), '') FROM pg_catalog.pg_publication")
	for _, publication := range all {
		if slot := markedSlot(publication.Comment); publication.Comment == mark(capturePath, slot) {
			return objects{source: server.Identity(), slot: slot, publication: publication.Name}, nil
		}
	}
	return objects{}, err
}

// confirm asks on a terminal. Anywhere else standard input may be a script's own, so only --yes will do.
func confirm(ctx context.Context, options DropOptions) error {
	if options.Yes {
		return nil
	}
	declined := fault.New(fault.Usage, "nothing was dropped").Hint("to go ahead without being asked, add --yes")
	if !console.IsTerminal(os.Stdin) {
		return declined
	}
	fmt.Fprintf(os.Stderr, "Drop capture %s? [y/N] ", options.Name)
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return declined
}
