// Package protocol is what a client and a node must agree on besides the
// schema: headers and encodings.
package protocol

import "connectrpc.com/connect"

// ClusterHeader names the cluster on each of a server's responses and errors.
const ClusterHeader = "Tenure-Cluster"

// Uncompressed stops a client from asking for gzip, which costs more than it
// saves on messages as small as these.
func Uncompressed() connect.ClientOption { return connect.WithAcceptCompression("gzip", nil, nil) }
