package service

import (
	"cmp"
	"context"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// maxExplained bounds the refusals of one RenewEach that have words of their
// own. Each can quote all of a key's prefixes.
const maxExplained = 64

// RenewOutcome is what became of one lease of many.
type RenewOutcome struct {
	Name  string
	Token lease.Token
	Code  refusal.Code
	// Message says why it was not renewed.
	Message string
	replica.Notice
}

// RenewEach renews leases as if each were alone: one that is malformed, or that
// the caller may not touch, does not cost the others their renewal. If it
// returns an error, none was renewed as far as this node knows.
func (s *Service) RenewEach(ctx context.Context, renewals []replica.Renewal) ([]RenewOutcome, error) {
	if len(renewals) > valid.MaxRenewMany {
		return nil, refusal.Newf(refusal.InvalidArgument, "there are %d leases: the limit is %d", len(renewals), valid.MaxRenewMany)
	}
	caller, outcomes := callerOf(ctx), make([]RenewOutcome, len(renewals))
	sound := &replica.RenewMany{Renewals: make([]replica.Renewal, 0, len(renewals))}
	for i, r := range renewals {
		err := refusal.Invalid(valid.Name(r.Name), valid.Token(int64(r.Token)))
		if err == nil {
			err = caller.MayHold(r.Name)
		}
		outcomes[i] = RenewOutcome{Name: r.Name, Token: r.Token, Code: refusal.CodeOf(err)}
		if err == nil {
			sound.Renewals = append(sound.Renewals, r)
		} else if refused := i - len(sound.Renewals); refused < maxExplained {
			outcomes[i].Message = refusal.As(err).Message
		}
	}
	var codes []byte
	if len(sound.Renewals) > 0 {
		c, err := s.Do(ctx, sound)
		if err != nil {
			return nil, err
		}
		if codes = c.Codes; len(codes) != len(sound.Renewals) {
			return nil, refusal.Newf(refusal.Internal, "the leader answered for %d of %d leases", len(codes), len(sound.Renewals))
		}
	}
	sent, notices := 0, sound.Notices
	for i := range outcomes {
		o := &outcomes[i]
		if o.Code == refusal.OK {
			if len(notices) > 0 && notices[0].Index == sent {
				o.Notice, notices = notices[0], notices[1:]
			}
			o.Code, sent = refusal.Code(codes[sent]), sent+1
		}
		o.Message = cmp.Or(o.Message, whyNotRenewed(o.Code))
	}
	return outcomes, nil
}

func whyNotRenewed(code refusal.Code) string {
	switch code {
	case refusal.OK:
		return ""
	case refusal.FailedPrecondition:
		return "the token is not current, or is revoked: the lease is lost"
	case refusal.PermissionDenied:
		return "the lease is another key's, or its name is not for this key"
	case refusal.InvalidArgument:
		return "the name or the token is malformed"
	case refusal.Unauthenticated:
		return "the access key is not known"
	default:
		return "the leader of its range did not take the renewal: try again"
	}
}
