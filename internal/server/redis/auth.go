package redis

import (
	"regexp"
	"strings"

	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

var clusterID = regexp.MustCompile(`^[0-9a-f]{16}$`)

// auth needs no user name, since the secret tells which key it is. But a Redis client
// cannot notice that a second cluster, where every name is free, has taken its server's
// address. So the node looks for that, in a user name that is a cluster's id and in the secret.
func (c *conn) auth(args []string) (reply.Reply, error) {
	user, secret := strings.ToLower(strings.TrimSpace(args[0])), strings.TrimSpace(args[len(args)-1])
	cluster := c.service().View().Cluster.String()
	if len(args) == 2 && clusterID.MatchString(user) && user != cluster {
		return nil, c.turnAway("the user name asks for cluster " + user + ", but this node belongs to cluster " + cluster)
	}
	err := c.logIn(secret)
	if refusal.CodeOf(err) == refusal.Unauthenticated {
		return nil, replyError("WRONGPASS " + refusal.As(err).Message)
	}
	if err == nil && c.session.Caller().Name == "" && strings.HasPrefix(secret, access.SecretPrefix) {
		return nil, c.turnAway("the password is an access key of another cluster: there are no keys in cluster " + cluster)
	}
	return reply.OK, err
}

// turnAway refuses the later commands too, which may have been sent without waiting.
func (c *conn) turnAway(why string) error {
	c.logOut()
	c.astray = replyError("WRONGPASS " + why)
	return c.astray
}

func (c *conn) logInWithoutKey() error {
	if c.astray != nil {
		return c.astray
	}
	err := c.logIn("")
	if refusal.CodeOf(err) == refusal.Unauthenticated {
		return refusal.Newf(refusal.Unauthenticated, "Authentication required: give an access key as the password.")
	}
	return err
}

// logIn makes the connection that of the key with this secret. If it cannot, nothing changes.
func (c *conn) logIn(secret string) error {
	nodeService := c.service()
	c.ticket.Yield() // A key that is not known is waited for.
	session, err := nodeService.Open(c.server.ctx, secret, c)
	if err != nil {
		return err
	}
	c.logOut()
	c.session, c.ticket = session, &admission.Ticket{Party: c.socket.Party(nodeService.KeyName(secret)), Lane: admission.Bulk}
	c.ctx = admission.WithTicket(session.Context(), c.ticket)
	return nil
}

func (c *conn) logOut() {
	c.ticket.Release()
	if c.session != nil {
		c.session.Close()
	}
	c.session, c.ctx, c.last = nil, c.server.ctx, snapshot{}
}
