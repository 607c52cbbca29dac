package sqldb

import (
	"testing"

	"cdc/internal/dbtest"
)

func TestMoneyKeepsItsAmountInEveryCurrency(t *testing.T) {
	t.Parallel()
	server := dbtest.NewMoneyPostgres(t)
	for _, c := range []struct{ locale, amount, spelt, array, tooFine string }{
		{"C", "-1234.50", "-$1,234.50", `{"-$1,234.50",NULL,$1.00}`, "0.001"},
		{dbtest.Yen, "1000", "$1,000.00", `{"$1,000.00",NULL,$1.00}`, "0.5"},
		{dbtest.Yen, "-9223372036854775808", "-$9,223,372,036,854,775,808.00", `{"-$9,223,372,036,854,775,808.00",NULL,$1.00}`, "$0.01"},
		{dbtest.Dinar, "123.456", "$123.456", `{$123.456,NULL,$1.000}`, "1.0005"},
		{dbtest.Dinar, "0.005", "$0.005", `{$0.005,NULL,$1.000}`, "x"},
	} {
		admin := server.Database(t)
		admin.Exec(t, "ALTER DATABASE "+admin.Name+" SET lc_monetary = '"+c.locale+"'", "SET lc_monetary = '"+c.locale+"'",
			"CREATE TABLE t AS SELECT ("+c.amount+")::numeric::money AS m, 1::money AS one")
		db, err := openSource(t, admin.DSN())
		dbtest.Must(t, err)
		scale, err := db.MoneyScale(t.Context())
		dbtest.Must(t, err)
		var value, array []byte
		dbtest.Must(t, db.QueryRow("SELECT m::text, ARRAY[m, NULL, one]::text FROM t").Scan(&value, &array))
		if got := string(scale.AppendSpelling(nil, value)) + " " + string(scale.AppendSpelling(nil, array)); got != c.spelt+" "+c.array {
			t.Errorf("%s in %s is spelt %s", c.amount, c.locale, got)
		}
		for _, amount := range []string{c.amount, c.spelt} {
			if back, err := scale.SessionText(amount); back != string(value) {
				t.Errorf("%s in %s goes back as %s, %v; want %s", amount, c.locale, back, err, value)
			}
		}
		if rounded, err := scale.SessionText(c.tooFine); err == nil {
			t.Errorf("%s in %s is taken for %s", c.tooFine, c.locale, rounded)
		}
	}
}
