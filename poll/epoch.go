package poll

import (
	"context"
	"regexp"
	"strconv"
	"time"
)

// namedLikeATime keeps a counter that has grown as large as the clock from being taken for it.
var namedLikeATime = regexp.MustCompile(`(?i)(_at|edat|ed_?on|(^|_)ts|time|stamp|epoch|updated|modified|changed)(_?[mun]?s)?$`)

// earliestEpoch is in 1998. Lower numbers are taken for placeholders.
const earliestEpoch = 900_000_000

// epochCeiling returns the present, if the cursor is a number that holds the time since 1970 and its highest may lie ahead; else nil.
// The oldest row tells the unit, from seconds to nanoseconds.
func (p *poller) epochCeiling(ctx context.Context, highest []byte) ([]byte, error) {
	cursor, now := p.shape.cursor().column, time.Now()
	if cursor.IsTime() || !namedLikeATime.MatchString(cursor.Name) {
		return nil, nil
	}
	since1970 := func(moment time.Time, unit time.Duration) []byte {
		value, _ := p.engine.sortValue(cursor, strconv.FormatInt(moment.UnixNano()/int64(unit), 10), false) // every engine takes a number
		return value
	}
	if p.compare(highest, since1970(now, time.Second)) <= 0 {
		return nil, nil
	}
	earliest, latest := time.Unix(earliestEpoch, 0), now.AddDate(0, 0, 1)
	oldest, err := p.first(ctx, query{order: p.shape.byCursor[:1], after: position{since1970(earliest, time.Second)}})
	for unit := time.Second; oldest != nil && unit > 0; unit /= 1000 {
		if p.compare(oldest[0], since1970(earliest, unit)) > 0 && p.compare(oldest[0], since1970(latest, unit)) <= 0 {
			return since1970(now, unit), nil
		}
	}
	return nil, err
}
