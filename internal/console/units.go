package console

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Size writes bytes for a person: "1.2 GiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Age writes a duration for a person, in its two largest units: "3h12m".
func Age(age time.Duration) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch seconds := int64(max(age, 0) / time.Second); {
	case seconds < minute:
		return fmt.Sprintf("%ds", seconds)
	case seconds < hour:
		return fmt.Sprintf("%dm%02ds", seconds/minute, seconds%minute)
	case seconds < day:
		return fmt.Sprintf("%dh%02dm", seconds/hour, seconds%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", seconds/day, seconds%day/hour)
	}
}
