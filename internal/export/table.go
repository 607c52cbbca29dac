package export

import (
	"slices"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/schema"
)

// table is one of the source's.
type table struct {
	Name      schema.Name
	Source    codec.Source
	Identity  string `json:",omitempty"`
	Gone      bool   `json:",omitempty"`
	Displaced bool   `json:",omitempty"` // another has taken its name, and its own schema event is yet to come

	Current generation
	Before  *generation `json:",omitempty"` // what the view shows until the copy ends
	Copying bool        `json:",omitempty"`
	Marked  bool        `json:",omitempty"` // the copy has a copy-begin row, so it needs a copy-end

	file   *file                        // takes the rows of the last part; nil until one comes after a commit
	places map[*destination.Shape][]int // for each column of the last part, its index in rows of a shape, or -1
	fitted shapes                       // that the last part is known to suit
}

type shapes struct{ row, key *destination.Shape }

// generation is all that a table's current state is worked out from.
type generation struct {
	Since      int64 `json:",omitempty"` // rows up to this _seq do not count
	Parts      []part
	HasRows    bool   `json:",omitempty"`
	CopiedFrom string `json:",omitempty"` // the snapshot that brought its rows, if it has no key
	Doubt      string `json:",omitempty"` // why the current state cannot be worked out
}

// part is a run of files. It never changes, and has at least one file, if only an empty one.
type part struct {
	Number  int
	Folder  string
	Columns []column
}

type column struct {
	ID     int // outlasts a rename
	Name   string
	Field  string // its name in the files
	TypeID uint32 `json:"TypeId"`
	Type   datafile.Type
	InKey  bool    `json:",omitempty"`
	AsText bool    `json:",omitempty"`
	Old    *string `json:",omitempty"` // what it holds in rows from before it was added
}

func (g *generation) wellFormed() bool { return len(g.Parts) > 0 }

// last returns the part that takes new rows. That of a new generation has no number yet.
func (g *generation) last() part {
	if len(g.Parts) == 0 {
		return part{}
	}
	return g.Parts[len(g.Parts)-1]
}

// shown is the generation that the table's view reads.
func (t *table) shown() *generation {
	if t.Before != nil {
		return t.Before
	}
	return &t.Current
}

// startCopy sets the rows aside. They stay on show, unless they are themselves of a copy that has not ended.
func (t *table) startCopy(since int64) {
	if !t.Copying && t.Current.HasRows {
		t.Before = new(t.Current)
	}
	t.Current, t.Copying = generation{Since: since}, true
}

// empty forgets the rows up to a truncate.
func (g *generation) empty(seq int64) { *g = generation{Since: seq, Parts: []part{g.last()}} }

func (t *table) placesIn(shape *destination.Shape) []int {
	if places, known := t.places[shape]; known {
		return places
	}
	var places []int
	for _, c := range t.Current.last().Columns {
		places = append(places, indexIn(shape, c.Name))
	}
	if t.places == nil {
		t.places = map[*destination.Shape][]int{}
	}
	t.places[shape] = places
	return places
}

func indexIn(shape *destination.Shape, name string) int {
	if shape == nil {
		return -1
	}
	return slices.IndexFunc(shape.Columns, func(c destination.Column) bool { return c.Name == name })
}

func (p part) named(name string) (column, bool) {
	return p.find(func(c column) bool { return c.Name == name })
}

func (p part) withID(id int) (column, bool) {
	return p.find(func(c column) bool { return c.ID == id })
}

func (p part) find(matches func(column) bool) (column, bool) {
	if i := slices.IndexFunc(p.Columns, matches); i >= 0 {
		return p.Columns[i], true
	}
	return column{}, false
}

// keyOf returns the ids of the key's columns, sorted.
func keyOf(columns []column) (ids []int) {
	for _, c := range columns {
		if c.InKey {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
