package debezium

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

const (
	microsPerSecond = int64(1e6)
	microsPerDay    = 86400 * microsPerSecond
)

// timeText reads the parts of a date or a time in turn. A part that is not there sets bad.
type timeText struct {
	rest []byte
	bad  bool
}

func (t *timeText) skip(char byte) bool {
	found := len(t.rest) > 0 && t.rest[0] == char
	if found {
		t.rest = t.rest[1:]
	}
	return found
}

// number reads up to ten digits, and says how many there were.
func (t *timeText) number() (value int64, digits int) {
	for digits < min(len(t.rest), 10) && t.rest[digits]-'0' <= 9 {
		value = 10*value + int64(t.rest[digits]-'0')
		digits++
	}
	t.rest, t.bad = t.rest[digits:], t.bad || digits == 0
	return value, digits
}

func (t *timeText) numberAfter(char byte) int64 {
	t.bad = !t.skip(char) || t.bad
	value, _ := t.number()
	return value
}

// clock reads [+-]H[:MM[:SS[.ffffff]]] as microseconds.
func (t *timeText) clock() int64 {
	negative := !t.skip('+') && t.skip('-')
	hours, _ := t.number()
	t.bad = t.bad || hours >= math.MaxInt64/(3600*microsPerSecond)
	micros := hours * 3600 * microsPerSecond
	for _, unit := range [...]int64{60 * microsPerSecond, microsPerSecond} {
		if t.skip(':') {
			count, _ := t.number()
			micros += count * unit
		}
	}
	if t.skip('.') {
		fraction, digits := t.number()
		for t.bad = t.bad || digits > 6; digits < 6; digits++ {
			fraction *= 10
		}
		micros += fraction
	}
	if negative {
		return -micros
	}
	return micros
}

func (t *timeText) end() error {
	if t.bad || len(t.rest) > 0 {
		return errMalformed
	}
	return nil
}

// parseMoment reads a date, with any time and zone.
func parseMoment(text []byte) (time.Time, error) {
	text, isBC := bytes.CutSuffix(text, []byte(" BC"))
	in := timeText{rest: text}
	year, _ := in.number()
	month, day := in.numberAfter('-'), in.numberAfter('-')
	var micros int64
	if in.skip(' ') {
		if micros = in.clock(); len(in.rest) > 0 {
			micros -= in.clock()
		}
	}
	if err := in.end(); err != nil {
		return time.Time{}, err
	}
	if isBC {
		year = 1 - year
	} else if month == 0 || day == 0 {
		return time.Time{}, errZeroDate
	}
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if int64(date.Day()) != day { // February 30th, which a lenient MySQL stores
		return time.Time{}, errZeroDate
	}
	return date.Add(time.Duration(micros) * time.Microsecond), nil
}

// momentType is for dates and timestamps. The two JSON texts stand for PostgreSQL's infinities.
func momentType(kind, name, infinity, minusInfinity string, spell func([]byte, time.Time) ([]byte, error)) *connectType {
	t := &connectType{kind: kind, zero: "1970-01-01", encode: func(dst, text []byte) ([]byte, error) {
		switch string(text) {
		case "infinity":
			return append(dst, infinity...), nil
		case "-infinity":
			return append(dst, minusInfinity...), nil
		}
		at, err := parseMoment(text)
		if err != nil {
			return nil, err
		}
		return spell(dst, at)
	}}
	return t.named(name)
}

func dateType(s *Settings) *connectType {
	name := "io.debezium.time.Date"
	switch s.Times {
	case "isostring":
		return momentType("string", "io.debezium.time.IsoDate", `"+5877611-06-21Z"`, `"-5877611-06-22Z"`, func(dst []byte, at time.Time) ([]byte, error) {
			return append(appendDate(append(dst, '"'), at), `Z"`...), nil
		})
	case "connect":
		name = "org.apache.kafka.connect.data.Date"
	}
	return momentType("int32", name, "2146033979", "-2147472691", func(dst []byte, at time.Time) ([]byte, error) {
		return strconv.AppendInt(dst, at.Unix()/86400, 10), nil
	})
}

// timestampType is for one without a zone, with that many digits after the second.
func timestampType(s *Settings, precision int) *connectType {
	counting := func(name string, perSecond int64) *connectType {
		infinity, minusInfinity := "9223372036854775807", "-9223372036854775808"
		if perSecond == 1e3 {
			infinity, minusInfinity = "9223372036825200000", "-9223372036832400000"
		}
		limit, nanosPerUnit := math.MaxInt64/perSecond, 1e9/perSecond
		return momentType("int64", name, infinity, minusInfinity, func(dst []byte, at time.Time) ([]byte, error) {
			if seconds := at.Unix(); -limit < seconds && seconds < limit {
				return strconv.AppendInt(dst, seconds*perSecond+int64(at.Nanosecond())/nanosPerUnit, 10), nil
			}
			return nil, &unfit{"is too far from 1970 for 64 bits", "-o time.precision.mode=isostring"}
		})
	}
	switch {
	case s.Times == "isostring":
		return momentType("string", "io.debezium.time.IsoTimestamp", `"+292278994-08-16T23:00:00Z"`, `"-292275055-05-16T23:00:00Z"`, inUTC(shortest))
	case s.Times == "connect":
		return counting("org.apache.kafka.connect.data.Timestamp", 1e3)
	case s.Times == "nanoseconds":
		return counting("io.debezium.time.NanoTimestamp", 1e9)
	case s.Times == "microseconds" || precision > 3:
		return counting("io.debezium.time.MicroTimestamp", 1e6)
	}
	return counting("io.debezium.time.Timestamp", 1e3)
}

// zonedTimestampType is the same in every mode.
func zonedTimestampType(precision int) *connectType {
	t := momentType("string", "io.debezium.time.ZonedTimestamp", `"infinity"`, `"-infinity"`, inUTC(precision))
	t.zeroJSON = `"1970-01-01T00:00:00Z"`
	return t
}

// shortest, as a number of digits, leaves out the zeros at the end of a fraction.
const shortest = 0

func inUTC(digits int) func([]byte, time.Time) ([]byte, error) {
	return func(dst []byte, at time.Time) ([]byte, error) {
		micros := (at.Unix()%86400+86400)%86400*microsPerSecond + int64(at.Nanosecond()/1000)
		return append(appendClock(append(appendDate(append(dst, '"'), at), 'T'), micros, digits), `Z"`...), nil
	}
}

// appendDate gives a sign to a year that is negative or has five digits, as ISO 8601 does.
func appendDate(dst []byte, at time.Time) []byte {
	year, month, day := at.Date()
	if year < 0 {
		dst, year = append(dst, '-'), -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, int64(year/10000), 10)
	}
	dst = appendPair(appendPair(dst, int64(year/100%100)), int64(year%100))
	return appendPair(append(appendPair(append(dst, '-'), int64(month)), '-'), int64(day))
}

func appendPair(dst []byte, number int64) []byte {
	return append(dst, byte('0'+number/10), byte('0'+number%10))
}

// appendClock gives at least that many digits after the second.
func appendClock(dst []byte, micros int64, digits int) []byte {
	seconds := micros / microsPerSecond
	dst = appendPair(append(appendPair(append(appendPair(dst, seconds/3600), ':'), seconds/60%60), ':'), seconds%60)
	return appendFraction(dst, micros%microsPerSecond, digits)
}

func appendFraction(dst []byte, micros int64, digits int) []byte {
	point := len(dst)
	dst = appendPair(appendPair(appendPair(append(dst, '.'), micros/10000), micros/100%100), micros%100)
	for len(dst) > point+1+digits && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	if len(dst) == point+1 {
		return dst[:point]
	}
	return dst
}

// timeType is for a time of day, or for MySQL's span of hours. inMillis is the choice of the adaptive mode.
func timeType(s *Settings, inMillis bool) *connectType {
	reading := func(kind, name string, ofDay bool, spell func([]byte, int64) []byte) *connectType {
		t := &connectType{kind: kind, zero: "00:00:00", encode: func(dst, text []byte) ([]byte, error) {
			in := timeText{rest: text}
			micros := in.clock()
			if err := in.end(); err != nil {
				return nil, err
			}
			if ofDay && (micros < 0 || micros > microsPerDay) {
				return nil, &unfit{"is no time of day", "-o time.precision.mode=adaptive_time_microseconds"}
			}
			return spell(dst, micros), nil
		}}
		return t.named(name)
	}
	millis := func(dst []byte, micros int64) []byte { return strconv.AppendInt(dst, micros/1000, 10) }
	switch {
	case s.Times == "isostring":
		return reading("string", "io.debezium.time.IsoTime", true, func(dst []byte, micros int64) []byte {
			return append(appendClock(append(dst, '"'), micros%microsPerDay, shortest), `Z"`...)
		})
	case s.Times == "connect":
		return reading("int32", "org.apache.kafka.connect.data.Time", true, millis)
	case s.Times == "nanoseconds":
		return reading("int64", "io.debezium.time.NanoTime", false, func(dst []byte, micros int64) []byte { return strconv.AppendInt(dst, micros*1000, 10) })
	case s.Times == "adaptive" && inMillis:
		return reading("int32", "io.debezium.time.Time", true, millis)
	}
	return reading("int64", "io.debezium.time.MicroTime", false, func(dst []byte, micros int64) []byte { return strconv.AppendInt(dst, micros, 10) })
}
