package sqldb

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// MoneyOID is PostgreSQL's type money.
const MoneyOID = 790

// MoneyScale is the number of decimals that a PostgreSQL database's lc_monetary gives to money.
//
// The server stores money as a count of the smallest coin, and only lc_monetary says where the point goes.
// Our sessions use the C locale, whose spelling is the same everywhere but always has two decimals: 1000 yen read as $10.00.
// So where the scale is another, a value must be respelt on its way out of the database, and on its way in.
type MoneyScale int

const (
	centScale       MoneyScale = 2
	moneyScaleQuery            = "SELECT pg_catalog.scale('0'::pg_catalog.money::pg_catalog.numeric)"
	moneyScaleKey              = "money scale"
)

// MoneyScaleOf returns the scale of the database behind a connection that was made from PostgresConfig.
func MoneyScaleOf(conn *pgconn.PgConn) MoneyScale {
	if scale, ok := conn.CustomData()[moneyScaleKey].(MoneyScale); ok {
		return scale
	}
	return centScale
}

// MoneyScale returns the database's scale. It borrows a connection from the pool, so call it while one is free.
// On an engine without money, the scale is one that respells nothing.
func (db *DB) MoneyScale(ctx context.Context) (MoneyScale, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return 0, Classify(err)
	}
	defer func() { _ = conn.Close() }()
	scale := centScale
	err = conn.Raw(func(raw any) error {
		if postgres, ok := raw.(*stdlib.Conn); ok {
			scale = MoneyScaleOf(postgres.Conn().PgConn())
		}
		return nil
	})
	return scale, Classify(err)
}

// Respells reports whether a session's text for money differs from an event's.
func (s MoneyScale) Respells() bool { return s != centScale }

var (
	sessionMoney = regexp.MustCompile(`"?-?\$[\d,]+\.\d\d"?`)
	notDigit     = regexp.MustCompile(`\D`)
)

// AppendSpelling appends an event's text for a session's text of money, or of an array of it.
// That is the amount in the C locale's form, with at least two decimals: 1000 yen are $1,000.00, and 1250 fils $1.250.
func (s MoneyScale) AppendSpelling(to, session []byte) []byte {
	if !s.Respells() {
		return append(to, session...)
	}
	inArray := bytes.Contains(session, []byte("{"))
	return append(to, sessionMoney.ReplaceAllFunc(session, func(value []byte) []byte {
		coins := string(notDigit.ReplaceAll(value, nil))
		amount := spellMoney(bytes.Contains(value, []byte("-")), coins, s)
		if inArray && strings.Contains(amount, ",") {
			amount = `"` + amount + `"`
		}
		return []byte(amount)
	})...)
}

var eventMoney = regexp.MustCompile(`^(-?)\$?(\d[\d,]*)(?:\.(\d+))?$`)

// SessionText turns one amount, as an event or a numeric spells it, into the text that gives a session that amount.
// It refuses an amount that has more decimals than the scale.
func (s MoneyScale) SessionText(amount string) (string, error) {
	parts := eventMoney.FindStringSubmatch(amount)
	if parts == nil {
		return "", fmt.Errorf("%q is not an amount of money", amount)
	}
	whole, decimals := strings.ReplaceAll(parts[2], ",", ""), strings.TrimRight(parts[3], "0")
	if len(decimals) > int(s) {
		return "", fmt.Errorf("money has %d decimals in this database, and would round %s", s, amount)
	}
	coins := whole + decimals + strings.Repeat("0", int(s)-len(decimals))
	return spellMoney(parts[1] == "-", coins, centScale), nil
}

// spellMoney writes a count of the smallest coin in the C locale's form.
func spellMoney(negative bool, coins string, scale MoneyScale) string {
	coins = strings.TrimLeft(coins, "0")
	coins = strings.Repeat("0", max(0, int(scale)+1-len(coins))) + coins
	point := len(coins) - int(scale)
	whole, decimals := coins[:point], coins[point:]
	for group := len(whole) - 3; group > 0; group -= 3 {
		whole = whole[:group] + "," + whole[group:]
	}
	text := "$" + whole + "." + decimals + strings.Repeat("0", max(0, int(centScale)-len(decimals)))
	if negative {
		return "-" + text
	}
	return text
}
