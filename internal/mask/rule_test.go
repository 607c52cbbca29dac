package mask

import "testing"

func FuzzParseFlag(f *testing.F) {
	for _, seed := range []string{"t.c=hash", `"a=b".c=const:x=null`, "t.c = Keep: 4", "t.c=keep:99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		flag, ok := parseFlag(value)
		if again, _ := parseRule(string(flag.Rule)); ok && (again != flag.Rule || stricter(None, flag.Rule) != flag.Rule || stricter(flag.Rule, Null) != Null) {
			t.Fatalf("%q gives the rule %q, which reads back as %q", value, flag.Rule, again)
		}
	})
}
