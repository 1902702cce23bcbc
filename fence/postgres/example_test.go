package postgres_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence/postgres"
)

func Example() {
	ctx := context.Background()
	leases, err := tenure.New(tenure.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer leases.Close()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	claim := tenure.Claim{Name: "billing", TTL: 10 * time.Second}
	err = leases.Hold(ctx, claim, func(ctx context.Context, l *tenure.Lease) error {
		token, id := l.Token(), 7
		f, err := postgres.Advance(ctx, pool, "billing", token, postgres.EvictAfter(5*time.Second))
		if err != nil {
			return err
		}
		return f.Tx(ctx, pgx.TxOptions{}, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "UPDATE invoices SET state = 'sent' WHERE id = $1", id)
			return err
		})
	})
	if err != nil {
		log.Print(err)
	}
}
