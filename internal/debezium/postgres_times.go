package debezium

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

func zonedTimeType() *connectType {
	t := &connectType{kind: "string", zero: "00:00:00+00", encode: func(dst, text []byte) ([]byte, error) {
		in := timeText{rest: text}
		micros := in.clock()
		if offset := in.clock(); offset != 0 || micros != microsPerDay {
			micros = ((micros-offset)%microsPerDay + microsPerDay) % microsPerDay
		}
		return append(appendClock(append(dst, '"'), micros, shortest), `Z"`...), in.end()
	}}
	return t.named("io.debezium.time.ZonedTime")
}

type interval struct{ years, months, days, micros int64 }

// parseInterval reads "1 year -2 mons +3 days 04:05:06.7".
func parseInterval(text []byte) (v interval, err error) {
	words := bytes.Fields(text)
	for ; len(words) >= 2; words = words[2:] {
		count, err := strconv.ParseInt(string(words[0]), 10, 32)
		if err != nil {
			return v, errMalformed
		}
		switch strings.TrimSuffix(string(words[1]), "s") {
		case "year":
			v.years = count
		case "mon":
			v.months = count
		case "day":
			v.days = count
		default:
			return v, errMalformed
		}
	}
	if len(words) == 0 {
		return v, nil
	}
	in := timeText{rest: words[0]}
	v.micros = in.clock()
	return v, in.end()
}

// microsPerMonth is a twelfth of 365.25 days.
const microsPerMonth = microsPerDay * 36525 / 1200

func intervalType(s *Settings) *connectType {
	t, spell := (&connectType{kind: "int64"}).named("io.debezium.time.MicroDuration"), interval.appendMicros
	infinities := map[string]string{"infinity": strconv.Itoa(math.MaxInt64), "-infinity": strconv.Itoa(math.MinInt64)}
	if s.Intervals == "string" {
		t, spell = (&connectType{kind: "string"}).named("io.debezium.time.Interval"), interval.appendISO
		infinities = map[string]string{"infinity": `"infinity"`, "-infinity": `"-infinity"`}
	}
	t.zero, t.encode = "00:00:00", func(dst, text []byte) ([]byte, error) {
		if infinite := infinities[string(text)]; infinite != "" {
			return append(dst, infinite...), nil
		}
		v, err := parseInterval(text)
		if err != nil {
			return nil, err
		}
		return spell(v, dst)
	}
	return t
}

func (v interval) appendMicros(dst []byte) ([]byte, error) {
	var months, days big.Int
	months.Mul(big.NewInt(12*v.years+v.months), big.NewInt(microsPerMonth))
	days.Mul(big.NewInt(v.days), big.NewInt(microsPerDay))
	total := months.Add(&months, days.Add(&days, big.NewInt(v.micros)))
	if !total.IsInt64() {
		return nil, &unfit{"has too many microseconds for 64 bits", "-o interval.handling.mode=string"}
	}
	return strconv.AppendInt(dst, total.Int64(), 10), nil
}

func (v interval) appendISO(dst []byte) ([]byte, error) {
	const minute = 60 * microsPerSecond
	dst = fmt.Appendf(dst, `"P%dY%dM%dDT%dH%dM`, v.years, v.months, v.days, v.micros/minute/60, v.micros/minute%60)
	rest := v.micros % minute
	if rest < 0 {
		dst, rest = append(dst, '-'), -rest
	}
	return append(appendFraction(strconv.AppendInt(dst, rest/microsPerSecond, 10), rest%microsPerSecond, shortest), `S"`...), nil
}
