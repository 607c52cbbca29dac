package console

import "testing"

func TestWithoutPasswords(t *testing.T) {
	for text, want := range map[string]string{
		`"postgres://app:p@s/s@db:5432/shop" is wrong`: `"postgres://app:***@db:5432/shop" is wrong`,
		`postgres://db/shop?password=secret&user=app`:  `postgres://db/shop?password=***&user=app`,
		`host=db PASSWORD = 'a b\'c' user=app`:         `host=db PASSWORD = *** user=app`,
		`app:secret@tcp(db:3306)/shop`:                 `app:***@tcp(db:3306)/shop`,
		`app:secret@/shop`:                             `app:***@/shop`,
		`postgres://app@db:5432/shop`:                  `postgres://app@db:5432/shop`,
		`app@tcp(db:3306)/shop`:                        `app@tcp(db:3306)/shop`,
		`key {"email":"ada@example.com"}`:              `key {"email":"ada@example.com"}`,
	} {
		if got := WithoutPasswords(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}
