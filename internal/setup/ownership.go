package setup

import (
	"fmt"
	"os"
	"strings"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// markPrefix starts the comment on a publication that --setup made.
//
// A capture exists only once its first run has reached the slot. If that run is killed earlier, the comment is all that
// tells the next run, or cdc drop, that the publication and the slot are this capture's and not a namesake's.
const markPrefix = "Made by cdc --setup"

func mark(capturePath, slot string) string {
	host, _ := os.Hostname() // without one the path must do
	return markWithoutHost(capturePath, slot) + host
}

func markWithoutHost(capturePath, slot string) string {
	return fmt.Sprintf("%s, with slot %s, for the capture %s on ", markPrefix, slot, capturePath)
}

// isMarkedFor reports whether a publication's comment says that it was made for this capture. A container has a new host name
// at each run, so the host counts only once there is a slot, whose changes a namesake could take.
func isMarkedFor(comment, capturePath, slot string, slotExists bool) bool {
	return comment == mark(capturePath, slot) || !slotExists && strings.HasPrefix(comment, markWithoutHost(capturePath, slot))
}

// claim works out which of the two objects are the capture's own. After a reset the capture may name others than before.
func claim(settings *capture.Settings, before capture.Config, source codec.Source, comment string, marked bool) {
	sameSource := before.Source == source
	settings.MadeSlot = marked || sameSource && before.Settings.MadeSlot && before.Settings.Slot == settings.Slot
	settings.MadePublication = marked ||
		sameSource && before.Settings.MadePublication && before.Settings.Publication == settings.Publication && strings.HasPrefix(comment, markPrefix)
	if before.Settings.MadeSlot && (!sameSource || before.Settings.Slot != settings.Slot) {
		console.Warn("slot "+before.Settings.Slot+", which --setup made, is no longer this capture's, and still holds WAL",
			"in database "+before.Source.Database+": "+pg.DropSlotSQL(before.Settings.Slot))
	}
}

// namesakes refuses what only happens to have the capture's name. Reading another capture's slot would take its changes.
func namesakes(recorder *capture.Recorder, settings capture.Settings, publication publicationState, slot *pg.Slot) error {
	usual, before := objectName(recorder.Capture.Name), recorder.Capture.Config.Settings
	var taken []string
	if publication.exists() && !settings.MadePublication && publication.Name == usual && !recorder.Given("publication") && before.Publication != usual {
		taken = append(taken, "publication "+usual+console.InBrackets(publication.Comment))
	}
	if slot != nil && !settings.MadeSlot && slot.Name == usual && !recorder.Given("slot") && before.Slot != usual {
		taken = append(taken, "slot "+usual)
	}
	if taken == nil {
		return nil
	}
	return fault.New(fault.Usage, "the server already has %s, which --setup did not make for this capture", strings.Join(taken, " and ")).
		Hint("give the capture another name with -c, or choose other names with --slot and --publication")
}

// markedSlot reads the slot's name back from a mark.
func markedSlot(comment string) string {
	slot, _, _ := strings.Cut(strings.TrimPrefix(comment, markPrefix+", with slot "), ",")
	return slot
}
