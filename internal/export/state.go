package export

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"cdc/internal/export/internal/store"
	"cdc/internal/fault"
)

const (
	stateFile    = "_cdc/state.json"
	tablesFile   = "_cdc/tables.json"
	stateVersion = 1
)

// layout is what a reader needs to know. It is stored by itself once the files that it tells of are in place.
type layout struct {
	Version  int
	LastPart int
	Tables   []*table
}

// state is all that the writer remembers.
type state struct {
	layout
	Revision string // differs in each one that is stored, and so does its version in the store

	Delta  bool     `json:",omitempty"`
	AsText []string `json:",omitempty"`

	LastSeq    int64
	LastColumn int
	Folders    map[string]*folder
	Captures   map[string]uint64 // how many of a journal's events sync has brought

	// The last commit's work, which a crash may have cut short.
	Moves        []move        `json:",omitempty"`
	DeltaCommits []deltaCommit `json:",omitempty"`
}

// move takes a staged file to its place.
type move struct{ Staged, Folder, Name string }

// readState reads a lake's state or its layout. The version is empty if the lake has none.
func readState(ctx context.Context, from store.Store, name string) (s *state, version string, err error) {
	s = &state{layout: layout{Version: stateVersion}, Folders: map[string]*folder{}, Captures: map[string]uint64{}}
	content, version, err := from.Read(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return s, "", nil
	} else if err != nil {
		return nil, "", err
	}
	s.Version = 0
	err = json.Unmarshal(content, s)
	if s.Version > stateVersion {
		return nil, "", fault.New(fault.Usage, "%s was written by a newer cdc", from.Root()).Hint("upgrade cdc")
	}
	if err != nil || !s.wellFormed() {
		return nil, "", fault.New(fault.Continuity, "%s/%s is damaged", from.Root(), name).
			Hint("export into a new place, from a capture that copies every table")
	}
	return s, version, nil
}

func (s *state) wellFormed() bool {
	for _, t := range s.Tables {
		if t == nil || !t.Current.wellFormed() || t.Before != nil && !t.Before.wellFormed() {
			return false
		}
	}
	for _, f := range s.Folders {
		if f == nil {
			return false
		}
	}
	return s.Version == stateVersion && s.Folders != nil && s.Captures != nil
}
