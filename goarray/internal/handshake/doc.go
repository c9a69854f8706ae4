// Package handshake opens the connections of a job. Before anything else is read,
// both ends prove that they know the job's secret, without sending it. A
// connection that leaves loopback needs a secret, and goes on under TLS 1.3.
//
// The handshake, version 1:
//
//	client: "goarray" version:1 encrypt:1 service:16 nonce:32
//	server: verdict:1 nonce:32
//	client: HMAC("client", all of the above)
//	server: verdict:1 HMAC("server", the same)
package handshake
