package dbtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Values of lc_monetary that a server from NewMoneyPostgres knows.
const (
	Yen   = "yen"   // no decimals
	Dinar = "dinar" // three decimals
)

// A locale with nothing but its money. The C library does not ask for more when only lc_monetary names it.
const moneyLocale = `LC_MONETARY
int_curr_symbol "XXX "
currency_symbol "M"
mon_decimal_point ","
mon_thousands_sep "."
mon_grouping 3
positive_sign ""
negative_sign "-"
int_frac_digits %[1]d
frac_digits %[1]d
p_cs_precedes 0
p_sep_by_space 1
n_cs_precedes 0
n_sep_by_space 1
p_sign_posn 1
n_sign_posn 1
END LC_MONETARY
`

// NewMoneyPostgres starts a server for one test that has the locales Yen and Dinar, which few machines have installed:
//
//	ALTER DATABASE shop SET lc_monetary = 'yen'
func NewMoneyPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	p := NewPostgres(t, settings...)
	Must(t, p.Stop())
	for name, decimals := range map[string]int{Yen: 0, Dinar: 3} {
		source := filepath.Join(p.Dir, name+".txt")
		Must(t, p.writeFile(source, fmt.Appendf(nil, moneyLocale, decimals)))
		// localedef exits 1 over the missing categories, and still writes the one that we need.
		warnings := p.run("localedef", "--force", "--inputfile", source, filepath.Join(p.Dir, name))
		if _, err := os.Stat(filepath.Join(p.Dir, name, "LC_MONETARY")); err != nil {
			t.Fatal(errors.Join(err, warnings))
		}
	}
	program, err := PostgresProgram("postgres")
	Must(t, err)
	start := p.command(program, "-D", p.DataDir(), "-p", fmt.Sprint(p.Port))
	start.Env = append(start.Env, "LOCPATH="+p.Dir)
	Must(t, p.launch(start, p.Admin.SQL.PingContext))
	return p
}
