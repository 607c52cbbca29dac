package jsontext

import (
	"bytes"
	"encoding/json"
	"testing"
)

const commonDocument = `{"a": [0, -1.50, true, false, null, {}, []], "é, b": "c: d"}`

func checkAgainstTheLibrary(t *testing.T, text []byte) {
	got, ok := appendCommonDocument([]byte("x"), text)
	if !ok {
		return
	}
	want := bytes.NewBufferString("x")
	if err := json.Compact(want, text); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Fatalf("%q: got %q, want %q, %v", text, got, want, err)
	}
}

func TestACommonDocumentIsCompactedAsTheLibraryDoes(t *testing.T) {
	if _, ok := appendCommonDocument(nil, []byte(commonDocument)); !ok {
		t.Fatal("it was left to the library")
	}
	for at := range len(commonDocument) {
		head, tail := commonDocument[:at], commonDocument[at:]
		checkAgainstTheLibrary(t, []byte(head))
		checkAgainstTheLibrary(t, []byte(head+tail[1:]))
		for char := range rune(128) {
			checkAgainstTheLibrary(t, []byte(head+string(char)+tail))
			checkAgainstTheLibrary(t, []byte(head+string(char)+tail[1:]))
		}
	}
}

func FuzzCommonDocument(f *testing.F) {
	f.Add([]byte(commonDocument))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !tooDeep(text) {
			checkAgainstTheLibrary(t, text)
		}
	})
}
