package verify

import "slices"

// suspect is a key whose rows did not cancel out; in a table without a key, it is a row.
type suspect struct {
	id      uint64       // the fingerprint of the key
	keys    [2]packedKey // as each side spells it, once that is known
	surplus [2]int64     // the rows that each side had and the other lacked, at the first reading
	seen    [2][]version // the distinct versions that each side has had since

	sourceRefusesKey bool // the copy's key is no value of the source's type
}

// version is a suspect on one side at one moment: how many rows it has there, and then the hash of each column.
// Without a key there is only the count.
type version []uint64

const rowCount = 0

func (s *suspect) addSurplus(left entry) {
	which, rows := sourceSide, left.count
	if rows < 0 {
		which, rows = copySide, -rows
	}
	s.surplus[which] += rows
	s.keys[which] = left.key
}

func (s *suspect) isOnBothSides() bool { return s.surplus[sourceSide] > 0 && s.surplus[copySide] > 0 }

func (s *suspect) note(which int, now version) {
	if !slices.ContainsFunc(s.seen[which], func(earlier version) bool { return slices.Equal(earlier, now) }) {
		s.seen[which] = append(s.seen[which], slices.Clone(now))
	}
}

// verdict is what the versions of a suspect show.
type verdict string

const (
	equal    verdict = "equal"
	changing verdict = "changing" // equal in the columns that held still; the others change on both sides
	missing  verdict = "missing"
	extra    verdict = "extra"
	changed  verdict = "changed"
)

// finding is a verdict on a suspect.
type finding struct {
	*suspect
	verdict verdict
	rows    int64 // that differ; more than one only where a side holds duplicates
	columns []int // that differ in a changed row
}

func (f finding) differs() bool { return f.verdict != equal && f.verdict != changing }

// judge compares the versions column by column, so that a counter which never rests hides no damage beside it.
//
// A column is right if the copy has held a value that the source has held. Otherwise it differs, unless it has changed
// on both sides: a value that changes faster than it can be read twice will never be seen on both.
func (s *suspect) judge() finding {
	source, copied := s.seen[sourceSide], s.seen[copySide]
	found := finding{suspect: s, verdict: judgeColumn(source, copied, rowCount), rows: 1}
	if found.verdict == changed {
		return s.countsDiffer(int64(source[len(source)-1][rowCount]) - int64(copied[len(copied)-1][rowCount]))
	}
	source, copied = withRows(source), withRows(copied)
	if len(source) == 0 || len(copied) == 0 {
		return found
	}
	for index := rowCount + 1; index < len(source[0]); index++ {
		switch judgeColumn(source, copied, index) {
		case changed:
			found.columns = append(found.columns, index-1)
		case changing:
			found.verdict = changing
		}
	}
	if found.columns != nil {
		found.verdict = changed
	}
	return found
}

// countsDiffer is the finding where the source has so many rows more than the copy.
func (s *suspect) countsDiffer(more int64) finding {
	if more > 0 {
		return finding{suspect: s, verdict: missing, rows: more}
	}
	return finding{suspect: s, verdict: extra, rows: -more}
}

func withRows(versions []version) []version {
	return slices.DeleteFunc(slices.Clone(versions), func(one version) bool { return one[rowCount] == 0 })
}

func judgeColumn(source, copied []version, index int) verdict {
	has := func(versions []version, value uint64) bool {
		return slices.ContainsFunc(versions, func(one version) bool { return one[index] == value })
	}
	varies := func(versions []version) bool {
		return slices.ContainsFunc(versions, func(one version) bool { return one[index] != versions[0][index] })
	}
	switch {
	case slices.ContainsFunc(copied, func(one version) bool { return has(source, one[index]) }):
		return equal
	case varies(source) && varies(copied):
		return changing
	}
	return changed
}
