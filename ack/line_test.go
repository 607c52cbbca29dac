package ack

import (
	"bytes"
	"encoding/json"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

var sample = capture.Receipt{Capture: "orders", Consumer: "default", ConsumerUID: "0hpf4vpev0gkoynf", Number: 12}

func TestEveryMistypedReceiptIsRefused(t *testing.T) {
	for at := range sample.String() {
		mistyped := []byte(sample.String())
		mistyped[at] ^= 1
		for _, line := range [][]byte{mistyped, mistyped[:at]} {
			if _, err := parseLine(line); fault.StatusOf(err) != fault.Refused {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

func TestOtherFieldsMayHoldAnything(t *testing.T) {
	if got, err := parseLine([]byte(`{"EventId":[7],"Receipt":"` + sample.String() + `"}`)); err != nil || got != sample {
		t.Fatal(got, err)
	}
}

func TestEveryLineCutShortIsRefused(t *testing.T) {
	line := []byte(`{"Receipt":"` + sample.String() + `","Events":[{"After":{"a":{"Value":"x\"}]}","TypeId":25}},"Before":null}]}`)
	if got, err := parseLine(line); err != nil || got != sample {
		t.Fatal(got, err)
	}
	for at := range line {
		// The second is what a killed writer and its successor leave in one file.
		for _, short := range [][]byte{line[:at], append(line[:at+1:at+1], line...)} {
			if _, err := parseLine(short); fault.StatusOf(err) != fault.Refused {
				t.Errorf("%s: %v", short, err)
			}
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{sample.String(), `"` + sample.String() + `"`, `{"a":[1,{"b":"\""}],"Receipt":"` + sample.String() + `"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		receipt, err := parseLine(line)
		switch {
		case err != nil && fault.StatusOf(err) != fault.Refused:
			t.Fatal(err)
		case err == nil && !bytes.Equal(line, []byte(receipt.String())) && !json.Valid(line):
			t.Fatalf("%q was taken for %s", line, receipt)
		}
	})
}
