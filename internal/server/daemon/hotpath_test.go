package daemon

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// BenchmarkBatchStream counts the allocations of a whole cluster and a bare
// client, for each call on the hot path.
func BenchmarkBatchStream(b *testing.B) {
	leader, follower := startBenchCluster(b)
	for _, way := range []struct{ name, endpoint string }{{"local", leader}, {"forwarded", follower}} {
		transport := rpc.NewTransport(rpc.Config{}, true)
		stream := tenurev1connect.NewBatchServiceClient(transport, "http://"+way.endpoint, protocol.BatchCodec(), protocol.Uncompressed()).Calls(b.Context())
		var tokens [256]int64
		name := func(i int) string { return "job/" + strconv.Itoa(i) }
		round := func(b *testing.B, request func(i int, c *tenurev1.Call)) {
			batch := &tenurev1.CallBatch{}
			for i := range tokens {
				batch.Calls = append(batch.Calls, &tenurev1.Call{Id: uint64(i)})
				request(i, batch.Calls[i])
			}
			err := stream.Send(batch)
			for left := len(tokens); left > 0 && err == nil; {
				var replies *tenurev1.ReplyBatch
				replies, err = stream.Receive()
				for _, r := range replies.GetReplies() {
					if left--; r.GetRefusal() != nil {
						b.Fatal(r)
					}
					tokens[r.Id] = cmp.Or(r.GetAcquired().GetToken(), tokens[r.Id])
				}
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		acquire := func(i int, c *tenurev1.Call) {
			c.Request = &tenurev1.Call_Acquire{Acquire: &tenurev1.AcquireRequest{Name: name(i), Holder: "holder", Ttl: durationpb.New(time.Minute), RequestId: rand.Text()}}
		}
		release := func(i int, c *tenurev1.Call) {
			c.Request = &tenurev1.Call_Release{Release: &tenurev1.ReleaseRequest{Name: name(i), Token: tokens[i]}}
		}
		renew := func(i int, c *tenurev1.Call) {
			c.Request = &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{name(i)}, Tokens: tokens[i : i+1]}}
		}
		get := func(i int, c *tenurev1.Call) {
			c.Request = &tenurev1.Call_Get{Get: &tenurev1.GetRequest{Name: name(i)}}
		}
		run := func(what string, requests ...func(int, *tenurev1.Call)) {
			b.Run(way.name+"/"+what, func(b *testing.B) {
				b.ReportAllocs()
				for done := 0; done < b.N; done += len(tokens) {
					for _, request := range requests {
						round(b, request)
					}
				}
			})
		}
		run("AcquireRelease", acquire, release)
		round(b, acquire)
		run("RenewMany", renew)
		run("Get", get)
		round(b, release)
		_, _ = stream.CloseRequest(), stream.CloseResponse()
		transport.Close()
	}
}

// startBenchCluster returns the endpoints of two of its three nodes.
func startBenchCluster(b *testing.B) (leader, follower string) {
	configs, founders := make([]Config, 3), make([]string, 3)
	for i := range configs {
		c := &configs[i]
		*c = Defaults()
		c.Data, c.Listen, c.Node, c.PeerListen = b.TempDir(), testenv.FreeAddr(b), "n"+strconv.Itoa(i), testenv.FreeAddr(b)
		c.Ranges, c.ElectionTimeout, c.Log, founders[i] = 1, 3*time.Second, slog.New(slog.DiscardHandler), c.Node+"="+c.PeerListen
	}
	var nodes []*Daemon
	for _, c := range configs {
		c.Cluster = founders
		d, err := Start(c)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = d.Close() })
		nodes = append(nodes, d)
	}
	for _, d := range nodes {
		if err := d.Ready(b.Context()); err != nil {
			b.Fatal(err)
		}
		if view := d.engine.Load().View(); view.Leaders[0] == view.Self {
			leader = d.Endpoint()
		} else {
			follower = d.Endpoint()
		}
	}
	return leader, follower
}
