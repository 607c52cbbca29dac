package sqldb

import (
	"context"
	"database/sql"
	"net"
	"testing"

	"github.com/go-sql-driver/mysql"

	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

// unwritable is a connection that is cut between the server's greeting and the answer to it.
type unwritable struct{ net.Conn }

func (unwritable) Write([]byte) (int, error) { return 0, net.ErrClosed }

func TestAConnectionToMySQLThatIsCutDuringTheLoginIsTriedAgain(t *testing.T) {
	t.Parallel()
	config := mysql.NewConfig()
	config.Net, config.Addr, config.Logger = "tcp", dbtest.SharedMySQL(t, dbtest.MariaDB).Addr(), &mysql.NopLogger{}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return unwritable{conn}, err
	}
	connector, err := mysql.NewConnector(config)
	dbtest.Must(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	if err := Classify(db.PingContext(t.Context())); !fault.IsTransient(err) {
		t.Errorf("got %v, which is not tried again", err)
	}
}
