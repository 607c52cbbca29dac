package verify

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestATallyLeavesExactlyWhatDiffersInAnyOrderAndAnyMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counts := map[fingerprint]int64{}
		tallied := newTally(rapid.SampledFrom([]int{2 * entryBytes, 20 * entryBytes, tallyMemory}).Draw(t, "memory"))
		defer tallied.close()
		for range rapid.IntRange(0, 200).Draw(t, "rows") {
			key, value, which := rapid.IntRange(0, 30).Draw(t, "key"), rapid.Uint64Range(0, 1).Draw(t, "value"), rapid.IntRange(sourceSide, copySide).Draw(t, "side")
			row, count := fingerprint{maphash.Comparable(keySeed, key), value}, int64(1-2*which)
			counts[row] += count
			if err := tallied.add(row, count, fmt.Append(nil, which, row.key)); err != nil {
				t.Fatal(err)
			}
		}
		want, got := map[uint64][2]int64{}, map[uint64][2]int64{}
		for row, count := range counts {
			if count != 0 {
				want[row.key] = [2]int64{want[row.key][0] + max(count, 0), want[row.key][1] + max(-count, 0)}
			}
		}
		err := tallied.drain(func(one *suspect) error {
			for which, key := range one.keys {
				if _, twice := got[one.id]; twice || one.surplus[which] > 0 && string(key) != fmt.Sprint(which, one.id) {
					return fmt.Errorf("%+v comes twice, or with another's key", one)
				}
			}
			got[one.id] = one.surplus
			return nil
		})
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestASuspectIsJudgedColumnByColumn(t *testing.T) {
	absent := version{0, 0, 0}
	for name, c := range map[string]struct {
		source, copied []version
		want           verdict
		columns        []int
	}{
		"the copy has an earlier version":       {[]version{{1, 1, 1}, {1, 2, 1}}, []version{{1, 1, 1}}, equal, nil},
		"a row that comes and goes":             {[]version{absent, {1, 1, 1}}, []version{absent}, equal, nil},
		"a counter":                             {[]version{{1, 1, 9}, {1, 3, 9}}, []version{{1, 2, 9}, {1, 4, 9}}, changing, nil},
		"damage beside a counter":               {[]version{{1, 1, 9}, {1, 3, 9}}, []version{{1, 2, 8}, {1, 4, 8}}, changed, []int{1}},
		"a counter that is stuck in the copy":   {[]version{{1, 1, 9}, {1, 3, 9}}, []version{{1, 0, 9}}, changed, []int{0}},
		"a value that changes only in the copy": {[]version{{1, 1, 9}}, []version{{1, 2, 9}, {1, 3, 9}}, changed, []int{0}},
		"a counter that the copy lacks":         {[]version{{1, 1, 9}, {1, 3, 9}}, []version{absent}, missing, nil},
		"a duplicate":                           {[]version{{1, 1, 9}}, []version{{2, 2, 18}}, extra, nil},
	} {
		found := (&suspect{seen: [2][]version{c.source, c.copied}}).judge()
		if found.verdict != c.want || !slices.Equal(found.columns, c.columns) {
			t.Errorf("%s: got %s %v, want %s %v", name, found.verdict, found.columns, c.want, c.columns)
		}
	}
}
