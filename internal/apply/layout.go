package apply

import (
	"cmp"
	"slices"

	"cdc/internal/schema"
)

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
