package redis_test

import (
	"context"
	"log"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence/redis"
)

func Example() {
	leases, err := tenure.New(tenure.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer leases.Close()
	client := goredis.NewClient(&goredis.Options{Addr: "redis.internal:6379"})
	defer client.Close()

	claim := tenure.Claim{Name: "billing", TTL: 10 * time.Second}
	err = leases.Hold(context.Background(), claim, func(ctx context.Context, l *tenure.Lease) error {
		token := l.Token()
		f, err := redis.Advance(ctx, client, "billing", token)
		if err != nil {
			return err
		}
		return f.Do(ctx, "SET", redis.Key("billing", "total"), 120).Err()
	})
	if err != nil {
		log.Print(err)
	}
}
