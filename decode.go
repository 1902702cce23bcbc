package tenure

import (
	"cmp"
	"slices"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// decode returns the gist of a reply.
func decode(reply *tenurev1.Reply) holder.Reply {
	switch result := reply.GetResult().(type) {
	case *tenurev1.Reply_Acquired:
		grant := result.Acquired
		return holder.Reply{Verdict: holder.OK, Name: grant.Name, Token: grant.Token, TTL: grant.Ttl.AsDuration()}
	case *tenurev1.Reply_Released:
		if result.Released {
			return holder.Reply{Verdict: holder.OK}
		}
		return holder.Reply{Verdict: holder.NotCurrent}
	case *tenurev1.Reply_Renewed:
		gist, _ := decodeRenewal(reply, 0, 1)
		return gist
	default:
		return holder.Reply{Verdict: verdictOf(connect.Code(reply.GetRefusal().GetCode())), HoldOff: reply.GetRefusal().GetHoldOff().AsDuration()}
	}
}

// decodeRenewal returns what reply says of the i-th of n renewals. A refusal
// of the whole call says nothing of any one lease.
func decodeRenewal(reply *tenurev1.Reply, i, n int) (holder.Reply, *tenurev1.Revocation) {
	gist := holder.Reply{Verdict: holder.OK}
	switch codes := reply.GetRenewed().GetCodes(); {
	case connect.Code(reply.GetRefusal().GetCode()) == connect.CodeResourceExhausted:
		return holder.Reply{Verdict: holder.AtLimit}, nil
	case len(codes) != n:
		return holder.Reply{Verdict: holder.Unknown}, nil
	case codes[i] != 0:
		gist.Verdict = verdictOf(connect.Code(codes[i]))
	}
	notices := reply.GetRenewed().Notices
	at, found := slices.BinarySearchFunc(notices, uint32(i), func(n *tenurev1.RenewalNotice, i uint32) int { return cmp.Compare(n.Index, i) })
	if !found {
		return gist, nil
	}
	gist.TTL, gist.Yield = notices[at].Ttl.AsDuration(), notices[at].YieldRequested
	return gist, notices[at].Revocation
}

func verdictOf(refusal connect.Code) holder.Verdict {
	switch refusal {
	case connect.CodeAborted:
		return holder.Held
	case connect.CodeAlreadyExists:
		return holder.InCooldown
	case connect.CodeFailedPrecondition:
		return holder.NotCurrent
	case connect.CodeResourceExhausted:
		return holder.AtLimit
	case connect.CodeInvalidArgument, connect.CodePermissionDenied, connect.CodeUnauthenticated:
		return holder.Rejected
	case connect.CodeUnimplemented:
		return holder.TooNew
	default:
		return holder.Unknown
	}
}
