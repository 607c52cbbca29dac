package txn

import (
	"testing"

	"cdc/internal/catalog"
	"cdc/internal/schema"
)

func TestARowThatTwoLooksExplainWithOtherColumnsCostsACopy(t *testing.T) {
	key, old, again := schema.Column{Name: "id", Identity: 1}, schema.Column{Name: "c", Identity: 2}, schema.Column{Name: "c", Identity: 3}
	view := func(columns ...schema.Column) *View {
		return &View{Look: &catalog.Table{Description: schema.Description{Columns: columns}}}
	}
	current := view(key, old)
	for name, c := range map[string]struct {
		steps []Step
		want  *View
	}{
		"dropped":                 {[]Step{{10, view(key)}}, current},
		"dropped and added again": {[]Step{{10, view(key)}, {20, view(key, again)}}, nil},
		"and then renamed":        {[]Step{{10, view(key)}, {20, view(key, schema.Column{Name: "d", Identity: 3})}}, nil},
		"another type added":      {[]Step{{10, view(key)}, {20, view(key, schema.Column{Name: "d", Identity: 3, Array: true})}}, current},
	} {
		state := &State{Mirror: true, Watched: map[ID]*Watched{"1": {View: current, Steps: c.steps}}}
		watch := NewWatch(&Writer{state: state}, &Filter{kept: &Remembers{}}, nil)
		got, err := watch.Meet("1", current.Shape(), func(*View) bool { return true })
		if suspended := state.waiting("1") != nil; err != nil || got != c.want || suspended != (c.want == nil) {
			t.Errorf("%s: got %v, %v; suspended: %t", name, got, err, suspended)
		}
	}
}
