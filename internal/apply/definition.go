package apply

import (
	"slices"

	"cdc/internal/schema"
)

const definitionVersion = 1

// phase is where a table stands in being copied.
type phase string

const (
	following phase = ""         // no copy is under way
	awaiting  phase = "awaiting" // a copy is announced, which makes the changes until then needless
	filling   phase = "filling"  // the table was empty, so the copy goes straight into it
	staging   phase = "staging"  // the copy goes to a stage, and readers see the table as it was
	merging   phase = "merging"  // the stage is complete, and the table is being made equal to it
)

// definition is what a table is to be, and which of its parts cdc has made. It is stored as JSON, and moves with a renamed table.
type definition struct {
	Version     int
	Source      origin
	SourceType  string
	Description *schema.Description // the latest, without its differences from the one before
	Described   bool                `json:",omitempty"` // by a schema event; else the description is put together from rows
	Gone        bool                `json:",omitempty"`

	Shown      *layout
	Phase      phase   `json:",omitempty"`
	Stage      *layout `json:",omitempty"`
	StageName  *name   `json:",omitempty"`
	StaleStage *name   `json:",omitempty"` // that of a copy which was started over, until it is dropped

	// Unsettled says that the catalog may lag behind the definition. It is stored only where DDL commits on its own.
	Unsettled bool   `json:",omitempty"`
	MovingTo  *name  `json:",omitempty"` // a rename of the table has begun
	MovingFor string `json:",omitempty"` // the event that it is for; empty if the table only makes way
	MovedBy   string `json:",omitempty"` // the event that gave the table its name

	// Another table of the source may take this name before the event comes that says where its predecessor went.
	Predecessor *definition `json:",omitempty"` // whose rows the table still holds
	Successor   *definition `json:",omitempty"` // which stays under the name when this one has moved
}

func newDefinition() *definition {
	return &definition{Version: definitionVersion, Description: &schema.Description{}, Shown: &layout{}}
}

func (d *definition) wellFormed() bool {
	hasStage := d.Stage != nil && d.StageName != nil && !slices.Contains(d.Stage.Links, nil)
	return d.Version == definitionVersion && d.Description != nil && d.Shown != nil && !slices.Contains(d.Shown.Links, nil) &&
		(hasStage || d.Phase != staging && d.Phase != merging)
}

// isOf reports whether the definition may be that of the table with this identity.
func (d *definition) isOf(identity string) bool {
	return identity == "" || d.Description.Identity == "" || d.Description.Identity == identity
}

// follow takes over a description. If the table has the same identity as before, so have its columns.
func (d *definition) follow(described *schema.Description, sameIdentity bool) {
	d.Shown.follow(described, sameIdentity)
	if d.Stage != nil {
		d.Stage.follow(described, sameIdentity)
	}
	d.Description = withoutDifferences(described)
}

func withoutDifferences(described *schema.Description) *schema.Description {
	plain := &schema.Description{Identity: described.Identity, Columns: slices.Clone(described.Columns), Key: described.Key, Types: described.Types}
	for i := range plain.Columns {
		c := &plain.Columns[i]
		c.Was, c.Added, c.OldValue = "", false, nil
	}
	return plain
}
