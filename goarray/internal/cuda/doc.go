// Package cuda asks NVIDIA's driver for what a PJRT plugin does not offer: which GPUs there
// are before a client takes any, why there are none, copies on a handler's stream, and the
// end of another library's work. The driver is loaded on first use, and stays.
package cuda
