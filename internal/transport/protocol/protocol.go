// Package protocol is what a client and a node must agree on besides the
// schema: headers and encodings.
package protocol

import "connectrpc.com/connect"

// ClusterHeader names the cluster on each of a server's responses and errors.
const ClusterHeader = "Tenure-Cluster"

// ProgramHeader is on each request of the Go client. No page can make a browser
// send a header that begins with "Sec-", so it shows that the caller is none.
const ProgramHeader = "Sec-Tenure-Program"

// These give unary calls what the batch stream has in its messages.
const (
	// HLCHeader is a hybrid time, in decimal. A node puts its own on each reply,
	// and dates a call after the one that its request bears.
	HLCHeader = "Tenure-Hlc"
	// DrainingHeader is "true" on the replies of a node that is about to exit.
	DrainingHeader = "Tenure-Draining"
)

// Uncompressed stops a client from asking for gzip, which costs more than it
// saves on messages as small as these.
func Uncompressed() connect.ClientOption { return connect.WithAcceptCompression("gzip", nil, nil) }
