package verify

import (
	"context"

	"cdc/internal/scan"
)

// keysAtOnce is how many suspects one statement looks up.
const keysAtOnce = 100

// looksUpKeys reports whether suspects can be found without reading both tables again.
func (p *pair) looksUpKeys() bool {
	return len(p.key) > 0 && !p.sides[sourceSide].hasNullKeys && !p.sides[copySide].hasNullKeys
}

// sample adds to each suspect its present version on both sides.
func (p *pair) sample(ctx context.Context, suspects []*suspect) error {
	return onBothSides(ctx, func(ctx context.Context, which int) error {
		s := p.sides[which]
		if !p.looksUpKeys() {
			found := p.newSamples(which, suspects)
			if err := s.read(ctx, found.addPage); err != nil {
				return err
			}
			found.note()
			return nil
		}
		for start := 0; start < len(suspects); start += keysAtOnce {
			if err := p.sampleByKey(ctx, which, suspects[start:min(start+keysAtOnce, len(suspects))]); err != nil {
				return s.db.blame(err)
			}
		}
		return nil
	})
}

// sampleByKey halves a statement that the server refuses, until it has found the key that is no value of its type.
// Such a key can only have come from the other side, and no row has it on this one.
func (p *pair) sampleByKey(ctx context.Context, which int, suspects []*suspect) error {
	s, found := p.sides[which], p.newSamples(which, suspects)
	err := p.lookUp(ctx, which, suspects, found.addPage)
	switch {
	case err == nil:
	case !s.db.engine.refusesValue(err):
		return err
	case len(suspects) > 1:
		if err := p.sampleByKey(ctx, which, suspects[:len(suspects)/2]); err != nil {
			return err
		}
		return p.sampleByKey(ctx, which, suspects[len(suspects)/2:])
	case suspects[0].surplus[which] > 0:
		return err // this side has spelt the key itself
	case which == sourceSide:
		suspects[0].sourceRefusesKey = true
	}
	found.note()
	return s.db.pace.pay(ctx, len(suspects))
}

func (p *pair) lookUp(ctx context.Context, which int, suspects []*suspect, visit func(*scan.Page) error) error {
	s := p.sides[which]
	keys := make([][][]byte, 0, len(suspects))
	for _, one := range suspects {
		if one.keys[which] != "" && (which == copySide || !one.sourceRefusesKey) {
			keys = append(keys, s.inIndexOrder(one.keys[which]))
		}
	}
	return s.table.Lookup(ctx, keys, visit)
}

// inIndexOrder puts a key's texts as the side's table wants them.
func (s *side) inIndexOrder(key packedKey) [][]byte {
	texts := make([][]byte, len(s.key))
	for place, value := range key.values() {
		for i, term := range s.table.ByKey {
			if term.Index == s.columns[s.key[place]].index {
				texts[i] = value.Text
			}
		}
	}
	return texts
}

// samples gathers the versions that some suspects have on one side.
type samples struct {
	side     *side
	which    int
	suspects []*suspect
	places   map[uint64]int // of each in suspects, by its id
	width    int
	values   []uint64
}

func (p *pair) newSamples(which int, suspects []*suspect) *samples {
	found := &samples{side: p.sides[which], which: which, suspects: suspects, places: make(map[uint64]int, len(suspects)), width: p.versionWidth()}
	found.values = make([]uint64, found.width*len(suspects))
	for place, one := range suspects {
		found.places[one.id] = place
	}
	return found
}

func (p *pair) versionWidth() int {
	if len(p.key) == 0 {
		return 1
	}
	return 1 + len(p.names)
}

func (f *samples) version(place int) version { return f.values[place*f.width : (place+1)*f.width] }

// addPage passes over a row that the server takes for a suspect and we do not, such as one whose key differs in letter case.
func (f *samples) addPage(page *scan.Page) error {
	for i := range page.Len() {
		row := page.Row(i)
		place, isSuspect := f.places[f.side.keyHash(row)]
		if !isSuspect || !f.side.holds(row) {
			continue
		}
		now := f.version(place)
		now[rowCount]++
		for index := range f.width - 1 {
			now[1+index] += f.side.hashOfValue(index, row)
		}
	}
	return nil
}

func (f *samples) note() {
	for place, one := range f.suspects {
		one.note(f.which, f.version(place))
	}
}
