package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/catalog"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

type mysql struct{}

// start makes room for all the buckets' sums in one value, and lets a statement wait while the other side is read.
func (mysql) start(ctx context.Context, session *scan.Session) (hasher, error) {
	return mysqlHasher{}, session.Exec(ctx, "SET group_concat_max_len = 1048576, net_write_timeout = 3600")
}

func (mysql) describe(_ context.Context, _ *scan.Session, table *sqldb.Table) ([]schema.Column, error) {
	return catalog.Declared(table).Description.Columns, nil
}

func (mysql) hidesColumns(ctx context.Context, session *scan.Session, table *sqldb.Table) (bool, error) {
	const tableDenied, columnDenied = 1142, 1143
	err := session.Exec(ctx, "SELECT * FROM "+sqldb.MySQL.Quote(table.Schema, table.Name)+" LIMIT 0")
	if server, answered := errors.AsType[*mysqldriver.MySQLError](err); answered && (server.Number == tableDenied || server.Number == columnDenied) {
		return true, nil
	}
	return false, err
}

func (mysql) hasHeirs(context.Context, *scan.Session, *sqldb.Table) (bool, error) { return false, nil }

// splitByPlace cannot: InnoDB does not show the number that it gives a row without a key.
func (mysql) splitByPlace(context.Context, *scan.Session, *scan.Table) (splitter, error) {
	return inOnePart, nil
}

func (mysql) refusesValue(err error) bool {
	server, answered := errors.AsType[*mysqldriver.MySQLError](err)
	return answered && slices.Contains([]uint16{
		1267, 1300, 3854, 3988, // a character that the column's set lacks
		1292, 1525, // no such date
	}, server.Number)
}

func (mysql) explain(err error) error { return err }

// followsFailover is true, since a position in the binlog means the same on a replica.
func (mysql) followsFailover() bool { return true }

type mysqlHasher struct{}

func (mysqlHasher) spellsAlike(source, copied *sqldb.Column) bool {
	return source.Type == copied.Type || haveOneSpelling(source, copied)
}

// rowHash uses SHA2, since MySQL 9 no longer comes with MD5. A row that is longer than max_allowed_packet has a null for its text.
func (mysqlHasher) rowHash(columns []*sqldb.Column, seed, fallback uint32) string {
	return fmt.Sprintf("COALESCE(CAST(CONV(LEFT(SHA2(CONCAT('%d', %s), 256), %d), 16, 10) AS UNSIGNED), %d)", seed, mysqlTexts(columns), sumBits/4, fallback)
}

func (mysqlHasher) bucket(columns []*sqldb.Column, buckets int) string {
	return fmt.Sprintf("(COALESCE(CRC32(CONCAT(%s)), 0) & %d)", mysqlTexts(columns), buckets-1)
}

// mysqlTexts lists the columns as SQL would write them, which tells a null from any text and one value from the next.
func mysqlTexts(columns []*sqldb.Column) string {
	texts := make([]string, len(columns))
	for i, column := range columns {
		value := sqldb.MySQL.Quote(column.Name)
		switch column.BaseID {
		case pgtype.ByteaOID, pgtype.BitOID:
			value = "HEX(" + value + ")"
		case pgtype.Float4OID, pgtype.Float8OID:
			// A FLOAT prints only six digits, and a DOUBLE(10,2) two decimals. MySQL cuts a product to 22 characters, except in JSON.
			value = "JSON_ARRAY(" + value + " * 1e0)"
		}
		texts[i] = "QUOTE(CONVERT(" + value + " USING utf8mb4))"
	}
	return strings.Join(texts, ", ',', ")
}

func (mysqlHasher) sums(rows string) string {
	return fmt.Sprintf(`SELECT COALESCE(SUM(n), 0), COUNT(*), TO_BASE64(UNHEX(GROUP_CONCAT(LPAD(HEX(bucket), 4, '0'), LPAD(HEX(total), 16, '0') SEPARATOR '')))
		FROM (SELECT bucket, COUNT(*) AS n, CAST(SUM(hash) %% %d AS UNSIGNED) AS total FROM (%s) hashed GROUP BY bucket) summed`, sumModulus, rows)
}
