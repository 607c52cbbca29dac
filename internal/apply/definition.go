package apply

import (
	"cmp"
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

// layout ties the columns of a table at the destination to the source's.
type layout struct {
	Made    bool `json:",omitempty"` // by cdc
	Ready   bool `json:",omitempty"` // it has once been settled
	Keyed   bool `json:",omitempty"` // cdc has given it a primary key
	Rekey   bool `json:",omitempty"` // that is not the source's key
	Loading bool `json:",omitempty"` // it gets its key after its rows, which is faster
	Links   []*link
}

// link ties one column to the source's.
type link struct {
	Source   string `json:",omitempty"` // its name there; empty once it is dropped
	Identity int    `json:",omitempty"`
	InKey    bool   `json:",omitempty"`

	Name    string `json:",omitempty"` // its name here; empty until it is found or added
	Renamed bool   `json:",omitempty"` // Name has yet to follow Source
	Next    string `json:",omitempty"` // a rename to this, which was free, has begun

	Made     bool   `json:",omitempty"` // by cdc, which so may retype and drop it
	Type     string `json:",omitempty"` // what cdc asked for
	Declared string `json:",omitempty"` // what the catalog showed then; if it differs now, the user has chosen another

	Unfilled bool    `json:",omitempty"` // the rows that are there have yet to get Fill
	Fill     *string `json:",omitempty"` // nil for null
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

// follow decides which column becomes which. It only records that; reshape carries it out.
func (l *layout) follow(described *schema.Description, sameIdentity bool) {
	successors := l.match(described, sameIdentity)
	for _, old := range l.Links {
		if !slices.Contains(successors, old) {
			l.Rekey = l.Rekey || old.InKey
			old.Source, old.Identity, old.InKey = "", 0, false
		}
	}
	for _, dropped := range described.Dropped {
		// The first description may tell of a column that the table has had since before cdc knew it.
		if !slices.ContainsFunc(l.Links, func(each *link) bool { return each.Name == dropped }) && !l.Ready {
			l.Links = append(l.Links, &link{Name: dropped})
		}
	}
	for i, c := range described.Columns {
		next := successors[i]
		if next == nil {
			next = &link{Source: cmp.Or(c.Was, c.Name), Name: c.Was, Unfilled: c.Added, Fill: c.OldValue}
			l.Links = append(l.Links, next)
		}
		inKey := slices.Contains(described.Key, c.Name)
		l.Rekey = l.Rekey || next.InKey != inKey
		next.Renamed = next.Renamed || next.Source != c.Name
		next.Source, next.Identity, next.InKey = c.Name, c.Identity, inKey
	}
}

// match returns, for each described column, the link that it continues, or nil.
func (l *layout) match(described *schema.Description, sameIdentity bool) []*link {
	found := make([]*link, len(described.Columns))
	// Renamed columns choose first, since a new one may have taken a name that they have left.
	for _, renamed := range [...]bool{true, false} {
		for i, c := range described.Columns {
			if (c.Was != "") != renamed {
				continue
			}
			former := cmp.Or(c.Was, c.Name)
			place := slices.IndexFunc(l.Links, func(old *link) bool {
				if sameIdentity && old.Identity != 0 && c.Identity != 0 {
					return old.Identity == c.Identity
				}
				return old.Source == former && !slices.Contains(described.Dropped, former) && !slices.Contains(found, old)
			})
			if place >= 0 {
				found[i] = l.Links[place]
			}
		}
	}
	return found
}

// linkOf returns the link of a column of the source, or nil.
func (l *layout) linkOf(source string) *link {
	if i := slices.IndexFunc(l.Links, func(each *link) bool { return each.Source == source }); i >= 0 {
		return l.Links[i]
	}
	return nil
}

// linkNamed returns the link of a column of the destination, or nil if that is the user's own.
func (l *layout) linkNamed(column string) *link {
	if i := slices.IndexFunc(l.Links, func(each *link) bool { return each.Name == column }); i >= 0 {
		return l.Links[i]
	}
	return nil
}
